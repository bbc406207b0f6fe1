"""Numbers as people write them, read once with each decimal mark."""

from __future__ import annotations

import math
import re
from contextlib import suppress

import numpy as np
import pandas as pd

from dualfit.core.arrays import Floats

_SIGN = "[-+−–]"
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪])"
_WRITTEN = re.compile(
    rf"(?P<sign>{_SIGN}?)(?:(?P<before>{_CURRENCY}|[A-Z]{{3}}(?=\s))\s*)?(?P<inner>{_SIGN}?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?\.?)(?:[eE](?P<exponent>[-+]?[0-9]{1,4}))?"
    rf"(?P<last>-?)(?:\s*(?P<symbol>%|{_CURRENCY}|°[CF]?)|\s(?P<word>[^\W\d][^\s]{{0,7}}))?"
)
# Of three letters before a number, only these are not a code such as "SKU 12".
_CURRENCY_CODES = {"AUD", "CAD", "CHF", "CNY", "DKK", "EUR", "GBP", "INR", "JPY", "SEK", "USD"}

# Groups of three digits, or India's groups of two before the last.
_DIGITS = {
    mark: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<gap>[{other}'’\s])(?:\d{{2,3}}(?P=gap))*\d{{3}})"
        rf"(?:[{mark}](?P<fraction>\d*))?"
    )
    for mark, other in (".,", ",.")
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# As a spreadsheet, Python and pandas write them: 26:03:00, "1 day, 2:03:00", "-1 days +23:00:00".
_DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? )?([-+]?)(\d{1,9}):(\d\d):(\d\d(?:\.\d+)?)")


def parse_number(text: str) -> tuple[float, float, str]:
    """The value with a decimal point and with a decimal comma, NaN if there is none, and the unit.

    Percentages are divided by 100, as a spreadsheet stores them.
    """
    text = text.removeprefix("'")  # A spreadsheet's two ways to keep a number as text.
    if text.startswith('="') and text.endswith('"'):
        text = text[2:-1]
    if bracketed := re.fullmatch(rf"({_CURRENCY}?)\s*\((.+)\)", text):  # an accountant's minus
        text = f"-{bracketed[1]}{bracketed[2].strip()}"
    if not (match := _WRITTEN.fullmatch(text)):
        return math.nan, math.nan, ""
    sign, before = match["sign"] + match["inner"] + match["last"], match["before"] or ""
    if len(sign) > 1 or (before.isalpha() and before not in _CURRENCY_CODES):
        return math.nan, math.nan, ""
    unit = before + (match["symbol"] or match["word"] or "")
    exponent = int(match["exponent"] or 0) - 2 * (unit == "%")
    point, comma = (_value(match["digits"], mark, exponent) for mark in ".,")
    return (point, comma, unit) if sign in ("", "+") else (-point, -comma, unit)


def _value(digits: str, mark: str, exponent: int) -> float:
    if not (match := _DIGITS[mark].fullmatch(digits)):
        return math.nan
    whole = match["whole"].replace(match["gap"] or " ", "")
    value = float(f"{whole}.{match['fraction'] or 0}e{exponent}")
    return value if math.isfinite(value) else math.nan


def parse_duration(text: str) -> float:
    """The seconds, or NaN."""
    if not (match := _DURATION.fullmatch(text)):
        return math.nan
    days, sign, hours, minutes, seconds = match.groups("0")
    clock = 3600 * int(hours) + 60 * int(minutes) + float(seconds)
    return 86400 * int(days) + (-clock if sign == "-" else clock)


def is_number(text: str) -> bool:
    return not all(map(math.isnan, parse_number(text)[:2]))


def read_numbers(cells: list[str]) -> tuple[dict[str, Floats], dict[str, int]]:
    """The values by decimal mark, and the first cell with each unit.

    A mark that the column rules out may be absent.
    """
    if (plain := _plain(cells)) is not None:
        return plain, {}
    codes, distinct = pd.factorize(np.array(cells, object))
    points, commas, units = zip(*map(parse_number, distinct), strict=True)
    firsts: dict[str, int] = {}
    for code, unit in enumerate(units):
        # Zero is the same in any unit, and is often written without one.
        if unit not in firsts and (abs(points[code]) > 0 or abs(commas[code]) > 0):
            firsts[unit] = int(np.argmax(codes == code))
    return {".": np.array(points)[codes], ",": np.array(commas)[codes]}, firsts


def _plain(cells: list[str]) -> dict[str, Floats] | None:
    """The usual column, twenty times faster: bare numbers that show their one decimal mark."""
    joined = "".join(cells)
    marks = [mark for mark in ".," if mark in joined]
    if len(marks) > 1 or "_" in joined or not joined.isascii():  # Python reads 1_2 as 12.
        return None
    if marks and all(_EITHER_WAY.fullmatch(cell) for cell in cells if marks[0] in cell):
        return None
    if marks == [","]:
        cells = [cell.replace(",", ".") for cell in cells]
    with suppress(ValueError):
        values = np.fromiter(map(float, cells), np.float64, len(cells))
        if np.isfinite(values).all():
            return dict.fromkeys(marks or ".,", values)
    return None


def unambiguous(value: float) -> str:
    """Text that reads back as exactly this value, whatever the other cells' decimal mark."""
    text = repr(float(value)).removesuffix(".0")
    return text + "0" if _EITHER_WAY.fullmatch(text) else text
