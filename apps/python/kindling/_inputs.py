"""Turns a table's cells into the inputs of a run's ONNX file, by the rules that the file carries."""

import datetime
import decimal
import functools
import json
import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kindling import _cells, _dates

# By default, pandas.read_csv makes NaN of these.
_BLANK_TO_PANDAS = {"NA", "N/A", "n/a", "NaN", "nan", "-NaN", "-nan", "NULL", "null", "None", "<NA>", "#N/A", "#NA"}
_AS_TEXT = "read the file with dtype=str and keep_default_na=False"


def _is_blank(cell: Any) -> bool:
    # The only cells that differ from themselves are NaN and NaT. pandas' NA is not even that.
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def _is_number(cell: Any) -> bool:
    is_other = isinstance(cell, bool | np.timedelta64)
    return not is_other and isinstance(cell, int | float | np.integer | np.floating | decimal.Decimal)


def _text_of(cell: Any) -> str:
    """What a file would have for the cell."""
    if isinstance(cell, str):
        return _cells.trimmed(cell)
    if _is_blank(cell):
        return ""
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        cell = float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, float | np.floating) and float(cell).is_integer() and abs(float(cell)) < 2**63:
        return str(int(cell))
    return str(cell)


class _Column:
    def __init__(self, kind: str, labels: list[str], markers: list[float], tick: float | None = None) -> None:
        self.kind, self.labels, self.markers = kind, set(labels), markers
        # In a column that had only one number and blanks, these words tick the box or leave it blank.
        self.ticks = {} if tick is None else {"true": tick, "yes": tick, "false": 0.0, "no": 0.0}
        self.blanked_label = min(self.labels & _BLANK_TO_PANDAS, default=None)

    @functools.cached_property
    def misspelt_by_number(self) -> dict[float, str]:
        """The labels that do not survive being read as a number, such as 02108."""
        numbers = (
            (label, _cells.number_of(label, ".")) for label in self.labels if label.strip("+-.eE0123456789") == ""
        )
        return {number: label for label, number in numbers if number is not None and _text_of(number) != label}

    def label(self, cell: Any, text: str, written: Container[str]) -> str:
        """A column that has such a label as `written` text has not had it turned into NaN."""
        is_nan = isinstance(cell, float | np.floating) and math.isnan(cell)
        if is_nan and self.blanked_label and self.blanked_label not in written:
            raise ValueError(f'may have been the label "{self.blanked_label}"; {_AS_TEXT}')
        # An integer that no float can hold was not read as a float.
        may_be_misread = _is_number(cell) and not (isinstance(cell, int | np.integer) and abs(int(cell)) >= 2**53)
        if may_be_misread and (label := self.misspelt_by_number.get(float(cell))):
            raise ValueError(f'may have been the label "{label}"; {_AS_TEXT}')
        if _cells.as_label(text) in self.labels:
            return _cells.as_label(text)
        if self.labels == {"0", "1"} and (number := _cells.number_of(text, "," if "," in text else ".")) in (0, 1):
            return _text_of(number)
        # The file itself knows the spellings of True and False.
        plain = text.replace("\u00a0", " ")
        return plain if plain in self.labels else _cells.as_label(text)


class _Rules:
    def __init__(self, saved: str) -> None:
        rules = json.loads(saved)
        self.columns = {name: _Column(**column) for name, column in rules["columns"].items()}
        self.missing = {"", *(_cells.as_label(_cells.trimmed(word)) for word in rules["missing"])}
        self.decimal: str = rules["decimal"]
        self.delimiter: str = rules["delimiter"]
        self.date_order: str = rules["date_order"]

    def text(self, name: str, cell: Any) -> str:
        """It is empty for a missing value."""
        text = _text_of(cell)
        is_missing = _cells.as_label(text) in self.missing or text.removesuffix(".000") in self.missing - {""}
        return "" if is_missing and self.columns[name].kind != "id" else text

    def number(self, cell: Any, text: str, shown_mark: str | None) -> float:
        mark = shown_mark or self.decimal if isinstance(cell, str) else "."
        # Those who write decimal commas do not part their cells with commas.
        if not mark and ("," not in text and "." not in text or "." in text and self.delimiter == ","):
            mark = "."
        if mark and (value := _cells.number_of(text, mark)) is not None:
            return value
        if all(_cells.number_of(text, each) is None for each in ".,"):
            raise ValueError("is not a number")
        if mark:
            raise ValueError("has another decimal mark than the rest of the table")
        raise ValueError("may have decimals or thousands, and no other number tells which")


def _seconds(text: str, order: str) -> float:
    if (seconds := _dates.seconds_of(text, order)) is not None:
        return seconds
    if order == "auto" and any(_dates.seconds_of(text, each) is not None for each in ("dmy", "mdy")):
        raise ValueError("may have day, month and year in several orders, and no other date tells which")
    raise ValueError("is not a date in the order of the others; a date such as 2024-03-31 is always understood")


def _plain_numbers(column: _Column, cells: Any) -> NDArray[np.float64] | None:
    """The cells, if they are an array of numbers that no rule changes or refuses."""
    dtype = getattr(cells, "dtype", None)
    if column.kind != "number" or not isinstance(dtype, np.dtype) or not (dtype.kind in "iu" or dtype == np.float64):
        return None
    cells = cells.to_numpy() if hasattr(cells, "to_numpy") else cells
    values = np.add(cells, 0.0, dtype=np.float64)  # The sum drops the sign of a zero.
    values = values.filled(np.nan) if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    is_doubtful = np.abs(values) > _cells.LARGEST
    for marker in column.markers:
        is_doubtful |= values == marker
    return None if values.ndim != 1 or is_doubtful.any() else values


