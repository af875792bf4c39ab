"""Trains models from timm and Hugging Face by turns with the trainer, with tuned PyTorch and with torch.compile.

The trainer gets an exported model, and a config with no key about speed. A peer is a bare loop with resident batches,
channels-last images, fused AdamW, freed memory kept, no metrics and no `.item()`. Texts have ragged lengths, and are
sorted by length and trimmed for the peers. On a GPU, the sides whose names end in "graph" replay each
shape of batch as a CUDA graph. A time is the best epoch of a turn.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import kindling
import torch
from machine import allow_torchvision, describe_machine, require_vector_code
from real_workloads import MODELS, OTHERS, TUNED, RealModel, Rows
from safetensors.torch import save_file

SIDES = ["eager", "compile", "graph", "compile-graph"]


def peer_batches(rows: Rows, size: int) -> list[Rows]:
    mask = rows.get("attention_mask")
    order = torch.arange(len(rows["labels"])) if mask is None else mask.sum(1).argsort()

    def part(values: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
        if values.dim() == 4:
            return values[index].contiguous(memory_format=torch.channels_last)
        if mask is None or values.dim() == 1:
            return values[index]
        return values[index, : int(mask[index].sum(1).max())].contiguous()

    return [{name: part(values, index) for name, values in rows.items()} for index in torch.split(order, size)]


def as_graphs(step: Callable[[Rows], None]) -> Callable[[Rows], None]:
    graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Rows]] = {}

    def replay(batch: Rows) -> None:
        shapes = tuple(each.shape for each in batch.values())
        if shapes not in graphs:
            graph, fixed = graphs[shapes] = torch.cuda.CUDAGraph(), {name: each.clone() for name, each in batch.items()}
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(3):
                    step(fixed)
            with torch.cuda.graph(graph, stream=stream):
                step(fixed)
        graph, fixed = graphs[shapes]
        for name, each in batch.items():
            fixed[name].copy_(each)
        graph.replay()

    return replay


def peer(real: RealModel, rows: Rows, side: str, precision: str, device: str) -> Callable[[], float]:
    batches = [{name: each.to(device) for name, each in batch.items()} for batch in peer_batches(rows, real.batch)]
    model = real.make().train().to(device, memory_format=torch.channels_last)
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-4, fused=True, capturable=side.endswith("graph"))
    forward = torch.compile(model) if side.startswith("compile") else model

    def step(batch: Rows) -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            loss = (
                torch.nn.functional.cross_entropy(forward(batch["x"]), batch["labels"])
                if "x" in batch
                else forward(**batch).loss
            )
        torch.autograd.backward(loss)
        optimizer.step()

    take = as_graphs(step) if side.endswith("graph") else step

    def epoch() -> float:
        began = time.perf_counter()
        for batch in batches:
            take(batch)
        if device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter() - began

    epoch()
    return lambda: min(epoch(), epoch())


def trainer(
    real: RealModel, rows: Rows, folder: Path, precision: str, options: argparse.Namespace, compiles: bool = False
) -> Callable[[], float]:
    if not (folder / "model.pt2").exists():
        example = {name: each[:2] for name, each in rows.items() if name != "labels" or each.dim() == 2}
        kindling.export(real.make(), example.get("x", example), folder / "model.pt2")
    save_file(rows, folder / "data.safetensors")
    config = {
        "device": options.device,
        "threads": options.threads,
        "precision": precision,
        "data": {"type": "safetensors", "path": "data.safetensors", "target": "labels", "validation": 0},
        "model": {"type": "exported", "path": "model.pt2"},
        "optimizer": {"type": "adamw", "lr": 1e-4},
        "train": {"epochs": 2 + max(2, 8 // real.steps), "batch_size": real.batch},
        "handlers": [{"type": "checkpoint", "enabled": False}],
    }
    (folder / "config.json").write_text(json.dumps(config))
    command = [options.bin / "kindling", "train", folder / "config.json"]
    if compiles:
        kindling.compile(folder / "config.json", folder / "step.pt2")
        command += ["--set", f"train.compiled={folder / 'step.pt2'}"]

    def run() -> float:
        with tempfile.TemporaryDirectory() as out:
            done = subprocess.run([*command, "--out", out], capture_output=True, text=True)
            if done.returncode != 0:
                sys.exit(done.stderr)
            summary = json.loads(Path(out, "summary.json").read_text())
            if compiles and (summary["step"] != "compiled" or "compiled step" in done.stderr.partition("folder")[2]):
                sys.exit(f"the step was not compiled throughout:\n{done.stderr}")
            return float(min(summary["epoch_seconds"]))

    return run


def race(name: str, precision: str, folder: Path, options: argparse.Namespace) -> float:
    """Prints a row of the table, and returns the median over the turns of the fastest peer's time over ours."""
    real = MODELS[name] if options.device == "cpu" else replace(MODELS[name], steps=10 * MODELS[name].steps)
    torch.manual_seed(0)
    torch.compiler.reset()
    rows = real.rows(real.batch * real.steps)
    sides = {side: peer(real, rows, side, precision, options.device) for side in options.sides}
    sides["kindling"] = trainer(real, rows, folder / name, precision, options)
    ours = "compiled" if options.compiled else "kindling"
    if options.compiled:
        sides[ours] = trainer(real, rows, folder / name, precision, options, compiles=True)
    turns = [{side: run() / real.steps for side, run in sides.items()} for _ in range(options.turns)]
    gain = statistics.median(min(turn[side] for side in options.sides) / turn[ours] for turn in turns)
    times = " | ".join(f"{1e3 * statistics.median(turn[side] for turn in turns):,.0f}" for side in sides)
    print(f"| `{name}` | {precision} | {times} | {gain:.2f}x |", flush=True)
    return gain


def keep_freed_memory() -> None:
    m_trim_threshold, m_mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(m_trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(m_mmap_max, 0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench models", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[*TUNED, *OTHERS])
    parser.add_argument("--precisions", nargs="+", choices=["float32", "bfloat16"], default=["float32", "bfloat16"])
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES[:2])
    parser.add_argument("--compiled", action="store_true", help="also time kindling.compile's step, and compare that")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of the built programs")
    options = parser.parse_args()
    warnings.filterwarnings("ignore")
    allow_torchvision()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    keep_freed_memory()
    if options.device == "cpu":
        require_vector_code()
    torch.backends.cudnn.benchmark = True
    os.environ["PATH"] = f"{options.bin}{os.pathsep}{os.environ['PATH']}"
    sides = [*options.sides, "kindling", *["kindling compiled"] * options.compiled]
    print(f"{describe_machine(options.device, options.threads)}; ms per step of {', '.join(sides)}")
    with tempfile.TemporaryDirectory() as folder:
        for precision in options.precisions:
            gains = {name: race(name, precision, Path(folder), options) for name in options.models}
            for title, group in (("tuned", TUNED), ("other", OTHERS)):
                if own := [gain for name, gain in gains.items() if name in group]:
                    print(f"{precision}, {title} models: geometric mean {statistics.geometric_mean(own):.2f}x")


if __name__ == "__main__":
    main()
