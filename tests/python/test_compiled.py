"""Compiled steps, against the interpreter that the other tests compare with PyTorch.

Each model takes half a minute or more to compile. KINDLING_COMPILE_ALL=1 adds those of full size, which take minutes.
"""

import json
import os
import shlex
import subprocess
import sys
import zipfile

import kindling
import pytest
import torch
from architectures import ARCHITECTURES, images, import_timm, tiny_llama, tokens
from safetensors.torch import load_file, save_file
from test_passes import gap, without_dropout
from torch import nn

DEVICE = os.environ.get("KINDLING_DEVICE", "cpu")
large = pytest.mark.skipif(not os.environ.get("KINDLING_COMPILE_ALL"), reason="it takes minutes to compile")


class Mixed(nn.Module):
    """It has a frozen and a live BatchNorm, tied and unused weights, and two weights with the same gradient."""

    def __init__(self, dropout):
        super().__init__()
        self.embedding, self.head = nn.Embedding(12, 8), nn.Linear(8, 12, bias=False)
        self.head.weight = self.embedding.weight
        self.convolution = nn.Conv1d(8, 8, 3, padding=1)
        self.frozen, self.norm, self.dropout = nn.BatchNorm1d(8), nn.BatchNorm1d(8), nn.Dropout(dropout)
        self.shift, self.twin, self.unused = (nn.Parameter(torch.randn(12)) for _ in range(3))

    def forward(self, input_ids):
        hidden = self.norm(self.frozen(self.convolution(self.embedding(input_ids).mT))).relu()
        with torch.no_grad():
            scale = hidden.abs().mean() + 1
        return self.head(self.dropout(hidden / scale).mT) + (self.shift + self.twin)


def config_of(folder, **keys):
    return {
        "device": DEVICE,
        "deterministic": DEVICE != "cpu",
        "threads": 2,
        "data": {"type": "safetensors", "path": str(folder / "rows"), "target": "labels", "validation": 0},
        "model": {"type": "exported", "path": str(folder / "net.pt2")},
        "optimizer": {"type": "sgd", "lr": 0.1, "weight_decay": 0.01},
        "train": {"epochs": 2, "batch_size": 8},
        "handlers": [{"type": "report", "enabled": False}],
    } | keys


def compile_mixed(folder, dropout, **keys):
    torch.manual_seed(0)
    ids = torch.randint(12, (41, 7))
    save_file({"input_ids": ids, "labels": ids.roll(1, 1).masked_fill(ids < 3, -100)}, folder / "rows")
    kindling.export(Mixed(dropout), ids[:2, :5], folder / "net.pt2")
    config = config_of(folder, **keys)
    config["model"]["freeze"] = ["frozen"]
    config["train"]["compiled"] = str(folder / "step.pt2")
    kindling.compile(config, folder / "step.pt2")
    return config


@pytest.fixture(autouse=True)
def trainer_on_path(binaries, monkeypatch):
    monkeypatch.setenv("PATH", f"{binaries}{os.pathsep}{os.environ['PATH']}")


def weights(run):
    return {name: each.double() for name, each in load_file(run / "model.safetensors").items()}


def step_of(run):
    return json.loads((run / "summary.json").read_text())["step"]


