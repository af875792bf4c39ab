"""kindling.inputs_for must read each cell as kindling predict does, or refuse it."""

import datetime
import random
import re
import subprocess
import sys

import kindling
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from test_onnx import BRIEF, Exported

ROWS = 300


def english(number, places):
    return f"{number:,.{places}f}"


def german(number, places):
    return english(number, places).translate(str.maketrans(",.", ".,"))


def spelt_number(draw, spell):
    value = draw.choice([draw.uniform(0, 9), draw.uniform(0, 9999), draw.uniform(0, 3e6)])
    digits = spell(value, draw.choice([0, 1, 2, 3]))
    mark = spell(1000, 0)[1]
    digits = digits.replace(mark, draw.choice([mark, mark, "", " ", "'", "\u00a0", "\u202f"]))
    forms = [
        "{}",
        "${}",
        "-${}",
        "$-{}",
        "({})",
        "(£{})",
        "{} €",
        "€ {}",
        "\u2212{}",
        "+{}",
        "{}%",
        "-{} %",
        " {}\u00a0",
    ]
    return draw.choice([*(form.format(digits) for form in forms), "", "-", "n.a.", "-999", "-999.0", "12e2", "007"])


def spelt_date(draw, numbered):
    moment = datetime.datetime(2019, 1, 1) + datetime.timedelta(seconds=draw.randrange(10**8))
    days = ["%Y-%m-%d", "%Y/%-m/%-d", "%Y年%-m月%-d日", "%Y. %m. %d.", "%Y-%b-%d", "%d %B %Y", "%d-%b-%y", "%d%b%Y"]
    days += ["%b %-d, %Y", "%B %-dth %Y", "%a, %d %b %Y", "%A %-d %b. %Y", *numbered * 4]
    clocks = ["", "", " %H:%M", "T%H:%M:%SZ", "T%H:%M:%S.25+02:00", ", %-I:%M:%S %p", " %H:%M -0530", " %H:%M UTC"]
    alone = ["%Y-%m", "%b-%y", "%B %Y", "%m/%Y", "", "1900-01-01"]
    return moment.strftime(draw.choice(alone) if draw.random() < 0.2 else draw.choice(days) + draw.choice(clocks))


def sheet(seed, spell=english, numbered=("%m/%d/%Y",), is_new=False):
    draw = random.Random(seed)

    def row():
        def one(known, new):
            return draw.choice(known + new * is_new)

        return {
            "amount": spelt_number(draw, spell),
            "share": f"{draw.randrange(100)}%",
            "postcode": one(["02108", "10001", "00501"], ["2108", "10001.00", " 02108 "]),
            "pool": one(["None", "in door", "", "n.a."], ["in\u00a0door", "-999.000", "other"]),
            "garden": one(["True", "False"], ["TRUE", "false", "tRUE", "0"]),
            "lift": one(["0", "1"], ["1.0", "01", "100%", "2"]),
            "sold": spelt_date(draw, numbered),
            "opens": one([f"{draw.randrange(24)}:{draw.randrange(60):02}"], ["12:05 AM", "5:30:15 pm", "24:00"]),
            "y": draw.randrange(100),
        }

    return pd.DataFrame([row() for _ in range(ROWS)])


@pytest.fixture
def trained(tmp_path, train, binaries):
    def run(table, delimiter=",", **keys):
        table.to_csv(tmp_path / "old.csv", index=False, sep=delimiter)
        data = {"type": "csv", "path": "old.csv", "target": "y", "features": list(table)[:-1], "split": "random"}
        if "postcode" in table:
            data |= {"categorical": ["postcode", "lift"], "missing": ["-", "n.a.", "-999", "1900-01-01"]}
        config = BRIEF | {"data": data | keys, "model": "tabular", "optimizer": {"type": "adamw", "lr": 0.02}}
        return Exported(binaries / "kindling", train(config))

    return run


@pytest.mark.parametrize(
    "spell, delimiter, numbered, keys",
    [
        (english, ",", ["%m/%d/%Y", "%-m-%-d-%y"], {}),
        (german, ";", ["%d.%m.%Y", "%d/%m/%y", "%-d. %-m. %Y"], {}),
        (english, "\t", ["%y/%m/%d"], {"date_order": "ymd"}),
    ],
)
def test_cells_as_people_write_them(spell, delimiter, numbered, keys, tmp_path, trained):
    old, new = sheet(0, spell, numbered), sheet(1, spell, numbered, is_new=True)
    if keys:  # With the year first, these would begin with a year too.
        old, new = (each[~each.sold.str.match(r"(\w+,? )?\d\d(/\d{4}|\W*[A-Z])")] for each in (old, new))
    exported = trained(old, delimiter, **keys)
    new.to_csv(tmp_path / "new.csv", index=False, sep=delimiter)
    exported.check_table(tmp_path / "new.csv", sep=delimiter)


