"""Dates as people write them, read once with each order of day, month and year."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualfit.io.reading import DATE_ORDERS

# A year of two digits is the latest that is not past this one.
LAST_SHORT_YEAR = date.today().year + 10

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].*)?|(?:1[89]|2[01])\d{6}(?:T.*)?")
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_TIME = re.compile(
    r"(?:,?\s+|(?<=\d)t)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?P<half>[ap]m)?"
    r"\s*(?:z|utc|gmt)?(?P<zone>[-+]\d\d(?::?\d\d)?)?$"
)
_NUMERIC = re.compile(r"(\d{1,4})([-/.])\s?(\d\d?)\2\s?(\d{1,4})\.?")
_MONTH, _DAY, _YEAR = r"(?P<m>[a-z]{3,9})\.?", r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<y>\d{4})"
_ANY_YEAR, _BREAK = r"(?P<y>\d{4}|\d\d)", r"(?:[-/]|,?\s+)"
_ONE_WAY = [
    re.compile(pattern)
    for pattern in (
        f"{_DAY}{_BREAK}?{_MONTH}{_BREAK}?{_ANY_YEAR}",
        f"{_MONTH}{_BREAK}{_DAY}{_BREAK}{_ANY_YEAR}",
        f"{_YEAR}{_BREAK}{_MONTH}(?:{_BREAK}{_DAY})?",
        f"{_MONTH}{_BREAK}{_YEAR}",
        rf"{_MONTH}-(?P<y>\d\d)",
        r"(?P<y>(?:1[89]|2[01])\d\d)[-/](?P<m>\d\d)",
        rf"(?P<m>\d\d?)/{_YEAR}",
        rf"{_YEAR}[- ]?q(?P<q>[1-4])",
        rf"q(?P<q>[1-4])[-/ ]{_YEAR}",
        rf"{_YEAR}年(?P<m>\d\d?)月(?P<d>\d\d?)日",
    )
]


def parse_date(text: str) -> list[datetime | None]:
    """The moment in each of `DATE_ORDERS`, or `None` where it makes none. Zones become UTC."""
    if _ISO.fullmatch(text) and (moment := _from_iso(text)):
        return [moment] * len(DATE_ORDERS)
    text, clock = text.lower(), "00:00"
    if weekday := _WEEKDAY.match(text):
        text = text[weekday.end() :]
    if time := _TIME.search(text):
        hour = int(time["hour"])
        if time["half"] and hour <= 12:
            hour = hour % 12 + 12 * (time["half"] == "pm")
        text, clock = text[: time.start()], f"{hour:02}{time['rest']}{time['zone'] or ''}"
    return [_moment(*parts, clock) if parts else None for parts in _years_months_days(text)]


def _years_months_days(text: str) -> list[tuple[str, str, str] | None]:
    if numeric := _NUMERIC.fullmatch(text):
        a, mark, b, c = numeric.groups()
        if len(a) == 4:
            return [(a, b, c)] * len(DATE_ORDERS)
        padded = len(a) == len(b) == len(c) == 2
        if len(c) == 4 or padded or (len(c) == 2 and mark != "."):  # 1.2.10 is a version.
            return [(c, b, a), (c, a, b), (a, b, c) if padded and mark == "-" else None]
    for pattern in _ONE_WAY:
        if match := pattern.fullmatch(text):
            parts = match.groupdict()
            month = str(3 * int(parts["q"]) - 2) if "q" in parts else parts["m"]
            return [(parts["y"], _MONTHS.get(month, month), parts.get("d") or "1")] * 3
    return [None] * len(DATE_ORDERS)


def _moment(year: str, month: str, day: str, clock: str) -> datetime | None:
    if len(year) == 2:
        year = str(LAST_SHORT_YEAR - (LAST_SHORT_YEAR - int(year)) % 100)
    return _from_iso(f"{year}-{month.zfill(2)}-{day.zfill(2)}T{clock}")


def _from_iso(text: str) -> datetime | None:
    with suppress(OverflowError, ValueError):
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return None


def is_date(text: str) -> bool:
    return any(parse_date(text))


def has_short_year(text: str) -> bool:
    return not re.search(r"\d{4}", text)


def read_dates(cells: list[str]) -> dict[str, NDArray[Any]]:
    """The dates by order, with NaT for a cell that is no date in that order."""
    codes, distinct = pd.factorize(np.array(cells, object))
    by_order = zip(*map(parse_date, distinct), strict=True)
    return {
        order: np.asarray(pd.array(moments, "datetime64[us]"))[codes]
        for order, moments in zip(DATE_ORDERS, by_order, strict=True)
    }
