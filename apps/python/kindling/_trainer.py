"""Finds the trainer, and runs it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

Config = Mapping[str, Any] | str | os.PathLike[str]


def _command() -> list[str]:
    if (Path(__file__).parent / "bin" / "kindling").exists():
        return [sys.executable, "-m", "kindling"]
    if program := shutil.which("kindling"):
        return [program]
    raise FileNotFoundError("this package was installed without the command kindling, and there is none on PATH")


@contextlib.contextmanager
def _config_arguments(config: Config, overrides: Sequence[str]) -> Iterator[list[str]]:
    """A mapping's keys are set in an empty config, so that its paths count from the working directory."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(config, Mapping):
            overrides = [
                *(f"{key}={json.dumps(value, default=os.fspath)}" for key, value in config.items()),
                *overrides,
            ]
            config = Path(folder, "config.json")
            config.write_text("{}")
        yield [os.path.join(".", config), *(f"--set={each}" for each in overrides)]


def output_of(command: str, config: Config, overrides: Sequence[str], *options: str) -> str:
    """Raises the trainer's message: as a ValueError for a bad config or bad data, and otherwise as a RuntimeError."""
    with _config_arguments(config, overrides) as arguments:
        result = subprocess.run([*_command(), command, *arguments, *options], capture_output=True, text=True)
    if result.returncode != 0:
        message = result.stderr.rpartition("kindling: error: ")[2].strip()
        raise (ValueError if result.returncode == 2 else RuntimeError)(message)
    return result.stdout