def test_the_values_are_those_that_the_cells_mean(trained):
    session = trained(sheet(0)).session
    cells = {"amount": "$8,737", "share": "25%", "postcode": "02108", "pool": "n.a.", "garden": True, "lift": 1.0}
    cells |= {"sold": "1/2/1970", "opens": "17:30"}
    feed = kindling.inputs_for(session, {name: [cell] for name, cell in cells.items()})
    expected = {"amount": 8737, "share": 0.25, "postcode": "02108", "pool": "", "garden": "True", "lift": "1"}
    assert {name: each.item() for name, each in feed.items()} == expected | {"sold": 86_400, "opens": 63_000}


def test_typed_cells_are_read_as_those_of_a_parquet_file(tmp_path, trained):
    exported = trained(sheet(0, german, ["%d.%m.%Y"]), ";")
    table = pd.DataFrame(
        {
            "amount": np.array([1.234, -999, np.nan], np.float32),
            "share": pd.array([1, None, 0], "Int64"),
            "postcode": [10001, 10001, 7],
            "pool": pd.Series([None, "None", "in door"], dtype=object),
            "garden": [True, False, True],
            "lift": [1.0, 0.0, np.nan],
            "sold": pd.to_datetime(["2020-03-04 05:06:07", None, "2021-12-31 23:30:00"]).tz_localize("Asia/Tokyo"),
            "opens": [datetime.time(17, 30), datetime.time(0, 0, 1), None],
        }
    )
    table.to_parquet(tmp_path / "new.parquet")
    exported.check(tmp_path / "new.parquet", kindling.inputs_for(exported.session, table))


@pytest.mark.parametrize("dtype", ["float32", "category", "float32[pyarrow]"])
def test_a_label_that_is_a_float32_keeps_its_text(dtype, trained):
    session = trained(sheet(0)).session
    table = sheet(0).head(2).assign(pool=pd.Series([0.7, 0.1], dtype="float32").astype(dtype))
    assert kindling.inputs_for(session, table)["pool"].tolist() == ["0.7", "0.1"]


def test_a_run_with_no_order_or_mark_takes_them_from_the_new_table(tmp_path, trained):
    days = pd.date_range("2020-01-01", periods=ROWS)
    exported = trained(pd.DataFrame({"x": range(ROWS), "day": days, "y": days.day}))
    for x, day in ((["1,234", "2,5"], ["03/04/2020", "13/04/2020"]), (["1.234", "7"], ["03.04.2020", "2020-05-06"])):
        pd.DataFrame({"x": x, "day": day}).to_csv(tmp_path / "new.csv", index=False)
        exported.check_table(tmp_path / "new.csv")
    for x, day in (("1,234", "2020-01-01"), ("1", "03/04/2020"), ("1", "24/03/31")):
        with pytest.raises(ValueError, match="no other (number|date) tells which"):
            kindling.inputs_for(exported.session, {"x": [x], "day": [day]})


def test_words_tick_a_column_of_ones_and_blanks(tmp_path, trained):
    exported = trained(pd.DataFrame({"x": range(ROWS), "tick": ["1", ""] * (ROWS // 2), "y": [9, 0] * (ROWS // 2)}))
    (tmp_path / "new.csv").write_text("x,tick\n5,1\n5,\n5,\n")
    feed = kindling.inputs_for(exported.session, {"x": [5] * 3, "tick": ["Yes", "FALSE", False]})
    exported.check(tmp_path / "new.csv", feed)


def test_a_cell_that_cannot_be_read_is_an_error(trained):
    session = trained(sheet(0)).session
    good = {name: [cell] * 2 for name, cell in sheet(0).iloc[0].items()} | {"amount": ["1.5", "1.5"]}
    for name, cell, words in [
        ("amount", "12 kg", "is not a number"),
        ("amount", "NA", "is not a number"),
        ("amount", "1e39", "is not a number"),
        ("amount", np.inf, "is not a number"),
        ("amount", "2,5", "another decimal mark"),
        ("amount", "-$999", 'the word in "missing"'),
        ("sold", "31/03/2024", "is not a date"),
        ("sold", "2023-02-29", "is not a date"),
        ("sold", 20240331, "is not a date"),
        ("opens", "17:60", "is not a date"),
        ("postcode", 2108, 'the label "02108"'),
        ("pool", np.nan, 'the label "None"'),
    ]:
        with pytest.raises(ValueError, match=f'row 1 .* column "{name}": .*{re.escape(words)}'):
            kindling.inputs_for(session, good | {name: [good[name][0], cell]})
    with pytest.raises(ValueError, match='needs one column "share"'):
        kindling.inputs_for(session, {name: good[name] for name in good if name != "share"})
    with pytest.raises(ValueError, match="differ in length"):
        kindling.inputs_for(session, good | {"share": ["1%"]})


def test_inputs_for_does_not_import_torch():
    program = "import sys; from kindling import inputs_for; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT / "apps" / "python", check=True)
