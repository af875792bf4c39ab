"""Python loads our weights strictly and gets our outputs; scikit-learn gets our metrics; we read what NumPy writes."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn import metrics
from torch import nn
from torch.nn import functional as F


def train_on(train, tmp_path, inputs, targets, **config):
    np.save(tmp_path / "x.npy", inputs)
    np.save(tmp_path / "y.npy", targets)
    files = {"input": "x.npy", "target": "y.npy"}
    run = train(
        {
            "device": "cpu",
            "data": {"type": "npy", **files, "validation": files},
            "train": {"epochs": 3, "batch_size": 32},
            **config,
        }
    )
    return run, json.loads((run / "summary.json").read_text())["metrics"]


def outputs_of(model, run, inputs):
    model.load_state_dict(load_file(run / "model.safetensors"), strict=True)
    with torch.no_grad():
        return model.eval()(torch.tensor(np.ascontiguousarray(inputs).astype(np.float32)))


@pytest.mark.parametrize(
    ("activation", "layer", "dropout", "loss", "function"),
    [
        ("relu", nn.ReLU, 0, "mse", F.mse_loss),
        ("tanh", nn.Tanh, 0.2, "l1", F.l1_loss),
        ("sigmoid", nn.Sigmoid, 0, "huber", F.huber_loss),
        ("gelu", nn.GELU, 0.1, "mse", F.mse_loss),
    ],
)
def test_mlp_regression(train, tmp_path, activation, layer, dropout, loss, function):
    x = np.random.default_rng(0).normal(size=(203, 5))
    y = x[:, :2] * [1, 3] + x[:, 2:4] ** 2
    model = {"type": "mlp", "hidden": [9, 7], "activation": activation, "dropout": dropout}
    run, ours = train_on(train, tmp_path, x, y, model=model, loss=loss, metrics=["mae", "mse", "rmse", "r2"])

    def block(inputs, outputs):
        return [nn.Linear(inputs, outputs), layer(), *([nn.Dropout(dropout)] if dropout else [])]

    prediction = outputs_of(nn.Sequential(*block(5, 9), *block(9, 7), nn.Linear(7, 2)), run, x)
    assert ours["val/loss"] == pytest.approx(function(prediction, torch.tensor(y).float()).item(), rel=1e-5)
    assert ours["val/mae"] == pytest.approx(metrics.mean_absolute_error(y, prediction), rel=1e-5)
    assert ours["val/mse"] == pytest.approx(metrics.mean_squared_error(y, prediction), rel=1e-5)
    assert ours["val/rmse"] == pytest.approx(metrics.mean_squared_error(y, prediction) ** 0.5, rel=1e-5)
    assert ours["val/r2"] == pytest.approx(metrics.r2_score(y, prediction), abs=1e-5)


def test_cnn_classification(train, tmp_path):
    random = np.random.default_rng(1)
    x, y = random.normal(size=(150, 3, 9, 12)), random.integers(5, size=150)
    run, ours = train_on(
        train,
        tmp_path,
        x,
        y,
        model={"type": "cnn", "channels": [4, 6], "hidden": [11]},
        metrics=["accuracy", {"type": "top_k_accuracy", "k": 2}],
    )

    def block(inputs, outputs):
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    head = [nn.Flatten(), nn.Linear(6 * 2 * 3, 11), nn.ReLU(), nn.Dropout(0.25), nn.Linear(11, 5)]
    scores = outputs_of(nn.Sequential(*block(3, 4), *block(4, 6), *head), run, x)
    assert ours["val/loss"] == pytest.approx(F.cross_entropy(scores, torch.tensor(y)).item(), rel=1e-5)
    assert ours["val/accuracy"] == pytest.approx(metrics.accuracy_score(y, scores.argmax(1)))
    assert ours["val/top_k_accuracy"] == pytest.approx(metrics.top_k_accuracy_score(y, scores, k=2))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">i2", "u2", "u4", ">i8", "u8", "f2", ">f4", "f8"])
def test_numpy_dtypes_and_binary_targets(train, tmp_path, dtype, order):
    random = np.random.default_rng(2)
    x = np.array(random.integers(3, size=(40, 2, 3)), dtype=dtype, order=order)
    y = np.array(random.integers(2, size=(40, 2)), dtype=dtype, order=order)
    run, ours = train_on(train, tmp_path, x, y, model={"type": "mlp", "hidden": []}, loss="bce")
    logits = outputs_of(nn.Sequential(nn.Linear(6, 2)), run, x.reshape(40, 6))
    targets = torch.tensor(y.astype(np.float32))
    assert ours["val/loss"] == pytest.approx(F.binary_cross_entropy_with_logits(logits, targets).item(), rel=1e-5)
    assert ours["val/accuracy"] == pytest.approx(1 - metrics.hamming_loss(targets, logits > 0))


@pytest.mark.parametrize("step", ["fused", "eager"])
@pytest.mark.parametrize(
    ("optimizer", "theirs"),
    [("adam", torch.optim.SparseAdam), ("adagrad", torch.optim.Adagrad), ("sgd", torch.optim.SGD)],
)
def test_recommender_follows_sparse_optimizers(train, tmp_path, step, optimizer, theirs):
    random = np.random.default_rng(3)
    x, y = random.integers([60, 20], size=(400, 2)), random.integers(1, 6, size=400)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    # SparseAdam adds eps before the bias correction, and Adam after it.
    options = {"lr": 0.05} if optimizer == "sgd" else {"lr": 0.05, "eps": 1e-20}
    config = {
        "device": "cpu",
        "data": {"type": "npy", "input": "x.npy", "target": "y.npy", "validation": 0},
        "model": {"type": "recommender", "factors": 6},
        "optimizer": {"type": optimizer, **options},
        "train": {"epochs": 3, "batch_size": 50, "shuffle": False, "step": step},
    }
    start = load_file(train(config, "--set", "optimizer.lr=0", out="start") / "model.safetensors")
    ours = load_file(train(config) / "model.safetensors")

    assert start.pop("mean").item() == pytest.approx(y.mean())
    tables = {
        name.removesuffix(".weight"): nn.Embedding.from_pretrained(value, freeze=False, sparse=True)
        for name, value in start.items()
    }
    python = theirs([table.weight for table in tables.values()], **options)
    for _ in range(3):
        for ids, ratings in zip(torch.tensor(x).split(50), torch.tensor(y).float().split(50), strict=True):
            users, items = ids.T
            dots = (tables["user_factors"](users) * tables["item_factors"](items)).sum(1)
            python.zero_grad()
            F.mse_loss(
                dots + (tables["user_bias"](users) + tables["item_bias"](items))[:, 0] + y.mean(), ratings
            ).backward()
            python.step()
    for name, table in tables.items():
        torch.testing.assert_close(ours[f"{name}.weight"], table.weight.detach(), rtol=1e-4, atol=1e-4)
