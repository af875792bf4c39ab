"""The PyTorch models that both sides use, and a bare loop that trains one."""

import itertools
from collections.abc import Callable

import torch
from torch import nn


def mlp(*widths: int) -> nn.Module:
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def cnn(width: int, depth: int, classes: int) -> nn.Module:
    """Its first three convolutions halve the picture."""
    layers: list[nn.Module] = []
    for i in range(depth):
        convolution = nn.Conv2d(width if i else 3, width, 3, stride=2 if i < 3 else 1, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


def train_one_epoch(
    model: nn.Module, input: torch.Tensor, target: torch.Tensor, loss: Callable[..., torch.Tensor], batch_size: int
) -> float:
    """Holds out a fifth of the rows, and returns their loss."""
    held_out, rows = torch.randperm(len(input)).tensor_split([len(input) // 5])
    optimizer = torch.optim.Adam(model.train().parameters(), fused=True)
    for batch in rows.split(batch_size):  # type: ignore[no-untyped-call]
        optimizer.zero_grad()
        torch.autograd.backward(loss(model(input[batch]), target[batch]))
        optimizer.step()
    with torch.inference_mode():
        return float(loss(model.eval()(input[held_out]), target[held_out]))
