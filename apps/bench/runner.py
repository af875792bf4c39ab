"""Runs one side of one workload, in a process of its own.

A child's peak memory starts from its parent's. So this process stays small: it imports neither NumPy nor PyTorch, and
has a child make the data.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from results import OURS, REFERENCE, Result
from workloads import ENGINE, FACTORS, LEARNING_RATE, SCORED_ROWS, Workload

HERE = Path(__file__).resolve().parent
TUTORIAL = "libtorch-tutorial"
SIDES = [OURS, REFERENCE, "ignite-quick-start", "lightning", "compile", TUTORIAL]
# These run only when they are named.
GPU_PEERS = ["graph", "compile-graph", "jax"]
# The trainer with other settings, to show what a feature gains or costs.
VARIANTS = {
    OURS: [],
    "kindling-eager": ["--set", "train.step=eager"],
    "kindling-graph": ["--set", "train.step=graph"],
    "kindling-logging": ["--set", 'handlers.1={"type": "jsonl", "every": 100}'],
}
# How a hand-written step is run. These sides take part in such a workload whenever OURS does.
CUSTOM_WAYS = {OURS: "replayed", "kindling-exact": "exact", "kindling-eager": "eager"}
Report = dict[str, Any]


class Failed(Exception):
    """A child has failed. The message is one line."""


def run_process(command: list[Any]) -> tuple[str, int]:
    """The output and the peak resident memory of a command."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        try:
            process = subprocess.Popen([str(word) for word in command], stdout=out, stderr=err)
        except OSError as error:
            raise Failed(f"{Path(command[0]).name}: {error.strerror}") from error
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if status != 0:
            message = err.read().strip()
            print(message, file=sys.stderr)
            last_line = message.rpartition("\n")[2]
            raise Failed(f"status {process.returncode}: {last_line[:200]}")
        return out.read(), usage.ru_maxrss * 1024


def run_for_report(command: list[Any]) -> Report:
    """The JSON on the last line of a command's output, with its "peak_bytes"."""
    text, peak = run_process(command)
    try:
        return {**json.loads(text.strip().rpartition("\n")[2]), "peak_bytes": peak}
    except ValueError as error:
        raise Failed("it printed no JSON") from error


@dataclass(frozen=True)
class Runner:
    bin: Path
    # For the data and the trainer's runs.
    folder: Path
    device: str
    threads: int

    def run(self, side: str, workload: Workload, result: Result) -> None:
        """Adds one round to `result`, or the reason why there is none."""
        try:
            report = self._report(side, workload)
        except Failed as error:
            result.error = str(error)
            return
        if "not_applicable" in report:
            result.not_applicable = report["not_applicable"]
            return
        result.seconds += report["epoch_seconds"]
        result.loss, result.step = report.get("loss"), report.get("step", "")
        result.peak_bytes = max(result.peak_bytes, report["peak_bytes"])

    def library(self, subcommand: str, workload: Workload | None = None) -> Report:
        settings = self._settings(workload) if workload else {"threads": self.threads}
        return run_for_report([self.bin / "bench_library", subcommand, json.dumps(settings)])

    def custom_step(self, way: str, workload: Workload, counts_bytes: bool = False, ranks: int = 1) -> Report:
        settings = {**self._settings(workload), "way": way, "counts_bytes": counts_bytes}
        settings["threads"] = max(1, self.threads // ranks)
        return run_for_report([self.bin / "bench_custom_steps", json.dumps(settings), ranks])

    def _report(self, side: str, workload: Workload) -> Report:
        if workload.is_custom and side in CUSTOM_WAYS:
            return self.custom_step(CUSTOM_WAYS[side], workload)
        if workload.is_custom and (side in VARIANTS or side == TUTORIAL):
            return {"not_applicable": "this side has no hand-written steps"}
        if side in VARIANTS:
            return self.library("engine", workload) if workload is ENGINE else self._trainer(side, workload)
        if side == TUTORIAL:
            if workload.tables:
                return {"not_applicable": "torch::optim::Adam refuses sparse gradients, and LibTorch has no SparseAdam"}
            return run_for_report([self.bin / "bench_libtorch_tutorial", json.dumps(self._settings(workload))])
        if side in GPU_PEERS and (workload.tables or workload.is_custom or self.device == "cpu"):
            return {"not_applicable": "this peer is for the trainer's dense models, on a GPU"}
        self._make_data(workload)
        if side == "jax":
            if workload.model != "mlp" or not all(map(find_spec, ["jax", "optax"])):
                return {"not_applicable": "this peer is for an mlp, and needs jax and optax"}
            return run_for_report([sys.executable, HERE / "jax_peer.py", workload.name, self.folder])
        arguments = [side, workload.name, self.folder, self.device, self.threads]
        return run_for_report([sys.executable, HERE / "peers.py", *arguments])

    def _make_data(self, workload: Workload) -> None:
        if workload.data and not workload.files(self.folder)[1].exists():
            run_process([sys.executable, HERE / "make_data.py", json.dumps(asdict(workload)), self.folder])

    def _files(self, workload: Workload, part: str) -> dict[str, str]:
        self._make_data(workload)
        return dict(zip(("input", "target"), map(str, workload.files(self.folder, part)), strict=True))

    def _settings(self, workload: Workload) -> dict[str, Any]:
        """What the C++ programs are told."""
        return {
            **asdict(workload),
            **self._files(workload, "all"),
            "warm_up_rows": workload.warm_up_rows(self.device),
            "scored_rows": SCORED_ROWS,
            "lr": LEARNING_RATE,
            "folder": str(self.folder),
            "device": self.device,
            "threads": self.threads,
        }

    def _trainer_config(self, workload: Workload) -> dict[str, Any]:
        model: dict[str, Any] = {"type": workload.model}
        if workload.widths:
            model["hidden"] = workload.widths[1:-1]
        if workload.tables:
            model |= {"factors": FACTORS, "deviation": 0.1}  # As the peers have it.
        return {
            "device": self.device,
            "threads": self.threads,
            "data": {"type": "npy", **self._files(workload, "all"), "validation": self._files(workload, "scored")},
            "model": model,
            "loss": workload.loss,
            "optimizer": {"type": "adam", "lr": LEARNING_RATE},
            "train": {"epochs": 1 + workload.epochs, "batch_size": workload.batch_size},
            "handlers": [{"type": "checkpoint", "enabled": False}],
        }

    def _trainer(self, side: str, workload: Workload) -> Report:
        config = self.folder / "config.json"
        config.write_text(json.dumps(self._trainer_config(workload)))
        with tempfile.TemporaryDirectory(dir=self.folder) as run:
            _, peak = run_process([self.bin / "kindling", "train", config, "--out", run, *VARIANTS[side]])
            summary = json.loads(Path(run, "summary.json").read_text())
            rows = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
        # The trainer cannot forget its warm-up epoch, so its loss is that of the last epoch but one.
        loss = next(row["val/loss"] for row in rows if row["event"] == "epoch" and row["epoch"] == workload.epochs)
        return {
            "epoch_seconds": summary["epoch_seconds"][1:],
            "loss": loss,
            "step": summary["step"],
            "peak_bytes": peak,
        }
