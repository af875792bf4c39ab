"""Writes the archive: what torch.export.save writes for the training mode, and the evaluation graph beside it."""

import contextlib
import gc
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map_only

from kindling._gradients import Example, require_no_lost_state, require_same_gradients, state_kept

EVALUATION_FOLDER = "kindling/evaluation"


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """A graph has so many objects that Python's garbage collector would take a third of an export's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def export(
    model: torch.nn.Module,
    example_inputs: torch.Tensor | Sequence[Any] | Mapping[str, Any],
    path: str | os.PathLike[str],
    *,
    dynamic_shapes: Any = None,
) -> None:
    """Saves the model, with its weights, for `{"type": "exported", "path": ...}` in a config.

    `example_inputs` is one batch: a tensor, a tuple of positional arguments, or a mapping of keyword arguments. The
    batch size may vary later, and so may the length of token ids if the model allows it. `dynamic_shapes`, as in
    torch.export.export, takes the place of that rule. The model is left as it was.

    Raises ValueError if the saved model would have other gradients than this one, or would lose state that it keeps.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    example = _as_example(example_inputs)
    with _settings_kept(model), torch.enable_grad():
        if not model.training:  # One that is training keeps the modes of its layers.
            model.train()
        training = _trace(model, example, dynamic_shapes)
        require_no_lost_state(model, training, example)
        require_same_gradients(model, training, example, lambda other: _trace(model, other, dynamic_shapes))
        evaluation = _trace(model.eval(), example, dynamic_shapes)
    if _returns_scalar(training) and not _returns_scalar(evaluation):
        raise ValueError("the model returns a loss only in training mode, but validation needs it too")
    _save(training, evaluation, _notes(model), Path(path))


def _as_example(inputs: torch.Tensor | Sequence[Any] | Mapping[str, Any]) -> Example:
    if isinstance(inputs, Mapping):
        example: Example = (), dict(inputs)
    else:
        example = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}
    batched = _batched_tensors(example)
    if not batched:
        raise ValueError('example_inputs has no torch.Tensor with a batch dimension; tokenize with return_tensors="pt"')

    # The export takes a size of 1 as fixed, and a tensor that is given twice as one input.
    def copied(tensor: torch.Tensor) -> torch.Tensor:
        is_one_row = len(batched[0]) == 1 and tensor.shape[:1] == (1,)
        return (torch.cat([tensor, tensor]) if is_one_row else tensor.clone()).detach().contiguous()

    copy: Example = tree_map_only(torch.Tensor, copied, example)
    return copy


def _batched_tensors(example: Example) -> list[torch.Tensor]:
    tensors = [each for each in tree_leaves(example) if isinstance(each, torch.Tensor) and each.dim() > 0]
    return [tensor for tensor in tensors if len(tensor) == len(tensors[0])]


def _varying_shapes(example: Example) -> Any:
    """The batch size varies. So does the second dimension of token ids and masks, and of sequences as long as those."""
    tensors = _batched_tensors(example)
    lengths = {tensor.shape[1] for tensor in tensors if tensor.dim() == 2 and not tensor.is_floating_point()}
    shapes = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for tensor in tensors:
        is_sequence = tensor.dim() in (2, 3) and tensor.shape[1] in lengths
        shapes[tensor] = {0: Dim.DYNAMIC, 1: Dim.AUTO} if is_sequence else {0: Dim.DYNAMIC}
    return shapes


def _trace(model: torch.nn.Module, example: Example, dynamic_shapes: Any) -> ExportedProgram:
    shapes = _varying_shapes(example) if dynamic_shapes is None else dynamic_shapes
    with state_kept(model):
        program = torch.export.export(model, *example, dynamic_shapes=shapes, strict=False)
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)  # It has the paths and lines of the source, and is most of the graph.
    return program


def _returns_scalar(program: ExportedProgram) -> bool:
    outputs = [node.meta.get("val") for node in program.graph.output_node().all_input_nodes]
    return any(isinstance(each, torch.Tensor) and each.dim() == 0 for each in outputs)


def _notes(model: torch.nn.Module) -> dict[str, Any]:
    """What the trainer needs of a Hugging Face config. In a model that wraps another, the outermost config counts."""
    notes: dict[str, Any] = {}
    for layer in model.modules():
        config = getattr(layer, "config", None)
        if isinstance(padding := getattr(config, "pad_token_id", None), int):
            notes.setdefault("pad_token_id", padding)
        if isinstance(labels := getattr(config, "id2label", None), Mapping):
            names = [labels.get(i, labels.get(str(i), f"LABEL_{i}")) for i in range(len(labels))]
            notes.setdefault("id2label", [str(name) for name in names])
    return notes


@contextlib.contextmanager
def _settings_kept(model: torch.nn.Module) -> Iterator[None]:
    """Gives the layers their modes back. Meanwhile, a Hugging Face model returns no cache, which cannot be exported."""
    modes = [(layer, layer.training) for layer in model.modules()]
    configs: list[Any] = [getattr(layer, "config", None) for layer in model.modules()]
    caching = [config for config in configs if getattr(config, "use_cache", False)]
    for config in caching:
        config.use_cache = False
    try:
        yield
    finally:
        for config in caching:
            config.use_cache = True
        for layer, is_training in modes:
            layer.training = is_training


def _save(training: ExportedProgram, evaluation: ExportedProgram, notes: dict[str, Any], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        whole, other = Path(folder, "model.pt2"), Path(folder, "evaluation.pt2")
        torch.export.save(training, whole, extra_files={"kindling.json": json.dumps(notes)})
        # The weights are those of the training graph, and need not be written again.
        evaluation.state_dict.update(dict.fromkeys(evaluation.state_dict, torch.nn.Parameter(torch.empty(0))))
        torch.export.save(evaluation, other)
        with zipfile.ZipFile(whole, "a") as archive, zipfile.ZipFile(other) as source:
            root = archive.namelist()[0].partition("/")[0]
            for entry in source.namelist():
                name = entry.partition("/")[2]
                if name.startswith(("models/", "data/constants/")):
                    archive.writestr(zipfile.ZipInfo(f"{root}/{EVALUATION_FOLDER}/{name}"), source.read(entry))
        whole.replace(path)
