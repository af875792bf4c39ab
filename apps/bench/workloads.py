"""The workloads."""

from dataclasses import dataclass, replace
from pathlib import Path

FACTORS = 64
LEARNING_RATE = 1e-3
# Every side's final loss is taken on this many of the first rows.
SCORED_ROWS = 2048


@dataclass(frozen=True)
class Workload:
    name: str
    data: str
    model: str
    loss: str
    batch_size: int
    rows: int
    # Timed epochs per round.
    epochs: int
    rounds: int
    # Where an epoch is long, peers on the CPU warm up on this many full batches instead.
    warm_up_batches: int | None = None
    # For dense layers, the widths from input to output.
    widths: tuple[int, ...] = ()
    # For a recommender, the numbers of users and of items.
    tables: tuple[int, ...] = ()

    @property
    def is_custom(self) -> bool:
        """Whether Kindling runs it as a hand-written step, and not through the trainer."""
        return self.model in ("pinn", "norm")

    @property
    def flop(self) -> float | None:
        """The multiplications and additions of an mlp's epoch. The first layer needs no gradient for its input."""
        weights = [a * b for a, b in zip(self.widths, self.widths[1:], strict=False)]
        return 2.0 * self.rows * (3 * sum(weights) - weights[0]) if self.model == "mlp" else None

    @property
    def share_of_whole_batches(self) -> float:
        """The peers that need one shape of batch leave the short last one out, and their times are divided by this."""
        return self.rows // self.batch_size / -(-self.rows // self.batch_size)

    def warm_up_rows(self, device: str) -> int:
        """A prefix ends in a batch as ragged as an epoch's last, so that whatever compiles has seen both shapes."""
        if self.warm_up_batches is None or device != "cpu":
            return self.rows
        return self.warm_up_batches * self.batch_size + self.rows % self.batch_size

    def files(self, folder: Path, part: str = "all") -> tuple[Path, Path]:
        """The input's and the target's file, of "all" rows or of the "scored" ones."""
        stem = "-".join(map(str, [self.data, self.rows, *self.tables, part]))
        return folder / f"{stem}-input.npy", folder / f"{stem}-target.npy"


SMALL = Workload("small", "smooth", "mlp", "mse", 2562, 51_230, epochs=20, rounds=5, widths=(3, *[48] * 7, 1))
FASHION = Workload(
    "fashion-mlp", "fashion", "mlp", "cross_entropy", 128, 60_000, epochs=3, rounds=3, widths=(784, 256, 128, 10)
)
RECOMMENDER = Workload(
    "recommender", "ratings", "recommender", "l1", 50_000, 1_000_000, epochs=1, rounds=2, tables=(1_000_000, 100_000)
)
CUSTOM = replace(SMALL, batch_size=64, epochs=3, widths=(3, 48, 48, 48, 1))
# An empty step and five handlers. Each of its rows is one iteration.
ENGINE = Workload("engine", "", "", "", 1, 100_000, epochs=3, rounds=5)

WORKLOADS = {
    each.name: each
    for each in [
        SMALL,
        replace(SMALL, name="small-64", batch_size=64, epochs=3),
        FASHION,
        replace(FASHION, name="fashion-cnn", model="cnn", widths=(), epochs=1, rounds=2, warm_up_batches=10),
        replace(RECOMMENDER, warm_up_batches=3),
        replace(RECOMMENDER, name="recommender-1k", batch_size=1024, warm_up_batches=50),
        replace(SMALL, name="wide", widths=(3, *[768] * 7, 1), epochs=1, rounds=2, warm_up_batches=2),
        replace(CUSTOM, name="custom-pinn", model="pinn"),
        replace(CUSTOM, name="custom-norm", model="norm"),
        ENGINE,
    ]
}
