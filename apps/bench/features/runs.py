"""Trained models, for the rows that use one."""

import zlib
from pathlib import Path
from typing import NamedTuple

import kindling
import torch

from features import inputs
from features.peers.networks import cnn
from features.sides import Bench

PICTURE_SIZE = 64
# The arguments of `cnn`.
SMALL_CNN = 32, 4, inputs.CLASSES
LARGE_CNN = 256, 20, inputs.CLASSES


class TableModels(NamedTuple):
    run: Path
    catboost: Path


def describe_cnn(shape: tuple[int, int, int]) -> str:
    return f"a CNN of {shape[1]} layers, {sum(each.numel() for each in cnn(*shape).parameters()):,} weights"


def cnn_run(bench: Bench, shape: tuple[int, int, int]) -> Path:
    name, example = f"cnn-{shape[0]}x{shape[1]}", torch.zeros(2, 3, PICTURE_SIZE, PICTURE_SIZE)
    torch.manual_seed(0)
    archive = bench.cached(f"{name}.pt2", lambda path: kindling.export(cnn(*shape), example, path))
    data = {"type": "image_folder", "path": inputs.pictures(bench, 32), "size": PICTURE_SIZE}
    train = {"epochs": 40 if shape == SMALL_CNN else 1, "select": "last"}
    return bench.trained(name, data=data, model={"type": "exported", "path": archive}, train=train)


def onnx_file(bench: Bench, run: Path) -> Path:
    return bench.cached(f"{run.name}.onnx", lambda path: bench.kindling("export", run, "--out", path))


def _table_name(bench: Bench) -> str:
    if bench.table is None:
        return "generated"
    return f"{bench.table.stem}-{zlib.crc32(bench.table.read_bytes() + bench.target.encode()):08x}"


def table_models(bench: Bench) -> TableModels:
    """`tabular` and CatBoost, both with their default settings."""
    name, path = _table_name(bench), bench.table or inputs.table(bench, 5000)
    run = bench.trained(f"tabular-{name}", data={"type": "csv", "path": path, "target": bench.target}, model="tabular")
    trees = bench.cached(f"catboost-{name}.cbm", lambda out: bench.peer("boosting", "train", out, path, bench.target))
    return TableModels(run, trees)


def table_to_predict(bench: Bench, rows: int) -> Path:
    if bench.table is None:
        return inputs.table(bench, rows)
    header, *lines = bench.table.read_bytes().splitlines()
    repeated = [header, *(lines * (rows // len(lines) + 1))[:rows], b""]
    return bench.cached(f"{_table_name(bench)}-{rows}.csv", lambda path: path.write_bytes(b"\n".join(repeated)))
