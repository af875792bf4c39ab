"""Loads a run's weights, and the names of its classes, into the model that was exported for it."""

import itertools
import json
import os
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import safe_open

from kindling._graph import DTYPES, Json

Model = TypeVar("Model", bound=torch.nn.Module)


def load(run: str | os.PathLike[str], model: Model) -> Model:
    """Gives the model the weights that the run has selected, and returns it in evaluation mode.

    The model must be made as it was for the run, with the same adapters. If the run has trained 16-bit weights in
    float32, the model becomes float32. Raises ValueError, and changes nothing, if a name or a shape differs.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"load takes the run's folder and then a torch.nn.Module, not {type(model).__name__}")
    run = Path(run)
    if not (run / "model.safetensors").exists():
        raise FileNotFoundError(f"{run} has no model.safetensors, so it is not the folder of a run that has ended well")
    with safe_open(run / "model.safetensors", "pt") as file:
        names, has_frozen = file.keys(), "frozen_in" in (file.metadata() or {})
        trained = {name: file.get_tensor(name) for name in names}
    source = _Source(run / "model.source")
    frozen = {name: entry for name, entry in source.frozen().items() if name not in trained} if has_frozen else {}
    shapes = {name: _sizes(entry["tensor_meta"]["sizes"]) for name, entry in frozen.items()}
    own = model.state_dict()
    _require_same(run, {name: list(each.shape) for name, each in trained.items()} | shapes, own)

    if any(own[name].element_size() == 2 and each.dtype == torch.float32 for name, each in trained.items()):
        own = model.float().state_dict()
    for name, values in itertools.chain(source.read(frozen), trained.items()):
        own[name].copy_(values)
    preprocessing = json.loads((run / "preprocessing.json").read_text(encoding="utf-8"))
    _name_classes(preprocessing["task"]["targets"], model)
    if preprocessing["reader"] == "csv":
        warnings.warn(
            f"this model takes a table's columns, and gives its numbers, as {run / 'preprocessing.json'} scales them; "
            "for raw rows, use kindling predict, or the ONNX file of kindling export",
            stacklevel=2,
        )
    return model.eval()


def _sizes(sizes: list[Json]) -> list[int]:
    return [each["as_int"] for each in sizes]


def _require_same(run: Path, shapes: dict[str, list[int]], own: dict[str, torch.Tensor]) -> None:
    for name in [*shapes, *own]:
        if name not in own or name not in shapes:
            has, lacks = (f"the run in {run}", "the model") if name in shapes else ("the model", f"the run in {run}")
            raise ValueError(f'{has} has the weight "{name}", but {lacks} does not; make the model as for the run')
        if list(own[name].shape) != shapes[name]:
            raise ValueError(f'"{name}" has shape {list(own[name].shape)}, but {shapes[name]} in the run in {run}')


class _Source:
    """The run's copy of the exported model, which alone has the frozen weights. A new model may have drawn others."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def frozen(self) -> Json:
        if not zipfile.is_zipfile(self.path):
            return {}
        with zipfile.ZipFile(self.path) as archive:
            for name in archive.namelist():
                if name.partition("/")[2] == "data/weights/model_weights_config.json":
                    entries = json.loads(archive.read(name))["config"].items()
                    return {k: v for k, v in entries if v["is_param"] and not v["tensor_meta"]["requires_grad"]}
        return {}

    def read(self, entries: Json) -> Iterator[tuple[str, torch.Tensor]]:
        if not entries:
            return
        with zipfile.ZipFile(self.path) as archive:
            root = archive.namelist()[0].partition("/")[0]
            for name, entry in entries.items():
                meta = entry["tensor_meta"]
                layout = _sizes(meta["sizes"]), _sizes(meta["strides"]), meta["storage_offset"]["as_int"]
                if stored := bytearray(archive.read(f"{root}/data/weights/{entry['path_name']}")):
                    yield name, torch.frombuffer(stored, dtype=DTYPES[meta["dtype"]]).as_strided(*layout)


def _name_classes(targets: Json, model: torch.nn.Module) -> None:
    """Labels that are only the outputs' numbers do not replace the model's names."""
    classes = targets["classes"]
    if targets.get("is_next_token") or classes == [str(i) for i in range(len(classes))]:
        return
    for config in (getattr(layer, "config", None) for layer in model.modules()):
        if config is not None and len(getattr(config, "id2label", None) or ()) == len(classes):
            config.id2label = dict(enumerate(classes))
            config.label2id = {name: i for i, name in enumerate(classes)}
