"""kindling.train and kindling.load, on each text task and on data in memory."""

import copy
import csv
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import kindling
import numpy as np
import onnxruntime
import pandas as pd
import peft
import pytest
import seqeval.metrics
import torch
import torch.nn.functional as F
import transformers
from architectures import MINILM, SMOLLM
from safetensors.torch import load_file
from test_text_rows import CHATS, T5, load, texts
from torch import nn

SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
ONE_STEP = {"train": {"epochs": 1, "batch_size": 64}, "optimizer": {"type": "sgd", "lr": 0.1}}


@pytest.fixture(autouse=True)
def in_folder(binaries, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{binaries}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def command(*words, status=0):
    done = subprocess.run(["kindling", *words], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def predicted(path):
    return list(csv.DictReader(command("predict", "run", path).splitlines()))


def check_onnx(output, expected_of):
    """The file takes any batch size and length. `expected_of` is given the inputs by the model's names."""
    command("export", "run")
    session = onnxruntime.InferenceSession("run/model.onnx")
    for rows, length in [(1, 1), (3, 8), (2, 300)]:
        mask = torch.ones(rows, length).long()
        mask[1:, length // 2 :] = 0
        inputs = {"input_ids": torch.randint(999, 9999, mask.shape), "attention_mask": mask}
        fed = {"input": inputs["input_ids"], "attention_mask": mask, "token_type_ids": 0 * mask}
        [found] = session.run([output], {each.name: fed[each.name].numpy() for each in session.get_inputs()})
        np.testing.assert_allclose(found, expected_of(inputs).detach(), atol=1e-4)


def bert(kind, **keys):
    return kind(transformers.BertConfig(**SIZES, **NO_DROPOUT, initializer_range=0.3, **keys))


def llama(**keys):
    sizes = {"vocab_size": 49152, "tie_word_embeddings": True, "initializer_range": 0.3, **SIZES}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | keys))


def first_step(model, tokenizer, data, inputs):
    """Checks the loss and the update against Python's, and that eval gives the loss of the returned model."""
    expected = copy.deepcopy(model).train()
    loss = expected(**inputs).loss
    loss.backward()
    torch.optim.SGD(expected.parameters(), 0.1).step()
    summary = kindling.train(model, {"data": data | {"validation": 0}} | ONE_STEP, "run", tokenizer=tokenizer)
    assert summary["metrics"]["train/loss"] == pytest.approx(loss.item(), abs=1e-4)
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), atol=1e-4, rtol=0)
    with open("run/config.json") as file:
        path = json.load(file)["data"]["path"]
    scores = json.loads(command("eval", "run", path))
    assert scores["loss"] == pytest.approx(model(**inputs).loss.item(), abs=1e-4)
    return path, scores


def test_pairs_of_sentences():
    table = pd.DataFrame({"a": texts(12), "b": texts(12, seed=1), "y": ["no", "yes", "maybe"] * 4})
    model = bert(transformers.BertForSequenceClassification, num_labels=3)
    inputs = load(MINILM)(list(table.a), list(table.b), padding=True, return_tensors="pt")
    data = {"path": table, "text": ["a", "b"], "target": "y"}
    path, _ = first_step(model, load(MINILM), data, inputs | {"labels": torch.tensor([1, 2, 0] * 4)})
    assert model.config.id2label == {0: "maybe", 1: "no", 2: "yes"}
    found = [float(row["probability_yes"]) for row in predicted(path)]
    assert found == pytest.approx(model(**inputs).logits.softmax(1)[:, 2].tolist(), abs=1e-5)
    check_onnx("probabilities", lambda inputs: model(**inputs).logits.softmax(1))


def test_a_number_from_a_text():
    table = pd.DataFrame({"text": texts(12), "y": np.linspace(-1, 2, 12)})
    model = bert(transformers.BertForSequenceClassification, num_labels=1)
    inputs = load(MINILM)(list(table.text), padding=True, return_tensors="pt")
    labels = torch.tensor(table.y.to_numpy()).float()
    path, scores = first_step(model, load(MINILM), {"path": table, "target": "y"}, inputs | {"labels": labels})
    expected = model(**inputs).logits[:, 0]
    assert [float(row["prediction"]) for row in predicted(path)] == pytest.approx(expected.tolist(), abs=1e-4)
    assert scores["mae"] == pytest.approx((expected - labels).abs().mean().item(), abs=1e-4)


