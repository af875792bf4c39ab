"""Seeded inputs, which are written once. It does not import PyTorch, so that scaling.py stays small."""

from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from features.sides import Bench

CATEGORIES = {"size": ["small", "medium", "large"], "region": [f"region {letter}" for letter in "abcdefghij"]}
CLASSES = 4
FEATURES = 32


def table(bench: Bench, rows: int, suffix: str = "csv", numbers: int = 8, has_categories: bool = True) -> Path:
    """Its column "target" depends on the others."""

    def write(path: Path) -> None:
        random = np.random.default_rng(rows)
        values = random.normal(size=(numbers, rows))
        target = values[0] * values[1] + np.sin(values[2]) + values[3] + random.normal(0, 0.3, rows)
        columns = {f"x{i}": pl.Series((each * 10 ** (i % 3)).round(4)) for i, each in enumerate(values)}
        for name, words in CATEGORIES.items() if has_categories else ():
            codes = random.integers(len(words), size=rows)
            columns[name] = pl.Series(words).gather(codes)
            target += codes / len(words)
        frame = pl.DataFrame(columns | {"target": pl.Series((100 + 20 * target).round(2))})
        (frame.write_csv if suffix == "csv" else frame.write_parquet)(path)

    return bench.cached(f"table-{rows}x{numbers}{'-mixed' * has_categories}.{suffix}", write)


def arrays(bench: Bench, rows: int) -> dict[str, Path]:
    """The .npy files "input" and "target" of a regression."""
    input = bench.cached(
        f"input-{rows}.npy", lambda path: np.save(path, np.random.default_rng(0).random((rows, FEATURES), np.float32))
    )
    target = bench.cached(f"target-{rows}.npy", lambda path: np.save(path, np.sin(4 * np.load(input)[:, :1])))
    return {"input": input, "target": target}


def pictures(bench: Bench, count: int) -> Path:
    """JPEG files of 500 by 375 pixels, in a folder per class. They are smooth with some grain, as photographs are."""

    def write(folder: Path) -> None:
        random = np.random.default_rng(0)
        grain = Image.fromarray(random.integers(256, size=(375, 500, 3), dtype=np.uint8))
        for i in range(count):
            colors = random.integers(160, size=(12, 16, 3), dtype=np.uint8) + 30 * (i % CLASSES)
            picture = Image.fromarray(colors).resize(grain.size, Image.Resampling.BILINEAR)
            (folder / f"class{i % CLASSES}").mkdir(parents=True, exist_ok=True)
            Image.blend(picture, grain, 0.1).save(folder / f"class{i % CLASSES}" / f"{i:05}.jpg", quality=90)

    return bench.cached(f"pictures-{count}", write)


def texts(bench: Bench, count: int, vocabulary: list[str]) -> Path:
    """JSON Lines with "text" and "label". Words follow Zipf's law, and one in twenty is a compound of two."""

    def write(path: Path) -> None:
        random = np.random.default_rng(0)
        words = [word for word in vocabulary if word.isascii() and word.isalpha() and len(word) > 1]
        weights = 1 / np.arange(1, len(words) + 1)
        drawn = np.array(words, object)[random.choice(len(words), (count, 60), p=weights / weights.sum())]
        drawn += random.choice(np.array([" ", ", ", ""], object), drawn.shape, p=[0.9, 0.05, 0.05])
        lengths = random.integers(10, 61, count)
        rows = ["".join(row[:length]).capitalize() + "." for row, length in zip(drawn, lengths, strict=True)]
        pl.DataFrame({"text": rows, "label": random.choice(["good", "bad"], count)}).write_ndjson(path)

    return bench.cached(f"texts-{count}.jsonl", write)
