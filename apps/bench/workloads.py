"""The workloads, and their data. Every side reads the same .npy files."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
USERS, ITEMS, RATINGS, FACTORS = 1_000_000, 100_000, 1_000_000, 64
LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Workload:
    name: str
    data: str
    model: str
    # For an mlp, the widths from input to output.
    widths: tuple[int, ...]
    loss: str
    batch_size: int
    rows: int
    # Timed epochs per round, after one that warms up.
    epochs: int

    @property
    def flop(self) -> float | None:
        """The multiplications and additions of an mlp's epoch. The first layer needs no gradient for its input."""
        weights = [a * b for a, b in zip(self.widths, self.widths[1:], strict=False)]
        return 2.0 * self.rows * (3 * sum(weights) - weights[0]) if weights else None


WORKLOADS = {
    each.name: each
    for each in [
        Workload("small", "smooth", "mlp", (3, *[48] * 7, 1), "mse", 2562, 51_230, 10),
        Workload("small-64", "smooth", "mlp", (3, *[48] * 7, 1), "mse", 64, 51_230, 3),
        Workload("fashion-mlp", "fashion", "mlp", (784, 256, 128, 10), "cross_entropy", 128, 60_000, 3),
        Workload("fashion-cnn", "fashion", "cnn", (), "cross_entropy", 128, 60_000, 1),
        Workload("wide", "smooth", "mlp", (3, *[768] * 7, 1), "mse", 2562, 51_230, 1),
    ]
}


def read_idx(name: str, header: int) -> np.ndarray:
    if not FASHION_MNIST.exists():
        raise SystemExit("the Fashion-MNIST workloads need Debian's package dataset-fashion-mnist")
    return np.frombuffer(gzip.decompress((FASHION_MNIST / f"{name}.gz").read_bytes()), np.uint8, offset=header)


def make_data(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    if workload.data == "fashion":
        images = read_idx("train-images-idx3-ubyte", 16).reshape(-1, 1, 28, 28)
        return images.astype(np.float32) / 255, read_idx("train-labels-idx1-ubyte", 8).astype(np.int64)
    x = random.uniform(-1, 1, (workload.rows, 3)).astype(np.float32)
    y = (np.sin(x * [1, 2, 3]) + x * np.roll(x, -1, 1) / 2).sum(1, keepdims=True) / 3**0.5
    return x, y.astype(np.float32)


def data_files(workload: Workload, folder: Path) -> tuple[Path, Path]:
    """The input's and the target's file, written if they are not there yet."""
    files = folder / f"{workload.data}-input.npy", folder / f"{workload.data}-target.npy"
    if not files[1].exists():
        for file, array in zip(files, make_data(workload), strict=True):
            np.save(file, array)
    return files
