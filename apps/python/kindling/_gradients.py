"""Finds what an export drops without a word: a custom backward pass, and attributes that forward sets."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map_only

# Positional and keyword arguments.
Example = tuple[tuple[Any, ...], dict[str, Any]]
NARROW = torch.bfloat16, torch.float16


def require_no_lost_state(model: torch.nn.Module, program: ExportedProgram, example: Example) -> None:
    """Raises ValueError if each pass sets an attribute that the graph has as a constant. A cache is set only once."""
    names = program.graph_signature.inputs_to_lifted_tensor_constants
    constants = {names[node.name] for node in program.graph.nodes if node.name in names and node.users}
    passes = []
    with state_kept(model), torch.random.fork_rng():
        for _ in range(2):
            args, kwargs = tree_map_only(torch.Tensor, torch.clone, example)
            model(*args, **kwargs)
            layers = model.named_modules()
            passes.append({f"{path}.{name}".lstrip("."): each for path, x in layers for name, each in vars(x).items()})
    for name, first in passes[0].items():
        second = passes[1].get(name)
        if first is not second and (name in constants or (isinstance(first, int | float) and first != second)):
            raise ValueError(f'forward sets "{name}", which the export would keep fixed; make it a buffer')


def require_same_gradients(
    model: torch.nn.Module, program: ExportedProgram, example: Example, trace: Callable[[Example], ExportedProgram]
) -> None:
    """Raises ValueError unless the two, which share their parameters, agree on the example. `trace` exports anew."""
    parameters = {name: each for name, each in model.named_parameters() if each.requires_grad}
    if not parameters:
        raise ValueError("the model has no parameter that requires a gradient")
    for name, parameter in parameters.items():
        if parameter._backward_hooks:  # It would run for both, and so cannot be found by comparing.
            raise ValueError(f'the parameter "{name}" has a gradient hook, which would be lost')
    differing = _differing_gradient(model, program, example)
    if differing and any(each.dtype in NARROW for each in model.parameters()):
        # In a deep model, the rounding of 16 bits alone can add up to that much.
        with _in_float32(model):
            wide: Example = tree_map_only(torch.Tensor, _widened, example)
            differing = _differing_gradient(model, trace(wide), wide)
    if differing:
        raise ValueError(
            f'the exported model has another gradient for "{differing}". torch.export drops the backward of a custom '
            "torch.autograd.Function, and all gradient hooks, and it freezes Python's random numbers. Write such "
            "code with tensor operations: a gradient reversal, for example, is 2 * x.detach() - x."
        )


def _differing_gradient(model: torch.nn.Module, program: ExportedProgram, example: Example) -> str | None:
    """The name of the last parameter for which the two disagree by more than rounding."""
    parameters = {name: each for name, each in model.named_parameters() if each.requires_grad}
    with _no_zero_weights(list(parameters.values())):
        expected = _gradients(model, list(parameters.values()), example)
        # Its checks of sizes fail by themselves for a forward(*args, **kwargs), such as peft's.
        found = _gradients(program.module(check_guards=False), list(parameters.values()), example)
    largest = max(float(gradient.norm()) for gradient in expected)
    rounding = _rounding(program)
    for name, wanted, got in reversed(list(zip(parameters, expected, found, strict=True))):
        if (wanted - got).norm() > rounding * (wanted.norm() + 1e-2 * largest):
            return name
    return None


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype in NARROW else tensor


@contextlib.contextmanager
def _in_float32(model: torch.nn.Module) -> Iterator[None]:
    originals = [(each, each.data) for each in [*model.parameters(), *model.buffers()]]
    try:
        for tensor, data in originals:
            tensor.data = _widened(data)
        yield
    finally:
        for tensor, data in originals:
            tensor.data = data


def _rounding(program: ExportedProgram) -> float:
    """A gradient is as coarse as the narrowest dtype that it passes through, whatever its parameter's is."""
    values = [node.meta.get("val") for module in program.graph_module.modules() for node in module.graph.nodes]
    dtypes = {each.dtype for each in values if isinstance(each, torch.Tensor) and each.is_floating_point()}
    return max([1e-3, *(8 * torch.finfo(dtype).eps for dtype in dtypes)])


def _gradients(model: torch.nn.Module, parameters: list[torch.nn.Parameter], example: Example) -> list[torch.Tensor]:
    """Those of a random weighting of all outputs. The model and the random generators are left as they were."""
    args, kwargs = tree_map_only(torch.Tensor, torch.clone, example)
    with state_kept(model), torch.random.fork_rng():
        torch.manual_seed(0)
        outputs = [each for each in tree_leaves(model(*args, **kwargs)) if getattr(each, "requires_grad", False)]
        torch.manual_seed(1)
        weights = [torch.randn(each.shape, dtype=each.dtype, device=each.device) for each in outputs]
        found = torch.autograd.grad(outputs, parameters, weights, materialize_grads=True) if outputs else None
    return [each.to_dense().float() for each in found or map(torch.zeros_like, parameters)]


@contextlib.contextmanager
def state_kept(model: torch.nn.Module) -> Iterator[None]:
    """Puts back the buffers, and the attributes that are tensors or numbers."""
    state = [
        (layer, name, value)
        for layer in model.modules()
        for name, value in [*layer.named_buffers(recurse=False), *vars(layer).items()]
        if isinstance(value, torch.Tensor | int | float)
    ]
    # An expanded view, such as BERT's position ids, cannot be written to, and so cannot have changed.
    tensors = [each for _, _, each in state if isinstance(each, torch.Tensor) and each.is_contiguous()]
    copies = [each.detach().clone() for each in tensors]
    try:
        yield
    finally:
        for tensor, copy in zip(tensors, copies, strict=True):
            tensor.detach().copy_(copy)
        for layer, name, value in state:
            setattr(layer, name, value)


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
