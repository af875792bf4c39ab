"""Writes data and tokenizers that are in memory to files, which a run keeps so that it can be resumed and evaluated."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kindling._cells import number_of


def _with_categories(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """A CSV file cannot say that digits are text, as a postcode's are, or categories. So the config says it."""

    def names(key: str) -> list[str]:
        return [data[key]] if isinstance(data.get(key), str) else list(data.get(key) or [])

    def has_digits_as_labels(column: Any) -> bool:
        cells = column.dropna()
        if cells.empty or not (column.dtype == "category" or isinstance(cells.iloc[0], str)):
            return False
        labels = cells.unique()
        is_like_identifier = len(labels) > max(20, len(cells) / 2)
        return not is_like_identifier and all(number_of(str(label), ".") is not None for label in labels)

    keys = "numeric", "categorical", "ignore", "id", "user", "item", "split_column"
    settled = {name for key in keys for name in names(key)}
    used = {*names("features"), *names("target")} if names("features") else set(data["path"])
    found = [name for name, column in data["path"].items() if name in used - settled and has_digits_as_labels(column)]
    return {**data, "categorical": [*names("categorical"), *map(str, found)]} if found else data


def _with_seconds(table: Any) -> Any:
    """Durations become seconds, as those of a Parquet file do."""
    table = table.copy(deep=False)
    for name in table.select_dtypes("timedelta"):
        table[name] = table[name].dt.total_seconds()
    return table


class DataFiles:
    def __init__(self, run: Path) -> None:
        self.run, self.folder = run, run / "data"
        self.made: list[Path] = []

    def tokenizer(self, tokenizer: Any) -> Path:
        return self._write("-tokenizer", tokenizer.save_pretrained)

    def data(self, data: Any, has_tokenizer: bool) -> dict[str, Any]:
        """The config's "data" with its type, and with paths."""
        if isinstance(data, tuple) and len(data) == 2:
            data = {"input": data[0], "target": data[1]}
        elif isinstance(data, torch.Tensor | np.ndarray):
            data = {"input": data}
        elif not isinstance(data, Mapping):
            data = {"path": data}
        usual = "npy" if "input" in data else "text" if has_tokenizer or "tokenizer" in data else "csv"
        if isinstance(pair := data.get("validation"), tuple) and len(pair) == 2:
            data = {**data, "validation": {"input": pair[0], "target": pair[1]}}
        is_text = data.get("type", usual) == "text"
        if not is_text and hasattr(data.get("path"), "to_csv"):
            data = _with_categories(data)
        return {"type": usual, **self._stored(data, "data", is_text)}

    def remove_unused(self) -> None:
        config = self.run / "config.json"
        in_use = config.read_text() if config.exists() else ""
        for path in self.made:
            if path.name not in in_use:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        for folder in (self.folder, self.run) if self.made else ():
            with contextlib.suppress(OSError):  # It stays unless it is empty.
                folder.rmdir()

    def _stored(self, value: Any, key: str, is_text: bool) -> Any:
        if isinstance(value, Mapping):
            return {name: self._stored(each, name, is_text) for name, each in value.items()}
        if isinstance(value, torch.Tensor):
            value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        if isinstance(value, np.ndarray) or (hasattr(value, "to_numpy") and key != "path"):
            array = np.ascontiguousarray(value)
            if array.dtype.kind not in "biuf":
                raise ValueError(f'"{key}" must hold numbers, and not {array.dtype}; give a table as "path"')
            return self._write(".npy", lambda path: np.save(path, array))
        if key == "path" and isinstance(value, list) and not all(isinstance(each, str | os.PathLike) for each in value):
            if not is_text:
                raise ValueError("a list of rows is text, and needs a tokenizer; give a table as a DataFrame")
            return self._write(".jsonl", lambda path: path.write_text("".join(f"{json.dumps(row)}\n" for row in value)))
        table = value.to_pandas() if hasattr(value, "to_pandas") else value
        if not hasattr(table, "to_csv"):
            return value
        if not is_text:
            return self._write(".csv", lambda path: _with_seconds(table).to_csv(path, index=False))
        return self._write(
            ".jsonl", lambda path: table.to_json(path, orient="records", lines=True, double_precision=15)
        )

    def _write(self, ending: str, write: Callable[[Path], object]) -> Path:
        """A file or folder is named by its content, so it never replaces other data of a run."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            draft, digest = Path(scratch, f"draft{ending}"), hashlib.sha256()
            write(draft)
            for part in filter(Path.is_file, sorted(Path(scratch).rglob("*"))):
                with part.open("rb") as file:
                    while piece := file.read(1 << 20):
                        digest.update(piece)
            path = self.folder / f"{digest.hexdigest()[:16]}{ending}"
            if not path.exists():
                self.made.append(draft.rename(path))
        return path
