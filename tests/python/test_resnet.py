"""ResNets against torch.nn.functional, with published weights where they can be downloaded."""

import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file, save_file


def reference(weights, x, training=False):
    """Takes its structure from the weights' names and shapes."""

    def normed(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = [weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        return F.batch_norm(x, *parts, training=training)

    if weights["conv1.weight"].shape[-1] == 7:
        x = F.max_pool2d(normed(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    else:
        x = normed(x, "conv1", "bn1").relu()
    for block in sorted({name[:8] for name in weights if name.startswith("layer")}):
        stride = 2 if block in ("layer2.0", "layer3.0", "layer4.0") else 1
        y = x
        for n, step in enumerate([1, stride, 1] if f"{block}.conv3.weight" in weights else [stride, 1], 1):
            y = normed(y.relu() if n > 1 else y, f"{block}.conv{n}", f"{block}.bn{n}", step)
        if f"{block}.downsample.0.weight" in weights:
            x = normed(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), weights["fc.weight"], weights["fc.bias"])


def published(depth):
    name = f"timm/resnet{depth}.a1_in1k"
    try:
        return hf_hub_download(name, "model.safetensors")
    except LocalEntryNotFoundError as error:  # There is no connection, and no copy in the cache.
        pytest.skip(f"cannot download {name}: {error}")


def images(folder, shape):
    x, y = torch.randn(shape, generator=torch.Generator().manual_seed(0)), torch.arange(shape[0]) % 3
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y)
    return x, y


def config(model, validation=0):
    return {
        "data": {"type": "npy", "input": "x.npy", "target": "y.npy", "validation": validation},
        "model": {"type": "resnet", **model},
        "optimizer": {"type": "sgd", "lr": 0.01, "momentum": 0},
        "train": {"epochs": 1, "shuffle": False},
        "handlers": [{"type": "checkpoint", "enabled": False}],
    }


@pytest.mark.parametrize(("depth", "channels"), [(18, 3), (50, 3), (18, 1)])
def test_published_weights_give_pythons_logits(depth, channels, binaries, tmp_path):
    path = published(depth)
    x, _ = images(tmp_path, (2, channels, 224, 224))
    save_file({"input": x}, tmp_path / "input")
    subprocess.run([binaries / "resnet_logits", str(depth), path, "input", "output"], cwd=tmp_path, check=True)
    expected = reference(load_file(path), x.expand(-1, 3, -1, -1))
    torch.testing.assert_close(load_file(tmp_path / "output")["logits"], expected, atol=1e-4, rtol=0)


def test_a_step_with_the_small_stem_is_pythons(train, tmp_path):
    x, y = images(tmp_path, (12, 2, 12, 12))
    start = load_file(train(config({}), out="start") / "model.safetensors")
    stepped = load_file(train(config({"stem": "small", "weights": "start/model.safetensors"})) / "model.safetensors")
    weights = {name: value.double().requires_grad_(name.endswith(("weight", "bias"))) for name, value in start.items()}
    F.cross_entropy(reference(weights, x.double(), training=True), y).backward()
    for name, value in weights.items():
        if not name.endswith("num_batches_tracked"):
            expected = value - 0.01 * value.grad if value.requires_grad else value
            assert (stepped[name] - expected).norm() <= 0.02 * (expected - start[name]).norm(), name


def test_fine_tuning_changes_only_what_is_not_frozen(train, tmp_path):
    path = published(18)
    images(tmp_path, (12, 3, 40, 40))
    model = {"weights": path, "freeze": ["conv1", "bn1", "layer1", "layer2", "layer3"]}
    tuned = load_file(train(config(model, 0.25), "--set", "train.epochs=2") / "model.safetensors")
    assert tuned["fc.weight"].shape == (3, 512)
    for name, value in load_file(path).items():
        assert torch.equal(tuned[name], value) != name.startswith(("layer4", "fc")), name
