"""Exported models in the trainer, on tasks beyond one tensor in and one out."""

import csv
import json
import subprocess

import kindling
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from architectures import ARCHITECTURES
from safetensors.torch import load_file, save_file
from sklearn import metrics
from torch import nn


@pytest.fixture
def fit(tmp_path, train):
    """Trains on these tensors, validates on the same, and loads the weights back. Returns the run's metrics."""

    def run(model, inputs, target=None, out="run", **config):
        kindling.export(model, {name: tensor[:2] for name, tensor in inputs.items()}, tmp_path / "net.pt2")
        tensors = inputs if target is None else inputs | {"target": target}
        save_file({name: tensor.clone() for name, tensor in tensors.items()}, tmp_path / "data.safetensors")
        data = {"type": "safetensors", "path": "data.safetensors", "validation": {"path": "data.safetensors"}}
        data["target"] = "target" if target is not None else "labels" if "labels" in inputs else None
        defaults = {"data": data, "model": {"type": "exported", "path": "net.pt2"}, "device": "cpu"}
        folder = train(defaults | {"train": {"epochs": 2, "batch_size": 7}} | config, out=out)
        model.load_state_dict(load_file(folder / "model.safetensors"), strict=True)
        model.eval()
        return json.loads((folder / "summary.json").read_text())["metrics"]

    return run


@pytest.fixture
def predict(tmp_path, binaries):
    def run(inputs):
        save_file(inputs, tmp_path / "new.safetensors")
        text = subprocess.check_output([binaries / "kindling", "predict", "run", "new.safetensors"], cwd=tmp_path)
        rows = list(csv.reader(text.decode().splitlines()))[1:]
        return np.array([[float(cell or "nan") for cell in row] for row in rows])

    return run


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_trained_weights_load_into_the_original_and_score_the_same(name, fit):
    make, batch_of = ARCHITECTURES[name]
    torch.manual_seed(0)
    model = make()
    before = [each.detach().clone() for each in model.parameters()]
    inputs, target = batch_of(12, 20)
    handlers = [{"type": "checkpoint", "enabled": False}]
    scores = fit(model, inputs, target, optimizer={"lr": 1e-5}, handlers=handlers, metrics=[])
    assert not torch.equal(list(model.parameters())[-1], before[-1])
    with torch.no_grad():
        output = model(**inputs)
    loss = output.loss if target is None else F.cross_entropy(getattr(output, "logits", output), target)
    assert scores["val/loss"] == pytest.approx(float(loss), rel=1e-4)


@pytest.mark.parametrize("name", ["mlp", "lstm", "llama", "vit"])
def test_a_replay_has_the_eager_steps_bits(name, fit):
    make, batch_of = ARCHITECTURES[name]
    states = []
    for step in ("eager", "graph"):
        torch.manual_seed(0)
        model = make()
        inputs, target = batch_of(24, 8)
        fit(model, inputs, target, out=step, train={"epochs": 2, "batch_size": 4, "step": step})
        states.append(model.state_dict())
    torch.testing.assert_close(*states, atol=0, rtol=0)


@pytest.mark.parametrize(("classes", "own_loss"), [(2, False), (5, True)])
def test_a_label_per_token(classes, own_loss, fit, predict):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.BertForTokenClassification(transformers.BertConfig(vocab_size=30, **sizes, num_labels=classes))
    mask = (torch.arange(40) < torch.randint(1, 41, (30, 1))).long()
    inputs = {"input_ids": torch.randint(30, (30, 40)), "attention_mask": mask}
    labels = (inputs["input_ids"] % classes).masked_fill((mask == 0) | (torch.rand(30, 40) < 0.2), -100)
    names = ["accuracy", "f1", "cohen_kappa", "roc_auc", "perplexity"]
    given = (inputs | {"labels": labels},) if own_loss else (inputs, labels)
    scores = fit(model, *given, metrics=names)

    with torch.no_grad():
        logits = model(**inputs).logits
    truth, chances = labels[labels >= 0], logits[labels >= 0].double().softmax(1)
    loss = metrics.log_loss(truth, chances)
    expected = {
        "loss": loss,
        "accuracy": metrics.accuracy_score(truth, chances.argmax(1)),
        "f1": metrics.f1_score(truth, chances.argmax(1), average="binary" if classes == 2 else "macro"),
        "cohen_kappa": metrics.cohen_kappa_score(truth, chances.argmax(1)),
        "roc_auc": metrics.roc_auc_score(truth, chances[:, 1] if classes == 2 else chances, multi_class="ovr"),
        "perplexity": np.exp(loss),
    }
    assert {name: scores[f"val/{name}"] for name in expected} == pytest.approx(expected, abs=1e-4)
    np.testing.assert_array_equal(predict(inputs), np.where(mask, logits.argmax(2), np.nan))


def test_a_label_per_pixel(fit, predict):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 3, 1))
    images = torch.randn(20, 1, 3, 3)
    labels = torch.bucketize(images[:, 0], torch.tensor([-0.5, 0.5])).byte()
    scores = fit(model, {"input": images}, labels, metrics=["iou"], optimizer={"lr": 0.05})
    logits = model(images).detach()
    assert scores["val/loss"] == pytest.approx(float(F.cross_entropy(logits, labels.long())), rel=1e-5)
    expected = metrics.jaccard_score(labels.flatten(), logits.argmax(1).flatten(), average="macro")
    assert scores["val/iou"] == pytest.approx(expected)
    np.testing.assert_array_equal(predict({"input": images}), logits.argmax(1).flatten(1))


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.recurrent, self.shop, self.head = nn.GRU(2, 4, batch_first=True), nn.Embedding(5, 4), nn.Linear(4, 2)

    def forward(self, history, shop):
        return self.head(self.recurrent(history)[0] + self.shop(shop)[:, None])


