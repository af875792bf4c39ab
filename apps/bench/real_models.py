"""Trains models from timm and Hugging Face by turns with the trainer, with tuned PyTorch and with torch.compile.

The trainer gets an exported model, and a config with no key about speed. A peer is a bare loop with resident batches,
channels-last images, fused AdamW, freed memory kept, no metrics and no `.item()`. Texts have ragged lengths, and are
sorted by length and trimmed for the peers. A time is the best epoch of a turn.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import sys
import tempfile
import time
import types
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import kindling
import torch
from machine import describe_machine
from safetensors.torch import save_file

Rows = dict[str, torch.Tensor]


@dataclass
class RealModel:
    make: Callable[[], Any]
    rows: Callable[[int], Rows]
    batch: int
    steps: int


def from_timm(name: str, **options: int) -> Callable[[], Any]:
    return lambda: import_module("timm").create_model(name, num_classes=10, **options)


def from_hub(kind: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(import_module("transformers"), kind).from_pretrained(name, dtype=torch.float32)


def pictures(side: int) -> Callable[[int], Rows]:
    return lambda count: {"x": torch.randn(count, 3, side, side), "labels": torch.arange(count) % 10}


def sentences(count: int) -> Rows:
    mask = (torch.arange(64) < torch.randint(12, 65, (count, 1))).long()
    ids = torch.randint(1000, 30000, (count, 64)) * mask
    return {"input_ids": ids, "attention_mask": mask, "labels": torch.arange(count) % 2}


def running_text(count: int) -> Rows:
    ids = torch.randint(1000, 30000, (count, 128))
    return {"input_ids": ids, "labels": ids.clone()}


def pairs_of_texts(count: int) -> Rows:
    return {name: torch.randint(1000, 30000, (count, 128)) for name in ("input_ids", "labels")}


# The kernels were tuned on these.
TUNED = {
    "resnet18": RealModel(from_timm("resnet18"), pictures(96), 32, 4),
    "mobilenet": RealModel(from_timm("mobilenetv3_large_100"), pictures(96), 32, 4),
    "vit": RealModel(from_timm("vit_tiny_patch16_224", img_size=128), pictures(128), 16, 4),
    "minilm": RealModel(
        from_hub("AutoModelForSequenceClassification", "sentence-transformers/all-MiniLM-L6-v2"), sentences, 32, 6
    ),
    "distilgpt2": RealModel(from_hub("AutoModelForCausalLM", "distilbert/distilgpt2"), running_text, 4, 2),
}
OTHERS = {
    "convnext": RealModel(from_timm("convnext_atto"), pictures(96), 32, 4),
    "efficientnet": RealModel(from_timm("efficientnet_b0"), pictures(96), 32, 4),
    "t5": RealModel(from_hub("AutoModelForSeq2SeqLM", "google-t5/t5-small"), pairs_of_texts, 4, 2),
    "llama": RealModel(from_hub("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct"), running_text, 2, 2),
}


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


def peer(real: RealModel, rows: Rows, side: str, precision: str) -> Callable[[], float]:
    batches = peer_batches(rows, real.batch)
    model = real.make().train().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    forward = torch.compile(model) if side == "compile" else model

    def epoch() -> float:
        began = time.perf_counter()
        for batch in batches:
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
                loss = (
                    torch.nn.functional.cross_entropy(forward(batch["x"]), batch["labels"])
                    if "x" in batch
                    else forward(**batch).loss
                )
            torch.autograd.backward(loss)
            optimizer.step()
        return time.perf_counter() - began

    epoch()
    return lambda: min(epoch(), epoch())


def trainer(
    real: RealModel, rows: Rows, folder: Path, precision: str, options: argparse.Namespace
) -> Callable[[], float]:
    if not (folder / "model.pt2").exists():
        example = {name: each[:2] for name, each in rows.items() if name != "labels" or each.dim() == 2}
        kindling.export(real.make(), example.get("x", example), folder / "model.pt2")
    save_file(rows, folder / "data.safetensors")
    config = {
        "threads": options.threads,
        "precision": precision,
        "data": {"type": "safetensors", "path": "data.safetensors", "target": "labels", "validation": 0},
        "model": {"type": "exported", "path": "model.pt2"},
        "optimizer": {"type": "adamw", "lr": 1e-4},
        "train": {"epochs": 2 + max(2, 8 // real.steps), "batch_size": real.batch},
        "handlers": [{"type": "checkpoint", "enabled": False}],
    }
    (folder / "config.json").write_text(json.dumps(config))

    def run() -> float:
        with tempfile.TemporaryDirectory() as out:
            done = subprocess.run(
                [options.bin / "kindling", "train", folder / "config.json", "--out", out],
                capture_output=True,
                text=True,
            )
            if done.returncode != 0:
                sys.exit(done.stderr)
            return float(min(json.loads(Path(out, "summary.json").read_text())["epoch_seconds"]))

    return run


def race(name: str, precision: str, folder: Path, options: argparse.Namespace) -> float:
    """Prints a row of the table, and returns the median over the turns of the fastest peer's time over ours."""
    real = (TUNED | OTHERS)[name]
    torch.manual_seed(0)
    torch.compiler.reset()
    rows = real.rows(real.batch * real.steps)
    sides = {side: peer(real, rows, side, precision) for side in options.sides}
    sides["kindling"] = trainer(real, rows, folder / name, precision, options)
    turns = [{side: run() / real.steps for side, run in sides.items()} for _ in range(options.turns)]
    gain = statistics.median(min(turn[side] for side in options.sides) / turn["kindling"] for turn in turns)
    times = " | ".join(f"{1e3 * statistics.median(turn[side] for turn in turns):,.0f}" for side in sides)
    print(f"| `{name}` | {precision} | {times} | {gain:.2f}x |", flush=True)
    return gain


def keep_freed_memory() -> None:
    m_trim_threshold, m_mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(m_trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(m_mmap_max, 0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench models", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=[*TUNED, *OTHERS], default=[*TUNED, *OTHERS])
    parser.add_argument("--precisions", nargs="+", choices=["float32", "bfloat16"], default=["float32", "bfloat16"])
    parser.add_argument("--sides", nargs="+", choices=["eager", "compile"], default=["eager", "compile"])
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of the built programs")
    options = parser.parse_args()
    warnings.filterwarnings("ignore")
    # timm imports torchvision, whose compiled operators load only with pip's PyTorch. No model here uses them.
    sys.modules["torchvision._meta_registrations"] = types.ModuleType("unused")
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    keep_freed_memory()
    print(f"{describe_machine('cpu', options.threads)}; ms per step of {', '.join(options.sides)} and kindling")
    with tempfile.TemporaryDirectory() as folder:
        for precision in options.precisions:
            gains = {name: race(name, precision, Path(folder), options) for name in options.models}
            for title, group in (("tuned", TUNED), ("other", OTHERS)):
                if own := [gain for name, gain in gains.items() if name in group]:
                    print(f"{precision}, {title} models: geometric mean {statistics.geometric_mean(own):.2f}x")


if __name__ == "__main__":
    main()
