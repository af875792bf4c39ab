"""Times the trainer against its peers. Each side runs in a process of its own, and the sides take turns."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from workloads import LEARNING_RATE, WORKLOADS, Workload, data_files

HERE = Path(__file__).resolve().parent
OURS, REFERENCE = "kindling", "ignite-tuned"
SIDES = [OURS, REFERENCE, "ignite-quick-start", "lightning", "compile"]
# The trainer with other settings, to show what a feature gains or costs.
VARIANTS = {
    OURS: [],
    "kindling-eager": ["--set", "train.step=eager"],
    "kindling-logging": ["--set", 'handlers=[{"type": "jsonl", "every": 100}]'],
}


@dataclass
class Result:
    seconds: list[float] = field(default_factory=list)
    loss: float = 0
    peak_bytes: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def run_process(command: list[Any]) -> tuple[str, int]:
    """The output and the peak resident memory of a command."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen([str(word) for word in command], stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        out.seek(0)
        err.seek(0)
        if status != 0:
            raise SystemExit(f"{command} failed:\n{err.read()}")
        return out.read(), usage.ru_maxrss * 1024


def trainer_config(workload: Workload, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    files = dict(zip(("input", "target"), data_files(workload, folder), strict=True))
    # Every side's final loss is taken on these rows.
    first_rows = {key: file.with_suffix(".first.npy") for key, file in files.items()}
    for key, file in files.items():
        np.save(first_rows[key], np.load(file, mmap_mode="r")[:2048])
    model: dict[str, Any] = {"type": workload.model}
    if workload.widths:
        model["hidden"] = workload.widths[1:-1]
    return {
        "device": options.device,
        "threads": options.threads,
        "data": {"type": "npy", **files, "validation": 0, "test": first_rows},
        "model": model,
        "loss": workload.loss,
        "optimizer": {"type": "adam", "lr": LEARNING_RATE},
        "train": {"epochs": 1 + workload.epochs, "batch_size": workload.batch_size},
    }


def run_side(side: str, workload: Workload, folder: Path, options: argparse.Namespace, result: Result) -> None:
    if side in VARIANTS:
        with tempfile.TemporaryDirectory(dir=folder) as run:
            config = folder / "config.json"
            config.write_text(json.dumps(trainer_config(workload, folder, options), default=str))
            _, peak = run_process([options.bin / "kindling", "train", config, "--out", run, *VARIANTS[side]])
            report = json.loads(Path(run, "summary.json").read_text())
            report["loss"] = report["metrics"]["test/loss"]
    else:
        files = data_files(workload, folder)
        text, peak = run_process(
            [sys.executable, HERE / "peers.py", side, workload.name, *files, options.device, options.threads]
        )
        report = json.loads(text)
    result.seconds += report["epoch_seconds"][1:]
    result.loss = report["loss"]
    result.peak_bytes = max(result.peak_bytes, peak)


def print_table(results: dict[str, dict[str, Result]]) -> None:
    print(
        "| Workload | Side | Median epoch (ms) | Range (ms) | Speed over tuned Ignite | Peak memory (MB) | Final loss |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, sides in results.items():
        for side, result in sides.items():
            ratio = f"{sides[REFERENCE].median / result.median:.2f}x" if REFERENCE in sides else ""
            spread = f"{min(result.seconds) * 1e3:,.1f} to {max(result.seconds) * 1e3:,.1f}"
            cells = [f"`{name}`", side, f"{result.median * 1e3:,.1f}", spread, ratio]
            print("|", " | ".join([*cells, f"{result.peak_bytes / 1e6:,.0f}", f"{result.loss:.4g}"]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--sides", nargs="+", choices=sorted({*SIDES, *VARIANTS}), default=SIDES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of the built programs")
    options = parser.parse_args()

    results = {name: {side: Result() for side in options.sides} for name in options.workloads}
    with tempfile.TemporaryDirectory() as folder:
        for name, sides in results.items():
            for _ in range(options.rounds):
                for side, result in sides.items():
                    run_side(side, WORKLOADS[name], Path(folder), options, result)
                    print(f"{name}, {side}: {result.median * 1e3:,.1f} ms", file=sys.stderr)
    print_table(results)


if __name__ == "__main__":
    main()
