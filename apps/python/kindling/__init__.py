"""Saves a PyTorch model for Kindling to train. The package also has the `kindling` command."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kindling._export import export

__all__ = ["export"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and the command does not need it.
    if name != "export":
        raise AttributeError(f"module 'kindling' has no attribute {name!r}")
    from kindling._export import export

    return export


def __dir__() -> list[str]:
    return __all__