def _cells_of(column: Any) -> list[Any]:
    """A pandas Series would widen float32, and so would categories and Arrow's arrays. That changes a cell's text."""
    cells = getattr(column, "array", column)
    if getattr(getattr(cells, "dtype", None), "numpy_dtype", None) == np.float32:
        return list(cells.to_numpy(np.float32, na_value=np.nan))
    return list(np.asarray(cells, object) if str(getattr(column, "dtype", "")) == "str" else cells)


class _Distinct:
    """A column's cells, with each text or category only once, in the order of their first `rows`."""

    def __init__(self, column: Any) -> None:
        if hasattr(coded := getattr(column, "array", column), "categories"):
            cells, codes = [*_cells_of(coded.categories), math.nan], coded.codes  # A blank has the code -1.
            first_rows = np.full(len(cells), len(codes))
            np.minimum.at(first_rows, codes, np.arange(len(codes)))
            rows = first_rows[codes]
        else:
            cells, codes = _cells_of(column), np.arange(len(column))
            seen: dict[str, int] = {}
            rows = np.array([seen.setdefault(x, row) if type(x) is str else row for row, x in enumerate(cells)], int)
        is_first = rows == np.arange(len(rows))
        self.rows = is_first.nonzero()[0]
        self.places = (is_first.cumsum() - 1)[rows]
        self.counts = np.bincount(self.places).tolist()
        self.cells = [cells[code] for code in codes[self.rows].tolist()]
        self.written = {cell for cell in self.cells if type(cell) is str}


_rules_in = functools.lru_cache(maxsize=4)(_Rules)


def inputs_for(session: Any, table: Any) -> dict[str, NDArray[Any]]:
    """Returns what to feed the ONNX Runtime session of a table's run, so that it answers as `kindling predict` does.

    The table is a pandas DataFrame, or a dict with a sequence for each column. A cell is text, a number, a boolean, a
    date or a time, or else None or NaN for a blank. Raises ValueError for a cell that it cannot read as `predict` does.
    """
    if not hasattr(session, "get_modelmeta"):
        raise TypeError(f"the session must be an onnxruntime.InferenceSession, not {type(session).__name__}")
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        raise TypeError(f"the table must be a DataFrame or a dict of columns, not {type(table).__name__}")
    saved = session.get_modelmeta().custom_metadata_map.get("cells")
    if saved is None:
        raise ValueError("the file has no rules for a table's cells; write it with kindling export from a table's run")
    rules = _rules_in(saved)
    headers = [(_cells.trimmed(str(header)), header) for header in table]
    columns: dict[str, Any] = {}
    for name in rules.columns:
        found = [header for text, header in headers if text == name]
        if len(found) != 1:
            raise ValueError(f'the table needs one column "{name}", but has {len(found)}')
        columns[name] = table[found[0]]
        if isinstance(columns[name], str) or not hasattr(columns[name], "__len__"):
            raise ValueError(f'the column "{name}" needs a sequence with a cell for each row')
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError("the table's columns differ in length")
    plain = {name: _plain_numbers(rules.columns[name], column) for name, column in columns.items()}
    others = {name: _Distinct(column) for name, column in columns.items() if plain[name] is None}
    texts = {name: [rules.text(name, cell) for cell in each.cells] for name, each in others.items()}

    def written(kind: str) -> Iterator[tuple[str, int]]:
        for name, each in others.items():
            for cell, text, count in zip(each.cells, texts[name], each.counts, strict=True):
                if rules.columns[name].kind == kind and text and isinstance(cell, str):
                    yield text, count

    marks: Counter[str | None] = Counter()
    for text, count in written("number"):
        marks[_cells.mark_shown_by(text) if "." in text or "," in text else None] += count
    shown_mark = max(".,", key=lambda mark: marks[mark]) if marks["."] + marks[","] else None
    order = (
        _dates.order_among([text for text, _ in written("date")]) if rules.date_order == "auto" else rules.date_order
    )

    def read(name: str, place: int) -> str | float:
        column, cell, text = rules.columns[name], others[name].cells[place], texts[name][place]
        try:
            if column.kind in ("category", "id"):
                return column.label(cell, text, others[name].written)
            if not text:
                return math.nan
            if column.kind == "number" and text.lower() in column.ticks:
                return column.ticks[text.lower()]
            value = _seconds(text, order) if column.kind == "date" else rules.number(cell, text, shown_mark)
            if isinstance(cell, str) and value in column.markers:
                raise ValueError('is not spelt as the word in "missing" that has its value')
            return value
        except ValueError as fault:
            row = others[name].rows[place]
            raise ValueError(f'row {row} (counting from 0), column "{name}": "{cell}" {fault}') from None

    feed: dict[str, NDArray[Any]] = {}
    for each in session.get_inputs():
        name = each.name if each.name in columns else each.name.removesuffix("_input")
        if (numbers := plain[name]) is not None:
            feed[each.name] = numbers
            continue
        values = [read(name, place) for place in range(len(texts[name]))]
        feed[each.name] = np.array(values, object if each.type == "tensor(string)" else np.float64)[others[name].places]
    return feed
