"""Writes data that is in memory to files, which a run keeps so that it can be resumed and evaluated."""

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch


@contextlib.contextmanager
def data_in_files(data: Any, run: Path, has_tokenizer: bool) -> Iterator[dict[str, Any]]:
    """Gives the config's "data" with its type, and with paths. In the end, it removes the files that no run uses."""
    if isinstance(data, tuple) and len(data) == 2:
        data = {"input": data[0], "target": data[1]}
    elif isinstance(data, torch.Tensor | np.ndarray):
        data = {"input": data}
    elif not isinstance(data, Mapping):
        data = {"path": data}
    files = _Files(run / "data", data.get("type", _usual_type(data, has_tokenizer)))
    try:
        yield {"type": files.type, **files.stored(data)}
    finally:
        config = run / "config.json"
        in_use = config.read_text() if config.exists() else ""
        for path in files.made:
            if path.name not in in_use:
                path.unlink()
        for folder in (files.folder, run):
            with contextlib.suppress(OSError):  # It stays unless it is empty.
                folder.rmdir()


def _usual_type(data: Mapping[str, Any], has_tokenizer: bool) -> str:
    if "input" in data:
        return "npy"
    return "text" if has_tokenizer or "tokenizer" in data else "csv"


class _Files:
    def __init__(self, folder: Path, data_type: str) -> None:
        self.folder, self.type = folder, data_type
        self.made: list[Path] = []

    def stored(self, value: Any, key: str = "") -> Any:
        if isinstance(value, Mapping):
            return {name: self.stored(each, name) for name, each in value.items()}
        if isinstance(value, torch.Tensor):
            value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        if isinstance(value, np.ndarray) or (hasattr(value, "to_numpy") and key != "path"):
            array = np.ascontiguousarray(value)
            if array.dtype.kind not in "biuf":
                raise ValueError(f'"{key}" must hold numbers, and not {array.dtype}; give a table as "path"')
            return self._write(".npy", lambda file: np.save(file, array))
        if key == "path" and isinstance(value, list):
            return self._write(".jsonl", lambda file: file.writelines(f"{json.dumps(row)}\n".encode() for row in value))
        table = value.to_pandas() if hasattr(value, "to_pandas") else value
        if not hasattr(table, "to_csv"):
            return value
        if self.type != "text":
            return self._write(".csv", lambda file: table.to_csv(file, index=False))
        return self._write(".jsonl", lambda file: table.to_json(file, orient="records", lines=True, double_precision=15))

    def _write(self, suffix: str, write: Callable[[IO[bytes]], object]) -> Path:
        """A file is named by its content, so it never replaces other data of a run."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            draft, digest = Path(scratch, "draft"), hashlib.sha256()
            with draft.open("w+b") as file:
                write(file)
                file.seek(0)
                while piece := file.read(1 << 20):
                    digest.update(piece)
            path = self.folder / f"{digest.hexdigest()[:16]}{suffix}"
            if not path.exists():
                self.made.append(draft.rename(path))
        return path
