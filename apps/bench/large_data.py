"""Times a table that is larger than the trainer's memory, and the cost of augmenting pictures."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from machine import describe_machine
from PIL import Image

LIMIT = ["prlimit", "--data=700000000"]
RECIPE = {"resized_crop": True, "flip": True, "color_jitter": 0.4, "hue": 0.1, "erase": 0.25, "mixup": 0.2, "cutmix": 1}


def train(binary: Path, config: dict[str, Any], prefix: list[str]) -> tuple[float, list[float]]:
    """The seconds of the whole command, and of each epoch."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "c.json").write_text(json.dumps({"device": "cpu", **config}))
        began = time.perf_counter()
        command = [*prefix, str(binary), "train", "c.json", "--out", "run"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began, json.loads(Path(folder, "run/summary.json").read_text())["epoch_seconds"]


def write_table(path: Path, rows: int, columns: int) -> None:
    random = np.random.default_rng(0)
    schema = pa.schema([(f"x{i}", pa.float32()) for i in range(columns)] + [("y", pa.float32())])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for first in range(0, rows, 1 << 19):
            x = random.standard_normal((columns, min(1 << 19, rows - first)), np.float32)
            writer.write_table(pa.table([*x, x[0] * x[1] + x[2]], schema=schema))


def time_table(binary: Path, folder: Path, columns: int, turns: int) -> None:
    rows = 10**9 // (4 * (columns + 1))
    runs = {"in memory": (rows, []), "limited": (rows, LIMIT), "a tenth, limited": (rows // 10, LIMIT)}
    for count in (rows, rows // 10):
        write_table(folder / f"{count}.parquet", count, columns)
    times: dict[str, list[tuple[float, list[float]]]] = {name: [] for name in runs}
    for _ in range(turns):
        for name, (count, prefix) in runs.items():
            data = {"type": "parquet", "path": str(folder / f"{count}.parquet"), "target": "y"}
            times[name].append(train(binary, {"data": data, "model": "mlp", "train": {"epochs": 2}}, prefix))
    print(f"{rows:,} rows of {columns} columns")
    for name, each in times.items():
        command, epoch = statistics.median(t for t, _ in each), statistics.median(t for _, ts in each for t in ts)
        print(f"  {name}: the command takes {command:.1f} s, and an epoch {epoch:.2f} s")


def time_pictures(binary: Path, folder: Path, turns: int) -> None:
    random = np.random.default_rng(0)
    for i in range(128):
        (folder / str(i % 2)).mkdir(exist_ok=True)
        pixels = random.integers(0, 256, (15, 20, 3), np.uint8)
        Image.fromarray(pixels).resize((500, 375) if i % 3 else (375, 500)).save(folder / str(i % 2) / f"{i}.jpg")
    epochs: dict[str, list[float]] = {"none": [], "all": []}
    for _ in range(turns):
        for name, augment in (("none", {}), ("all", RECIPE)):
            data = {"type": "image_folder", "path": str(folder), "validation": 0, "normalize": "imagenet"}
            config = {
                "data": {**data, "augment": augment},
                "model": {"type": "resnet", "depth": 18},
                "train": {"epochs": 4, "batch_size": 32},
                "handlers": [{"type": "checkpoint", "enabled": False}],
            }
            epochs[name] += train(binary, config, [])[1][1:]
    plain, augmented = (statistics.median(each) for each in epochs.values())
    print(
        f"ResNet-18: an epoch takes {plain:.2f} s, and {augmented:.2f} s with all transforms ({augmented / plain:.3f}x)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--only", choices=["table", "pictures"])
    parser.add_argument("--columns", type=int, default=24)
    parser.add_argument("--turns", type=int, default=2)
    options = parser.parse_args()
    binary = options.bin.resolve() / "kindling"
    print(describe_machine("cpu", len(os.sched_getaffinity(0))))
    if options.only != "pictures":
        with tempfile.TemporaryDirectory() as folder:
            time_table(binary, Path(folder), options.columns, options.turns)
    if options.only != "table":
        with tempfile.TemporaryDirectory() as folder:
            time_pictures(binary, Path(folder), options.turns)


if __name__ == "__main__":
    main()
