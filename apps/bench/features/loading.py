"""Each kind of data, from its files to tensors."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from features import inputs
from features.peers.pictures import read_pictures
from features.peers.tables import READERS, encode
from features.sides import Bench, Feature, Row, process, timed

CATEGORIES = list(inputs.CATEGORIES)


def table(suffix: str, bench: Bench) -> Row:
    rows = bench.pick(2000, 2_000_000)
    path = inputs.table(bench, rows, suffix)

    def load(reader: str) -> int:
        return encode(READERS[reader](path, CATEGORIES))[0].size

    ours = bench.library("loading", kind="table", path=path, target="target")
    return Row(f"{rows:,} rows, 11 columns", ours, {f"{name}, NumPy": timed(partial(load, name)) for name in READERS})


def check(bench: Bench) -> Row:
    rows = bench.pick(2000, 2_000_000)
    path = inputs.table(bench, rows)
    config = bench.config(f"check-{rows}", data={"type": "csv", "path": path, "target": "target"}, model="mlp")

    def training_rows(plan: str) -> float:
        return float(re.findall(r"([\d,]+) training", plan)[0].replace(",", ""))

    peers = {f"{name}, NumPy": process(partial(bench.peer, "tables", name, path, *CATEGORIES), int) for name in READERS}
    return Row(f"{rows:,} rows, 11 columns", process(lambda: bench.kindling("check", config), training_rows), peers)


def arrays(kind: str, bench: Bench) -> Row:
    """Both sides sum the array, because a mapped file is only read once it is used."""
    rows = bench.pick(8000, 4_000_000)
    path, target = inputs.arrays(bench, rows).values()

    def with_numpy(is_mapped: bool) -> float:
        both = (np.load(each, mmap_mode="c" if is_mapped else None) for each in (path, target))
        return sum(float(torch.from_numpy(each).sum()) for each in both)

    what = f"{path.stat().st_size / 1e6:,.0f} MB, read and summed"
    if kind == "npy":
        peers = {"NumPy": timed(lambda: with_numpy(False)), "NumPy, mapped": timed(lambda: with_numpy(True))}
        return Row(what, bench.library("loading", kind=kind, path=path, target=target), peers)
    file = bench.cached(f"input-{rows}.{kind}", lambda out: save_file({"input": torch.from_numpy(np.load(path))}, out))
    peer = timed(lambda: float(load_file(file)["input"].sum()))
    return Row(what, bench.library("loading", kind=kind, path=file), {"safetensors": peer})


def pictures(bench: Bench) -> Row:
    count = bench.pick(32, 1000)
    folder = inputs.pictures(bench, count)
    ours = bench.library("loading", kind="pictures", path=folder, size=224)
    return Row(f"{count:,} pictures, to 224 px", ours, {"Pillow": timed(lambda: read_pictures(folder, 224)[1].size)})


def text(bench: Bench) -> Row:
    count = bench.pick(200, 50_000)
    download = partial(hf_hub_download, "sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    file = bench.cached("tokenizer.json", lambda path: path.write_bytes(Path(download()).read_bytes()))
    ids = Tokenizer.from_file(str(file)).get_vocab()
    path = inputs.texts(bench, count, sorted(ids, key=ids.__getitem__))

    def peer() -> int:
        tokenizer, frame = Tokenizer.from_file(str(file)), pl.read_ndjson(path)
        tokenizer.no_padding()
        tokenizer.enable_truncation(128)
        frame["label"].cast(pl.Categorical).to_physical().to_numpy()
        rows = tokenizer.encode_batch_fast(frame["text"].to_list())
        return len(np.array([id for row in rows for id in row.ids], np.int32))

    ours = bench.library("loading", kind="text", path=path, tokenizer=file)
    return Row(f"{count:,} texts, tokenized", ours, {"polars, tokenizers": timed(peer)})


FEATURES = [
    Feature("load CSV", "C++", partial(table, "csv")),
    Feature("load CSV, by check", "command", check),
    Feature("load Parquet", "C++", partial(table, "parquet")),
    Feature("load npy", "C++", partial(arrays, "npy")),
    Feature("load safetensors", "C++", partial(arrays, "safetensors")),
    Feature("load JPEG", "C++", pictures),
    Feature("load JSON Lines", "C++", text),
]
