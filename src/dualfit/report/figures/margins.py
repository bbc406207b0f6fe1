"""How far rows lie from a support vector machine's boundaries."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from dualfit.core.arrays import Floats, Indices, Matrix, dense
from dualfit.inputs.class_pairs import pairs
from dualfit.report.evidence import Evidence, in_blocks
from dualfit.report.figures.canvas import (
    BLUE,
    INK,
    LONGEST_LABEL,
    ORANGE,
    PALETTE,
    bin_edges,
    legend,
    scatter,
)
from dualfit.report.panels import Picture
from dualfit.report.predictions import class_indices
from dualfit.report.subject import Subject
from dualfit.report.wording import label, share

# A fit leaves the rows that belong on the margin about this near to it.
_ON_THE_MARGIN = 0.01
_MESH = 150


def margins(subject: Subject, X: Matrix, classes: Indices) -> Floats:
    """Each row's least `y·f(x)` among the two-class problems that it takes part in."""
    model, count = subject.fitted, len(subject.fitted.classes_)
    if subject.shows("support_vectors"):
        model = copy.copy(model).set_params(decision_function_shape="ovo")
        positive, negative = np.transpose(pairs(count))
    else:
        positive, negative = np.arange(count)[1 if count == 2 else 0 :], None

    def least(block: slice) -> Floats:
        own = classes[block, None]
        values = model.decision_function(X[block]).reshape(len(own), -1)
        against = -values if negative is None else np.where(own == negative, -values, np.inf)
        return np.asarray(np.where(own == positive, values, against).min(axis=1))

    return in_blocks(model, len(classes), least)


def margin_pictures(subject: Subject, evidence: Evidence) -> Iterator[Picture]:
    model = subject.fitted
    classes = class_indices(model.classes_, evidence.y)
    known = np.flatnonzero(classes >= 0)
    if not len(known):
        return
    X, classes = evidence.X[known], classes[known]
    values, few = margins(subject, X, classes), len(model.classes_) <= len(PALETTE)

    def draw(axes: Axes) -> None:
        groups = [values[classes == k] for k in range(len(model.classes_))] if few else [values]
        edges, colours = bin_edges(values).tolist(), PALETTE[: len(groups)]
        axes.hist(groups, edges, stacked=True, color=colours, histtype="stepfilled", alpha=0.85)
        axes.axvline(0, color=INK, linewidth=1)
        axes.axvline(1, color=INK, linewidth=1, linestyle="--")
        axes.set(xlabel="Margin, y·f(x)", ylabel="Rows")
        if few:
            _class_legend(axes, model)

    wrong, safe = np.mean(values < 0).item(), np.mean(values >= 1 - _ON_THE_MARGIN).item()
    caption = (
        f"{share(wrong)} of the rows are on the wrong side of a boundary (the solid line), and "
        f"{share(safe)} are on or beyond the margin (dashed)."
    )
    if len(model.classes_) > 2:
        caption += " Each row counts at the boundary where it does worst."
    if evidence.training:
        caption += " These are the training rows, so new ones will do worse."
    yield Picture("Margins", caption, draw)
    if few and X.shape[1] == 2 and np.ptp(points := dense(X), axis=0).all():
        yield _regions(subject, points, classes)


def _class_legend(axes: Axes, model: Any) -> None:
    names = [label(name, 20) for name in model.classes_]
    legend(axes, [Patch(color=colour) for colour in PALETTE[: len(names)]], names)


def _regions(subject: Subject, X: Floats, classes: Indices) -> Picture:
    model, columns = subject.fitted, subject.columns
    count, room = len(model.classes_), 0.05 * np.ptp(X, axis=0)
    sides = np.linspace(X.min(axis=0) - room, X.max(axis=0) + room, _MESH).T
    mesh = np.column_stack([side.ravel() for side in np.meshgrid(*sides)])
    across, up = (columns.decoded(j, sides[j]) for j in range(2))

    def draw(axes: Axes) -> None:
        if any(side.dtype.kind == "M" for side in (across, up)):
            axes.clear()  # Matplotlib's own ticks suit dates.
        winners = class_indices(model.classes_, model.predict(mesh)).reshape(_MESH, _MESH)
        colours = ListedColormap(PALETTE[:count])
        shading: dict[str, Any] = {"vmin": 0, "vmax": count - 1, "alpha": 0.13, "rasterized": True}
        axes.pcolormesh(across, up, winners, cmap=colours, **shading)
        if count == 2:
            values = model.decision_function(mesh).reshape(_MESH, _MESH)
            lines = ["--", "-", "--"]
            axes.contour(across, up, values, [-1, 0, 1], colors=INK, linestyles=lines, linewidths=1)
        for k in range(count):
            x, y = (columns.decoded(j, X[classes == k, j]) for j in range(2))
            scatter(axes, x, y, PALETTE[k], among=len(X))
        axes.set_xlabel(label(columns.name(0), LONGEST_LABEL))
        axes.set_ylabel(label(columns.name(1), LONGEST_LABEL - 10))
        axes.grid(False)
        _class_legend(axes, model)

    caption = "The class predicted at each point." + " The margin is dashed." * (count == 2)
    return Picture("Decision regions", caption, draw)


def outlier_picture(model: Any, evidence: Evidence) -> Picture:
    values = model.decision_function(evidence.X)

    def draw(axes: Axes) -> None:
        groups, edges = [values[values >= 0], values[values < 0]], bin_edges(values).tolist()
        axes.hist(groups, edges, stacked=True, color=[BLUE, ORANGE], histtype="stepfilled")
        axes.axvline(0, color=INK, linewidth=1)
        axes.set(xlabel="Score, f(x) − ρ", ylabel="Rows")
        legend(axes, [Patch(color=BLUE), Patch(color=ORANGE)], ["Usual", "Outliers"])

    caption = f"The {share(np.mean(values < 0).item())} of the rows left of the line are outliers."
    return Picture("Scores", caption, draw)