def with_notes(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith("kindling.json"):
                change((notes := json.loads(content))["compiled"])
                content = json.dumps(notes)
            new.writestr(name, content)


def test_a_compiled_step_trains_as_the_interpreter_does_and_no_other_file_is_taken(tmp_path, train, binaries):
    config = compile_mixed(tmp_path, dropout=0)

    with zipfile.ZipFile(tmp_path / "step.pt2") as package:
        sources = [package.read(name) for name in package.namelist() if name.endswith(".cpp")]
    assert DEVICE != "cpu" or any(b"at::vec::Vectorized" in each for each in sources)

    def errors(*settings, status=2):
        train(config, *(f"--set={each}" for each in settings), out=f"run{len(os.listdir(tmp_path))}", status=status)
        return (tmp_path / "stderr").read_text()

    # The last batch has one row, which is interpreted.
    for index, more in enumerate([[], ["--set=train.accumulate=2", "--set=train.clip_norm=0.3"], ["--nproc=2"]]):
        if DEVICE != "cpu" and more == ["--nproc=2"]:
            continue
        compiled = train(config, *more, "--check-sync", out=f"compiled{index}")
        assert "warning" not in (tmp_path / "stderr").read_text()
        interpreted = train(config, *more, "--set=train.compiled=null", out=f"interpreted{index}")
        assert step_of(compiled) == "compiled" != step_of(interpreted)
        torch.testing.assert_close(weights(compiled), weights(interpreted), atol=1e-4, rtol=0)

    assert 'precision "float32", but this run has "bfloat16"' in errors("precision=bfloat16")
    assert "other frozen weights" in errors("model.freeze=[]")
    assert "train.step to be auto" in errors("train.step=eager")
    assert "no file from kindling.compile" in errors("train.compiled=net.pt2")
    with pytest.raises(FileExistsError):
        kindling.compile(config, tmp_path / "net.pt2")
    with pytest.raises(ValueError, match="epochs"):
        kindling.compile(config, tmp_path / "never.pt2", overrides=["train.epochs=0"])
    for key in ("PyTorch", "device", "loss", "processor", "archive"):
        with_notes(tmp_path / "step.pt2", tmp_path / "it's.pt2", lambda notes, k=key: notes["purpose"].update({k: "x"}))
        message, _, command = errors("train.compiled=it's.pt2", "seed=1").partition("; to make it, run: ")
        assert key in message
        remedy = """import kindling; kindling.compile("config.json", "it's.pt2", overrides=["seed=1"])"""
        assert shlex.split(command) == ["python", "-c", remedy]

    # Two gradients of one shape trade places, as if the code were faulty.
    with_notes(
        tmp_path / "step.pt2",
        tmp_path / "wrong.pt2",
        lambda notes: notes["gradients"].extend([notes["gradients"].pop(), notes["gradients"].pop()]),
    )
    wrong = train(config, "--set=train.compiled=wrong.pt2", out="wrong")
    assert "the compiled step is wrong on" in (tmp_path / "stderr").read_text()
    assert step_of(wrong) != "compiled"
    torch.testing.assert_close(weights(wrong), weights(tmp_path / "interpreted0"), atol=1e-4, rtol=0)

    (tmp_path / "step.pt2").unlink()
    for words in (["eval", "compiled0", "rows"], ["predict", "compiled0", "rows"], ["export", "compiled0"]):
        subprocess.run([binaries / "kindling", *words], cwd=tmp_path, check=True, capture_output=True)


def test_with_dropout_and_loss_scaling_a_compiled_run_repeats_and_resumes(tmp_path, train):
    config = compile_mixed(tmp_path, dropout=0.3, precision="float16")
    config["train"] |= {"epochs": 3, "accumulate": 2}
    whole = train(config, out="whole")
    assert "warning" not in (tmp_path / "stderr").read_text()
    interpreted = train(config, "--set=train.compiled=null", out="interpreted")
    assert 0 < gap(weights(whole), weights(interpreted)) < 0.05
    for out in ("resumed", "without"):
        train(config, "--set=train.epochs=1", out=out)
    resumed = train(config, "--resume", out="resumed")
    assert step_of(resumed) == step_of(whole) == "compiled"
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)
    del config["train"]["compiled"]
    assert step_of(train(config, "--resume", out="without")) != "compiled"
    assert "goes on without its compiled step" in (tmp_path / "stderr").read_text()


def with_lora():
    import peft

    model = tiny_llama()
    for layer in model.model.layers:
        layer.self_attn.attention_dropout = 0
    return peft.get_peft_model(model, peft.LoraConfig(init_lora_weights=False))


MODELS = {
    "resnet18": (lambda: import_timm().create_model("resnet18", num_classes=3, zero_init_last=False), images(40)),
    "minilm": ARCHITECTURES["minilm"],
    "distilgpt2": ARCHITECTURES["distilgpt2"],
    "lora": (with_lora, tokens(99, own_loss=True)),
}


@large
@pytest.mark.parametrize("name", MODELS)
def test_a_real_model_has_the_interpreters_loss_and_gradients(name, tmp_path, train):
    make, batch_of = MODELS[name]
    torch.manual_seed(1)
    model = without_dropout(make())
    kindling.export(model, batch_of(2, 8)[0], tmp_path / "net.pt2")
    inputs, target = batch_of(6, 13)
    save_file({key: each.clone() for key, each in ({"labels": target} | inputs).items()}, tmp_path / "rows")
    config = config_of(tmp_path, optimizer={"type": "sgd", "lr": 1})
    config["train"] = {"epochs": 1, "batch_size": 4}
    kindling.compile(config, tmp_path / "step.pt2")

    # One step, on another size of batch than the code was tuned to.
    config["train"]["batch_size"] = 6
    runs = train(config, "--set=train.compiled=step.pt2", out="compiled"), train(config, out="interpreted")
    assert step_of(runs[0]) == "compiled"
    changes = [{key: now[key] - each for key, each in model.state_dict().items()} for now in map(weights, runs)]
    losses = [json.loads((run / "summary.json").read_text())["metrics"]["train/loss"] for run in runs]
    print(f"{name}: gradients {gap(*changes):.1e}, loss {abs(losses[0] / losses[1] - 1):.1e}", file=sys.stderr)
    assert gap(*changes) < 1e-4
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
