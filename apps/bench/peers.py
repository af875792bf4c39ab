"""Runs one workload as one of the Python peers does, and prints its epoch times and final loss as JSON."""

import argparse
import json
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from machine import require_vector_code
from peer_models import make_model
from torch import Tensor
from torch.nn import functional
from workloads import ENGINE, LEARNING_RATE, SCORED_ROWS, WORKLOADS, Workload

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": functional.mse_loss,
    "l1": functional.l1_loss,
    "cross_entropy": functional.cross_entropy,
}


class NotApplicable(Exception):
    """The peer cannot do this workload."""


class ResidentBatches:
    """One index_select per tensor and batch."""

    def __init__(self, x: Tensor, y: Tensor, batch_size: int) -> None:
        self.x, self.y, self.batch_size = x, y, batch_size

    def __len__(self) -> int:
        return -(-len(self.x) // self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in torch.split(torch.randperm(len(self.x), device=self.x.device), self.batch_size):
            yield self.x.index_select(0, rows), self.y.index_select(0, rows)


class Job:
    def __init__(self, workload: Workload, folder: Path, device: str, tuned: bool) -> None:
        self.workload = workload
        self.device = torch.device(device)
        self.x, self.y = (torch.from_numpy(np.load(file)) for file in workload.files(folder))
        if workload.model == "mlp":
            self.x = self.x.flatten(1)
        self.model = make_model(workload, self.y).to(self.device)
        if tuned and workload.model == "cnn":
            self.model.to(memory_format=torch.channels_last)
        self.loss = LOSSES[workload.loss]
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.SparseAdam(self.model.parameters(), LEARNING_RATE)
            if workload.tables
            else torch.optim.Adam(self.model.parameters(), LEARNING_RATE, fused=tuned or None)
        )
        self.stamps: list[float] = []

    def start_afresh(self) -> None:
        """Forgets the warm-up. It works in place: a copy would count as peak memory, and new tensors would be cold."""
        for module in self.model.modules():
            getattr(module, "reset_parameters", lambda: None)()
        for state in self.optimizer.state.values():
            state.update({key: value.zero_() if isinstance(value, Tensor) else 0 for key, value in state.items()})
        self.stamps.clear()

    def stamp(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        self.stamps.append(time.perf_counter())

    def batches(self, rows: int) -> ResidentBatches:
        return ResidentBatches(self.x[:rows].to(self.device), self.y[:rows].to(self.device), self.workload.batch_size)

    def step_function(self, loss_of: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Any], Tensor]:
        optimizer = self.optimizer

        def step(batch: Any) -> Tensor:
            optimizer.zero_grad()
            loss = loss_of(*batch)
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            return loss.detach()

        return step

    def loss_of(self, x: Tensor, y: Tensor) -> Tensor:
        return self.loss(self.model(x), y)

    @cached_property
    def compiled_loss_of(self) -> Callable[[Tensor, Tensor], Tensor]:
        """Made once, so that the timed epochs run what the warm-up has compiled."""
        if str(self.device) == "cpu":
            require_vector_code()
        return torch.compile(self.loss_of, dynamic=False)

    def run_ignite(self, trainer: Any, batches: Any, epochs: int) -> None:
        from ignite.engine import Events

        trainer.add_event_handler(Events.STARTED | Events.EPOCH_COMPLETED, lambda: self.stamp())
        trainer.run(batches, max_epochs=epochs)


def ignite_quick_start(job: Job, rows: int, epochs: int) -> None:
    from ignite.engine import create_supervised_trainer
    from torch.utils.data import DataLoader, TensorDataset

    trainer = create_supervised_trainer(job.model, job.optimizer, job.loss, device=job.device)
    loader = DataLoader(TensorDataset(job.x[:rows], job.y[:rows]), job.workload.batch_size, shuffle=True)
    job.run_ignite(trainer, loader, epochs)


def ignite_tuned(job: Job, rows: int, epochs: int) -> None:
    from ignite.engine import Engine

    step = job.step_function(job.loss_of)
    job.run_ignite(Engine(lambda _engine, batch: step(batch)), job.batches(rows), epochs)


