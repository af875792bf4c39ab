"""Trains one workload as one of the Python peers does, and prints its epoch times and final loss as JSON."""

import argparse
import json
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from workloads import LEARNING_RATE, WORKLOADS, Workload

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": functional.mse_loss,
    "l1": functional.l1_loss,
    "cross_entropy": functional.cross_entropy,
}


def make_model(workload: Workload) -> nn.Module:
    if workload.model == "cnn":
        layers: list[nn.Module] = []
        for inputs, outputs in [(1, 32), (32, 64)]:
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
        return nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10)
        )
    pairs = zip(workload.widths, workload.widths[1:], strict=False)
    return nn.Sequential(*[layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())][:-1])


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
    def __init__(self, options: argparse.Namespace) -> None:
        self.workload = WORKLOADS[options.workload]
        self.device = torch.device(options.device)
        self.epochs = 1 + self.workload.epochs
        self.x, self.y = torch.from_numpy(np.load(options.input)), torch.from_numpy(np.load(options.target))
        if self.workload.model == "mlp":
            self.x = self.x.flatten(1)
        self.model = make_model(self.workload).to(self.device)
        self.loss = LOSSES[self.workload.loss]
        self.stamps: list[float] = []

    def stamp(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        self.stamps.append(time.perf_counter())

    def tuned(self) -> tuple[ResidentBatches, torch.optim.Optimizer]:
        if self.workload.model == "cnn":
            self.model.to(memory_format=torch.channels_last)
        batches = ResidentBatches(self.x.to(self.device), self.y.to(self.device), self.workload.batch_size)
        return batches, torch.optim.Adam(self.model.parameters(), LEARNING_RATE, fused=True)

    def step_function(
        self, optimizer: torch.optim.Optimizer, loss_of: Callable[[Tensor, Tensor], Tensor]
    ) -> Callable[[Any], Tensor]:
        def step(batch: Any) -> Tensor:
            optimizer.zero_grad()
            loss = loss_of(*batch)
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            return loss.detach()

        return step

    def loss_of(self, x: Tensor, y: Tensor) -> Tensor:
        return self.loss(self.model(x), y)

    def run_ignite(self, trainer: Any, batches: Any) -> None:
        from ignite.engine import Events

        trainer.add_event_handler(Events.STARTED | Events.EPOCH_COMPLETED, lambda: self.stamp())
        trainer.run(batches, max_epochs=self.epochs)


def ignite_quick_start(job: Job) -> None:
    from ignite.engine import create_supervised_trainer
    from torch.utils.data import DataLoader, TensorDataset

    optimizer = torch.optim.Adam(job.model.parameters(), LEARNING_RATE)
    trainer = create_supervised_trainer(job.model, optimizer, job.loss, device=job.device)
    job.run_ignite(trainer, DataLoader(TensorDataset(job.x, job.y), job.workload.batch_size, shuffle=True))


def ignite_tuned(job: Job) -> None:
    from ignite.engine import Engine

    batches, optimizer = job.tuned()
    step = job.step_function(optimizer, job.loss_of)
    job.run_ignite(Engine(lambda _engine, batch: step(batch)), batches)


def lightning_tuned(job: Job) -> None:
    import lightning

    logging.disable(logging.WARNING)
    batches, optimizer = job.tuned()

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = job.model

        def training_step(self, batch: Any) -> Tensor:
            return job.loss_of(*batch)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return optimizer

        def on_train_start(self) -> None:
            job.stamp()

        def on_train_epoch_end(self) -> None:
            job.stamp()

    lightning.Trainer(accelerator=job.device.type, devices=1, max_epochs=job.epochs, barebones=True).fit(
        Module(), batches
    )


def compiled(job: Job) -> None:
    batches, optimizer = job.tuned()
    step = job.step_function(optimizer, torch.compile(job.loss_of, dynamic=False))
    job.stamp()
    for _ in range(job.epochs):
        for batch in batches:
            step(batch)
        job.stamp()


PEERS = {
    "ignite-tuned": ignite_tuned,
    "ignite-quick-start": ignite_quick_start,
    "lightning": lightning_tuned,
    "compile": compiled,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("peer", "workload", "input", "target", "device"):
        parser.add_argument(name)
    parser.add_argument("threads", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # The arithmetic that the trainer uses too.
    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)

    job = Job(options)
    PEERS[options.peer](job)
    with torch.no_grad():
        job.model.to(job.device).eval()
        loss = job.loss_of(job.x[:2048].to(job.device), job.y[:2048].to(job.device)).item()
    print(json.dumps({"epoch_seconds": np.diff(job.stamps).tolist(), "loss": loss}))


if __name__ == "__main__":
    main()
