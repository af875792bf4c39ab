"""Exports a model, has the trainer train it, and loads the result back."""

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from kindling._data import DataFiles
from kindling._examples import example_from_data, example_from_tokenizer
from kindling._export import export
from kindling._load import load
from kindling._trainer import Config, run_in_view, setting


def train(
    model: torch.nn.Module,
    config: Config,
    out: str | os.PathLike[str] | None = None,
    *,
    tokenizer: Any = None,
    example_inputs: Any = None,
    resume: bool = False,
    compile: bool = False,
) -> dict[str, Any]:
    """Trains the model as the config says, loads the selected weights into it, and returns the run's summary.

    `config` is a mapping or a path, and needs no "model". In a mapping, the data may be tensors, arrays, a DataFrame or
    a list of rows. `out` is the run's folder, by default a new one in "runs". `tokenizer` is one of transformers.
    `example_inputs` is as for `export`, and by default comes from the tokenizer or the data.

    Raises the trainer's message as a ValueError for a bad config or bad data, and otherwise as a RuntimeError. After a
    KeyboardInterrupt the model is as it was, and `resume=True` goes on from where the run has stopped.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    if not isinstance(config, Mapping | str | os.PathLike):
        raise TypeError(f'the config must be a dict or a path, not {type(config).__name__}; data goes in its "data"')
    if resume and out is None:
        raise ValueError("resume needs out, the folder of the run")
    if tokenizer is not None and not hasattr(tokenizer, "save_pretrained"):
        raise TypeError("the tokenizer must be one of transformers, such as AutoTokenizer.from_pretrained(name)")
    run = Path(out or f"runs/{type(model).__name__}-{time.strftime('%Y%m%d-%H%M%S')}")
    run.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=run.parent, prefix=".kindling-")))
        files = DataFiles(run)
        stack.callback(files.remove_unused)
        defaults: dict[str, Any] = {"type": "exported", "fine_tune": _is_pretrained(model)}
        if isinstance(config, Mapping):
            config = dict(config)
            defaults |= _model_keys(config.pop("model", {}))
            if "data" in config:
                config["data"] = files.data(config["data"], tokenizer is not None)
                if config["data"]["type"] == "csv" and getattr(model, "main_input_name", None) == "input_ids":
                    raise ValueError("this model takes text, so pass its tokenizer, as tokenizer=")
        elif '"fine_tune"' in Path(config).read_text(errors="replace"):
            del defaults["fine_tune"]
        overrides = [] if tokenizer is None else [setting("data.tokenizer", files.tokenizer(tokenizer))]

        archive = run / "model.source"
        if not (resume and archive.exists() and any(run.glob("**/*.safetensors"))):
            if archive.exists() or (run / "config.json").exists():  # Only the trainer may replace a run's file.
                archive = scratch / "model.pt2"
            else:
                files.made.append(archive)
            if example_inputs is None and tokenizer is not None:
                example_inputs = example_from_tokenizer(model, tokenizer)
            elif example_inputs is None:
                example_inputs = example_from_data(model, config)
            export(model, example_inputs, archive)
        overrides += [setting(f"model.{key}", value) for key, value in (defaults | {"path": archive}).items()]
        if compile:
            from kindling._compile import compile as compile_step

            compile_step(config, scratch / "step.pt2", overrides=overrides)
            overrides.append(setting("train.compiled", scratch / "step.pt2"))
        run_in_view("train", config, overrides, f"--out={run}", *["--resume"] * resume)
    load(run, model)
    return {**json.loads((run / "summary.json").read_text()), "folder": str(run)}


def _is_pretrained(model: torch.nn.Module) -> bool:
    """transformers notes where a model has come from."""
    return any(getattr(each, "name_or_path", None) for each in model.modules())


def _model_keys(keys: Any) -> dict[str, Any]:
    if not isinstance(keys, Mapping) or keys.get("type", "exported") != "exported" or "path" in keys:
        raise ValueError('the model is the first argument, so the config\'s "model" cannot name another')
    return dict(keys)
