"""Runs an archive's graph as the trainer does, so that it can be traced. The trainer has read and checked its JSON.

torch.export.load would unpickle parts of the archive, read all its weights, and need the library that made it.
"""

import contextlib
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

DTYPES = {
    **{1: torch.uint8, 2: torch.int8, 3: torch.int16, 4: torch.int32, 5: torch.int64, 12: torch.bool},
    **{6: torch.float16, 7: torch.float32, 8: torch.float64, 13: torch.bfloat16},
    **{10: torch.complex64, 11: torch.complex128},
}
MEMORY_FORMATS = [None, torch.contiguous_format, torch.channels_last, torch.channels_last_3d, torch.preserve_format]
MODULES = SimpleNamespace(torch=torch, math=math, _operator=operator)
WRAPPERS = "as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor"
Json = dict[str, Any]


@dataclass
class Interpreter:
    device: torch.device
    # The buffers of the BatchNorm layers that are frozen.
    kept_statistics: Sequence[torch.Tensor]

    def run(self, graph: Json, inputs: Sequence[Any]) -> list[Any]:
        values: Json = {}
        for argument, value in zip(graph["inputs"], inputs, strict=True):
            _store(values, argument, value)
        for node in graph["nodes"]:
            arguments = [(each["name"], self._read(each["arg"], values)) for each in node["inputs"]]
            result = self._call(node["target"].removeprefix("torch.ops."), arguments)
            is_several = len(node["outputs"]) > 1 or "higher_order" in node["target"]
            for output, value in zip(node["outputs"], result if is_several else [result], strict=False):
                _store(values, output, value)
        return [self._read(output, values) for output in graph["outputs"]]

    def _read(self, argument: Json, values: Json) -> Any:
        ((kind, content),) = argument.items()
        if kind in WRAPPERS:
            return self._read(content, values)
        if kind.endswith("s"):
            return [self._read({kind[:-1]: item}, values) for item in content]
        readers: dict[str, Callable[[], Any]] = {
            "as_none": lambda: None,
            "as_tensor": lambda: values[content["name"]],
            "as_name": lambda: values[content],
            "as_float": lambda: float(content),
            "as_complex": lambda: complex(float(content["real"]), float(content["imag"])),
            "as_scalar_type": lambda: DTYPES[content],
            "as_memory_format": lambda: MEMORY_FORMATS[content],
            "as_layout": lambda: torch.strided,
            "as_device": lambda: self.device,
            "as_graph": lambda: content["graph"],
        }
        return readers[kind]() if kind in readers else content

    def _call(self, target: str, arguments: list[tuple[str, Any]]) -> Any:
        if target.startswith("aten."):
            return self._call_operator(target.removeprefix("aten."), dict(arguments))
        values = [value for _, value in arguments]
        if target == "higher_order.wrap_with_set_grad_enabled":
            with torch.set_grad_enabled(values[0]):
                return self.run(values[1], values[2:])
        if target == "higher_order.wrap_with_autocast":
            applies = values[0] == "cpu" or self.device.type != "cpu"
            dtype = values[1] or torch.bfloat16
            with torch.autocast(self.device.type, dtype, values[2]) if applies else contextlib.nullcontext():
                return self.run(values[4], values[5:])
        if target.startswith("higher_order."):
            raise ValueError("a model that branches with torch.cond cannot be compiled")
        return operator.attrgetter(target)(MODULES)(*values)

    def _call_operator(self, name: str, arguments: Json) -> Any:
        def is_kept(key: str) -> bool:
            return any(arguments.get(key) is each for each in self.kept_statistics)

        if name == "_assert_tensor_metadata.default":
            return None
        if name.startswith("add_.") and is_kept("self"):
            return arguments["self"]
        # Another device may give other strides than the export saw.
        if name == "view.default":
            return arguments["self"].reshape(arguments["size"])
        if name == "view_as.default":
            return arguments["self"].reshape_as(arguments["other"])
        if name == "embedding.default" and arguments.get("sparse") and arguments["weight"].requires_grad:
            raise ValueError("a model with sparse gradients cannot be compiled")
        if is_kept("running_mean"):
            arguments |= {key: False for key in ("training", "use_input_stats") if key in arguments}
        return operator.attrgetter(name)(torch.ops.aten)(**arguments)


def _store(values: Json, argument: Json, value: Any) -> None:
    ((kind, content),) = argument.items()
    if kind in WRAPPERS:
        _store(values, content, value)
    elif kind.endswith("s"):
        for item, each in zip(content, value or [], strict=False):
            _store(values, {kind[:-1]: item}, each)
    elif kind in ("as_tensor", "as_name"):
        values[content["name"] if kind == "as_tensor" else content] = value
