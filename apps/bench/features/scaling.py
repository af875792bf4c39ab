"""The time and the peak memory of each command, at a usual size and at ten times the rows.

A child's peak memory starts from its parent's. So this process does not import PyTorch, and a child writes the tables.
"""

import re
import time
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

from table import print_row

from features import inputs
from features.sides import Bench

ROWS = 100_000


def commands_for(bench: Bench, rows: int) -> dict[str, Callable[[], list[Any]]]:
    writer = get_context("fork").Process(target=inputs.table, args=(bench, rows))
    writer.start()
    writer.join()
    path = inputs.table(bench, rows)
    keys: dict[str, Any] = {
        "data": {"type": "csv", "path": path, "target": "target"},
        "model": "mlp",
        "train": {"epochs": 2},
        "sweep": {"parameters": {"optimizer.lr": [0.001, 0.003]}},
    }
    config = bench.config(f"scaling-{rows}", **keys)

    def run(seed: int = 0) -> Path:
        return bench.trained(f"scaling-{rows}-{seed}", seed=seed, **keys)

    return {
        "train": lambda: [config, "--out", bench.fresh()],
        "eval": lambda: [run(), path],
        "predict": lambda: [run(), path, "--out", bench.fresh(".csv")],
        "export": lambda: [run(), "--out", bench.fresh(".onnx")],
        "check": lambda: [config],
        "find-lr": lambda: [config],
        "profile": lambda: [config, "--out", bench.fresh()],
        "sweep": lambda: [config, "--out", bench.fresh()],
        "compare": lambda: [run(0), run(1), "--out", bench.fresh(".html")],
    }


def print_scaling(bench: Bench, only: str, turns: int) -> None:
    def measure(command: str, arguments: list[Any]) -> tuple[float, int]:
        began = time.perf_counter()
        _, peak = bench.kindling(command, *arguments)
        return time.perf_counter() - began, peak

    sizes = [commands_for(bench, rows) for rows in (ROWS, 10 * ROWS)]
    columns = [f"{ROWS:,} rows", f"{10 * ROWS:,} rows"]
    print_row(["Command", *(f"{what}, {each}" for what in ("Time", "Peak memory") for each in [*columns, "ratio"])])
    print("|---|" + "--:|" * 6)
    for command in filter(re.compile(only).search, sizes[0]):
        rounds = [[measure(command, size[command]()) for size in sizes] for _ in range(turns)]
        cells = [f"`{command}`"]
        for figure, form, scale in ((0, "{:.2f} s", 1), (1, "{:,.0f} MB", 1e6)):
            few, many = (median(each[size][figure] for each in rounds) / scale for size in (0, 1))
            cells += [form.format(few), form.format(many), f"{many / few:.2f}x"]
        print_row(cells)
