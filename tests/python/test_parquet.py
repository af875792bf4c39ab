"""Parquet files as pandas and PyArrow write and read them."""

import datetime
import decimal
import io
import json
import subprocess
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT

ROWS = 300
MODEL = {"type": "tabular", "members": 2, "hidden": [16]}


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    x = random.normal(size=ROWS)
    holes = random.random(ROWS) < 0.1
    seconds = random.integers(1_600_000_000, 1_700_000_000, ROWS)
    return pa.table(
        {
            "key": pa.array(np.arange(ROWS) + 2**60),
            "x": pa.array(x, mask=holes),
            "narrow": pa.array(random.normal(size=ROWS).round(2).astype(np.float32)),
            "count": pa.array(random.integers(-5, 5, ROWS).astype(np.int8), mask=holes[::-1]),
            "colour": pa.array(random.choice(["red", "grün", "a,b"], ROWS), mask=holes).dictionary_encode(),
            "word": pa.array(random.choice(["up", "down"], ROWS), pa.large_string()),
            "price": pa.array([decimal.Decimal(int(cents)) / 100 for cents in seconds % 999], pa.decimal128(9, 2)),
            "ticked": pa.array(x > 0.5, mask=holes[::-1]),
            "moment": pa.array(seconds * 1000, pa.timestamp("ms", "Europe/Berlin"), mask=holes),
            "day": pa.array((seconds // 86400).astype(np.int32), pa.date32()),
            "clock": pa.array([datetime.time(s % 24, s % 60) for s in seconds.tolist()]),
            "y": pa.array(2 * x + random.normal(size=ROWS)),
        }
    )


@pytest.fixture
def kindling(tmp_path, binaries):
    def run(*arguments, status=0):
        result = subprocess.run([binaries / "kindling", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return run


def config(kind="parquet", **data):
    data = {"type": kind, "path": f"a.{kind}", "target": "y", "id": "key", **data}
    return {"threads": 1, "data": data, "model": MODEL, "train": {"epochs": 2}}


def fitted(run):
    return json.loads((run / "preprocessing.json").read_text())["fitted"]["inputs"]


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_a_table_trains_and_predicts_as_its_csv_does(tmp_path, train, kindling, table, compression):
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=70, compression=compression)
    table.to_pandas().to_csv(tmp_path / "a.csv", index=False)
    ours, theirs = train(config()), train(config("csv"), out="text")
    assert [column["type"] for column in fitted(ours)] == [
        *["robust_number"] * 3,
        *["category_id"] * 2,
        *["robust_number", "category_id"],
        *["date"] * 3,
    ]
    assert fitted(ours) == fitted(theirs)
    assert (ours / "model.safetensors").read_bytes() == (theirs / "model.safetensors").read_bytes()
    assert "<th>row " in (ours / "report.html").read_text()
    for verb in ("predict", "eval"):
        assert len({kindling(verb, run, file) for run in ("run", "text") for file in ("a.csv", "a.parquet")}) == 1


def test_numbers_of_each_type_are_read_as_their_text_is(tmp_path, train, kindling):
    random = np.random.default_rng(0)
    rows = 5000
    columns = {kind: random.integers(0, 100, rows).astype(kind) for kind in ("i2", "i4", "i8", "u1", "u2", "u4", "u8")}
    columns["f4"] = (random.normal(size=rows) * 10.0 ** random.integers(-9, 6, rows)).astype("f4")
    columns["holes"] = random.choice([-999, 0.5, -0.0, 7, np.nan], rows)
    columns["code"] = random.integers(0, 3, rows)
    frame = pd.DataFrame({**columns, "y": random.choice([-999, 1.5, 2, 3], rows), "key": np.arange(rows) + 2**53 - 9})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    keys = {"missing": ["-999"], "id": "code"}
    ours, theirs = train(config(**keys)), train(config("csv", **keys), out="text")
    assert fitted(ours) == fitted(theirs)
    assert (ours / "model.safetensors").read_bytes() == (theirs / "model.safetensors").read_bytes()
    for verb in ("predict", "eval"):
        assert kindling(verb, "run", "a.csv") == kindling(verb, "run", "a.parquet")


@pytest.mark.parametrize("target", ["y", "word", "ticked", "count"])
def test_predictions_are_written_with_the_types_of_the_input(tmp_path, train, kindling, table, target):
    pq.write_table(table, tmp_path / "a.parquet")
    ids = ["key", "moment", "day", "colour", "narrow"]
    train({**config(target=target, id=ids), "loss": None if target == "y" else "cross_entropy"})
    kindling("predict", "run", "a.parquet", "--out", "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    expected = pd.read_csv(io.StringIO(kindling("predict", "run", "a.parquet")))
    assert written.column_names == list(expected)
    for name in ids:
        assert written[name].to_pylist() == table[name].to_pylist()
    assert written["prediction"].type == {"y": "double", "word": "string", "ticked": "bool", "count": "int64"}[target]
    for name in expected.columns[len(ids) :]:
        assert written[name].to_pylist() == pytest.approx(expected[name].tolist(), rel=1e-6)

    pq.write_table(table.slice(0, 0), tmp_path / "none.parquet")
    kindling("predict", "run", "none.parquet", "--out", "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").equals(written.slice(0, 0))


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime.datetime(9999, 12, 31, 23, 59, 59, 999999), None, datetime.datetime(1, 1, 1)]),
        pa.array([1_600_000_000_123_456_789, None, -1], pa.timestamp("ns")),
    ],
    ids=["far", "fine"],
)
def test_int96_times_come_back_as_they_are(tmp_path, train, kindling, times, store_schema):
    keys = pa.concat_arrays([times] * 20)
    table = pa.table({"key": keys, "end": keys, "x": range(60), "y": range(60)})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema, "row_group_size": 1}
    pq.write_table(table, tmp_path / "a.parquet", **options)
    assert fitted(train(config()))[0]["type"] == "date"
    kindling("predict", "run", "a.parquet", "--out", "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["key"].combine_chunks().equals(keys)


@pytest.mark.parametrize("store_schema", [False, True])
def test_uuids_json_and_halves_are_cells(tmp_path, train, kindling, store_schema):
    keys = [uuid.UUID(int=(2**127 + 0xABCDEF) // (i + 1)) if i % 7 else None for i in range(60)]
    columns = {
        "key": pa.array([key and key.bytes for key in keys], pa.binary(16)).cast(pa.uuid()),
        "half": pa.array(np.array([0.5, np.nan, 3] * 20, np.float16)),
        "tags": pa.array(['{"a": 1}', "[2]"] * 30).cast(pa.json_()),
        "flag": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, 1] * 20, pa.int8())),
        "y": range(60),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", store_schema=store_schema)
    inputs = fitted(train(config(id=["key", "half"])))
    assert set(inputs[0]["labels"]) >= {'{"a": 1}', "[2]"}
    assert not store_schema or set(inputs[1]["labels"]) >= {"True", "False"}
    rows = pd.read_csv(io.StringIO(kindling("predict", "run", "a.parquet")), dtype=str, keep_default_na=False)
    assert rows["key"].tolist() == [str(key or "") for key in keys]
    assert rows["half"].tolist() == ["0.5", "", "3"] * 20
    kindling("predict", "run", "a.parquet", "--out", "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written["key"].to_pylist() == keys
    assert written["half"].to_pylist() == [0.5, None, 3] * 20


def test_an_enum_is_text_and_other_bytes_are_refused(tmp_path, train):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"key": range(40), "kind": [b"p", b"q"] * 20, "y": range(40)}), path, store_schema=False)
    train(config(), status=2)
    assert '"kind" is binary' in (tmp_path / "stderr").read_text()
    # PyArrow writes no ENUM, so this changes the annotations of a string in the footer's Thrift.
    pq.write_table(pa.table({"key": range(40), "kind": ["p", "q"] * 20, "y": range(40)}), path, store_schema=False)
    path.write_bytes(path.read_bytes().replace(b"kind\x25\x00\x4c\x1c", b"kind\x25\x08\x4c\x4c"))
    assert pq.ParquetFile(path).schema.column(1).logical_type.type == "ENUM"
    assert fitted(train(config()))[0]["labels"][:2] == ["p", "q"]


