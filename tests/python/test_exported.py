"""Exported models against the eager ones, and kindling.export itself."""

import subprocess
import zipfile
from pathlib import Path

import kindling
import pytest
import tomllib
import torch
import torch.nn.functional as F
from architectures import ARCHITECTURES
from packaging.requirements import Requirement
from safetensors.torch import load_file, save_file
from torch import nn


def logits_of(output):
    return output if isinstance(output, torch.Tensor) else output["logits"]


@pytest.fixture
def forward_backward(tmp_path, binaries):
    def run(inputs, target=None, status=0):
        batch = inputs if target is None else inputs | {"target": target}
        save_file({name: tensor.clone() for name, tensor in batch.items()}, tmp_path / "batch")
        command = [binaries / "forward_backward", "net.pt2", "batch", "out"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else load_file(tmp_path / "out")

    return run


def assert_same_step(model, inputs, target, found):
    close = {"atol": 1e-5, "rtol": 0}
    with torch.no_grad():
        torch.testing.assert_close(found["evaluation"], logits_of(model.eval()(**inputs)), atol=1e-5, rtol=1e-5)
    torch.manual_seed(0)
    output = model.train()(**inputs)
    loss = output["loss"] if target is None else F.cross_entropy(logits_of(output), target)
    loss.backward()
    torch.testing.assert_close(found["loss"], loss.detach(), **close)
    parameters = model.named_parameters(remove_duplicate=False)
    gradients = {f"gradient/{name}": each.grad for name, each in parameters if each.grad is not None}
    state = {f"state/{name}": each for name, each in model.state_dict().items()}
    torch.testing.assert_close({name: each for name, each in found.items() if "/" in name}, gradients | state, **close)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_loss_gradients_and_buffers_equal_the_eager_models(name, tmp_path, forward_backward):
    make, batch_of = ARCHITECTURES[name]
    torch.manual_seed(1)
    model = make()
    kindling.export(model, batch_of(2, 8)[0], tmp_path / "net.pt2")
    inputs, target = batch_of(3, 13)
    assert_same_step(model, inputs, target, forward_backward(inputs, target))


class Awkward(nn.Module):
    """It has every kind of input and of control flow that an archive can have."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.tied = nn.Linear(4, 4)
        self.tied.weight = self.first.weight
        self.unused = nn.Linear(1, 1)
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("scale", torch.arange(4.0), persistent=False)
        self.offset = torch.ones(4)

    def forward(self, X, power=2, *, weights):
        with torch.no_grad():
            centre = self.first(X).mean(0)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            narrow = self.first(X)
        if self.training:
            self.steps += 1
            X = X * torch.tensor(0.5)
        else:
            X = X + torch.tensor([1.0, 2.0, 3.0, 4.0])
        y = self.tied(X - centre) * self.scale + self.offset + narrow.detach().float() / (X.shape[0] // 2 + 1) ** 0.5
        y = torch.cond(weights.sum() > 0, torch.sin, torch.cos, (y,))
        left, right = y.chunk(2, dim=1)
        y = torch.cat([left**power, right.clamp(max=float("inf"))], 1)
        return {"hidden": left, "logits": y * weights[:, None], "nothing": None}


@pytest.mark.parametrize(("rows", "sign"), [(1, 1), (5, -1)])
def test_constants_modes_and_control_flow(rows, sign, tmp_path, forward_backward):
    model = Awkward()
    kindling.export(model, {"X": torch.randn(1, 4), "power": 2, "weights": torch.ones(1)}, tmp_path / "net.pt2")
    inputs = {"X": torch.randn(rows, 4), "weights": sign * torch.rand(rows)}
    target = torch.randint(4, (rows,))
    assert_same_step(model, inputs, target, forward_backward(inputs, target))


@pytest.mark.parametrize("mode", ["training", "evaluation"])
def test_a_plain_export_whose_mode_matters_is_refused(mode, tmp_path, forward_backward):
    make, batch_of = ARCHITECTURES["mlp"]
    model = make().train(mode == "training")
    shapes = {"input": {0: torch.export.Dim.DYNAMIC}}
    torch.export.save(torch.export.export(model, (torch.randn(2, 5),), dynamic_shapes=shapes), tmp_path / "net.pt2")
    message = forward_backward(*batch_of(6, 0), status=1)
    assert f"only the {mode} mode" in message and "kindling.export" in message and "allow_one_mode" in message


class Guarded(nn.Linear):
    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return super().forward(x)


def test_a_block_of_autocast_to_float32_computes_in_float32(tmp_path, forward_backward):
    """Python has such blocks only on a GPU, so the archive is edited. It numbers bfloat16 13, and float32 7."""
    model, x = Guarded(4, 3), torch.randn(5, 4)
    kindling.export(model, x, tmp_path / "narrow.pt2")
    with zipfile.ZipFile(tmp_path / "narrow.pt2") as source, zipfile.ZipFile(tmp_path / "net.pt2", "w") as edited:
        for name in source.namelist():
            edited.writestr(name, source.read(name).replace(b'"as_scalar_type": 13', b'"as_scalar_type": 7'))
    found = forward_backward({"x": x}, torch.zeros(5).long())["evaluation"]
    torch.testing.assert_close(found, F.linear(x, model.weight, model.bias))


def test_adapters_on_a_bfloat16_model_have_pythons_gradients(tmp_path, forward_backward):
    """As in peft's LoRA, float32 weights train beside frozen ones of 16 bits."""
    make, batch_of = ARCHITECTURES["llama"]
    torch.manual_seed(0)
    model = make().bfloat16().requires_grad_(False)
    for layer in model.model.layers:
        layer.self_attn.q_proj = Adapted(layer.self_attn.q_proj)
    inputs = batch_of(3, 13)[0]
    inputs["attention_mask"][:] = 1  # Eager attention may then take another kernel than the exported one.
    kindling.export(model.eval(), inputs, tmp_path / "net.pt2")
    found = forward_backward(inputs)
    assert found["state/lm_head.weight"].dtype == torch.bfloat16
    torch.manual_seed(0)
    model.train()(**inputs).loss.backward()
    expected = model.model.layers[0].self_attn.q_proj.up.weight.grad
    assert (found["gradient/model.layers.0.self_attn.q_proj.up.weight"] - expected).norm() < 0.05 * expected.norm()


class Adapted(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base, self.down, self.up = base, nn.Linear(base.in_features, 2), nn.Linear(2, base.out_features)

    def forward(self, x):
        return (self.base(x) + self.up(self.down(x.float()))).to(x.dtype)


class Forwarding(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **kwargs):
        return self.inner(*args, **kwargs)


def test_a_wrapper_that_takes_any_arguments_is_exported(tmp_path, forward_backward):
    make, batch_of = ARCHITECTURES["llama"]
    model, inputs = Forwarding(make()), batch_of(3, 13)[0]
    kindling.export(model, batch_of(2, 8)[0], tmp_path / "net.pt2")
    assert_same_step(model, inputs, None, forward_backward(inputs))


class WarmingUp(nn.Linear):
    def forward(self, x):
        self.calls = self.calls + 1
        return super().forward(x) * self.calls


@pytest.mark.filterwarnings("ignore:.*assigned during export")
@pytest.mark.parametrize("start", [0, 0.0, torch.zeros(())])
def test_state_in_an_attribute_that_the_export_would_fix_is_refused(start, tmp_path):
    model = WarmingUp(2, 2)
    model.calls = start
    with pytest.raises(ValueError, match='forward sets "calls"'):
        kindling.export(model, torch.randn(3, 2), tmp_path / "net.pt2")
    assert model.calls == 0


class Cancelling(nn.Linear):
    """The export takes another path, as Hugging Face's attention does. Only rounding tells the two apart."""

    def forward(self, x):
        y = super().forward(x)
        return (y if torch.compiler.is_exporting() else y + 256 - 256).square()


def test_rounding_in_16_bits_is_not_taken_for_a_lost_backward(tmp_path):
    torch.manual_seed(0)
    model, x = Cancelling(2, 2).bfloat16(), torch.randn(3, 2).bfloat16()
    kindling.export(model, x, tmp_path / "net.pt2")
    assert model.weight.dtype == torch.bfloat16
    with pytest.raises(ValueError, match="another gradient"):
        kindling.export(Between(Reverse.apply).bfloat16(), x, tmp_path / "net.pt2")


def test_the_wheel_takes_no_other_build_of_torch():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    pins = [Requirement(each) for each in project["build-system"]["requires"] + project["project"]["dependencies"]]
    built, needed = (pin.specifier for pin in pins if pin.name == "torch")
    version = next(iter(built)).version
    assert version in needed and f"{version}+cpu" not in needed and f"{version}+cpu" not in built


class Pairs(nn.Linear):
    def forward(self, x, other):
        return super().forward(x.sum(1) + other.sum(1)) if x.shape[0] % 2 == 0 else x


def test_shapes_are_held_to_the_archives_constraints(tmp_path, forward_backward):
    half = torch.export.Dim("half", min=3, max=5)
    batch = torch.export.Dim.AUTO
    shapes = {"x": {0: batch, 1: 2 * half}, "other": {0: batch, 1: half + 1}}
    example = torch.randn(4, 6, 2), torch.randn(4, 4, 2)
    torch.export.save(torch.export.export(Pairs(2, 3), example, dynamic_shapes=shapes), tmp_path / "net.pt2")

    def run(x, other, status=1):
        return forward_backward({"x": torch.ones(x), "other": torch.ones(other)}, torch.zeros(x[0]).long(), status)

    assert run((2, 8, 2), (2, 5, 2), status=0)["evaluation"].shape == (2, 3)
    assert 'dimension 2 of the input "other" is 3, but must be 2' in run((2, 8, 2), (2, 5, 3))
    assert 'dimension 1 of the input "other" is 4, but must be 5' in run((2, 8, 2), (2, 4, 2))
    assert 'dimension 1 of the input "x" is 7' in run((2, 7, 2), (2, 4, 2))
    assert 'dimension 1 of the input "x" is 12, but must be at most 10' in run((2, 12, 2), (2, 7, 2))
    assert 'dimension 1 of the input "x" is 4, but must be at least 6' in run((2, 4, 2), (2, 3, 2))
    assert "% 2) == 0" in run((3, 8, 2), (3, 5, 2))


def test_the_error_for_a_fixed_batch_size_shows_what_to_export_with(tmp_path, forward_backward):
    model, example = nn.Linear(2, 3), (torch.randn(4, 2),)
    torch.export.save(torch.export.export(model, example), tmp_path / "net.pt2")
    batch = {"input": torch.ones(5, 2)}, torch.zeros(5).long()
    shapes = eval(forward_backward(*batch, status=1).partition("dynamic_shapes=")[2])
    torch.export.save(torch.export.export(model, example, dynamic_shapes=shapes), tmp_path / "net.pt2")
    assert_same_step(model, *batch, forward_backward(*batch))


def test_a_decomposed_graph_is_refused(tmp_path, forward_backward):
    program = torch.export.export(nn.BatchNorm1d(2), (torch.randn(4, 2),)).run_decompositions()
    torch.export.save(program, tmp_path / "net.pt2")
    assert "run_decompositions" in forward_backward({"input": torch.ones(4, 2)}, status=1)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class Between(nn.Module):
    """Its head starts at zero, which makes all earlier gradients zero."""

    def __init__(self, function):
        super().__init__()
        self.body, self.function, self.head = nn.Linear(2, 2), function, nn.Linear(2, 2)
        nn.init.zeros_(self.head.weight)

    def forward(self, x):
        return self.head(self.function(self.body(x)))


def with_hook(x):
    x.register_hook(lambda gradient: gradient * 0.5)
    return x


@pytest.mark.parametrize("function", [Reverse.apply, with_hook])
def test_a_lost_backward_is_refused(function, tmp_path):
    with pytest.raises(ValueError, match='another gradient for "body'):
        kindling.export(Between(function), torch.randn(3, 2), tmp_path / "net.pt2")
    assert not list(tmp_path.iterdir())


def test_a_parameters_hook_is_refused(tmp_path):
    model = nn.Linear(2, 2)
    model.bias.register_hook(torch.neg)
    with pytest.raises(ValueError, match='"bias" has a gradient hook'):
        kindling.export(model, torch.randn(3, 2), tmp_path / "net.pt2")


def test_the_export_leaves_the_model_alone_and_python_can_load_the_file(tmp_path):
    model = nn.Sequential(Between(lambda x: 2 * x.detach() - x), nn.BatchNorm1d(2)).eval()
    example = torch.randn(3, 2)
    before = {name: each.clone() for name, each in model.state_dict().items()}
    random_state = torch.get_rng_state()
    kindling.export(model, example, tmp_path / "net.pt2")
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not any(layer.training for layer in model.modules())
    assert all(each.grad is None for each in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    torch.testing.assert_close(dict(torch.export.load(tmp_path / "net.pt2").state_dict), dict(before), atol=0, rtol=0)


class LossInTrainingOnly(nn.Linear):
    def forward(self, x):
        return super().forward(x).mean() if self.training else super().forward(x)


def test_a_loss_that_validation_would_lack_is_refused(tmp_path):
    with pytest.raises(ValueError, match="only in training mode"):
        kindling.export(LossInTrainingOnly(2, 2), torch.randn(3, 2), tmp_path / "net.pt2")
