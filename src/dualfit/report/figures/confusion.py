"""Which classes a classifier mistakes for which."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray

from dualfit.core.arrays import Indices
from dualfit.report.evidence import Evidence
from dualfit.report.figures.canvas import heat_map
from dualfit.report.panels import Picture, Table
from dualfit.report.wording import label, share

# The commonest classes get a row and a column each; the others share one.
_MOST_DRAWN = 30
_MOST_NUMBERED = 12
_MOST_LISTED = 12


def class_indices(classes: NDArray[Any], labels: NDArray[Any]) -> Indices:
    """The place of each label among `classes`, or −1."""
    return np.asarray(pd.Index(classes, dtype=object).get_indexer(labels.astype(object)))


def confusion_panels(classes: NDArray[Any], evidence: Evidence) -> Iterator[Picture | Table]:
    actual, predicted = (class_indices(classes, y) for y in (evidence.y, evidence.predicted))
    known = actual >= 0
    if known.any():
        yield _matrix(classes, actual[known], predicted[known], int(np.sum(~known)))
        yield _by_class(classes, actual, predicted)


def _matrix(classes: NDArray[Any], actual: Indices, predicted: Indices, unknown: int) -> Picture:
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
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (place[actual], place[predicted]), 1)

    def draw(axes: Axes) -> None:
        # The root keeps rare mistakes visible.
        depth = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
        texts = [[f"{count:,}" for count in row] for row in counts]
        heat_map(axes, depth, names, names, texts if len(names) <= _MOST_NUMBERED else None)
        axes.set(xlabel="Predicted", ylabel="Actual")

    return Picture("Confusion matrix", caption, draw, 3.3 if len(names) < 6 else 4.4)


def _by_class(classes: NDArray[Any], actual: Indices, predicted: Indices) -> Table:
    sizes, calls, right = (
        np.bincount(indices, minlength=len(classes))
        for indices in (actual[actual >= 0], predicted, actual[actual == predicted])
    )
    listed = np.flatnonzero(sizes + calls)
    caption = (
        "Recall is the share of a class's rows that were found. Precision is the share of the "
        "predictions of it that were right."
    )
    if len(listed) > _MOST_LISTED:
        caption += f" These are the {_MOST_LISTED} of {len(classes):,} with the most rows missed."
        listed = np.argsort(right - sizes, kind="stable")[:_MOST_LISTED]
    rows = [
        [label(classes[k]), f"{sizes[k]:,}", share(right[k], sizes[k]), share(right[k], calls[k])]
        for k in listed
    ]
    return Table("By class", caption, ["Class", "Rows", "Recall", "Precision"], rows)
