"""A model of two columns as two maps: what it predicts, and how unsure that is."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from dualfit.core.arrays import Floats, dense
from dualfit.report.evidence import Evidence
from dualfit.report.figures.canvas import INK, LONGEST_LABEL, SHADES, label_dates
from dualfit.report.panels import Picture
from dualfit.report.subject import Subject
from dualfit.report.wording import label

_SIDE, _MOST_DOTS = 60, 600
# A kernel model's errors cost about the square of its rows each, and the cube once.
_ERROR_WORK, _MOST_KERNEL_ROWS = 5e10, 10_000


def map_pictures(subject: Subject, evidence: Evidence) -> Iterator[Picture]:
    pair = _two_numbers(subject)
    if pair is None or len(getattr(subject.fitted, "classes_", ())) > 2:
        return
    X = dense(evidence.X)[:, pair]
    if not np.ptp(X, axis=0).all():
        return
    side = error_points(subject, _SIDE**2)
    axes = [np.linspace(x.min(), x.max(), int(side**0.5) or _SIDE) for x in X.T]
    grid = np.zeros((len(axes[0]) ** 2, len(subject.columns)))
    grid[:, pair] = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    means, errors = means_and_errors(subject, grid, bool(side))
    what = label(subject.target_name, 30)
    dots: Any = evidence.y
    if subject.is_classification:
        dots = 1.0 * (dots == subject.fitted.classes_[1])
        what = f"Probability of {label(subject.fitted.classes_[1], 20)}"
    caption = "The prediction at each point. Dots are rows, coloured by their true values."
    if evidence.offset is not None:
        caption, dots = "The prediction at each point, with an offset of 0. Dots are rows.", None
    caption += " There are too many rows to map the error quickly." * (not side)
    draw = partial(_draw, subject, pair, axes, X)
    yield Picture("Map of the mean", caption, partial(draw, means, dots, what, "viridis"), 3.6)
    if errors is not None:
        caption = "The standard error of that prediction, without the noise of a new row."
        shown = partial(draw, errors, None, "Standard error", SHADES)
        yield Picture("Map of the error", caption, shown, 3.6)


def error_points(subject: Subject, wanted: int) -> int:
    """At how many points the standard errors take only a few seconds."""
    kept = vars(subject.fitted)
    rows = next((kept[name].shape[0] for name in ("X_fit_", "X_train_") if name in kept), 1)
    return 0 if rows > _MOST_KERNEL_ROWS else int(min(wanted, _ERROR_WORK / rows**2))


def means_and_errors(subject: Subject, X: Floats, errors: bool) -> tuple[Floats, Floats | None]:
    """For two classes, those of the second one's probability."""
    model = subject.fitted
    if subject.is_classification:
        both, std = model.predict_proba(X, return_std=True)
        return both[:, 1], std
    try:
        means, std = model.predict(X, return_std=True) if errors else (model.predict(X), None)
    except ValueError:  # Such as a kernel that is not positive semidefinite.
        means, std = model.predict(X), None
    if std is not None and hasattr(model, "_white_noise"):
        std = np.sqrt(np.maximum(std**2 - model._white_noise(X), 0.0))
    return np.ravel(means), None if std is None else np.ravel(std)


def _two_numbers(subject: Subject) -> list[int] | None:
    """The encoded columns of a model whose input is two columns of numbers or dates."""
    if subject.input_width != 2 or "factor" in getattr(subject.fitted, "terms_", ()):
        return None
    kinds = getattr(subject.encoder, "output_kinds_", ["number"] * len(subject.columns))
    pair = [j for j, kind in enumerate(kinds) if kind in ("number", "date")]
    return pair if len(pair) == 2 else None


def _draw(
    subject: Subject,
    pair: list[int],
    grid: list[Floats],
    X: Floats,
    values: Floats,
    dots: Any,
    what: str,
    colours: Any,
    axes: Axes,
) -> None:
    columns, rows = subject.columns, slice(None, None, -(-len(X) // _MOST_DOTS))
    across, up = map(columns.decoded, pair, grid)
    label_dates(axes, across)
    label_dates(axes, up, vertical=True)
    # A model can run wild in a corner that has no rows, and that must not take all the colours.
    finite = values[np.isfinite(values)]
    limits = np.quantile(finite, [0.01, 0.99]) if len(finite) else np.array([0.0, 1.0])
    if dots is not None and np.ptp(clipped := limits.clip(dots.min(), dots.max())):
        limits = clipped
    shades: dict[str, Any] = {"cmap": colours, "norm": Normalize(*limits)}
    cells = values.reshape(len(up), -1)
    mesh = axes.pcolormesh(across, up, cells, shading="gouraud", rasterized=True, **shades)
    x, y = map(columns.decoded, pair, X[rows].T)
    few = len(X) <= _MOST_DOTS / 2
    if dots is None:
        axes.scatter(x, y, 5 if few else 2, INK, linewidths=0)
    else:
        outline: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4}
        axes.scatter(x, y, 16 if few else 8, dots[rows], **outline, **shades)
    axes.figure.colorbar(mesh, ax=axes, label=what, format=lambda value, _: f"{value:g}")
    axes.set_xlabel(label(columns.name(pair[0]), LONGEST_LABEL - 10))
    axes.set_ylabel(label(columns.name(pair[1]), LONGEST_LABEL - 10))
    axes.grid(False)
