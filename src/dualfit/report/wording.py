"""Numbers and users' text as they are shown to a person."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

# A terminal obeys these, XML forbids them, UTF-8 cannot hold them, or they reverse what follows.
_UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Metric(NamedTuple):
    label: str
    spec: str
    meaning: str

    def shown(self, value: float) -> tuple[str, str, str]:
        """The label, the value to as many digits as a reader wants, and the meaning."""
        text = number(value) if self.spec.endswith("g") else f"{value:{self.spec}}"
        return self.label, text, self.meaning


METRICS = {
    "accuracy": Metric("Accuracy", ".2%", "rows given the right class"),
    "outliers": Metric("Outliers", ".2%", "rows outside the region"),
    "rmse": Metric("RMSE", ".6g", "root mean squared error"),
    "mae": Metric("MAE", ".6g", "mean absolute error"),
    "r2": Metric("R²", ".4f", "share of variance explained"),
}


def showable(text: str) -> str:
    """The text as typed, but for control characters, which are spelt out."""
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def showable_lines(text: str) -> str:
    """The same for text whose line breaks are meant."""
    return "\n".join(map(showable, text.split("\n")))


def label(value: object, longest: int = 80) -> str:
    """A name or a class. A long one loses its middle, because names often differ at the end."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = showable(str(value))
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[longest // 2 - longest + 1 :]}"


def assignments(values: dict[str, Any], digits: int = 6) -> str:
    """`C=10, kernel=rbf`"""
    return ", ".join(
        f"{name}={f'{value:.{digits}g}' if isinstance(value, float) else label(value)}"
        for name, value in values.items()
    )


def number(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, with an exponent only for the very large or small."""
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"  # Adding zero drops the sign of −0.


def signed(value: float, digits: int = 4) -> str:
    return ("+" if value > 0 else "−" if value < 0 else "") + number(abs(value), digits)


def share(part: float, whole: float = 1.0) -> str:
    """A percentage that is never rounded to none or all."""
    ratio = part / whole if whole else math.nan
    if math.isnan(ratio):
        return "–"
    if 0 < ratio < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < ratio < 1 else f"{ratio:.1%}"