def test_a_sequence_from_two_inputs(fit, predict):
    model, target = Forecaster(), torch.randn(20, 6, 2)
    inputs = {"history": torch.randn(20, 6, 2), "shop": torch.randint(5, (20,))}
    scores = fit(model, inputs, target)
    expected = model(**inputs).detach()
    assert scores["val/mae"] == pytest.approx(float(F.l1_loss(expected, target)), rel=1e-5)
    np.testing.assert_allclose(predict(inputs), expected.flatten(1), atol=1e-5)


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(4, 2), nn.Linear(2, 4)

    def forward(self, x):
        code = self.encoder(x)
        return F.mse_loss(self.decoder(code), x), code


def test_a_model_with_its_own_loss_needs_no_target(fit, predict):
    model, inputs = Autoencoder(), {"x": torch.randn(20, 4)}
    scores = fit(model, inputs)
    loss, code = model(**inputs)
    assert scores["val/loss"] == pytest.approx(loss.item(), rel=1e-5)
    np.testing.assert_allclose(predict(inputs), code.detach(), atol=1e-5)


class Ranker(nn.Linear):
    def forward(self, better, worse, y):
        return F.margin_ranking_loss(super().forward(better)[:, 0], super().forward(worse)[:, 0], y, margin=1)


def test_a_model_that_returns_only_a_loss(fit):
    model, pairs = Ranker(3, 1), {"better": torch.randn(20, 3), "worse": torch.randn(20, 3), "y": torch.ones(20)}
    assert fit(model, pairs)["val/loss"] == pytest.approx(model(**pairs).item(), rel=1e-5)


class Regressor(nn.Linear):
    def forward(self, x, labels):
        prediction = super().forward(x)
        return F.mse_loss(prediction, labels), prediction


def test_a_prediction_that_is_broadcast_with_the_target_does_not_need_it(fit, predict):
    model, x = Regressor(3, 2), torch.randn(20, 3)
    fit(model, {"x": x, "labels": torch.randn(20, 2)})
    np.testing.assert_allclose(predict({"x": x}), F.linear(x, model.weight, model.bias).detach(), atol=1e-5)


def test_a_language_model_on_arrays_is_scored_on_the_next_token(fit, predict):
    make, batch_of = ARCHITECTURES["llama"]
    model, inputs = make(), batch_of(12, 20)[0]
    scores = fit(model, inputs)
    output = model(**inputs)
    assert scores["val/perplexity"] == pytest.approx(output.loss.exp().item(), rel=1e-4)
    last = output.logits[torch.arange(12), inputs["attention_mask"].sum(1) - 1]
    del inputs["labels"]
    np.testing.assert_array_equal(predict(inputs)[:, 0], last.argmax(1))


def test_the_labels_of_a_translation_are_not_cut_by_the_sources_mask(fit, predict):
    torch.manual_seed(0)
    sizes = {"vocab_size": 20, "d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2}
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes, decoder_start_token_id=0))
    source, target = (torch.arange(20) < torch.randint(3, 21, (14, 1)) for _ in range(2))
    ids = torch.randint(1, 20, (2, 14, 20))
    inputs = {"input_ids": ids[0], "attention_mask": source.long(), "labels": ids[1].masked_fill(~target, -100)}
    scores = fit(model, inputs)
    output = model(**inputs)
    assert scores["val/loss"] == pytest.approx(output.loss.item(), rel=1e-5)
    np.testing.assert_array_equal(predict(inputs), output.logits.argmax(2))


class IgnoresMask(nn.Embedding):
    def forward(self, ids, attention_mask):
        return super().forward(ids).mean(1)


def test_weights_of_zero_do_not_hide_that_the_padding_matters(fit, tmp_path):
    model = IgnoresMask(9, 2, _weight=torch.zeros(9, 2))
    mask = (torch.arange(30) < torch.randint(1, 30, (20, 1))).long()
    inputs, target = {"ids": torch.randint(9, (20, 30)) * mask, "attention_mask": mask}, torch.arange(20) % 2
    scores = fit(model, inputs, target, optimizer={"lr": 0.5})
    assert "depends on the padding" in (tmp_path / "stderr").read_text()
    assert scores["val/loss"] == pytest.approx(F.cross_entropy(model(**inputs), target).item(), rel=1e-5)


def test_targets_that_the_models_loss_does_not_take_give_a_warning(fit, tmp_path):
    assert list(fit(Autoencoder(), {"x": torch.randn(20, 4)}, torch.arange(20) % 3)) == ["train/loss", "val/loss"]
    assert "does not take the targets" in (tmp_path / "stderr").read_text()


def test_targets_in_another_layout_and_ids_out_of_range_are_refused_early(fit):
    with pytest.raises(AssertionError, match=r"(?s)shape \[5, 5, 3\], but the model returns.*2 == 0"):
        fit(nn.Conv2d(3, 3, 1), {"input": torch.randn(9, 3, 5, 5)}, torch.randn(9, 5, 5, 3))
    with pytest.raises(AssertionError, match=r"(?s)embedding.default in shop failed.*2 == 0"):
        fit(Forecaster(), {"history": torch.randn(9, 6, 2), "shop": torch.arange(9)}, torch.randn(9, 6, 2))
