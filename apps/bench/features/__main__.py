"""Times every feature through every interface, on a small and a large input, beside the fastest peer.

A command's whole process is compared with the whole process of the peer's script. The library and the Python package
are timed in their process, after one call that warms up, and so are their peers. A row fails if the answers differ.
"""

import argparse
import math
import os
import re
import sys
import tempfile
import traceback
import warnings
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean, median

from machine import allow_torchvision, describe_machine
from runner import Failed
from table import print_row

from features.sides import THREADS, Bench, Feature, Row

SUBJECTS = ["starting", "loading", "predicting", "checkpoints", "report", "exports", "metrics", "optimizers", "loggers"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench features", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", metavar="REGEX", help="the features whose name has a match")
    parser.add_argument("--sizes", nargs="+", choices=["small", "large"], default=["small", "large"])
    parser.add_argument("--turns", type=int, default=1, help="the sides take turns, and the median counts")
    parser.add_argument("--scratch", type=Path, help="keeps inputs and trained runs; by default in the build folder")
    parser.add_argument("--table", type=Path, help="a CSV file to predict, repeated to a million rows if large")
    parser.add_argument("--target", help="the column of numbers to predict in that file")
    parser.add_argument("--scaling", action="store_true", help="instead, run each command on ten times the rows")
    parser.add_argument("--verbose", action="store_true", help="print the commands, and every side's time")
    arguments = parser.parse_args()
    if (arguments.table is None) != (arguments.target is None):
        parser.error("--table and --target go together")
    if arguments.turns < 1:
        parser.error("--turns must be at least 1")
    return arguments


def set_environment(bin: Path) -> None:
    """The libraries read it when they are imported."""
    for library in ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "POLARS_MAX", "RAYON_NUM"):
        os.environ[f"{library}_THREADS"] = str(THREADS)
    for library in ("MLFLOW", "ORT", "HF_HUB"):
        os.environ[f"{library}_DISABLE_TELEMETRY"] = "1"
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "PATH": f"{bin}{os.pathsep}{os.environ['PATH']}"}


def show(seconds: float) -> str:
    unit, scale = next((each for each in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * each[1] >= 1), ("ns", 1e9))
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1 if seconds * scale < 100 else 0}f} {unit}"


def measure(row: Row, turns: int) -> dict[str, float]:
    """Each side's seconds, with Kindling's first."""
    sides = {"Kindling": row.ours, **row.peers}
    rounds = [{name: side() for name, side in sides.items()} for _ in range(turns)]
    ours = rounds[0]["Kindling"].answer
    for name, (_, answer) in rounds[0].items():
        if ours is not None and answer is not None and not math.isclose(ours, answer, rel_tol=row.tolerance):
            raise Failed(f"Kindling's answer is {ours}, but that of {name} is {answer}")
    return {name: median(each[name].seconds for each in rounds) / row.repeats for name in sides}


def print_feature(feature: Feature, bench: Bench, turns: int) -> float | None:
    """Returns the speed-up, or None for a failure."""
    try:
        with tempfile.TemporaryDirectory(dir=bench.outputs) as outputs:
            row = feature.row(replace(bench, outputs=Path(outputs)))
            seconds = measure(row, turns)
    except Exception as error:
        if not isinstance(error, Failed):
            traceback.print_exc()
        reason = str(error).partition("\n")[0]
        print_row([feature.name, feature.interface, bench.pick("small", "large"), f"failed: {reason}", "", "", ""])
        return None
    if bench.verbose:
        print("; ".join(f"{name} {show(each)}" for name, each in seconds.items()), file=sys.stderr)
    ours, peer = seconds["Kindling"], min(row.peers, key=seconds.__getitem__)
    speedup = seconds[peer] / ours
    shown = f"{speedup:.{2 if speedup >= 0.1 else 3}f}x"
    print_row([feature.name, feature.interface, row.input, show(ours), peer, show(seconds[peer]), shown])
    return speedup


def print_features(bench: Bench, arguments: argparse.Namespace) -> bool:
    """Returns whether every row has run."""
    allow_torchvision()
    import_module("torch").set_flush_denormal(True)
    features = [each for subject in SUBJECTS for each in import_module(f"features.{subject}").FEATURES]
    print_row(["Feature", "Interface", "Input", "Kindling", "Fastest peer", "Peer's time", "Speed-up"])
    print("|---|---|---|--:|---|--:|--:|")
    results = [
        print_feature(feature, replace(bench, is_large=size == "large"), arguments.turns)
        for feature in features
        if re.search(arguments.only, feature.name, re.IGNORECASE)
        for size in arguments.sizes
    ]
    if speedups := [each for each in results if each]:
        slower = sum(each < 1 for each in speedups)
        print(f"\nGeometric mean: {geometric_mean(speedups):.2f}x. Rows under 1.0: {slower} of {len(speedups)}.")
    return bool(results) and None not in results


def main() -> int:
    arguments = parse_arguments()
    bin = arguments.bin.resolve()
    set_environment(bin)
    warnings.simplefilter("ignore")
    scratch = (arguments.scratch or bin.parent / "bench-features").resolve()
    scratch.mkdir(parents=True, exist_ok=True)
    print(f"{describe_machine('cpu', THREADS)}.\n")
    with tempfile.TemporaryDirectory(dir=scratch) as outputs:
        bench = Bench(bin, scratch, Path(outputs), verbose=arguments.verbose)
        if arguments.table:
            bench = replace(bench, table=arguments.table.resolve(), target=arguments.target)
        if arguments.scaling:
            import_module("features.scaling").print_scaling(bench, arguments.only, arguments.turns)
            return 0
        return 0 if print_features(bench, arguments) else 1


if __name__ == "__main__":
    sys.exit(main())
