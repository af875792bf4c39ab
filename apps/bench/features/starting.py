"""A short run from start to end, where setting up takes much of the time."""

import contextlib
import io
from importlib import import_module
from typing import Any

import kindling
import torch
from torch.nn.functional import cross_entropy, mse_loss

from features import inputs
from features.peers.networks import mlp, train_one_epoch
from features.sides import Bench, Feature, Row, process, timed

WIDTHS = [inputs.FEATURES, 64, 64, 1]


def one_epoch(batch_size: int) -> dict[str, Any]:
    return {"optimizer": "adam", "train": {"epochs": 1, "batch_size": batch_size}}


def command(bench: Bench) -> Row:
    rows = bench.pick(500, 200_000)
    files = inputs.arrays(bench, rows)
    data, model = {"type": "npy", **files, "validation": 0.2}, {"type": "mlp", "hidden": WIDTHS[1:-1]}
    config = bench.config(f"start-{rows}", data=data, model=model, **one_epoch(64))
    ours = process(lambda: bench.kindling("train", config, "--out", bench.fresh()))
    peer = process(lambda: bench.peer("train", *files.values(), bench.fresh(), 64, *WIDTHS))
    return Row(f"an MLP, one epoch of {rows:,} rows", ours, {"PyTorch": peer})


def package(bench: Bench) -> Row:
    torch.manual_seed(0)
    if bench.is_large:
        what, model = "ResNet-18, 320 pictures of 96 px", import_module("timm").create_model("resnet18", num_classes=10)
        input, target = torch.randn(320, 3, 96, 96), torch.arange(320) % 10
    else:
        what, model = "an MLP, one epoch of 500 rows", mlp(*WIDTHS)
        input, target = torch.randn(500, WIDTHS[0]), torch.randn(500, 1)

    def ours() -> None:
        config = {"data": {"input": input, "target": target, "validation": 0.2}, **one_epoch(32)}
        with contextlib.redirect_stderr(io.StringIO()):
            kindling.train(model, config, bench.fresh())

    laid_out = input.contiguous(memory_format=bench.pick(torch.contiguous_format, torch.channels_last))
    loss = cross_entropy if bench.is_large else mse_loss
    return Row(what, timed(ours), {"PyTorch": timed(lambda: train_one_epoch(model, laid_out, target, loss, 32))})


FEATURES = [Feature("start and train", "command", command), Feature("start and train", "Python", package)]
