"""Exported models under Kindling's own kernels and passes, against PyTorch in float64."""

import copy
import json
import subprocess

import kindling
import pytest
import torch
import torch.nn.functional as F
import transformers
from architectures import ARCHITECTURES, images, import_timm, tokens
from safetensors.torch import load_file, save_file
from torch import nn


class Hazards(nn.Module):
    """Only its last BatchNorm may be fused with the sum after it."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 6, 3, padding=1), nn.Conv2d(6, 6, 1)
        self.shared, self.early, self.late, self.last = (nn.BatchNorm2d(6, momentum=0.5) for _ in range(4))

    def forward(self, x):
        x = self.first(x)
        x = F.relu(self.shared(x) + self.shared(2 * self.second(x)).sin())
        changed = x.cos() + 1
        normalized = self.early(x)
        changed.mul_(2)
        x = F.hardtanh(normalized + changed, 0, 5)
        residual = self.second(x)
        residual += F.relu(self.late(x) + residual)
        x = residual.view_as(x.flatten(1)).view_as(x)
        return F.relu6(x + self.last(x)).mean((2, 3))


class WritesToView(nn.Conv2d):
    def forward(self, x):
        y = super().forward(x)
        y.view(y.shape[0], -1)[:, :40].mul_(3)
        return y.square().mean((2, 3))


class ReadsByStrides(nn.Conv2d):
    def forward(self, x):
        y = super().forward(x)
        with torch.no_grad():
            corners = y.as_strided((y.shape[0], 3), (75, 25))
        return y.mean((2, 3)) * corners


def wide_llama():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 1500}
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2)
    )


def tiny_t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4, "vocab_size": 1100}
    config = transformers.T5Config(**sizes, decoder_start_token_id=0, feed_forward_proj="gated-gelu", dropout_rate=0)
    return transformers.T5ForConditionalGeneration(config)


# For each: the model, its batches, and how many places each pass changes.
CASES = {
    "resnet18": (
        lambda: import_timm().create_model("resnet18", num_classes=3, zero_init_last=False),
        images(40),
        {"batch_norm": 17, "channels_last": 20},
    ),
    "minilm": (*ARCHITECTURES["minilm"], {}),
    "distilgpt2": (*ARCHITECTURES["distilgpt2"], {"gelu": 6, "linear_cross_entropy": 1}),
    "llama": (wide_llama, tokens(1500, own_loss=True), {"rms_norm": 5, "linear_cross_entropy": 1}),
    "t5": (tiny_t5, tokens(1100, own_loss=True), {"gelu": 2, "rms_norm": 7, "linear_cross_entropy": 1}),
    "hazards": (Hazards, images(5), {"batch_norm": 1, "channels_last": 3}),
    "reads_by_strides": (lambda: ReadsByStrides(3, 3, 1), images(5), {}),
    "writes_to_view": (lambda: WritesToView(3, 3, 1), images(5), {}),
}


def without_dropout(model):
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
    return model.train()


def gap(found, expected):
    return (
        torch.cat([(found[name] - each).flatten() for name, each in expected.items()]).norm()
        / torch.cat([each.flatten() for each in expected.values()]).norm()
    ).item()


@pytest.mark.parametrize("name", CASES)
def test_loss_gradients_and_buffers_are_pytorchs(name, tmp_path, binaries):
    make, batch_of, passes = CASES[name]
    torch.manual_seed(1)
    model = without_dropout(make())
    kindling.export(model, batch_of(2, 8)[0], tmp_path / "net.pt2")
    inputs, target = batch_of(6, 13)
    save_file(
        {key: each.clone() for key, each in (inputs if target is None else inputs | {"target": target}).items()},
        tmp_path / "batch",
    )
    command = [binaries / "forward_backward", "net.pt2", "batch", "out", "--own-kernels"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == passes
    found = load_file(tmp_path / "out")

    model = copy.deepcopy(model).double()
    inputs = {key: each.double() if each.is_floating_point() else each for key, each in inputs.items()}
    with torch.no_grad():
        scores = model.eval()(**inputs)
    assert gap(found, {"evaluation": getattr(scores, "logits", scores)}) < 1e-5
    output = model.train()(**inputs)
    loss = output["loss"] if target is None else F.cross_entropy(getattr(output, "logits", output), target)
    loss.backward()
    assert gap(found, {"loss": loss.detach()}) < 1e-5
    assert gap(found, {f"gradient/{key}": each.grad for key, each in model.named_parameters()}) < 1e-4
    assert gap(found, {f"state/{key}": each.double() for key, each in model.state_dict().items()}) < 1e-5


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ([], "linear_cross_entropy 1, rms_norm 5"),
        (["train.step=eager"], "linear_cross_entropy 1, rms_norm 5"),
        (['train.metrics=["accuracy"]'], "rms_norm 5"),
        (['model.skip_passes=["rms_norm"]'], "linear_cross_entropy 1"),
        (["train.exact_replay=true"], None),
    ],
)
def test_a_language_model_trains_as_in_pytorch_with_or_without_each_pass(settings, note, tmp_path, train):
    torch.manual_seed(0)
    model = wide_llama()
    ids = torch.randint(1500, (12, 9))
    rows = {"input_ids": ids, "labels": ids.masked_fill(torch.rand(ids.shape) < 0.4, -100)}
    kindling.export(model, rows, tmp_path / "net.pt2")
    save_file(rows, tmp_path / "rows.safetensors")
    config = {
        "data": {"type": "safetensors", "path": "rows.safetensors", "target": "labels", "validation": 0},
        "model": {"type": "exported", "path": "net.pt2"},
        "optimizer": {"type": "sgd", "lr": 0.5},
        "train": {"epochs": 1, "batch_size": 2, "shuffle": False},
    }
    run = train(config, *(word for each in settings for word in ("--set", each)))
    plan = (tmp_path / "stderr").read_text()
    assert f"rewritten: {note}\n" in plan if note else "rewritten" not in plan

    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    for first in range(0, 12, 2):
        optimizer.zero_grad()
        model(**{key: each[first : first + 2] for key, each in rows.items()}).loss.backward()
        optimizer.step()
    assert gap(load_file(run / "model.safetensors"), model.state_dict()) < 1e-4