@pytest.mark.parametrize("are_numbers", [False, True])
def test_a_tag_for_each_word(are_numbers):
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    words = [text.split() for text in texts(40)]
    numbers = [[(len(word) + i // 3) % 5 for i, word in enumerate(each)] for each in words]
    tags = [[names[number] for number in each] for each in numbers]
    model = bert(transformers.BertForTokenClassification, id2label=dict(enumerate(names)))
    inputs = load(MINILM)(words, is_split_into_words=True, padding=True, return_tensors="pt")
    firsts = [[inputs.word_ids(row).index(i) for i in range(len(each))] for row, each in enumerate(words)]
    labels = torch.full_like(inputs["input_ids"], -100)
    for row, places in enumerate(firsts):
        labels[row, places] = torch.tensor(numbers[row])
    rows = [{"tokens": a, "tags": b} for a, b in zip(words, numbers if are_numbers else tags, strict=True)]
    data = {"path": rows, "text": "tokens", "tags": "tags"}
    path, scores = first_step(model, load(MINILM), data, inputs | {"labels": labels})

    best = model(**inputs).logits.argmax(2)
    expected = [[names[number] for number in best[row, places]] for row, places in enumerate(firsts)]
    assert scores["entity_f1"] == pytest.approx(seqeval.metrics.f1_score(tags, expected)) != 0
    by_word = [[str(row), *each] for row in range(40) for each in zip(words[row], expected[row], strict=True)]
    assert [[row["row"], row["word"], row["prediction"]] for row in predicted(path)] == by_word
    with open("long.txt", "w") as file:
        file.write("unbelievably " * 600 + "\u200b")
    assert [row["prediction"] in names for row in predicted("long.txt")] == [True] * 600 + [False]


def test_an_encoder_decoder():
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2, "dropout_rate": 0}
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes, decoder_start_token_id=0))
    table = pd.DataFrame({"q": texts(12), "a": texts(12, seed=1, most=3)})
    inputs = load(T5)(list(table.q), text_target=list(table.a), padding=True, return_tensors="pt")
    inputs["labels"][inputs["labels"] == 0] = -100
    path, scores = first_step(model, load(T5), {"path": table, "prompt": "q", "answer": "a"}, inputs)
    assert np.log(scores["perplexity"]) == pytest.approx(scores["loss"], abs=1e-4)
    assert "generates no text" in command("predict", "run", path, status=2)


def causal_inputs(pieces):
    def stacked(rows, padding):
        return nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, padding)

    ids, labels = [a + b for a, b in pieces], [[-100] * len(a) + b for a, b in pieces]
    return {"input_ids": stacked(ids, 0), "attention_mask": stacked(ids, -1).ge(0), "labels": stacked(labels, -100)}


def test_prompts_and_answers():
    tokenizer, table = load(SMOLLM), pd.DataFrame({"q": texts(6), "a": texts(6, seed=1)})
    pieces = [(tokenizer.encode(q), [*tokenizer.encode(a), tokenizer.eos_token_id]) for q, a in table.to_numpy()]
    model = llama()
    first_step(model, tokenizer, {"path": table, "prompt": "q", "answer": "a"}, causal_inputs(pieces))

    def next_probability(inputs):
        lasts = inputs["attention_mask"].sum(1) - 1
        return model(**inputs).logits[range(len(lasts)), lasts].softmax(1).amax(1, keepdim=True)

    check_onnx("probabilities", next_probability)


