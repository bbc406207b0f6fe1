"""Which classes a classifier mistakes for which."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from dualfit.core.arrays import Floats
from dualfit.report.figures.canvas import heat_map
from dualfit.report.panels import Picture, Table
from dualfit.report.predictions import Predictions
from dualfit.report.wording import label, number, share

# The commonest classes get a row and a column each; the others share one.
_MOST_DRAWN = 30
_MOST_NUMBERED = 12
_MOST_LISTED = 12


def confusion_panels(rows: Predictions) -> Iterator[Picture | Table]:
    """With weights, a row counts as its weight."""
    weights, known = np.ones(len(rows)) if rows.weights is None else rows.weights, rows.actual >= 0
    if known.any():
        yield _matrix(rows.take(known), weights[known], int(np.sum(~known)))
        yield _by_class(rows, weights)


def _count(weight: float) -> str:
    return f"{weight:,.0f}" if weight.is_integer() and weight < 1e12 else number(weight, 3)


def _matrix(rows: Predictions, weights: Floats, unknown: int) -> Picture:
    classes, actual, predicted = rows.classes, rows.actual, rows.predicted
    sizes = np.bincount(actual, minlength=len(classes))
    drawn = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_DRAWN])
    names = [label(name, 16) for name in classes[drawn]]
    caption = "Right answers lie on the diagonal. Shades are shares of the actual class."
    if rest := len(classes) - len(drawn):
        names.append("(others)")
        caption += f" The {rest:,} rarest classes are pooled."
    if unknown:
        caption += f" Rows of classes that the model does not know are left out: {unknown:,}."
    place = np.full(len(classes), len(drawn))
    place[drawn] = np.arange(len(drawn))
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (place[actual], place[predicted]), weights)

    def draw(axes: Axes) -> None:
        # The root keeps rare mistakes visible.
        totals = counts.sum(axis=1, keepdims=True)
        depth = np.sqrt(counts / np.where(totals, totals, 1))
        texts = [[_count(count) for count in row] for row in counts]
        heat_map(axes, depth, names, names, texts if len(names) <= _MOST_NUMBERED else None)
        axes.set(xlabel="Predicted", ylabel="Actual")

    return Picture("Confusion matrix", caption, draw, 3.3 if len(names) < 6 else 4.4)


def _by_class(rows: Predictions, weights: Floats) -> Table:
    classes, (sizes, calls, right) = rows.classes, rows.by_class(weights)
    listed = np.flatnonzero(sizes + calls)
    caption = (
        "Recall is the share of a class's rows that were found. Precision is the share of the "
        "predictions of it that were right."
    )
    if len(listed) > _MOST_LISTED:
        caption += f" These are the {_MOST_LISTED} of {len(classes):,} with the most rows missed."
        listed = np.argsort(right - sizes, kind="stable")[:_MOST_LISTED]
    cells = [
        [label(classes[k]), _count(sizes[k]), share(right[k], sizes[k]), share(right[k], calls[k])]
        for k in listed
    ]
    size = "Rows" if rows.weights is None else "Weight"
    return Table("By class", caption, ["Class", size, "Recall", "Precision"], cells)
