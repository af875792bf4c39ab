"""A pretrained model means in the trainer what it means in Python."""

import csv
import json
import subprocess

import kindling
import numpy as np
import pytest
import tokenizers
import torch
import torch.nn.functional as F
import transformers
from PIL import Image
from safetensors.torch import load_file
from torch import nn

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
WORDS = ["[UNK]", "<pad>", "<|im_end|>", "good", "bad", *"abcdefg"]
MODEL = {"type": "exported", "path": "net.pt2"}
TEXT = {"type": "text", "path": "a.txt", "tokenizer": "tokenizer.json", "max_length": 8}
ARRAYS = {"type": "npy", "input": "x.npy", "target": "y.npy", "validation": {"input": "x.npy", "target": "y.npy"}}
IDS = {"input_ids": torch.tensor([[3, 5, 6], [4, 7, 8]]), "attention_mask": torch.ones(2, 3).long()}


@pytest.fixture(autouse=True)
def files(tmp_path):
    torch.manual_seed(0)
    vocabulary = {word: i for i, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "a.txt").write_text(" ".join(WORDS[3:] * 10))
    np.save(tmp_path / "x.npy", torch.randn(24, 4))
    np.save(tmp_path / "y.npy", torch.arange(24) % 3)


@pytest.fixture
def command(tmp_path, binaries):
    return lambda *words: subprocess.check_output([binaries / "kindling", *words], cwd=tmp_path, text=True)


def config(data, epochs=2, **keys):
    return {"threads": 1, "data": data, "model": MODEL, "train": {"epochs": epochs, "batch_size": 8}} | keys


def save_plainly(model, inputs, path):
    shapes = {name: {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.AUTO} for name in inputs}
    torch.export.save(torch.export.export(model, (), inputs, dynamic_shapes=shapes), path)


def llama(kind, **keys):
    return kind(transformers.LlamaConfig(vocab_size=len(WORDS), use_cache=False, **SIZES, **keys))


@pytest.mark.parametrize(("dtype", "save"), [(torch.bfloat16, kindling.export), (torch.float16, save_plainly)])
def test_weights_of_16_bits_train_as_the_same_weights_in_float32(dtype, save, train, tmp_path):
    model, trained = llama(transformers.LlamaForCausalLM, tie_word_embeddings=True), []
    for each in (dtype, torch.float32):
        save(model.to(each), IDS, tmp_path / "net.pt2")
        trained.append(load_file(train(config(TEXT, optimizer={"lr": 2e-5}), out=str(each)) / "model.safetensors"))
        assert "warning" not in (tmp_path / "stderr").read_text()
    torch.testing.assert_close(*trained, atol=1e-7, rtol=0)
    assert not torch.equal(trained[0]["lm_head.weight"], model.lm_head.weight)
    model.to(dtype).load_state_dict(trained[0], strict=True)


def test_a_model_of_16_bits_takes_its_input_in_float32(train, tmp_path):
    model = nn.Linear(4, 3).bfloat16()
    save_plainly(model, {"input": torch.ones(2, 4).bfloat16()}, tmp_path / "net.pt2")
    run = train(config(ARRAYS))
    model.float().load_state_dict(load_file(run / "model.safetensors"))
    x, y = (torch.tensor(np.load(tmp_path / name)) for name in ("x.npy", "y.npy"))
    loss = json.loads((run / "summary.json").read_text())["metrics"]["val/loss"]
    assert loss == pytest.approx(F.cross_entropy(model(x), y).item(), rel=1e-5)


def test_a_classifier_has_the_models_padding_and_order_of_labels(train, command, tmp_path):
    rows = [(" ".join(["good" if i % 2 else "bad", *"abcde"[: i % 5]]), "up" if i % 2 else "down") for i in range(40)]
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    data = TEXT | {"path": "a.csv", "target": "label"}
    model = llama(transformers.LlamaForSequenceClassification, pad_token_id=2, id2label={0: "UP", 1: "DOWN"})
    save_plainly(model, IDS, tmp_path / "net.pt2")
    train(config(data), status=2)  # This archive does not say that "<pad>" is the wrong token.
    assert "data.pad_token" in (tmp_path / "stderr").read_text()

    kindling.export(model, IDS, tmp_path / "net.pt2")
    run = train(config(data, epochs=10, optimizer={"lr": 0.02}))
    model.eval().load_state_dict(load_file(run / "model.safetensors"))
    for (text, label), row in zip(rows, csv.DictReader(command("predict", "run", "a.csv").splitlines()), strict=True):
        chances = model(torch.tensor([[WORDS.index(word) for word in text.split()]])).logits.softmax(1)[0]
        assert model.config.id2label[chances.argmax().item()].lower() == row["prediction"] == label
        assert float(row["probability_up"]) == pytest.approx(chances[0].item(), abs=1e-5)
    assert json.loads(command("eval", "run", "a.csv"))["accuracy"] == 1


def labelled_model(tmp_path, labels, example):
    model = nn.Sequential(nn.Flatten(), nn.Linear(example[0].numel(), len(labels)))
    model.config = transformers.PretrainedConfig(id2label=dict(enumerate(labels)))
    kindling.export(model, example, tmp_path / "net.pt2")
    return model