def test_chats_with_lora_store_the_frozen_weights_once(capfd):
    tokenizer, chats = load(SMOLLM), [chat[-2:] for chat in CHATS[:-1]]
    pieces = []
    for chat in chats:
        prompt = tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"]
        pieces.append((prompt, tokenizer.apply_chat_template(chat)["input_ids"][len(prompt) :]))
    model, inputs = peft.get_peft_model(llama(), peft.LoraConfig()), causal_inputs(pieces)
    first_step(model, tokenizer, {"path": pd.DataFrame({"messages": chats}), "messages": "messages"}, inputs)
    assert "of which 1,024 are trained" in capfd.readouterr().err
    assert all("lora_" in name for name in load_file("run/model.safetensors"))
    [checkpoint] = os.scandir("run/checkpoints")
    assert max(each.numel() for each in load_file(checkpoint.path).values()) < 49152

    # This one has drawn other frozen weights.
    other = kindling.load("run", peft.get_peft_model(llama(), peft.LoraConfig()))
    torch.testing.assert_close(other.state_dict(), model.state_dict(), atol=0, rtol=0)
    model.save_pretrained("adapter")
    reloaded = peft.PeftModel.from_pretrained(other.unload(), "adapter")
    torch.testing.assert_close(reloaded(**inputs).logits, model(**inputs).logits)
    with pytest.raises(ValueError, match="make the model as for the run"):
        kindling.load("run", llama())


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(0.3))

    def forward(self, x):
        return x + self.inner(x)


def arrays(rows=64):
    x = torch.randn(rows, 4, generator=torch.Generator().manual_seed(0))
    return x, x[:, 0].gt(0).long()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["batch_norm", "lora"])
def test_recomputing_gives_the_same_weights(name, precision):
    if name == "lora":
        model = peft.get_peft_model(
            llama(attention_dropout=0.2), peft.LoraConfig(task_type="CAUSAL_LM", lora_dropout=0.2)
        )
        data, tokenizer = {"path": [{"chat": chat} for chat in CHATS], "messages": "chat"}, load(SMOLLM)
    else:
        model, data, tokenizer = nn.Sequential(Residual(), Residual(), nn.Linear(4, 2)), arrays(), None
    config = {"data": data, "precision": precision, "train": {"epochs": 2, "batch_size": 4, "step": "eager"}}
    config["train"]["drop_last"] = True
    kindling.train(model, config, "plain", tokenizer=tokenizer)
    command("train", "plain/config.json", "--out=again", "--set=train.recompute=true")
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in ("plain", "again")), atol=0, rtol=0)


def test_tensors_and_tables_need_no_example_and_a_mistake_leaves_nothing():
    x, y = arrays(256)
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
    with pytest.raises(ValueError, match="train.epoch"):
        kindling.train(model, {"data": (x, y), "train": {"epoch": 1}}, "run")
    with pytest.raises(ValueError, match="val/nothing"):
        kindling.train(model, {"data": (x, y), "train": {"select": "val/nothing"}}, "run")
    assert os.listdir() == []
    data = {"input": x.numpy(), "target": y, "validation": {"input": x, "target": y}}
    summary = kindling.train(model, {"data": data, "optimizer": {"lr": 0.03}}, "run")
    assert summary["metrics"]["val/loss"] == pytest.approx(F.cross_entropy(model(x), y).item(), abs=1e-5)
    assert json.loads(command("eval", "run"))["accuracy"] > 0.95
    with pytest.raises(ValueError, match="already holds a run; continue it with resume=True"):
        kindling.train(model, {"data": (-x, y)}, "run")
    assert len(os.listdir("run/data")) == 2

    table = pd.DataFrame(x.numpy(), columns=list("abcd")).assign(y=x[:, 0].mul(100).numpy())
    config = {"data": {"path": table, "target": "y"}, "optimizer": {"lr": 0.03}}
    with pytest.warns(match="preprocessing.json scales them"):
        assert kindling.train(nn.Linear(4, 1), config)["metrics"]["val/r2"] > 0.99


class Averaging(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 2)
        self.mean = nn.Parameter(torch.zeros(4), requires_grad=False)

    def forward(self, x):
        if self.training:
            with torch.no_grad():
                self.mean.lerp_(x.mean(0), 0.1)
        return self.head(self.backbone(x))


