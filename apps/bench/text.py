"""Fine-tunes a Hugging Face model by turns with the trainer and with tuned Ignite, and prints their times and scores.

A CSV file with the columns text and label trains MiniLM as configs/text_classifier.json does. Any other file trains
distilgpt2 as configs/language_model.json does. Both sides get the same rows and the same first weights.
"""

import argparse
import copy
import csv
import json
import math
import random
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import kindling
import torch
import torch.nn.functional as F
from ignite.engine import Engine, Events
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
MAX_LENGTH = 128
# Token ids, and the label if there is one.
Row = tuple[list[int], int]


class Task:
    """Writes the model and the two parts of the data into `folder`, and keeps them tokenized for Ignite."""

    def __init__(self, file: Path, folder: Path) -> None:
        self.classifies = file.suffix == ".csv"
        name = "sentence-transformers/all-MiniLM-L6-v2" if self.classifies else "distilbert/distilgpt2"
        self.tokenizer: Any = AutoTokenizer.from_pretrained(name)
        self.tokenizer.save_pretrained(folder)
        self.files = [folder / f"{part}{file.suffix}" for part in ("train", "validation")]
        torch.manual_seed(0)
        self.model: Any
        if self.classifies:
            self.train, self.validation = self._split_table(file)
            classes = len({label for _, label in self.train})
            self.model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=classes)
        else:
            self.train, self.validation = self._split_text(file)
            self.model = AutoModelForCausalLM.from_pretrained(name)
        kindling.export(self.model, self.tokenizer("An example", return_tensors="pt"), folder / "net.pt2")

        text = (CONFIGS / ("text_classifier.json" if self.classifies else "language_model.json")).read_text()
        self.config = json.loads(re.sub(r"//.*", "", text))
        self.config["model"]["path"] = "net.pt2"
        self.config["data"] |= {
            "path": self.files[0].name,
            "validation": {"path": self.files[1].name},
            "tokenizer": ".",
        }

    def _split_table(self, file: Path) -> list[list[Row]]:
        with file.open(newline="") as source:
            rows = [(row["text"], row["label"]) for row in csv.DictReader(source)]
        random.Random(0).shuffle(rows)
        classes = sorted({label for _, label in rows})
        parts = rows[len(rows) // 5 :], rows[: len(rows) // 5]
        for path, part in zip(self.files, parts, strict=True):
            with path.open("w", newline="") as out:
                csv.writer(out).writerows([("text", "label"), *part])
        options = {"truncation": True, "max_length": MAX_LENGTH}
        return [[(self.tokenizer.encode(text, **options), classes.index(y)) for text, y in part] for part in parts]

    def _split_text(self, file: Path) -> list[list[Row]]:
        text = file.read_text()
        parts = text[: -len(text) // 10], text[-len(text) // 10 :]
        for path, part in zip(self.files, parts, strict=True):
            path.write_text(part)
        tokens = [self.tokenizer.encode(part, verbose=False) for part in parts]
        return [[(ids[i : i + MAX_LENGTH], 0) for i in range(0, len(ids) - 1, MAX_LENGTH - 1)] for ids in tokens]

    def batches(self, rows: list[Row], by_length: bool) -> list[dict[str, torch.Tensor]]:
        """Shuffled, and each padded to its longest row only."""
        rows = random.sample(rows, len(rows))
        if by_length:
            rows.sort(key=lambda row: len(row[0]))
        size = self.config["train"]["batch_size"]
        batches = []
        for first in range(0, len(rows), size):
            ids, labels = zip(*rows[first : first + size], strict=True)
            padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(each) for each in ids], True, -100)
            target = torch.tensor(labels) if self.classifies else F.pad(padded[:, 1:], (0, 1), value=-100).flatten()
            batches.append({"input_ids": padded.clamp(0), "attention_mask": (padded >= 0).long(), "target": target})
        return random.sample(batches, len(batches))


def logits_of(model: Any, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    logits: torch.Tensor = model(batch["input_ids"], attention_mask=batch["attention_mask"], use_cache=False).logits
    return logits.flatten(0, -2)


@torch.no_grad()
def score(task: Task, model: Any) -> float:
    """The accuracy, or else the perplexity."""
    model.eval()
    total = count = 0.0
    for batch in task.batches(task.validation, by_length=True):
        logits, target = logits_of(model, batch), batch["target"]
        right = (logits.argmax(1) == target).sum()
        total += float(right if task.classifies else F.cross_entropy(logits, target, reduction="sum"))
        count += float((target >= 0).sum())
    return total / count if task.classifies else math.exp(total / count)


def with_ignite(task: Task, seed: int, by_length: bool) -> tuple[float, float]:
    """The batches are made beforehand, the optimizer is fused, and no step reads a value."""
    random.seed(seed)
    torch.manual_seed(seed)
    model = copy.deepcopy(task.model).train()
    settings, epochs = task.config["optimizer"], task.config["train"]["epochs"]
    batches = [batch for _ in range(epochs) for batch in task.batches(task.train, by_length)]
    optimizer = torch.optim.AdamW(model.parameters(), settings["lr"], weight_decay=settings["weight_decay"], fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))

    def step(_: Engine, batch: dict[str, torch.Tensor]) -> None:
        optimizer.zero_grad()
        F.cross_entropy(logits_of(model, batch), batch["target"]).backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(model.parameters(), task.config["train"]["clip_norm"])
        optimizer.step()

    trainer = Engine(step)
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: schedule.step())
    began = time.perf_counter()
    trainer.run(batches)
    return (time.perf_counter() - began) / len(batches), score(task, model)


def with_kindling(task: Task, seed: int, options: argparse.Namespace) -> tuple[float, float]:
    config = task.files[0].with_name("config.json")
    config.write_text(json.dumps(task.config | {"seed": seed, "device": "cpu", "threads": options.threads}))
    with tempfile.TemporaryDirectory() as run:
        subprocess.run([options.bin / "kindling", "train", config, "--out", run], check=True, capture_output=True)
        summary = json.loads(Path(run, "summary.json").read_text())
    metric = "val/accuracy" if task.classifies else "val/perplexity"
    return sum(summary["epoch_seconds"]) / summary["iterations"], summary["metrics"][metric]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--turns", type=int, default=3, help="each has another seed")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--ungrouped", action="store_true", help="Ignite's batches are not grouped by length")
    options = parser.parse_args()
    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        task = Task(options.file, Path(folder))
        print(f"score before training: {score(task, task.model):.4f}\nturn  side      ms per step  score")
        for turn in range(options.turns):
            ours, theirs = with_kindling(task, turn, options), with_ignite(task, turn, not options.ungrouped)
            for side, (seconds, result) in (("Kindling", ours), ("Ignite", theirs)):
                print(f"{turn:<6}{side:<10}{seconds * 1000:<13.1f}{result:.4f}", flush=True)


if __name__ == "__main__":
    main()