def test_a_nested_column_is_refused_by_name_unless_it_is_unused(tmp_path, train, kindling, table):
    nested = table.add_column(0, "place", pa.array([{"x": 1, "y": [2]}] * ROWS))
    pq.write_table(nested, tmp_path / "a.parquet")
    train(config(), status=2)
    assert '"place" is nested' in (tmp_path / "stderr").read_text()
    train(config(ignore="place"))
    pq.write_table(table, tmp_path / "flat.parquet")
    assert kindling("predict", "run", "a.parquet") == kindling("predict", "run", "flat.parquet")


def test_digits_in_a_text_column_are_categories_and_an_index_is_no_feature(tmp_path, train, kindling):
    frame = pd.DataFrame({"zip": ["01234", "99501", "K1A", None] * 10, "y": range(40)}, index=range(40, 0, -1))
    frame.sample(frac=1, random_state=0).to_parquet(tmp_path / "a.parquet")
    (column,) = fitted(train(config(id=[])))
    assert column["labels"] == ["01234", "99501", "K1A", ""]
    assert len(kindling("predict", "run", "a.parquet").splitlines()) == 41


def test_a_bad_file_is_an_error_that_names_it(tmp_path, train, table):
    def error():
        train(config(), status=2)
        return (tmp_path / "stderr").read_text()

    path = tmp_path / "a.parquet"
    pq.write_table(table.set_column(1, "x", pa.array([1.0] * 250 + [np.inf] * 50)), path)
    assert 'row 251, column "x": "inf" is not a number' in error()
    pq.write_table(table, path, write_page_checksum=True)
    whole = path.read_bytes()
    for damaged in (whole[:-20], whole[:5000] + bytes(200) + whole[5200:]):
        path.write_bytes(damaged)
        assert "a.parquet: this Parquet file cannot be read" in error()
    path.write_text("x,y\n1,2\n")
    assert "not a Parquet file" in error()


