"""Reads a table, and encodes it as Kindling does. Each reader imports only its own library."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A column of integers holds the codes of categories.
Columns = dict[str, NDArray[Any]]


def with_polars(path: Path, categories: list[str]) -> Columns:
    import polars as pl

    frame = pl.read_csv(path) if path.suffix == ".csv" else pl.read_parquet(path)
    # Categoricals share one dictionary, unless each has its own.
    codes = (pl.col(name).cast(pl.Categorical(pl.Categories.random())).to_physical() for name in categories)
    return {column.name: column.to_numpy() for column in frame.lazy().with_columns(codes).collect()}


def with_pyarrow(path: Path, categories: list[str]) -> Columns:
    if path.suffix == ".csv":
        arrow, csv = import_module("pyarrow"), import_module("pyarrow.csv")
        types = dict.fromkeys(categories, arrow.dictionary(arrow.int32(), arrow.string()))
        table = csv.read_csv(path, convert_options=csv.ConvertOptions(column_types=types))
    else:
        table = import_module("pyarrow.parquet").read_table(path, read_dictionary=categories)
    return {
        name: (table[name].combine_chunks().indices if name in categories else table[name]).to_numpy()
        for name in table.column_names
    }


def with_pandas(path: Path, categories: list[str]) -> Columns:
    pandas = import_module("pandas")
    frame = pandas.read_csv(path, engine="pyarrow") if path.suffix == ".csv" else pandas.read_parquet(path)
    return {name: frame[name].factorize()[0] if name in categories else frame[name].to_numpy() for name in frame}


READERS = {"polars": with_polars, "pyarrow": with_pyarrow, "pandas": with_pandas}


def encode(columns: Columns) -> list[NDArray[np.float32]]:
    """Splits the rows, standardizes numbers by the training rows, and makes categories one-hot.

    Returns the training inputs and targets, and then those for validation. The target is the last column.
    """
    rows = len(next(iter(columns.values())))
    is_training = np.ones(rows, bool)
    is_training[np.random.default_rng(0).choice(rows, rows // 5, replace=False, shuffle=False)] = False
    parts = np.flatnonzero(is_training), np.flatnonzero(~is_training)
    widths = [1 if values.dtype.kind == "f" else int(values.max()) + 1 for values in columns.values()]
    encoded = np.empty((sum(widths), rows), np.float32)
    for values, block in zip(columns.values(), np.split(encoded, np.cumsum(widths)[:-1]), strict=True):
        block[:] = values if values.dtype.kind == "f" else values == np.arange(len(block), dtype=values.dtype)[:, None]
        if values.dtype.kind == "f":
            training = block[0].take(parts[0])
            block -= training.mean()
            block /= training.std()
    return [values[part] for part in parts for values in (encoded[:-1].T, encoded[-1])]


if __name__ == "__main__":
    print(len(encode(READERS[sys.argv[1]](Path(sys.argv[2]), sys.argv[3:]))[0]))
