"""Trains, exports and compiles PyTorch models, and feeds ONNX files. It also has the `kindling` command."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kindling._compile import compile
    from kindling._export import export
    from kindling._inputs import inputs_for
    from kindling._load import load
    from kindling._train import train

__all__ = ["compile", "export", "inputs_for", "load", "train"]
_MODULES = {name: f"kindling._{name.removesuffix('_for')}" for name in __all__}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and neither the command nor inputs_for needs it.
    if name not in _MODULES:
        raise AttributeError(f"module 'kindling' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
