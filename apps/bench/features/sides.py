"""What a row is made of, and the ways to time one of its sides."""

import itertools
import json
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple, TypeVar

from runner import run_process

THREADS = 2
LEAST_SECONDS = 0.2
T = TypeVar("T")


class Timing(NamedTuple):
    seconds: float
    # A number that all sides must arrive at, if the side has one.
    answer: float | None = None


Side = Callable[[], Timing]


@dataclass
class Row:
    input: str
    ours: Side
    peers: dict[str, Side]
    # The times are shown per step or record, of which a side does this many.
    repeats: int = 1
    tolerance: float = 1e-3


def timed(work: Callable[[], Any], warms_up: bool = True, least_seconds: float = LEAST_SECONDS) -> Side:
    """Repeats short work, and takes the median. The answer is what the first call returns, if that is a number."""

    def side() -> Timing:
        results = [work()] if warms_up else []
        seconds: list[float] = []
        start = time.perf_counter()
        while not seconds or time.perf_counter() - start < least_seconds:
            began = time.perf_counter()
            result = work()
            seconds.append(time.perf_counter() - began)
            results = results or [result]
        return Timing(median_low(seconds), results[0] if isinstance(results[0], int | float) else None)

    return side


@dataclass(frozen=True)
class Bench:
    bin: Path
    # Inputs and trained runs stay here for the next time.
    scratch: Path
    # What a row writes goes here, and is removed after the row.
    outputs: Path
    is_large: bool = False
    verbose: bool = False
    table: Path | None = None
    target: str = "target"
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def pick(self, small: T, large: T) -> T:
        return large if self.is_large else small

    def fresh(self, suffix: str = "") -> Path:
        return self.outputs / f"out-{next(self.numbers)}{suffix}"

    def cached(self, name: str, write: Callable[[Path], object]) -> Path:
        """The file or folder of that name. It is written elsewhere first, so an interrupt leaves no half of one."""
        path = self.scratch / name
        if not path.exists():
            write(draft := self.fresh(path.suffix))
            shutil.move(draft, path)
        return path

    def config(self, name: str, **keys: Any) -> Path:
        """It is written beside the inputs, so that a command that --verbose has shown can be run again."""
        path = self.scratch / f"{name}.json"
        path.write_text(json.dumps({"device": "cpu", "threads": THREADS, **keys}, default=str))
        return path

    def trained(self, name: str, **keys: Any) -> Path:
        return self.cached(name, lambda run: self.kindling("train", self.config(name, **keys), "--out", run))

    def run(self, *words: Any) -> tuple[str, int]:
        if self.verbose:
            print("$", shlex.join(map(str, words)), file=sys.stderr)
        return run_process(list(words))

    def kindling(self, *words: Any) -> tuple[str, int]:
        return self.run(self.bin / "kindling", *words)

    def peer(self, name: str, *words: Any) -> tuple[str, int]:
        return self.run(sys.executable, "-m", f"features.peers.{name}", *words)

    def library(self, subject: str, **settings: Any) -> Side:
        """The work that bench_features has for that subject, timed inside that program."""

        def side() -> Timing:
            (folder := self.fresh()).mkdir()
            common = {"subject": subject, "threads": THREADS, "least_seconds": LEAST_SECONDS, "folder": folder}
            text, _ = self.run(self.bin / "bench_features", json.dumps(common | settings, default=str))
            return Timing(**json.loads(text))

        return side


def process(run: Callable[[], Any], answer: Callable[[Any], float] | None = None) -> Side:
    """A whole process. `answer` takes its output afterwards, outside the time."""

    def side() -> Timing:
        outputs = []
        seconds, _ = timed(lambda: outputs.append(run()[0]), warms_up=False)()
        return Timing(seconds, answer(outputs[0]) if answer else None)

    return side


class Feature(NamedTuple):
    name: str
    interface: str
    row: Callable[[Bench], Row]
