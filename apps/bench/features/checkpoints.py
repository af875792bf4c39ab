"""Saving and resuming weights with Adam's state. Kindling syncs the file and its folder, and so do the peers."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from features.optimizers import weights_with_gradients
from features.sides import Bench, Feature, Row, Side, timed

State = dict[str, torch.Tensor]
FORMATS: dict[str, tuple[Callable[[State, Path], None], Callable[[Path], State]]] = {
    "torch.save": (torch.save, partial(torch.load, mmap=True)),
    "safetensors": (save_file, load_file),
}


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def checkpoint(kind: str, bench: Bench) -> Row:
    count, side = bench.pick((8, 128), (40, 1024))
    weights = weights_with_gradients(count, side)
    optimizer = torch.optim.Adam(weights, fused=True)
    optimizer.step()
    state = {
        f"{i}.{name}": tensor.detach()
        for i, weight in enumerate(weights)
        for name, tensor in {"weight": weight, **optimizer.state[weight]}.items()
    }

    def peer(write: Callable[[State, Path], None], read: Callable[[Path], State]) -> Side:
        def save(path: Path) -> float:
            write(state, draft := bench.fresh())
            sync(draft)
            sync(draft.rename(path).parent)
            return float(state["0.weight"][0, 0])

        def resume() -> float:
            for name, tensor in read(saved).items():
                state[name].copy_(tensor)
            return float(state["0.weight"][0, 0])

        if kind == "save":
            return timed(lambda: save(bench.fresh()))
        save(saved := bench.fresh())
        return timed(resume)

    what = f"{sum(each.nbytes for each in state.values()) / 1e6:,.0f} MB with Adam's state"
    ours = bench.library("checkpoints", kind=kind, count=count, side=side)
    return Row(what, ours, {name: peer(*functions) for name, functions in FORMATS.items()})


FEATURES = [Feature(f"checkpoint: {kind}", "C++", partial(checkpoint, kind)) for kind in ("save", "resume")]
