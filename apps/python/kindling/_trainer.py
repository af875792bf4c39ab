"""Finds the trainer, and runs it."""

import codecs
import contextlib
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import tempfile
import tty
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

Config = Mapping[str, Any] | str | os.PathLike[str]
ERROR = "kindling: error: "


def _command() -> list[str]:
    if (Path(__file__).parent / "bin" / "kindling").exists():
        return [sys.executable, "-m", "kindling"]
    if program := shutil.which("kindling"):
        return [program]
    raise FileNotFoundError("this package was installed without the command kindling, and there is none on PATH")


def setting(key: str, value: Any) -> str:
    """As for `--set`."""

    def plain(each: Any) -> Any:
        if hasattr(each, "tolist") or isinstance(each, os.PathLike):
            return os.fspath(each) if isinstance(each, os.PathLike) else each.tolist()
        raise TypeError(f'"{key}" cannot hold a {type(each).__name__}; a config has what JSON has, and data in memory')

    return f"{key}={json.dumps(value, default=plain)}"


@contextlib.contextmanager
def _config_arguments(config: Config, overrides: Sequence[str]) -> Iterator[list[str]]:
    """A mapping's keys are set in an empty config, so that its paths count from the working directory."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(config, Mapping):
            overrides = [*(setting(key, value) for key, value in config.items()), *overrides]
            config = Path(folder, "config.json")
            config.write_text("{}")
        yield [os.path.join(".", config), *(f"--set={each}" for each in overrides)]


def output_of(command: str, config: Config, overrides: Sequence[str], *options: str) -> str:
    """Raises the trainer's message: as a ValueError for a bad config or bad data, and otherwise as a RuntimeError."""
    with _config_arguments(config, overrides) as arguments:
        result = subprocess.run([*_command(), command, *arguments, *options], capture_output=True, text=True)
    _require_success(result.returncode, _in_our_words(result.stderr))
    return result.stdout


def run_in_view(command: str, config: Config, overrides: Sequence[str], *options: str) -> None:
    """The same, with the progress on sys.stderr. A KeyboardInterrupt is raised once the trainer has stopped."""
    redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
    ours, theirs = pty.openpty() if redraws else os.pipe()
    with open(ours, "rb", buffering=0) as progress, _config_arguments(config, overrides) as arguments:
        with open(theirs, "wb") as end:
            if redraws:
                tty.setraw(theirs)
            words = [*_command(), command, *arguments, *options]
            trainer = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=end)
        try:
            error = _show(progress)
        except BaseException:
            trainer.send_signal(signal.SIGINT)
            try:
                _show(progress)
            except BaseException:
                trainer.kill()
            raise
        finally:
            trainer.wait()
    _require_success(trainer.returncode, error)


def _show(progress: BinaryIO) -> str:
    """Passes on all that comes before an error, and returns the rest."""
    decoder, error = codecs.getincrementaldecoder("utf-8")("replace"), ""
    with contextlib.suppress(OSError):  # That is how a terminal says that it has ended.
        while piece := progress.read(1 << 16):
            shown, marker, rest = (error + decoder.decode(piece)).partition(ERROR)
            error = marker + rest
            print(_in_our_words(shown), end="", file=sys.stderr, flush=True)
    return _in_our_words(error)


def _in_our_words(message: str) -> str:
    return message.replace("--set ", "").replace("--resume", "resume=True").replace("with --out", "as out")


def _require_success(status: int, stderr: str) -> None:
    if status == 0:
        return
    message = stderr.rpartition(ERROR)[2].strip()
    if status == -signal.SIGKILL:
        message = "the trainer was killed, perhaps for lack of memory; lower train.batch_size, or set train.recompute"
    raise (ValueError if status == 2 else RuntimeError)(message or f"the trainer has ended with the status {status}")