def test_a_data_frame_keeps_its_labels_and_durations_and_a_model_of_another_width_is_told():
    rows = np.arange(60)
    frame = pd.DataFrame({"zip": np.array(["02108", "10001", "94103"])[rows % 3], "y": rows / 7})
    frame["kind"], frame["wait"] = pd.Categorical(rows % 2), pd.to_timedelta(rows % 11, "min")
    config = {"data": {"path": frame, "target": "y"}, "train": {"epochs": 1}}
    with pytest.raises(ValueError, match=r"encoded samples have input of shape \[6\]"):
        kindling.train(torch.nn.Linear(3, 1), config, "run")
    with pytest.warns(UserWarning, match="a table's columns"):
        kindling.train(torch.nn.Linear(6, 1), config, "run")
    postcode, kind, wait = json.loads(Path("run/preprocessing.json").read_text())["fitted"]["inputs"]
    assert (postcode["labels"], kind["labels"]) == (["02108", "10001", "94103"], ["0", "1"])
    assert wait["range"] == [0, 600]


def test_a_run_with_frozen_weights_keeps_all_that_changes_and_can_start_another():
    first, config = Averaging(), {"data": arrays(), "train": {"epochs": 2}, "handlers": ["weight_average"]}
    kindling.train(first, config | {"precision": "bfloat16"}, "first")
    assert sorted(load_file("first/model.safetensors")) == ["head.bias", "head.weight", "mean"]
    assert first.mean.any()
    config |= {"model": {"weights": "first/model.safetensors"}, "optimizer": {"lr": 0}}
    for name, trains in [("thawed", True), ("frozen", False)]:
        model = Averaging()
        model.backbone.requires_grad_(trains)
        kindling.train(model, config, name)
        torch.testing.assert_close(kindling.load(name, Averaging()).backbone.weight, first.backbone.weight)


def test_a_config_file_and_the_defaults_of_a_pretrained_classifier_with_lora():
    pd.DataFrame({"text": texts(20), "label": ["a", "b"] * 10}).to_csv("a.csv", index=False)
    with open("config.json", "w") as file:
        json.dump({"data": {"type": "text", "path": "a.csv", "target": "label"}, "optimizer": "sgd"}, file)
    base = transformers.AutoModelForSequenceClassification.from_pretrained(MINILM)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS"))
    assert kindling.train(model, "config.json", "run", tokenizer=load(MINILM))["iterations"] == 3 * 2
    with open("run/config.json") as file:
        assert json.load(file)["optimizer"]["lr"] == 1e-3
    expected = model(**load(MINILM)(texts(20), padding=True, return_tensors="pt")).logits.softmax(1)[:, 1]
    assert [float(row["probability_b"]) for row in predicted("a.csv")] == pytest.approx(expected.tolist(), abs=1e-5)


def test_after_ctrl_c_a_run_resumes_to_the_same_weights(monkeypatch):
    model = nn.Sequential(Residual(), nn.Linear(4, 2))
    model[0].inner[0].requires_grad_(False)
    config = {"data": arrays(4096), "train": {"epochs": 40, "batch_size": 16, "step": "eager"}}
    whole, before = copy.deepcopy(model), copy.deepcopy(model.state_dict())
    kindling.train(whole, config, "whole")

    def interrupt_once(text, sent=threading.Event()):  # noqa: B008
        if "epoch 1/" in text and not sent.is_set():
            sent.set()
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sys.stderr, "write", interrupt_once)
        kindling.train(model, config, "run")
    torch.testing.assert_close(model.state_dict(), before)
    with open("run/summary.json") as file:
        assert json.load(file)["status"] == "interrupted"
    resumed = nn.Sequential(Residual(), nn.Linear(4, 2))
    assert kindling.train(resumed, config, "run", resume=True)["status"] == "completed"
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_a_stored_run_with_chats_and_frozen_weights_opens_and_resumes():
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "fine_tuning", ".", dirs_exist_ok=True)
    loss = json.loads(Path("loss.json").read_text())
    assert json.loads(command("eval", "run", "chats.jsonl"))["loss"] == pytest.approx(loss, abs=1e-6)
    model, ids = kindling.load("run", runpy.run_path("make.py")["LanguageModel"]()), [[2, 6, 1, 3, 4], [2, 7, 1, 3, 5]]
    found = F.cross_entropy(model(torch.tensor(ids))[:, 3:].mT, torch.tensor([[4, 1], [5, 1]]))
    assert found.item() == pytest.approx(loss, abs=1e-6)
    command("train", "run/config.json", "--resume", "--set=data.path=chats.jsonl", "--set=train.epochs=3")
    assert json.loads(command("eval", "run", "chats.jsonl"))["loss"] < loss
