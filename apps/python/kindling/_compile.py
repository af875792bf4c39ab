"""Has AOTInductor generate both passes of an exported model, as one function for the trainer to call.

The function takes the weights, the buffers and the batch, and returns the gradients and the buffers' new values.
Between its passes it calls the trainer back for the gradient of the loss.
"""

import contextlib
import json
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import sympy  # type: ignore[import-untyped]
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.utils._sympy.printers import PythonPrinter

from kindling._graph import DTYPES, Interpreter, Json
from kindling._trainer import Config, output_of

NOTES = "extra/kindling.json"


@torch.library.custom_op("kindling_compiled::loss_gradient", mutates_args=())
def _loss_gradient(outputs: Sequence[torch.Tensor]) -> torch.Tensor:
    """The gradient for the first of the model's outputs. In a run, the trainer's operator takes its place."""
    return outputs[0].new_zeros(outputs[0].shape)


_loss_gradient.register_fake(lambda outputs: outputs[0].new_empty(outputs[0].shape))


def compile(config: Config, out: str | os.PathLike[str], *, overrides: Sequence[str] = ()) -> None:
    """Compiles the training step of the config's exported model into the file `out`, for the key `train.compiled`.

    `config` is a path or a mapping, and `overrides` are as for `--set`. The file is native code for this machine's
    processor and the config's device, which must be present. Compiling takes minutes. It needs a C++
    compiler, and for a GPU also Triton and the CUDA Toolkit.

    Raises ValueError with the trainer's message if the config or its data is wrong, or if the step cannot be compiled.
    """
    out = Path(out)
    if out.exists() and not _is_compiled_step(out):
        raise FileExistsError(f"{out} is no compiled step, and would be overwritten")
    plan = json.loads(output_of("check", config, overrides, "--for-compile"))
    purpose = plan["purpose"]
    if purpose["PyTorch"] != ".".join(map(str, torch.torch_version.Version(torch.__version__).release)):  # type: ignore[attr-defined]
        raise ValueError(f"the trainer was built for PyTorch {purpose['PyTorch']}, but Python has {torch.__version__}")
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=out.parent) as folder,
        _deterministic(purpose["deterministic"]),
        _sleef_preloaded(),
    ):
        package = Path(folder, "step.pt2")
        notes = _Step(plan).compile(package)
        with zipfile.ZipFile(package, "a") as archive:
            root = archive.namelist()[0].partition("/")[0]
            archive.writestr(f"{root}/{NOTES}", json.dumps({"compiled": {"purpose": purpose, **notes}}))
        package.replace(out)