def lightning_tuned(job: Job, rows: int, epochs: int) -> None:
    import lightning

    logging.disable(logging.WARNING)

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = job.model

        def training_step(self, batch: Any) -> Tensor:
            return job.loss_of(*batch)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return job.optimizer

        def on_train_start(self) -> None:
            job.stamp()

        def on_train_epoch_end(self) -> None:
            job.stamp()

    trainer = lightning.Trainer(accelerator=job.device.type, devices=1, max_epochs=epochs, barebones=True)
    trainer.fit(Module(), job.batches(rows))


def compiled(job: Job, rows: int, epochs: int) -> None:
    step = job.step_function(job.compiled_loss_of)
    batches = job.batches(rows)
    job.stamp()
    try:
        for _ in range(epochs):
            for batch in batches:
                step(batch)
            job.stamp()
    except Exception as error:
        # It is tried rather than ruled out, so that a release which can do it gets its figure.
        if job.workload.tables and "sparse" in str(error).lower():
            line = next(line for line in str(error).splitlines() if "sparse" in line.lower())
            raise NotApplicable(f"torch.compile fails on sparse gradients ({line.strip()[:120]})") from error
        raise


def replay_as_graph(job: Job, loss_of: Callable[[Tensor, Tensor], Tensor], rows: int, epochs: int) -> None:
    """Captures the gather and the step as a CUDA graph, by hand."""
    for group in job.optimizer.param_groups:
        group["capturable"] = True
    step, data, size = job.step_function(loss_of), job.batches(rows), job.workload.batch_size
    chosen = torch.arange(size, device=job.device)

    def gather_and_step() -> None:
        step((data.x.index_select(0, chosen), data.y.index_select(0, chosen)))

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            gather_and_step()
    with torch.cuda.graph(graph, stream=stream):
        gather_and_step()
    job.stamp()
    for _ in range(epochs):
        for each in torch.split(torch.randperm(rows, device=job.device), size)[: rows // size]:
            chosen.copy_(each)
            graph.replay()
        job.stamp()
    job.stamps = [stamp / job.workload.share_of_whole_batches for stamp in job.stamps]


PEERS: dict[str, Callable[[Job, int, int], None]] = {
    "graph": lambda job, rows, epochs: replay_as_graph(job, job.loss_of, rows, epochs),
    "compile-graph": lambda job, rows, epochs: replay_as_graph(job, job.compiled_loss_of, rows, epochs),
    "ignite-tuned": ignite_tuned,
    "ignite-quick-start": ignite_quick_start,
    "lightning": lightning_tuned,
    "compile": compiled,
}


def time_training(peer: str, workload: Workload, folder: Path, device: str) -> dict[str, Any]:
    job = Job(workload, folder, device, tuned=peer != "ignite-quick-start")
    try:
        PEERS[peer](job, workload.warm_up_rows(device), 1)
    except NotApplicable as reason:
        return {"not_applicable": str(reason)}
    job.start_afresh()
    PEERS[peer](job, workload.rows, workload.epochs)
    with torch.no_grad():
        job.model.to(job.device).eval()
        loss = job.loss_of(job.x[:SCORED_ROWS].to(job.device), job.y[:SCORED_ROWS].to(job.device)).item()
    return {"epoch_seconds": np.diff(job.stamps).tolist(), "loss": loss}


def time_engine() -> dict[str, Any]:
    from ignite.engine import Engine, Events

    engine = Engine(lambda _engine, _batch: None)
    for _ in range(5):
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda _engine: None)
    # The first epoch warms up.
    stamps: list[float] = []
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: stamps.append(time.perf_counter()))
    engine.run(max_epochs=1 + ENGINE.epochs, epoch_length=ENGINE.rows)
    return {"epoch_seconds": np.diff(stamps).tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("folder", type=Path, help="where make_data.py has written")
    parser.add_argument("device")
    parser.add_argument("threads", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # The arithmetic that the trainer uses too.
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)

    workload = WORKLOADS[options.workload]
    if workload is ENGINE:
        print(json.dumps(time_engine()))
    else:
        print(json.dumps(time_training(options.peer, workload, options.folder, options.device)))


if __name__ == "__main__":
    main()