def test_pictures_of_some_of_the_models_classes_keep_their_outputs(train, command, tmp_path):
    colours = {"blue": (0, 0, 255), "red": (255, 0, 0)}
    for name, colour in colours.items():
        (tmp_path / "d" / name).mkdir(parents=True)
        for i in range(10):
            Image.new("RGB", (2, 2), colour).save(tmp_path / "d" / name / f"{i}.png")
    model = labelled_model(tmp_path, ["red", "green", "blue"], torch.ones(2, 3, 2, 2))
    run = train(config({"type": "image_folder", "path": "d"}, epochs=5, optimizer={"lr": 0.2}))
    model.load_state_dict(load_file(run / "model.safetensors"))
    pictures = torch.tensor(list(colours.values())).div(255)[:, :, None, None].expand(-1, -1, 2, 2)
    assert model(pictures).argmax(1).tolist() == [2, 0]
    assert json.loads(command("eval", "run", "d"))["accuracy"] == 1


def test_a_table_keeps_the_models_order_and_its_own_positive_class(train, command, tmp_path):
    (tmp_path / "a.csv").write_text("x,y,yes,no\n" + "-1,no,0,1\n1,yes,1,0\n" * 20)
    data = {"type": "csv", "path": "a.csv", "features": "x", "target": "y"}
    model = labelled_model(tmp_path, ["yes", "no"], torch.ones(2, 1))
    settings = config(data, epochs=5, optimizer={"lr": 0.2}, metrics=["recall"])
    for follows, out in ((True, "run"), (False, "sorted")):
        run = train(settings | {"model": MODEL | {"id2label": follows}}, out=out)
        model.load_state_dict(load_file(run / "model.safetensors"))
        assert model(torch.tensor([[1.0], [-1.0]])).argmax(1).tolist() == ([0, 1] if follows else [1, 0])
    (tmp_path / "new.csv").write_text("x,y\n1,yes\n-1,yes\n-1,no\n")
    assert json.loads(command("eval", "run", "new.csv"))["recall"] == 0.5
    train(settings, "--resume", "--set", "train.epochs=6")

    train(config(data | {"target": ["no", "yes"]}), out="columns", status=2)
    assert "list the targets as the model does (yes, no)" in (tmp_path / "stderr").read_text()
    labelled_model(tmp_path, ["yes", "not"], torch.ones(2, 1))
    train(settings, out="partly", status=2)
    assert "model.id2label" in (tmp_path / "stderr").read_text()


class Convolving(nn.Module):
    def __init__(self, ahead):
        super().__init__()
        self.embedding, self.mix, self.ahead = nn.Embedding(len(WORDS), 4), nn.Conv1d(4, len(WORDS), 3), ahead
        nn.init.zeros_(self.mix.weight)

    def forward(self, input_ids, attention_mask):
        return self.mix(F.pad(self.embedding(input_ids).mT, (2 - self.ahead, self.ahead))).mT


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda: transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=len(WORDS), **SIZES)), 2),
        (lambda: Convolving(ahead=1), 2),
        (lambda: Convolving(ahead=0), 0),
    ],
)
def test_a_model_that_sees_the_next_token_is_refused(make, status, train, tmp_path):
    kindling.export(make(), IDS, tmp_path / "net.pt2")
    train(config(TEXT), status=status)
    assert ("causal" in (tmp_path / "stderr").read_text()) == (status == 2)


class Scoreless(Convolving):
    def forward(self, input_ids, target):
        return F.cross_entropy(super().forward(input_ids, None).mT, target)


def test_a_language_model_that_would_be_given_its_own_input_as_target_is_refused(train, tmp_path):
    kindling.export(Scoreless(ahead=0), (IDS["input_ids"], IDS["input_ids"]), tmp_path / "net.pt2")
    train(config(TEXT), status=2)
    assert "scores beside its loss" in (tmp_path / "stderr").read_text()


class Centring(nn.Linear):
    def __init__(self):
        super().__init__(4, 3)
        self.register_buffer("mean", torch.zeros(4), persistent=False)
        self.steps = torch.zeros(())

    def forward(self, x):
        if self.training:
            self.steps.add_(1)
            with torch.no_grad():
                self.mean.lerp_(x.mean(0) + self.weight[0], 0.3)
        return super().forward(x - self.mean) * (1 + self.steps / 10)


def test_state_outside_the_state_dict_is_resumed_and_evaluated(train, command, tmp_path):
    model = Centring()
    kindling.export(model, torch.randn(2, 4), tmp_path / "net.pt2")
    assert model.steps == 0 and not model.mean.any()
    settings = config(ARRAYS) | {"train": {"epochs": 3, "batch_size": 8, "select": "last"}}
    whole = train(settings, out="whole")
    train(settings, "--set", "train.epochs=1")
    run = train(settings, "--resume")
    assert (run / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()

    model.eval().load_state_dict(load_file(run / "model.safetensors"), strict=True)
    state = load_file(run / "state.safetensors")
    model.mean, model.steps = state["mean"], state["steps"]
    assert model.steps == 9
    x, y = (torch.tensor(np.load(tmp_path / name)) for name in ("x.npy", "y.npy"))
    loss = pytest.approx(F.cross_entropy(model(x), y).item(), rel=1e-5)
    assert json.loads((run / "summary.json").read_text())["metrics"]["val/loss"] == loss
    assert json.loads(command("eval", "run"))["loss"] == loss