@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("ms"), pa.string()])
def test_a_series_is_split_by_a_column_that_is_no_feature(tmp_path, train, kind):
    days = pa.array(np.datetime64("2024-01-01") + np.arange(50)).cast(kind)
    pq.write_table(pa.table({"lists": [[1]] * 50, "day": days, "x": range(50), "y": range(50)}), tmp_path / "a.parquet")
    data = {"type": "parquet", "path": "a.parquet", "target": "y", "features": "x"}
    run = train({"data": data, "model": "mlp", "train": {"epochs": 1, "refit": False}})
    assert json.loads((run / "preprocessing.json").read_text())["fitted"]["inputs"][0]["range"] == [0, 39]


def test_text_comes_from_parquet(tmp_path, train, binaries):
    fixture = ROOT / "tests/fixtures/release_0_2_0/tokenizer"
    table = pa.table({"text": ["a b", "b\ta", "a"] * 4, "label": [True, False, None] * 4})
    pq.write_table(table, tmp_path / "texts.bin")
    data = {"type": "text", "path": "texts.bin", "target": "label", "tokenizer": str(fixture), "validation": 0}
    run = train({"data": data, "model": {"type": "exported", "path": str(fixture / "run/model.source")}})
    assert json.loads((run / "summary.json").read_text())["rows"]["train"] == 8
    lines = subprocess.check_output([binaries / "kindling", "predict", run, tmp_path / "texts.bin"], text=True)
    assert lines.splitlines()[0] == "prediction,probability_False,probability_True"
    assert len(lines.splitlines()) == 13
