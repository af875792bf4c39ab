"""The time per record of three numbers, until the log is complete. Kindling syncs its files, and so do the peers."""

import csv
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPConnection
from importlib import import_module
from pathlib import Path

from features.checkpoints import sync
from features.sides import Bench, Feature, Row, Side, Timing, timed

NAMES = "loss", "accuracy", "rate"
COLUMNS = "event", "epoch", "iteration", "global_step", *NAMES


def records(count: int) -> Iterator[tuple[str, int, int, int, float, float, float]]:
    return (("iteration", 1, step, step, 1 / step, 1 - 1 / step, 1 / step / 7) for step in range(1, count + 1))


def with_csv(path: Path, count: int) -> None:
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(itertools.chain([COLUMNS], records(count)))
    sync(path)


def with_json(path: Path, count: int) -> None:
    with open(path, "w") as file:
        file.writelines(json.dumps(dict(zip(COLUMNS, record, strict=True))) + "\n" for record in records(count))
    sync(path)


def with_format(path: Path, count: int) -> None:
    with open(path, "w") as file:
        file.writelines("{1:6} {2:10} {4:12.5g} {5:12.5g} {6:12.5g}\n".format(*record) for record in records(count))


def with_summary_writer(folder: Path, count: int) -> None:
    with import_module("torch.utils.tensorboard").SummaryWriter(os.fspath(folder), max_queue=10_000) as writer:
        for record in records(count):
            for name, value in zip(NAMES, record[4:], strict=True):
                writer.add_scalar(name, value, record[3])
    for file in folder.iterdir():
        sync(file)


def with_tqdm(path: Path, count: int) -> None:
    with open(path, "w") as file:
        for _ in import_module("tqdm").tqdm(records(count), total=count, file=file):
            pass


def with_mlflow(uri: str, count: int) -> None:
    """It sends the largest batches that MLflow allows."""
    mlflow = import_module("mlflow")
    client, metric = mlflow.MlflowClient(uri), mlflow.entities.Metric
    run = client.create_run(client.get_experiment_by_name("Default").experiment_id).info.run_id
    values = [
        metric(name, value, int(time.time() * 1000), record[3])
        for record in records(count)
        for name, value in zip(NAMES, record[4:], strict=True)
    ]
    client.log_batch(run, values)
    client.set_terminated(run)


# The peer, and the records of the large input.
PEERS: dict[str, tuple[str, Callable[[Path, int], None], int]] = {
    "CSV": ("csv", with_csv, 200_000),
    "JSON Lines": ("json", with_json, 200_000),
    "table": ("str.format", with_format, 200_000),
    "TensorBoard": ("SummaryWriter", with_summary_writer, 10_000),
    "progress bar": ("tqdm", with_tqdm, 2_000_000),
}


def to_file(kind: str, bench: Bench) -> Row:
    name, write, many = PEERS[kind]
    count = bench.pick(100, many)
    ours = bench.library("loggers", kind=kind, records=count)
    return Row(f"a record, of {count:,}", ours, {name: timed(lambda: write(bench.fresh(), count))}, count)


def served(make: Callable[[str], Side]) -> Side:
    """Gives the side a server of its own. The answer is how many values have arrived there."""

    def side() -> Timing:
        command = [sys.executable, "-m", "features.mlflow_server"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdout
            address = f"127.0.0.1:{int(server.stdout.readline())}"
            seconds, _ = make(f"http://{address}")()
            (connection := HTTPConnection(address)).request("GET", "/")
            return Timing(seconds, json.load(connection.getresponse())["values"])

    return side


def to_mlflow(bench: Bench) -> Row:
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
    count = bench.pick(100, 10_000)
    ours = served(lambda uri: bench.library("loggers", kind="MLflow", records=count, uri=uri))
    peer = served(lambda uri: timed(lambda: with_mlflow(uri, count)))
    return Row(f"a record, of {count:,}", ours, {"MlflowClient": peer}, count, tolerance=0)


FEATURES = [Feature(f"logger: {kind}", "C++", partial(to_file, kind)) for kind in PEERS]
FEATURES.append(Feature("logger: MLflow", "C++", to_mlflow))
