"""Models from timm and Hugging Face, with random data for them."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import torch

Rows = dict[str, torch.Tensor]


@dataclass
class RealModel:
    make: Callable[[], Any]
    rows: Callable[[int], Rows]
    batch: int
    steps: int


def from_timm(name: str, **options: int) -> Callable[[], Any]:
    return lambda: import_module("timm").create_model(name, num_classes=10, **options)


def from_hub(kind: str, name: str) -> Callable[[], Any]:
    def make() -> Any:
        transformers = import_module("transformers")
        # With no network there is only the config, and random weights take the same time.
        if os.environ.get("HF_HUB_OFFLINE"):
            return getattr(transformers, kind).from_config(transformers.AutoConfig.from_pretrained(name)).float()
        return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)

    return make


def with_lora(make: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: import_module("peft").get_peft_model(make(), import_module("peft").LoraConfig())


def pictures(side: int) -> Callable[[int], Rows]:
    return lambda count: {"x": torch.randn(count, 3, side, side), "labels": torch.arange(count) % 10}


def sentences(count: int) -> Rows:
    mask = (torch.arange(64) < torch.randint(12, 65, (count, 1))).long()
    ids = torch.randint(1000, 30000, (count, 64)) * mask
    return {"input_ids": ids, "attention_mask": mask, "labels": torch.arange(count) % 2}


def running_text(count: int) -> Rows:
    ids = torch.randint(1000, 30000, (count, 128))
    return {"input_ids": ids, "labels": ids.clone()}


def long_sentences(count: int) -> Rows:
    return {"input_ids": torch.randint(1000, 30000, (count, 128)), "labels": torch.arange(count) % 2}


def pairs_of_texts(count: int) -> Rows:
    return {name: torch.randint(1000, 30000, (count, 128)) for name in ("input_ids", "labels")}


# The kernels were tuned on these.
TUNED = {
    "resnet18": RealModel(from_timm("resnet18"), pictures(96), 32, 4),
    "mobilenet": RealModel(from_timm("mobilenetv3_large_100"), pictures(96), 32, 4),
    "vit": RealModel(from_timm("vit_tiny_patch16_224", img_size=128), pictures(128), 16, 4),
    "minilm": RealModel(
        from_hub("AutoModelForSequenceClassification", "sentence-transformers/all-MiniLM-L6-v2"), sentences, 32, 6
    ),
    "distilgpt2": RealModel(from_hub("AutoModelForCausalLM", "distilbert/distilgpt2"), running_text, 4, 2),
}
OTHERS = {
    "convnext": RealModel(from_timm("convnext_atto"), pictures(96), 32, 4),
    "efficientnet": RealModel(from_timm("efficientnet_b0"), pictures(96), 32, 4),
    "t5": RealModel(from_hub("AutoModelForSeq2SeqLM", "google-t5/t5-small"), pairs_of_texts, 4, 2),
    "llama": RealModel(from_hub("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct"), running_text, 2, 2),
}
# These are timed only when they are named. The last two are sized for a GPU.
FURTHER = {
    "lora": replace(OTHERS["llama"], make=with_lora(OTHERS["llama"].make)),
    "resnet50": RealModel(from_timm("resnet50"), pictures(28), 1024, 2),
    "encoder": replace(TUNED["minilm"], rows=long_sentences),
}
MODELS = TUNED | OTHERS | FURTHER
