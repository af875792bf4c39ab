"""Finds a batch to export a model with."""

import inspect
import json
from typing import Any

import torch

from kindling._gradients import state_kept
from kindling._trainer import Config, output_of

TARGET_NAMES = "labels", "label", "target", "targets", "y"


def example_from_tokenizer(model: torch.nn.Module, tokenizer: Any) -> dict[str, torch.Tensor]:
    inputs = dict(tokenizer("An example of the text that it gets", return_tensors="pt"))
    ids = inputs.pop("input_ids")
    # An encoder-decoder's target has a length of its own.
    has_decoder = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
    target = {"target": ids[:, :-2] if has_decoder else ids} if _generates(model) else {}
    return _arguments(model, {"input": ids, **inputs, **target})


def example_from_data(model: torch.nn.Module, config: Config) -> dict[str, torch.Tensor]:
    columns = json.loads(output_of("check", config, (), "--for-export"))
    floats = next((each.dtype for each in model.parameters() if each.is_floating_point()), torch.float32)
    tensors = {
        name: torch.tensor(each["values"]).view(each["shape"]).to(floats if each["is_float"] else torch.int64)
        for name, each in columns.items()
    }
    arguments = _arguments(model, tensors)
    try:
        with torch.no_grad(), torch.random.fork_rng([]), state_kept(model):
            model(**arguments)
    except RuntimeError as error:
        shapes = ", ".join(f"{name} of shape {list(each.shape[1:])}" for name, each in arguments.items())
        raise ValueError(f"the model does not take the data, whose encoded samples have {shapes}: {error}") from error
    return arguments


def _generates(model: torch.nn.Module) -> bool:
    return bool(getattr(model, "can_generate", bool)())


def _arguments(model: torch.nn.Module, columns: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Gives the columns to the arguments of `forward` as the trainer will. A model gets the target only if it must."""
    forward = getattr(model, "get_base_model", lambda: model)().forward  # That of peft passes everything on.
    parameters = inspect.signature(forward).parameters
    arguments = {name: each for name, each in columns.items() if name in parameters and name != "target"}
    if "input" in columns and "input" not in parameters:
        arguments = {next(iter(parameters)): columns["input"], **arguments}
    for name in TARGET_NAMES:
        is_wanted = name in parameters and (_generates(model) or parameters[name].default is inspect.Parameter.empty)
        if is_wanted and "target" in columns:
            arguments.setdefault(name, columns["target"])
    if not arguments:
        raise ValueError(f"forward takes none of the data's inputs, which are {', '.join(columns)}")
    device = next(model.parameters(), torch.empty(0)).device
    return {name: each.to(device) for name, each in arguments.items()}
