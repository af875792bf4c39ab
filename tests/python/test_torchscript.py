"""Models that are written in Python and trained by the trainer."""

import csv
import json
import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


class Net(nn.Module):
    """It has tied weights, and a buffer that forward replaces."""

    def __init__(self, dropout=0.0, outputs=3):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.GELU(), nn.Dropout(dropout))
        self.again = nn.Linear(4, 4)
        self.again.weight = self.body[0].weight
        self.head = nn.Linear(4, outputs)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x, scale: float = 0.5):
        if self.training:
            self.steps = self.steps + 1
        y = self.again(self.body(x))
        return self.head(y * y.sigmoid() * scale + y.tanh())


class TwoInputs(nn.Linear):
    def forward(self, a, b):
        return a + b


class TwoOutputs(nn.Linear):
    def forward(self, x):
        return x, x


class Centred(nn.Module):
    """Its operators run while earlier operands wait on the interpreter's stack."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.block = nn.TransformerEncoderLayer(4, 2, dim_feedforward=8, batch_first=True)
        self.head = nn.Linear(4, 3)
        self.register_buffer("mean", torch.zeros(4))

    def forward(self, x):
        h = self.first(x)
        if self.training:
            h = h - self.mean.lerp_(h.detach().mean(0), 0.1) + torch.randn_like(h)
        return self.head(h * h.sigmoid() + self.block(h.unsqueeze(1)).squeeze(1))


class Counting(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return F.linear(x if self.calls < 5 else -x, self.weight, self.bias)


class Listing(nn.Linear):
    def forward(self, x):
        is_large: bool = (x.max() > 2).tolist()
        return F.linear(x if is_large else -x, self.weight, self.bias)


@pytest.fixture(autouse=True)
def data(tmp_path):
    torch.manual_seed(0)
    x, y = torch.randn(48, 4), torch.arange(48) % 3
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    return x, y


def config(**model):
    files = {"input": "x.npy", "target": "y.npy"}
    return {
        "threads": 1,
        "data": {"type": "npy", **files, "validation": files},
        "model": {"type": "torchscript", "path": "net.pt", **model},
        "optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0},
        "train": {"epochs": 3, "batch_size": 8, "shuffle": False},
    }


def save(model, folder):
    torch.jit.script(model).save(folder / "net.pt")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_training_and_validation_are_pythons(precision, train, data, tmp_path):
    x, y = data
    model = Net()
    save(model.eval(), tmp_path)
    # In 16 bits, only LibTorch's own kernels round as Python does.
    exact = json.dumps(precision == "bfloat16")
    run = train({**config(), "precision": precision}, "--set", f"train.exact_replay={exact}")

    def loss(x, y):
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            return F.cross_entropy(model(x), y)

    optimizer = torch.optim.SGD(model.train().parameters(), lr=0.1)
    for batch in list(zip(x.split(8), y.split(8), strict=True)) * 3:
        optimizer.zero_grad()
        loss(*batch).backward()
        optimizer.step()
    loaded = Net()
    loaded.load_state_dict(load_file(run / "model.safetensors"), strict=True)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=1e-5, rtol=0)
    model.eval()
    metrics = json.loads((run / "summary.json").read_text())["metrics"]
    assert metrics["val/loss"] == pytest.approx(loss(x, y).item(), abs=1e-4)


def test_a_resumed_run_ends_with_the_same_bits(train, tmp_path):
    save(Net(dropout=0.3), tmp_path)
    whole = train(config(), out="whole")
    train(config(), "--set", "train.epochs=1")
    resumed = train(config(), "--resume")
    assert "after iteration 6" in (tmp_path / "stderr").read_text()
    assert (resumed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


@pytest.mark.parametrize("make_model", [lambda: Net(dropout=0.3), Centred])
def test_a_replay_has_the_eager_steps_bits(make_model, train, tmp_path):
    save(make_model(), tmp_path)
    eager, replayed = (train(config(), "--set", f"train.step={step}", out=step) for step in ("eager", "graph"))
    assert json.loads((replayed / "summary.json").read_text())["step"] == "graph"
    assert (replayed / "model.safetensors").read_bytes() == (eager / "model.safetensors").read_bytes()


@pytest.mark.parametrize("kind", [Counting, Listing])
def test_what_the_interpreter_does_by_itself_is_not_replayed(kind, train, tmp_path):
    save(kind(4, 3), tmp_path)
    train(config(), "--set", "train.step=graph", status=1)  # The warm-up finds it, once the run has begun.
    assert "calls tolist, or sets an attribute" in (tmp_path / "stderr").read_text()


def test_the_runs_folder_is_enough_to_score_it_again(train, binaries, tmp_path):
    save(Net(dropout=0.3), tmp_path)
    run = train(config())
    (tmp_path / "net.pt").unlink()
    command = [binaries / "kindling", "predict", run, tmp_path / "x.npy"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    predicted = [int(row["prediction"]) for row in csv.DictReader(lines)]
    accuracy = json.loads((run / "summary.json").read_text())["metrics"]["val/accuracy"]
    assert np.mean(predicted == np.load(tmp_path / "y.npy")) == pytest.approx(accuracy)


def test_a_frozen_layer_keeps_its_statistics(train, tmp_path):
    model = Net()
    save(model, tmp_path)
    trained = load_file(train(config(freeze="body")) / "model.safetensors")
    for name, value in model.state_dict().items():
        assert torch.equal(trained[name], value) == name.startswith(("body", "again.weight")), name


def test_scripting_makes_every_buffer_persistent(train, tmp_path):
    model = Net()
    model.register_buffer("scratch", torch.ones(2), persistent=False)
    save(model, tmp_path)
    trained = load_file(train(config()) / "model.safetensors")
    torch.jit.load(tmp_path / "net.pt").load_state_dict(trained, strict=True)
    assert set(trained) - set(model.state_dict()) == {"scratch"}


def test_a_trace_with_dropout_is_refused_unless_allowed(train, data, tmp_path):
    model = nn.Sequential(nn.Dropout(), nn.Linear(4, 3)).eval()
    torch.jit.trace(model, data[0]).save(tmp_path / "net.pt")
    train(config(), status=2)
    assert "allow_one_mode" in (tmp_path / "stderr").read_text()
    train(config(allow_one_mode=True))


def test_a_traced_layer_inside_a_script_is_refused(train, data, tmp_path):
    traced = torch.jit.trace(nn.BatchNorm1d(4).eval(), data[0])
    torch.jit.script(nn.Sequential(traced, nn.Dropout(), nn.Linear(4, 3))).save(tmp_path / "net.pt")
    train(config(), status=2)
    assert "cannot switch" in (tmp_path / "stderr").read_text()


class Casting(nn.Linear):
    def forward(self, x):
        return F.linear(x.to(self.weight.dtype), self.weight, self.bias)


@pytest.mark.parametrize("is_traced", [False, True])
def test_weights_of_16_bits_train_as_float32_does(is_traced, train, data, tmp_path):
    model, trained = Casting(4, 3), []
    for dtype in (torch.bfloat16, torch.float32):
        model.to(dtype)
        (torch.jit.trace(model, data[0]) if is_traced else torch.jit.script(model)).save(tmp_path / "net.pt")
        trained.append(load_file(train(config(), out=str(dtype)) / "model.safetensors"))
    torch.testing.assert_close(*trained, atol=0, rtol=0)


class Drifting(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.shift = torch.zeros(inputs)

    def forward(self, x):
        if self.training:
            self.shift = self.shift + 0.1
        return F.linear(x + self.shift, self.weight, self.bias)


def test_a_tensor_that_is_no_buffer_survives_a_resume(train, tmp_path):
    save(nn.Sequential(Drifting(4, 3)), tmp_path)
    whole = train(config(), out="whole")
    train(config(), "--set", "train.epochs=1")
    resumed = train(config(), "--resume")
    assert (resumed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    torch.testing.assert_close(load_file(resumed / "state.safetensors"), {"0.shift": torch.full((4,), 18 * 0.1)})


def export(folder):
    with open(folder / "net.pt", "wb") as file:
        torch.export.save(torch.export.export(nn.Linear(4, 3), (torch.ones(2, 4),)), file)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda folder: torch.save(Net().state_dict(), folder / "net.pt"), "a pickle from torch.save"),
        (export, "an archive from torch.export"),
        (lambda folder: save(TwoInputs(4, 3), folder), "forward(self, a: Tensor, b: Tensor)"),
        (lambda folder: save(TwoOutputs(4, 3), folder), "-> Tuple[Tensor, Tensor]"),
        (lambda folder: save(nn.Linear(5, 3), folder), "shapes cannot be multiplied"),
        (lambda folder: save(Net(outputs=5), folder), "returns shape [2, 5], but the data needs [2, 3]"),
        (lambda folder: torch.jit.freeze(torch.jit.script(nn.Linear(4, 3).eval())).save(folder / "net.pt"), "freeze"),
    ],
)
def test_a_wrong_file_is_refused_in_one_line(write, message, binaries, tmp_path):
    write(tmp_path)
    settings = config()
    settings["data"]["validation"] = 0
    (tmp_path / "c.json").write_text(json.dumps(settings))
    result = subprocess.run([binaries / "kindling", "check", "c.json"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
