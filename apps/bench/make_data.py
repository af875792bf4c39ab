"""Writes a workload's data. Every side reads the same .npy files."""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
from workloads import SCORED_ROWS, Workload

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
Data = tuple[np.ndarray, np.ndarray]


def read_idx(name: str, header: int) -> np.ndarray:
    if not FASHION_MNIST.exists():
        raise SystemExit("the Fashion-MNIST workloads need Debian's package dataset-fashion-mnist")
    return np.frombuffer(gzip.decompress((FASHION_MNIST / f"{name}.gz").read_bytes()), np.uint8, offset=header)


def fashion(_workload: Workload) -> Data:
    images = read_idx("train-images-idx3-ubyte", 16).reshape(-1, 1, 28, 28)
    return images.astype(np.float32) / 255, read_idx("train-labels-idx1-ubyte", 8).astype(np.int64)


def smooth(workload: Workload) -> Data:
    x = np.random.default_rng(0).uniform(-1, 1, (workload.rows, 3)).astype(np.float32)
    y = (np.sin(x * [1, 2, 3]) + x * np.roll(x, -1, 1) / 2).sum(1, keepdims=True) / 3**0.5
    return x, y.astype(np.float32)


def ratings(workload: Workload) -> Data:
    """Biases, four hidden factors and noise. The ids are uniform, which is the hardest case for a cache."""
    random = np.random.default_rng(0)
    ids = random.integers(0, workload.tables, (workload.rows, 2), dtype=np.int64)
    # The trainer sizes its tables by the highest ids.
    ids[-1] = np.subtract(workload.tables, 1)
    user, item = (random.normal(0, 0.5, (size, 5))[column] for size, column in zip(workload.tables, ids.T, strict=True))
    y = 3.5 + user[:, 0] + item[:, 0] + (user[:, 1:] * item[:, 1:]).sum(1) + random.normal(0, 0.2, workload.rows)
    return ids, y.astype(np.float32).reshape(-1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=json.loads, help="its fields, as JSON")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    workload = Workload(**options.workload)
    data = {"fashion": fashion, "smooth": smooth, "ratings": ratings}[workload.data](workload)
    for part, rows in [("scored", SCORED_ROWS), ("all", workload.rows)]:
        for file, array in zip(workload.files(options.folder, part), data, strict=True):
            np.save(file, array[:rows])


if __name__ == "__main__":
    main()
