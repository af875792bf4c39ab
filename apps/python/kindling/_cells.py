"""Reads numbers and labels as engine/data/table/detail/cells.cpp does."""

import re

LARGEST = 3.4028234663852886e38
_CURRENCY = "[$€£¥₹]"
_SPACES = " \t\u00a0"


def trimmed(text: str) -> str:
    return text.strip(_SPACES)


def as_label(text: str) -> str:
    """The label 3.0 is 3. But 3.000 stays, as it may be three thousand."""
    match = re.fullmatch(r"(-?(\d+))[.,](0+)", text, re.ASCII)
    if not match or (len(match[3]) == 3 and len(match[2]) <= 3 and match[2] != "0"):
        return text
    return match[1]


def _without(pattern: str, text: str) -> tuple[str, bool]:
    rest, count = re.subn(pattern, "", text, count=1)
    return rest, count > 0


def number_of(text: str, decimal: str) -> float | None:
    """With thousands marks, a currency, a percent sign, or brackets for a minus. None if the text is no number."""
    negative = text.startswith("(") and text.endswith(")")
    text, negative = (text[1:-1], True) if negative else _without("^[-\u2212]", text)
    if not negative:
        text = text.removeprefix("+")
    text, percent = _without("%$", text)
    text, currency = (text, False) if percent else _without(f"^{_CURRENCY}|{_CURRENCY}$", text)
    if currency:
        text, negative = (trimmed(text), True) if negative else _without("^[-\u2212]", trimmed(text))
    mark = f"[{',' if decimal == '.' else '.'} '\u2019\u00a0\u202f]"
    # India groups by two, but for the last three.
    whole = rf"[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}}|\d*"
    match = re.fullmatch(rf"({whole})(?:[{decimal}](\d*))?([eE][+-]?\d+)?[ \u00a0\u202f]?", text, re.ASCII)
    if not match or not (match[1] or match[2]):
        return None
    value = float(f"{re.sub(mark, '', match[1])}.{match[2] or ''}{match[3] or ''}")
    return None if value > LARGEST else value / (100 if percent else 1) * (-1 if negative else 1)


def mark_shown_by(text: str) -> str | None:
    """The only decimal mark with which the text is a number."""
    fitting = [mark for mark in ".," if number_of(text, mark) is not None]
    return fitting[0] if len(fitting) == 1 else None
