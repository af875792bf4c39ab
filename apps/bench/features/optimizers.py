"""The step of each optimizer, on many small parameters and on a few large ones."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import optim

from features.sides import Bench, Feature, Row, Side, timed

Weights = list[torch.Tensor]
Maker = Callable[[Weights], Any]


def fused(kind: Callable[..., Any], **options: float) -> dict[str, Maker]:
    return {f"torch.optim, {form}": partial(kind, **{form: True}, **options) for form in ("fused", "foreach")}


def unfused(library: str, kind: Callable[..., Any]) -> dict[str, Maker]:
    return {f"{library}, foreach": partial(kind, foreach=True), library: partial(kind, foreach=False)}


PEERS: dict[str, dict[str, Maker]] = {
    "SGD": fused(optim.SGD, momentum=0.9),
    "Adam": fused(optim.Adam),
    "AdamW": fused(optim.AdamW),
    "Adagrad": fused(optim.Adagrad),
    "RMSprop": unfused("torch.optim", optim.RMSprop),
    "RAdam": unfused("torch.optim", optim.RAdam),
    "Lion": unfused("timm", lambda weights, foreach: import_module("timm.optim").Lion(weights, foreach=foreach)),
    "Muon": {"torch.optim": optim.Muon},
}


def weights_with_gradients(count: int, side: int) -> Weights:
    torch.manual_seed(0)
    weights = [torch.zeros(side, side, requires_grad=True) for _ in range(count)]
    for weight in weights:
        weight.grad = torch.randn(side, side)
    return weights


def stepping(kind: str, bench: Bench) -> Row:
    count, side, steps = bench.pick((200, 32, 10), (4, 512, 2) if kind == "Muon" else (4, 2048, 10))

    def peer(make: Maker) -> Side:
        weights = weights_with_gradients(count, side)
        optimizer = make(weights)

        def work() -> float:
            for _ in range(steps):
                optimizer.step()
            return weights[0][0].abs().sum().item()

        return timed(work)

    ours = bench.library("optimizers", kind=kind, count=count, side=side, steps=steps)
    peers = {name: peer(make) for name, make in PEERS[kind].items()}
    # Muon computes in bfloat16.
    return Row(f"a step, {count} matrices of {side:,}²", ours, peers, steps, 0.05 if kind == "Muon" else 1e-3)


def lbfgs(bench: Bench) -> Row:
    count, side = bench.pick((200, 32), (4, 512))
    weights = weights_with_gradients(count, side)
    pairs = [(weight, weight.grad.clone()) for weight in weights if weight.grad is not None]

    def loss() -> torch.Tensor:
        return sum(((weight * scale - 1).square().sum() for weight, scale in pairs), torch.zeros(()))

    def work() -> float:
        for weight in weights:
            weight.detach().zero_()
        optimizer: Any = optim.LBFGS(weights, line_search_fn="strong_wolfe")

        def closure() -> torch.Tensor:
            optimizer.zero_grad()
            torch.autograd.backward(value := loss())
            return value

        optimizer.step(closure)
        return loss().item()

    ours = bench.library("optimizers", kind="L-BFGS", count=count, side=side)
    return Row(f"20 iterations, {count} matrices of {side:,}²", ours, {"torch.optim": timed(work)}, tolerance=0.05)


FEATURES = [Feature(f"optimizer: {kind}", "C++", partial(stepping, kind)) for kind in PEERS]
FEATURES.append(Feature("optimizer: L-BFGS", "C++", lbfgs))
