"""Shards, as Spark, PyArrow and Hugging Face write them, give what the joined file gives."""

import io
import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

ROWS = 240
PARTS = [slice(0, 50), slice(50, 51), slice(51, 51), slice(51, ROWS)]


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    x = random.normal(size=ROWS).round(3)
    colours = random.choice(["red", "grün", "a,b"], ROWS)
    return pd.DataFrame({"key": range(ROWS), "x": x, "colour": colours, "y": (x + (colours == "red")).round(3)})


@pytest.fixture
def kindling(tmp_path, binaries):
    def run(*arguments, status=0, limits=()):
        env = {**os.environ, "KINDLING_CACHE": str(tmp_path / "cache")}
        command = [*limits, binaries / "kindling", *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=env)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return run


def config(path, kind="csv", **data):
    data = {"type": kind, "path": path, "target": "y", "id": "key", **data}
    return {
        "threads": 1,
        "data": data,
        "model": {"type": "tabular", "members": 2, "hidden": [16]},
        "train": {"epochs": 2},
    }


def weights(run):
    return (run / "model.safetensors").read_bytes()


def save(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path, index=False)


def save_shards(table, folder, kind):
    for i, part in enumerate(PARTS):
        save(table[part][table.columns[:: -1 if i == 1 else 1]], folder / f"part-{i}.{kind}")
    for name in ["_SUCCESS", f".part-0.{kind}.crc", "README.md"]:
        (folder / name).write_text("not data")
    (folder / f"part-9.{kind}").touch()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_shards_of_a_table_are_the_joined_file(table, tmp_path, train, kindling, kind):
    save(table, tmp_path / f"all.{kind}")
    save_shards(table, tmp_path / "d", kind)
    joined = weights(train(config(f"all.{kind}", kind)))
    listed = [f"d/part-{i}.{kind}" for i in (3, 0, 2, 1)]
    for i, path in enumerate(["d", f"d/part-*.{kind}", listed]):
        assert weights(train(config(path, kind), out=f"run{i}")) == joined
    for command in ["predict", "eval"]:
        expected = kindling(command, "run", f"all.{kind}")
        assert [kindling(command, "run", *words) for words in (["d"], ["d/part-*"], listed)] == [expected] * 3


