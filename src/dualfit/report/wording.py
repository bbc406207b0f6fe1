"""Numbers and users' text as they are shown to a person."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

# A terminal obeys these, XML forbids them, UTF-8 cannot hold them, or they reverse what follows.
_UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Metric(NamedTuple):
    """`sign` is 1 if higher is better, and −1 for a loss. `scorer` is scikit-learn's name."""

    label: str
    spec: str
    meaning: str
    sign: int = 1
    scorer: str | None = None

    @property
    def noun(self) -> str:
        """The label inside a sentence."""
        return self.label.lower() if self.label[1:].islower() else self.label

    def text(self, value: float, digits: int = 4) -> str:
        """To as many digits as a reader wants."""
        return number(value, digits) if self.spec.endswith("g") else f"{value:z{self.spec}}"


METRICS = {
    "accuracy": Metric("Accuracy", ".2%", "rows given the right class", 1, "accuracy"),
    "balanced_accuracy": Metric(
        "Balanced accuracy",
        ".2%",
        "accuracy with every class counted alike",
        1,
        "balanced_accuracy",
    ),
    "roc_auc": Metric(
        "ROC AUC", ".4f", "how often a row of a class outranks one of another", 1, "roc_auc"
    ),
    "average_precision": Metric(
        "Average precision", ".4f", "precision over all thresholds", 1, "average_precision"
    ),
    "log_loss": Metric("Log loss", ".4f", "error of the probabilities", -1, "neg_log_loss"),
    "recall": Metric("Recall", ".2%", "rows of the positive class that it finds"),
    "precision": Metric("Precision", ".2%", "predictions of the positive class that are right"),
    "f1": Metric("F1", ".4f", "harmonic mean of recall and precision", 1, "f1"),
    "outliers": Metric("Outliers", ".2%", "rows outside the region"),
    "rmse": Metric("RMSE", ".6g", "root mean squared error", -1, "neg_root_mean_squared_error"),
    "mae": Metric("MAE", ".6g", "mean absolute error", -1, "neg_mean_absolute_error"),
    "r2": Metric("R²", ".4f", "share of variance explained", 1, "r2"),
    "pinball": Metric("Pinball loss", ".6g", "error of a quantile", -1),
    "deviance": Metric("Mean deviance", ".6g", "error by the model's distribution", -1),
    "d2": Metric("D²", ".4f", "share of deviance explained"),
}
# What `--metric` takes. Recall or precision alone is best in a model that is of no use.
TUNABLE = [name for name in METRICS if name not in ("recall", "precision", "outliers")]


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
