"""Models as people have them, each with batches of any size."""

import functools
import importlib
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from torch import nn

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@functools.cache
def import_timm():
    """timm imports torchvision, whose wheel cannot load its operators beside conda's PyTorch, and then breaks any
    package that finds it. So the two have a folder of their own, and the operators are declared here."""
    folder = Path(sys.prefix, "timm")
    if not folder.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
        subprocess.run([*install, "timm", "torchvision==0.29.*"], check=True)
    sys.path.append(str(folder))
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
    return importlib.import_module("timm")


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 8)
        self.lstm = nn.LSTM(8, 12, num_layers=2, dropout=0.2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(24, 3)

    def forward(self, tokens):
        return self.head(self.lstm(self.embedding(tokens))[0][:, -1])


def labels(rows):
    return torch.randint(3, (rows,))


def images(side):
    return lambda rows, _: ({"x": torch.randn(rows, 3, side, side)}, labels(rows))


def tokens(vocabulary, own_loss=False):
    """The first row is padded."""

    def batch(rows, length):
        ids = torch.randint(1, vocabulary, (rows, length))
        mask = torch.ones_like(ids)
        mask[0, length // 2 :] = 0
        inputs = {"input_ids": ids, "attention_mask": mask}
        return (inputs | {"labels": ids.masked_fill(mask == 0, -100)}, None) if own_loss else (inputs, labels(rows))

    return batch


def tiny_llama():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 99}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2, attention_dropout=0.1)
    return transformers.LlamaForCausalLM(config)


# For each: what makes the model, and what makes its inputs and labels for that many rows of that length.
ARCHITECTURES = {
    "mlp": (
        lambda: nn.Sequential(nn.Linear(5, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Dropout(0.3), nn.Linear(16, 3)),
        lambda rows, _: ({"input": torch.randn(rows, 5)}, labels(rows)),
    ),
    "resnet18": (lambda: import_timm().create_model("resnet18", num_classes=3, drop_path_rate=0.1), images(64)),
    "vit": (
        lambda: import_timm().create_model("vit_tiny_patch16_224", img_size=32, num_classes=3, drop_path_rate=0.2),
        images(32),
    ),
    "minilm": (
        lambda: transformers.AutoModelForSequenceClassification.from_pretrained(MINILM, num_labels=3),
        tokens(30000),
    ),
    "distilgpt2": (lambda: transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2), tokens(50000, own_loss=True)),
    "llama": (tiny_llama, tokens(99, own_loss=True)),
    "lstm": (Lstm, lambda rows, _: ({"tokens": torch.randint(50, (rows, 7))}, labels(rows))),
}