def _is_compiled_step(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any("compiled" in json.loads(archive.read(name)) for name in archive.namelist() if name.endswith(NOTES))
    return False


@contextlib.contextmanager
def _deterministic(is_on: bool) -> Iterator[None]:
    """Inductor then generates no atomic additions."""
    was_on, warned = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(is_on, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=warned)


@contextlib.contextmanager
def _sleef_preloaded() -> Iterator[None]:
    """conda-forge's PyTorch has Sleef as a library of its own, which Inductor does not link. Its trial of vector code
    then fails to load, and it generates scalar code without a word."""
    sleef = Path(sys.prefix, "lib", "libsleef.so")
    with mock.patch.dict(
        os.environ, {"LD_PRELOAD": f"{sleef} {os.getenv('LD_PRELOAD', '')}"} if sleef.exists() else {}
    ):
        yield


class _Step:
    """A place is an input's number in the graph."""

    def __init__(self, plan: Json) -> None:
        self.graph, self.purpose, self.shapes = plan["graph"], plan["purpose"], plan["shapes"]
        self.device = torch.device(plan["device"])
        self.inputs: list[Json] = self.purpose["inputs"]
        self.arguments = [
            place
            for place, each in enumerate(self.inputs)
            if self.shapes[place] is not None and each.get("first_place", place) == place
        ]
        self.changed = sorted(
            {each["first_place"] for each in self.inputs if each["changes"] and "first_place" in each}
        )
        # The trace finds out which weights are used.
        self.gradients: list[int] = []

    def compile(self, package: Path) -> Json:
        examples = tuple(map(self._example, self.arguments))
        mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
        fakes = [self._fake(mode, place, each) for place, each in zip(self.arguments, examples, strict=True)]
        shapes = [dict.fromkeys(self._free_dimensions(place), torch.export.Dim.AUTO) for place in self.arguments]
        # To choose among these libraries, a trace would assume the batch's size. The code chooses as it runs.
        with torch.backends.nnpack.flags(enabled=False), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            joint = make_fx(self._passes, tracing_mode="symbolic", _allow_non_fake_inputs=True)(*fakes)
            program = torch.export.export(_Positional(joint), examples, dynamic_shapes=(tuple(shapes),), strict=False)
        exported = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder")][-len(fakes) :]
        conditions = {*self._conditions(fakes), *self._conditions(exported)}
        settings = {"cpp.dynamic_threads": True}
        torch._inductor.aoti_compile_and_package(program, package_path=str(package), inductor_configs=settings)
        # Inductor assumes more. On the CPU, its bound of 4096 only decides whether a sum is taken in chunks.
        harmless = (" <= 4096", " > 4096") if self.device.type == "cpu" else ()
        conditions.update(each for each in self._conditions(exported) if not each.endswith(harmless))
        places = {"arguments": self.arguments, "gradients": self.gradients, "changed": self.changed}
        return {**places, "conditions": sorted(conditions)}

    def _passes(self, *arguments: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = dict(zip(self.arguments, arguments, strict=True))
        leaves = {place: given[place].detach().requires_grad_() for place in given if self.inputs[place].get("trains")}
        kept = [given[place] for place in given if self.inputs[place].get("keeps_statistics")]
        precision = getattr(torch, self.purpose["precision"])
        with torch.enable_grad():
            values = given | leaves
            # Code that changes its inputs in place has come out wrong.
            values |= {
                place: values[place].clone()
                for place in values
                if self.inputs[place]["changes"] or place in self.changed
            }
            inputs = [values.get(each.get("first_place", place)) for place, each in enumerate(self.inputs)]
            with torch.autocast(self.device.type, precision, enabled=precision != torch.float32):
                results = Interpreter(self.device, kept).run(self.graph, inputs)
            outputs = [results[place] for place in self.purpose["outputs"]]
            slope = _loss_gradient([each.detach() for each in outputs])
            found = torch.autograd.grad(outputs[0], list(leaves.values()), slope, allow_unused=True)
        gradients = {place: each for place, each in zip(leaves, found, strict=True) if each is not None}
        self.gradients = list(gradients)
        laid_out = [torch.empty_like(given[place]).copy_(each) for place, each in gradients.items()]
        return *laid_out, *(values[place].detach() for place in self.changed)

    def _meta(self, place: int) -> Any:
        return self.graph["tensor_values"][self.graph["inputs"][place]["as_tensor"]["name"]]

    def _free_dimensions(self, place: int) -> list[int]:
        sizes = self._meta(place)["sizes"]
        return [d for d, size in enumerate(sizes) if "Symbol" in size.get("as_expr", {}).get("expr_str", "")]

    def _example(self, place: int) -> torch.Tensor:
        # A size of 1 would be taken as fixed.
        shape = [
            max(size, 2) if d in self._free_dimensions(place) else size for d, size in enumerate(self.shapes[place])
        ]
        options: Json = {"dtype": DTYPES[self._meta(place)["dtype"]], "device": self.device}
        strides = self.inputs[place].get("strides")
        return torch.zeros(shape, **options) if strides is None else torch.empty_strided(shape, strides, **options)

    def _fake(self, mode: FakeTensorMode, place: int, example: torch.Tensor) -> torch.Tensor:
        free = self._free_dimensions(place)
        kinds = [DimDynamic.DYNAMIC if d in free else DimDynamic.STATIC for d in range(example.dim())]
        return mode.from_tensor(example, symbolic_context=StatelessSymbolicContext(kinds))

    def _conditions(self, fakes: Sequence[torch.Tensor]) -> Iterator[str]:
        """All that a trace has assumed of the batch's sizes, as Python expressions."""
        sizes: dict[Any, Any] = {
            sympy.Symbol(f"L['{place}'].size()[{d}]", integer=True): fake.shape[d]
            for place, fake in zip(self.arguments, fakes, strict=True)
            for d in self._free_dimensions(place)
        }
        symbolic: Any = {name: size.node for name, size in sizes.items() if isinstance(size, torch.SymInt)}
        names = {node._expr: name for name, node in symbolic.items()}
        facts = [sympy.Eq(name, symbolic[name].expr if name in symbolic else size) for name, size in sizes.items()]
        for node in symbolic.values():
            facts += [sympy.Ge(names[node._expr], 2), *(guard.expr for guard in node.shape_env.guards)]
        for fact in {each.xreplace(names) for each in facts}:
            if fact != sympy.true and fact.free_symbols <= sizes.keys():
                yield PythonPrinter().doprint(fact)


class _Positional(torch.nn.Module):
    def __init__(self, function: torch.nn.Module) -> None:
        super().__init__()
        self.function = function

    def forward(self, *arguments: torch.Tensor) -> Any:
        return self.function(*arguments)
