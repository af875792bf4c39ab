"""Reads a date as engine/data/table/detail/dates.cpp does. tests/python/test_onnx_inputs.py holds the two together."""

import datetime
import re

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"


def _names(names: str) -> str:
    """Each of them, whole or cut to three letters or more."""
    cuts = "|".join(name[:length] for name in names.split() for length in range(3, len(name) + 1))
    return rf"(?i:{cuts})(?![A-Za-z])(?:\.|(?!\.))"


_MONTH = _names(_MONTHS)
_YEAR = r"(?P<y>\d{4}|\d\d)"
_ORDINAL = "(?:st|nd|rd|th)?"
_NUMBERED = rf"{_ORDINAL}(?P<mark>/|-|\. |\.)(?P<{{}}>\d\d?)(?P=mark)"
# Two digits after points are more likely the version of a program, as in 1.2.10.
_NO_VERSION = r"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d(?!\d))"


def _year_first(year: str) -> list[str]:
    month = rf"(?P<m>\d\d?|{_MONTH})"
    return [
        rf"(?P<y>{year})(?:[-/年]|\. ?){month}(?:[-/月]|\. ?)(?P<d>\d\d?)[日.]?",
        rf"(?P<y>{year})[-/年]{month}月?$",
    ]


_NAMED_FIRST = [
    rf"(?P<m>{_MONTH})[ /-](?P<y>\d{{4}})",
    rf"(?P<m>{_MONTH})-(?P<y>\d\d)$",
    rf"(?P<m>{_MONTH})[ /-](?P<d>\d\d?){_ORDINAL}(?:, |[ /-]){_YEAR}",
    *_year_first(r"\d{4}"),
]
_YEAR_LAST = [
    rf"(?P<d>\d\d?){_ORDINAL}(?P<mark>\. |[ /.-]|)(?P<m>{_MONTH})(?:, |(?P=mark))?{_YEAR}",
    r"(?P<m>\d\d?)/(?P<y>\d{4})$",
]
_FORMS_BY_ORDER = {
    "auto": _YEAR_LAST,
    "dmy": [*_YEAR_LAST, rf"{_NO_VERSION}(?P<d>\d\d?){_NUMBERED.format('m')}{_YEAR}"],
    "mdy": [*_YEAR_LAST, rf"{_NO_VERSION}(?P<m>\d\d?){_NUMBERED.format('d')}{_YEAR}"],
    "ymd": [*_year_first(r"\d\d"), *(rf"(?!\d\d){form}" for form in _YEAR_LAST)],
}
_FORMS = {
    order: [
        re.compile(rf"(?:{_names(_WEEKDAYS)},? )?{form}(?:(?:T|, |  | )(?P<clock>.+))?", re.ASCII)
        for form in _NAMED_FIRST + forms
    ]
    for order, forms in _FORMS_BY_ORDER.items()
}
_CLOCK = re.compile(
    r"(\d\d?):([0-5]\d)(?::(\d+\.?\d*))?[ \u202f]?(?:(AM|am|a\.m\.|PM|pm|p\.m\.) ?)?"
    r"(?:Z|UTC|GMT)?(?:([+-])(\d\d)(?::?(\d\d))?)?",
    re.ASCII,
)


def _seconds_of_clock(text: str) -> float | None:
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second, half = int(match[1]), int(match[2]), float(match[3] or 0), match[4]
    if hour > 24 or second >= 61 or (half and not 1 <= hour <= 12):
        return None
    if half:
        hour = hour % 12 + (12 if half[0] in "Pp" else 0)
    zone = (int(match[6] or 0) * 3600 + int(match[7] or 0) * 60) * (-1 if match[5] == "-" else 1)
    return hour * 3600 + minute * 60 - zone + second


def seconds_of(text: str, order: str) -> float | None:
    """The seconds since 1970, or None if the text is no date or time in this order of day, month and year."""
    if re.match(r"\d+:", text):
        return _seconds_of_clock(text)
    if not (match := next(filter(None, (form.fullmatch(text) for form in _FORMS[order])), None)):
        return None
    year, month, day = int(match["y"]), match["m"], int(match.groupdict().get("d", 1))
    if len(match["y"]) == 2:
        year += 2000 if year < 69 else 1900
    if not month.isdigit():
        month = 1 + [name[:3] for name in _MONTHS.split()].index(month[:3].lower())
    try:
        midnight = datetime.datetime(year, int(month), day, tzinfo=datetime.timezone.utc).timestamp()
    except ValueError:
        return None
    clock = _seconds_of_clock(match["clock"]) if match["clock"] else 0
    return None if clock is None else midnight + clock


def order_among(texts: list[str]) -> str:
    """The order that a date such as 31/01/2024 shows. Failing that, those who write points put the day first."""
    undecided = [text for text in texts if seconds_of(text, "auto") is None]
    if all(seconds_of(text, "ymd") is not None for text in undecided):
        return "auto"
    for text in undecided:
        fitting = [order for order in ("dmy", "mdy") if seconds_of(text, order) is not None]
        if len(fitting) == 1:
            return fitting[0]
    return "dmy" if all(re.match(r"\d+\.", text) for text in undecided) else "auto"