def test_a_folder_with_an_equals_sign_gives_a_column(table, tmp_path, train, kindling):
    table["city"] = np.repeat(["New York/NY", "Oslo", None], ROWS // 3)
    table["year"] = np.tile(np.repeat([2023, 2024], ROWS // 6), 3)
    save(table, tmp_path / "all.parquet")
    table.to_parquet(tmp_path / "d", partition_cols=["city", "year"], index=False)
    assert weights(train(config("d", "parquet"))) == weights(train(config("all.parquet", "parquet"), out="joined"))
    whole = pd.read_csv(io.StringIO(kindling("predict", "run", "all.parquet")), index_col="key")
    one = pd.read_csv(io.StringIO(kindling("predict", "run", "d/city=Oslo/year=2024")), index_col="key")
    np.testing.assert_allclose(one, whole[120:160], atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("csv", lambda t: t.drop(columns="x"), 'the shard part-3.csv has no column "x", unlike part-0.csv'),
        ("csv", lambda t: t.assign(z=1), 'the shard part-3.csv has a column "z", unlike part-0.csv'),
        (
            "csv",
            lambda t: t.assign(x=t.x.astype(str).mask(t.key == 53, "oops")),
            'part-3.csv, line 4, column "x": "oops"',
        ),
        (
            "parquet",
            lambda t: t.astype({"x": str}),
            '"x" holds text in the shard part-3.parquet, but numbers in part-0',
        ),
        ("parquet", lambda t: t.assign(x=t.x.mask(t.key == 53, np.inf)), 'part-3.parquet, row 3, column "x"'),
    ],
)
def test_a_shard_that_disagrees_is_named(table, tmp_path, train, kind, change, message):
    save_shards(table, tmp_path / "d", kind)
    save(change(table[PARTS[3]]), tmp_path / "d" / f"part-3.{kind}")
    train(config("d", kind), status=2)
    assert message in (tmp_path / "stderr").read_text()


@pytest.mark.parametrize(
    ("names", "path", "message"),
    [
        (["train-0.csv", "test-0.csv"], "d", "train-0.csv and test-0.csv seem to be of different splits"),
        (["a_Train.csv", "a_Test.csv"], "d", "a_Train.csv and a_Test.csv seem to be of different splits"),
        (["a.csv", "b.parquet"], "d", "a.csv and b.parquet are different kinds of file"),
        (["a.csv"], "d/*.tsv", "no file matches this glob"),
        (["a.csv"], ["d", "d/a.csv"], "a.csv is named twice"),
        (["_a.csv"], "d", "this folder has no files of data"),
    ],
)
def test_doubtful_shards_are_refused(table, tmp_path, train, names, path, message):
    for name in names:
        save(table, tmp_path / "d" / name)
    train(config(path), status=2)
    assert message in (tmp_path / "stderr").read_text()


def test_a_held_out_shard_is_not_trained_on(table, tmp_path, train):
    save_shards(table, tmp_path / "d", "csv")
    train(config("d", test={"path": "d/part-0.csv"}), status=2)
    assert "part-0.csv is a shard of both the training and the test data" in (tmp_path / "stderr").read_text()


def test_lists_that_sort_differently_are_not_paired(tmp_path, train):
    for name in ["x0", "x1", "ya", "yb"]:
        np.save(tmp_path / f"{name}.npy", np.ones((20, 1), np.float32))
    train(
        {"data": {"type": "npy", "input": ["x0.npy", "x1.npy"], "target": ["yb.npy", "ya.npy"]}, "model": "mlp"},
        status=2,
    )
    assert "names that sort alike" in (tmp_path / "stderr").read_text()


@pytest.mark.parametrize("change", ["changed", "come", "gone"])
def test_a_resumed_run_notices_other_shards(table, tmp_path, train, change):
    save_shards(table, tmp_path / "d", "csv")
    before = weights(train(config("d")))
    if change == "gone":
        (tmp_path / "d/part-1.csv").unlink()
    else:
        save(table[50:51].assign(x=0.5), tmp_path / "d" / ("part-1.csv" if change == "changed" else "part-4.csv"))
    assert weights(train(config("d"), "--resume", status=2)) == before
    assert "the data has changed" in (tmp_path / "stderr").read_text()


def test_shards_of_arrays_are_the_joined_file(tmp_path, train, kindling):
    random = np.random.default_rng(0)
    arrays = {"x": random.normal(size=(ROWS, 3)).astype(np.float32), "y": random.integers(0, 3, ROWS)}
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
        (tmp_path / name).mkdir()
        for i, part in enumerate(PARTS):
            np.save(tmp_path / name / str(i), array[part])
    for i, part in enumerate(PARTS):
        save_file({name: array[part] for name, array in arrays.items()}, tmp_path / f"{i}.safetensors")

    def run(out, status=0, **data):
        return train({"threads": 1, "data": {"type": "npy", **data}, "model": "mlp"}, out=out, status=status)

    joined = weights(run("joined", input="x.npy", target="y.npy"))
    assert weights(run("npy", input="x", target="y/*.npy")) == joined
    assert weights(run("tensors", type="safetensors", path="*.safetensors", target="y")) == joined
    assert kindling("eval", "npy", "x", "--target", "y") == kindling("eval", "npy", "x.npy", "--target", "y.npy")
    assert kindling("predict", "tensors", "*.safetensors") == kindling("predict", "npy", "x.npy")

    arrays["x"][53, 1] = np.nan
    for array, message in [
        (arrays["x"][PARTS[3]], "3.npy: the input of row 2 (counting from 0) is nan"),
        (arrays["x"][PARTS[3], :2], "the shard 3.npy has shape [189, 2], but 0.npy has shape [50, 3]"),
        (np.ones((189, 3), np.uint8), "the shard 3.npy holds Byte, but 0.npy holds Float"),
    ]:
        np.save(tmp_path / "x/3.npy", array)
        run("bad", 2, input="x", target="y")
        assert message in (tmp_path / "stderr").read_text()


def test_a_table_past_the_memory_limit_trains_as_in_memory(tmp_path, kindling):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 99, (1_000_000, 100), np.int8)).add_prefix("x")
    table.assign(y=table.x0 - table.x1).to_parquet(tmp_path / "a.parquet")
    data = {"type": "parquet", "path": "a.parquet", "target": "y"}
    settings = {"model": {"type": "mlp", "hidden": [4]}, "train": {"epochs": 1, "batch_size": 4096}}
    handlers = [{"type": "report", "enabled": False}]
    (tmp_path / "c.json").write_text(json.dumps({"threads": 2, "data": data, "handlers": handlers, **settings}))
    limits = ["prlimit", "--data=500000000"]

    error = kindling("train", "c.json", "--out", "full", status=2, limits=[*limits, "--fsize=1000000"])
    assert "bytes of data in" in error
    assert "KINDLING_CACHE chooses another folder" in error
    assert not (tmp_path / "full").exists()
    assert not list((tmp_path / "cache").iterdir())

    kindling("train", "c.json", "--out", "mapped", limits=limits)
    kindling("train", "c.json", "--out", "memory")
    assert weights(tmp_path / "mapped") == weights(tmp_path / "memory")


def test_targets_past_the_memory_limit_train_as_in_memory(tmp_path, kindling):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(40_000, 2)).astype(np.float32))
    np.save(tmp_path / "y.npy", np.random.default_rng(0).integers(0, 9, (40_000, 4000), np.uint8))
    data = {"type": "npy", "input": "x.npy", "target": "y.npy"}
    settings = {"model": {"type": "mlp", "hidden": [2]}, "loss": "mse", "metrics": [], "train": {"epochs": 1}}
    (tmp_path / "c.json").write_text(json.dumps({"threads": 2, "data": data, **settings}))
    kindling("train", "c.json", "--out", "mapped", limits=["prlimit", "--data=500000000"])
    kindling("train", "c.json", "--out", "memory")
    assert weights(tmp_path / "mapped") == weights(tmp_path / "memory")
