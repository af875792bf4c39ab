"""Describes the machine and the libraries."""

import contextlib
import platform
import re
import subprocess
import sys
import types
from importlib import metadata
from pathlib import Path


def describe_machine(device: str, threads: int) -> str:
    cpu = platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            cpu = found[1]
    if device == "cpu":
        return f"{cpu}, {threads} threads"
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        names = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True)
        device += f" ({', '.join(names.splitlines())})"
    return f"{device} with {cpu}, {threads} threads"


def library_versions() -> dict[str, str]:
    versions = {"Python": platform.python_version()}
    packages = {"PyTorch": "torch", "Ignite": "pytorch-ignite", "Lightning": "lightning", "JAX": "jax"}
    for name, package in packages.items():
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(package)
    return versions


def allow_torchvision() -> None:
    """timm imports torchvision, whose compiled operators load only with pip's PyTorch. Nothing here uses them."""
    sys.modules["torchvision._meta_registrations"] = types.ModuleType("unused")


def require_vector_code() -> None:
    """Inductor falls back to scalar code without a word, which would make torch.compile a weak peer."""
    from torch._inductor.cpu_vec_isa import valid_vec_isa_list

    if not valid_vec_isa_list():
        raise RuntimeError("torch.compile cannot generate vector code here; run the benchmark with scripts/bench")
