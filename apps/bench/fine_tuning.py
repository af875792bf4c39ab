"""Fine-tunes SmolLM2 on chats with peft's default LoRA, by turns with Kindling and with Hugging Face's Trainer.

Both get the same batches, sorted by length and trimmed. Each run is a process of its own, and a time is its best epoch.
"chats" has batches of 8 chats of varying length. "long" has 4 x 512 tokens, with recomputed blocks on both sides.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import kindling
import peft
import torch
import transformers
from machine import describe_machine

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = ["river", "the", "of", "quietly", "bridge", "engine", "a", "remembers", "winter", "because", "light", "under"]
# The batch size, the batches, and the range of the words in a question and in an answer.
JOBS = {"chats": (8, 3, (8, 30), (10, 60)), "long": (4, 1, (100, 100), (500, 500))}
MAX_LENGTH = 512


def make_model(precision: str) -> Any:
    dtype = getattr(torch, precision)
    kind: Any = transformers.AutoModelForCausalLM
    if os.environ.get("HF_HUB_OFFLINE"):  # There is then only the config, and random weights take the same time.
        base = kind.from_config(transformers.AutoConfig.from_pretrained(NAME), dtype=dtype)
    else:
        base = kind.from_pretrained(NAME, dtype=dtype)
    return peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM"))


def steps_of(job: str, device: str) -> int:
    return JOBS[job][1] * (1 if device == "cpu" else 10)


def chats_of(job: str, device: str) -> list[list[dict[str, str]]]:
    size, _, *lengths = JOBS[job]
    draw = random.Random(0)
    return [
        [
            {"role": role, "content": " ".join(draw.choices(WORDS, k=draw.randint(*words)))}
            for role, words in zip(("user", "assistant"), lengths, strict=True)
        ]
        for _ in range(size * steps_of(job, device))
    ]


def peer_batches(job: str, device: str) -> list[dict[str, torch.Tensor]]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(NAME)
    size, rows = JOBS[job][0], []
    for chat in chats_of(job, device):
        prompt = len(tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"])
        ids = tokenizer.apply_chat_template(chat)["input_ids"][:MAX_LENGTH]
        rows.append({"input_ids": ids, "attention_mask": [1] * len(ids), "labels": [-100] * prompt + ids[prompt:]})
    rows.sort(key=lambda row: len(row["labels"]))
    collate = transformers.DataCollatorForSeq2Seq(tokenizer)
    return [collate(rows[first : first + size]) for first in range(0, len(rows), size)]


def run_peer(job: str, precision: str, device: str, out: str) -> None:
    class Clock(transformers.TrainerCallback):
        def note(self, *_arguments: Any, **_keys: Any) -> None:
            if device != "cpu":
                torch.cuda.synchronize()
            times.append(time.perf_counter())

        on_epoch_begin = on_epoch_end = note

    times: list[float] = []
    arguments = transformers.TrainingArguments(
        out,
        per_device_train_batch_size=1,
        num_train_epochs=3,
        max_grad_norm=0,
        bf16=precision == "bfloat16",
        use_cpu=device == "cpu",
        gradient_checkpointing=job == "long",
        logging_nan_inf_filter=False,
        save_strategy="no",
        remove_unused_columns=False,
        disable_tqdm=True,
    )
    batches, model = peer_batches(job, device), make_model(precision)
    model.config.use_cache = False
    transformers.Trainer(model, arguments, lambda one: one[0], batches, callbacks=[Clock()]).train()
    seconds = [end - begin for begin, end in zip(times[::2], times[1::2], strict=True)]
    Path(out, "summary.json").write_text(json.dumps({"epoch_seconds": seconds}))


def prepare(job: str, precision: str, folder: Path, options: argparse.Namespace) -> None:
    """A first run leaves the config and the exported model, which the timed runs take."""
    chats = [{"messages": chat} for chat in chats_of(job, options.device)]
    config = {
        "device": options.device,
        "threads": options.threads,
        "precision": precision,
        "data": {"path": chats, "messages": "messages", "max_length": MAX_LENGTH, "validation": 0},
        "train": {"iterations": 1, "batch_size": JOBS[job][0], "recompute": job == "long"},
    }
    kindling.train(make_model(precision), config, folder, tokenizer=transformers.AutoTokenizer.from_pretrained(NAME))


def measured(*command: str | Path) -> tuple[float, float]:
    """The best epoch's seconds and the peak of resident memory in MB. The command's last argument is to be a folder."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as log:
        process = subprocess.Popen([*command, out], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            log.seek(0)
            sys.exit(log.read().decode())
        return min(json.loads(Path(out, "summary.json").read_text())["epoch_seconds"]), usage.ru_maxrss / 1024


def race(job: str, precision: str, folder: Path, options: argparse.Namespace) -> None:
    this = [sys.executable, __file__, *sys.argv[1:], "--jobs", job, "--precisions", precision]
    subprocess.run([*this, "--prepare", folder], check=True, capture_output=True)
    ours = [options.bin / "kindling", "train", folder / "config.json", "--set=train.iterations=null", "--out"]
    turns = [(*measured(*this, "--peer"), *measured(*ours)) for _ in range(options.turns)]
    theirs, their_peak, own, own_peak = map(statistics.median, zip(*turns, strict=True))
    gain, steps = statistics.median(turn[0] / turn[2] for turn in turns), steps_of(job, options.device)
    print(
        f"| `{job}` | {precision} | {1e3 * theirs / steps:,.0f} | {1e3 * own / steps:,.0f} | {gain:.2f}x "
        f"| {their_peak:,.0f} | {own_peak:,.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench fine-tuning", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--precisions", nargs="+", choices=["float32", "bfloat16"], default=["float32", "bfloat16"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of the built programs")
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    parser.add_argument("--prepare", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    os.environ["PATH"] = f"{options.bin}{os.pathsep}{os.environ['PATH']}"
    if options.peer:
        return run_peer(options.jobs[0], options.precisions[0], options.device, options.peer)
    if options.prepare:
        return prepare(options.jobs[0], options.precisions[0], options.prepare, options)
    print(f"{describe_machine(options.device, options.threads)}; ms per step, and peak MB, of Trainer and Kindling")
    for job in options.jobs:
        for precision in options.precisions:
            with tempfile.TemporaryDirectory() as folder:
                race(job, precision, Path(folder, "run"), options)


if __name__ == "__main__":
    main()
