"""An exported graph has only the forward pass. Nothing in it shows that a custom backward pass has been dropped."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

# Positional and keyword arguments.
Example = tuple[tuple[Any, ...], dict[str, Any]]


def require_same_gradients(model: torch.nn.Module, exported: torch.nn.Module, example: Example) -> None:
    """Raises ValueError unless the two, which share their parameters, agree on the example."""
    parameters = {name: each for name, each in model.named_parameters() if each.requires_grad}
    if not parameters:
        raise ValueError("the model has no parameter that requires a gradient")
    for name, parameter in parameters.items():
        if parameter._backward_hooks:  # It would run for both, and so cannot be found by comparing.
            raise ValueError(f'the parameter "{name}" has a gradient hook, which would be lost')
    with _no_zero_weights(list(parameters.values())):
        expected = _gradients(model, list(parameters.values()), example)
        found = _gradients(exported, list(parameters.values()), example)

    largest = max(float(gradient.norm()) for gradient in expected)
    for name, wanted, got in reversed(list(zip(parameters, expected, found, strict=True))):
        rounding = max(1e-3, 8 * torch.finfo(parameters[name].dtype).eps)
        if (wanted - got).norm() > rounding * (wanted.norm() + 1e-2 * largest):
            raise ValueError(
                f'the exported model has another gradient for "{name}". torch.export drops the backward of a custom '
                "torch.autograd.Function, and all gradient hooks, and it freezes Python's random numbers. Write such "
                "code with tensor operations: a gradient reversal, for example, is 2 * x.detach() - x."
            )


def _gradients(model: torch.nn.Module, parameters: list[torch.nn.Parameter], example: Example) -> list[torch.Tensor]:
    """Those of a random weighting of all outputs. The buffers and the random generators are left as they were."""
    buffers = [(layer, name, each, each.clone()) for layer in model.modules() for name, each in _own_buffers(layer)]
    args, kwargs = tree_map_only(torch.Tensor, torch.clone, example)
    try:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            outputs = [each for each in tree_leaves(model(*args, **kwargs)) if getattr(each, "requires_grad", False)]
            torch.manual_seed(1)
            weights = [torch.randn(each.shape, dtype=each.dtype, device=each.device) for each in outputs]
            found = torch.autograd.grad(outputs, parameters, weights, materialize_grads=True) if outputs else None
    finally:
        with torch.no_grad():
            for layer, name, buffer, values in buffers:
                setattr(layer, name, buffer.copy_(values))
    return [each.to_dense().float() for each in found or map(torch.zeros_like, parameters)]


def _own_buffers(layer: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """An expanded view, such as BERT's position ids, cannot be written to, and so cannot have changed."""
    return ((name, each) for name, each in layer.named_buffers(recurse=False) if each.is_contiguous())


@contextlib.contextmanager
def _no_zero_weights(parameters: list[torch.nn.Parameter]) -> Iterator[None]:
    """A layer that starts at zero would hide the gradients of all before it."""
    zeros = [each.detach() for each in parameters if not each.any()]
    generator = torch.Generator().manual_seed(0)
    for weight in zeros:
        weight.copy_(torch.randn(weight.shape, generator=generator) * 0.02)
    try:
        yield
    finally:
        for weight in zeros:
            weight.zero_()
