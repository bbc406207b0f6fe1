"""How well scores rank the rows, and whether predicted probabilities and means come true."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.stats import rankdata

from dualfit.core.arrays import Floats
from dualfit.report.figures.canvas import BLUE, INK, LONGEST_LABEL, PALETTE, legend
from dualfit.report.panels import Picture
from dualfit.report.predictions import Predictions
from dualfit.report.ranking import Counts
from dualfit.report.wording import label

_MOST_POINTS = 400
_BINS, _FEWEST_IN_A_BIN = 10, 20


def ranking_pictures(rows: Predictions, positive: int) -> Iterator[Picture]:
    """Of the positive class; or of the commonest classes, each against the rest."""
    if rows.scores is None:
        return
    weights, two = rows.row_weights, len(rows.classes) == 2
    sizes = rows.by_class(weights)[0]
    drawn = [positive] if two else np.sort(np.argsort(-sizes, kind="stable")[: len(PALETTE)])
    rankings = replace(rows, scores=_comparable_scores(rows), probabilities=None).rankings
    found = {k: rankings[k].counts(weights) for k in drawn}
    if not (curves := {k: counts for k, counts in found.items() if counts.has_both_classes}):
        return
    names = [label(rows.classes[k], 20) for k in curves]
    which = f"“{names[0]}”" if two else "a class"
    more = f" These are the {len(drawn)} commonest classes." * (len(rows.classes) > len(PALETTE))

    def draw(roc: bool, axes: Axes) -> None:
        lines = []
        for (k, counts), colour in zip(curves.items(), PALETTE, strict=False):
            lines += axes.plot(*_points(counts, roc), color=colour, linewidth=1.7)
            calls = rows.predicted == k
            true, false = (
                weights @ (calls & side) for side in (rows.actual == k, rows.actual != k)
            )
            recall, level = true / counts.true[-1], counts.precision[-1]
            if calls.any() or roc:
                own = (false / counts.false[-1], recall) if roc else (recall, true / (true + false))
                axes.plot(*own, "o", color=colour, markeredgecolor="white", ms=8, clip_on=False)
            if not roc:
                axes.axhline(level, color=INK if two else colour, linestyle="--", linewidth=1)
        if roc:
            axes.plot([0, 1], [0, 1], color=INK, linestyle="--", linewidth=1)
        sides = ("False alarms among the other rows", "Recall") if roc else ("Recall", "Precision")
        axes.set(xlabel=sides[0], ylabel=sides[1], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        _in_percent(axes)
        if not two:
            legend(axes, lines, names)

    ending = " The dashed line is guessing, and a dot is the model as it now predicts." + more
    caption = f"As the threshold falls, more rows of {which} are found, with more false alarms."
    yield Picture("ROC curve", caption + ending, partial(draw, True))
    caption = f"How many predictions of {which} are right, for each share of its rows found."
    yield Picture("Precision and recall", caption + ending, partial(draw, False))


def calibration_pictures(rows: Predictions, positive: int, target: str) -> Iterator[Picture]:
    """Of a classifier's probabilities, or of a regression's means."""
    if rows.classes is None:
        said, true, noun = rows.values, rows.y, label(target, LONGEST_LABEL - 20)
        sides = f"Mean predicted {noun}", f"Mean actual {noun}"
    elif rows.probabilities is None:
        return
    elif len(rows.classes) == 2:
        said, true = rows.probabilities[:, positive], rows.actual == positive
        sides = f"Predicted probability of {label(rows.classes[positive], 16)}", "Actual share"
    else:
        said, true = (
            rows.probabilities.max(axis=1),
            rows.probabilities.argmax(axis=1) == rows.actual,
        )
        sides = "Probability of the likeliest class", "Share that were of it"
    x, y, errors = _binned(said, true.astype(float), rows.row_weights)

    def draw(axes: Axes) -> None:
        axes.errorbar(x, y, 2 * errors, fmt="o", color=BLUE, ms=5, elinewidth=1)
        middle = float(np.median(x))
        axes.axline((middle, middle), slope=1, color=INK, linestyle="--", linewidth=1)
        axes.set(xlabel=sides[0], ylabel=sides[1])
        if rows.classes is not None:
            _in_percent(axes)
            axes.set_ylim(max(axes.get_ylim()[0], -0.02), min(axes.get_ylim()[1], 1.02))

    caption = (
        "Each dot is a group of rows with similar predictions, with two standard errors. On the "
        "dashed line, predictions can be taken at face value."
    )
    yield Picture("Calibration", caption, draw)


def _comparable_scores(rows: Predictions) -> Floats:
    """Each fold has a model of its own, so only a row's rank within its fold carries over."""
    scores = np.array(rows.ranked_by)
    for at, fold in rows.by_fold:
        scores[at] = (rankdata(fold.ranked_by, axis=0) - 0.5) / len(at)
    return scores


def _points(counts: Counts, roc: bool) -> tuple[Floats, Floats]:
    """About evenly spaced along the ROC curve."""
    x, y = counts.false_positive_rate, counts.recall
    kept = np.unique(np.searchsorted(x + y, np.linspace(0, x[-1] + y[-1], _MOST_POINTS)))
    if roc:
        return np.r_[0, x[kept]], np.r_[0, y[kept]]
    return y[kept], counts.precision[kept]


def _binned(said: Floats, true: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Each group's mean prediction, and its mean target with its standard error.

    Groups are even in rows and predicted total together, so that a rare class has several.
    """
    order, count = (
        np.argsort(said, kind="stable"),
        min(_BINS, max(len(said) // _FEWEST_IN_A_BIN, 2)),
    )
    mass = np.abs(said[order])
    progress = np.cumsum(mass / (mass.sum() or 1.0) + 1 / len(said))
    edges = said[order][np.searchsorted(progress, progress[-1] * np.arange(1, count) / count)]
    bins = np.unique(np.searchsorted(edges, said), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    x, y = (np.bincount(bins, weights * values) / totals for values in (said, true))
    return x, y, np.sqrt(np.bincount(bins, (weights * (true - y[bins])) ** 2)) / totals


def _in_percent(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
