"""Trains `fashion-cnn` on one and on two CPU ranks of one thread, with Kindling and with Ignite on Gloo.

A machine's speed wanders, so the sides take many short turns. In each, a side makes a few passes over the first rows
of the data, of which the first warms up. Speeds are compared within a turn, and the median over the turns is given.
As a program, this is the child that times Ignite.
"""

import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from results import Finding
from runner import HERE, Failed, Runner, run_for_report, run_process
from workloads import LEARNING_RATE, WORKLOADS, Workload

RANKS = 2
TURNS = 10
BATCHES = 30
TIMED_PASSES = 3


def ignite_rank(rank: int, workload: Workload, folder: Path, meeting: Path) -> None:
    import torch
    from ignite.engine import Engine
    from peers import Job
    from torch import distributed
    from torch.nn.parallel import DistributedDataParallel

    class Shares:
        """This rank's part of each batch, by one index_select per tensor."""

        def __init__(self) -> None:
            self.order = torch.Generator().manual_seed(0)

        def __len__(self) -> int:
            return workload.rows // workload.batch_size

        def __iter__(self) -> Any:
            for rows in torch.randperm(workload.rows, generator=self.order).view(len(self), RANKS, -1)[:, rank]:
                yield job.x.index_select(0, rows), job.y.index_select(0, rows)

    torch.set_flush_denormal(True)
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    distributed.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=RANKS)
    job = Job(workload, folder, "cpu", tuned=True)
    job.model = DistributedDataParallel(job.model, broadcast_buffers=False, gradient_as_bucket_view=True)
    step = job.step_function(job.loss_of)
    job.run_ignite(Engine(lambda _engine, batch: step(batch)), Shares(), 1 + workload.epochs)
    distributed.destroy_process_group()
    if rank == 0:
        print(json.dumps({"epoch_seconds": [end - start for start, end in pairwise(job.stamps)]}), flush=True)


def time_ignite(workload: Workload, folder: Path) -> None:
    from torch.multiprocessing.spawn import start_processes

    with tempfile.TemporaryDirectory(dir=folder) as meeting:
        arguments = workload, folder, Path(meeting, "ranks")
        start_processes(ignite_rank, arguments, RANKS, start_method="fork")  # type: ignore[no-untyped-call]


def ignite_passes(runner: Runner, workload: Workload) -> list[float]:
    command = [sys.executable, __file__, json.dumps(asdict(workload)), runner.folder]
    return list(run_for_report(command)["epoch_seconds"])


def kindling_passes(runner: Runner, workload: Workload, count: int) -> list[float]:
    inputs, targets = map(str, workload.files(runner.folder))
    config = {
        "device": "cpu",
        "threads": 1,
        "data": {"type": "npy", "input": inputs, "target": targets, "validation": 0},
        "model": {"type": workload.model},
        "loss": workload.loss,
        "optimizer": {"type": "adam", "lr": LEARNING_RATE},
        "train": {"epochs": 1 + workload.epochs, "batch_size": workload.batch_size},
        "handlers": [{"type": "checkpoint", "enabled": False}],
    }
    with tempfile.TemporaryDirectory(dir=runner.folder) as run:
        path = Path(run, "given.json")
        path.write_text(json.dumps(config))
        run_process([runner.bin / "kindling", "train", path, "--out", run, "--nproc", count])
        summary = json.loads(Path(run, "summary.json").read_text())
    if summary["ranks"] != count or summary["iterations"] != (1 + workload.epochs) * BATCHES:
        raise Failed(f"the trainer took {summary['iterations']} steps on {summary['ranks']} ranks")
    return list(summary["epoch_seconds"])


def unconnected_passes(runner: Runner, share: Workload) -> list[float]:
    """Two processes that each take a rank's share and never talk: the most that the machine has to give."""
    with ThreadPoolExecutor(RANKS) as pool:
        sides = list(pool.map(lambda _: kindling_passes(runner, share, 1), range(RANKS)))
    return [max(times) for times in zip(*sides, strict=True)]


def comparison(what: str, ours: list[float], theirs: list[float]) -> Finding:
    speeds = [other / own for own, other in zip(ours, theirs, strict=True)]
    detail = (
        f"{median(ours) * 1e3:,.1f} against {median(theirs) * 1e3:,.1f} ms per step; "
        f"{min(speeds):.2f}x to {max(speeds):.2f}x in {len(speeds)} turns of {TIMED_PASSES * BATCHES} steps"
    )
    return Finding(f"`fashion-cnn`, {RANKS} CPU ranks of one thread: {what}", f"{median(speeds):.2f}x", detail)


def ranks(runner: Runner) -> list[Finding]:
    whole = WORKLOADS["fashion-cnn"]
    workload = replace(whole, rows=BATCHES * whole.batch_size, epochs=TIMED_PASSES)
    share = replace(workload, rows=workload.rows // RANKS, batch_size=workload.batch_size // RANKS)
    for each in (workload, share):
        run_process([sys.executable, HERE / "make_data.py", json.dumps(asdict(each)), runner.folder])
    unconnected, alone, together, ignite = [], [], [], []
    for _ in range(TURNS):
        unconnected.append(median(unconnected_passes(runner, share)[1:]) / BATCHES)
        # Ours is in the middle, next in time to both that it is compared with.
        alone.append(median(kindling_passes(runner, workload, 1)[1:]) / BATCHES)
        together.append(median(kindling_passes(runner, workload, RANKS)[1:]) / BATCHES)
        ignite.append(median(ignite_passes(runner, workload)[1:]) / BATCHES)
    return [
        comparison("speed over one rank", together, alone),
        comparison("the same for two processes that exchange nothing", unconnected, alone),
        comparison("speed over tuned Ignite with DistributedDataParallel", together, ignite),
    ]


def replayed_ranks(runner: Runner) -> list[Finding]:
    workload = WORKLOADS["custom-norm"]
    steps = -(-workload.rows // workload.batch_size)
    times: dict[str, list[float]] = {"eager": [], "replayed": []}
    for _ in range(TURNS):
        for way, own in times.items():
            own.append(median(runner.custom_step(way, workload, ranks=RANKS)["epoch_seconds"]) / steps)
    speeds = [eager / replayed for eager, replayed in zip(times["eager"], times["replayed"], strict=True)]
    detail = (
        f"{median(times['replayed']) * 1e6:,.0f} against {median(times['eager']) * 1e6:,.0f} µs per step; "
        f"{min(speeds):.2f}x to {max(speeds):.2f}x in {TURNS} turns"
    )
    what = f"`custom-norm`, {RANKS} CPU ranks of one thread: replayed over eager"
    return [Finding(what, f"{median(speeds):.2f}x", detail)]


if __name__ == "__main__":
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    time_ignite(Workload(**json.loads(sys.argv[1])), Path(sys.argv[2]))
