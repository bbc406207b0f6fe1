"""The fitted curve of a regression on one column, with its band."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from dualfit.core.arrays import Floats, dense
from dualfit.report.evidence import Evidence
from dualfit.report.figures.canvas import BLUE, LONGEST_LABEL, ORANGE, label_dates, legend, scatter
from dualfit.report.figures.maps import error_points, means_and_errors
from dualfit.report.panels import Picture
from dualfit.report.subject import Subject
from dualfit.report.wording import label

_POINTS = 1000
_LEVEL = 0.95
# At more degrees of freedom a picture of the whole hides the band, so a close-up has this many.
_CLOSE_UP_DF = 40
_BANDS = {
    "spline": ("95% band", "The band is the Bayesian 95% interval for the curve, not for rows."),
    "mean": ("95% band", "The band is the Bayesian 95% interval for the mean, not for rows."),
    "line": ("95% band", "The band is the 95% confidence interval for the line, not for rows."),
    "tube": ("ε tube", "Errors inside the tube cost the model nothing."),
    "": ("", "The model's prediction over the range of the data."),
}


def curve_pictures(subject: Subject, evidence: Evidence) -> Iterator[Picture]:
    if len(subject.columns) != 1 or evidence.offset is not None:
        return
    x = dense(evidence.X).ravel()
    if not np.ptp(x) or "factor" in getattr(subject.fitted, "terms_", ()):
        return
    band = _band_kind(subject, evidence)
    whole = partial(_draw, subject, evidence, float(x.min()))
    yield Picture("Fitted curve", _BANDS[band][1], whole, 3.6, wide=True)
    df = np.sum(getattr(subject.fitted, "df_", 0))
    if df > 2 * _CLOSE_UP_DF and (start := np.quantile(x, 1 - _CLOSE_UP_DF / df)) < x.max():
        end = partial(_draw, subject, evidence, float(start))
        yield Picture("Close-up", "The end of the same curve, enlarged.", end, wide=True)


def _band_kind(subject: Subject, evidence: Evidence) -> str:
    model = subject.fitted
    if subject.shows("smoothing"):
        return "spline" if model.alpha_ > 0 and np.isfinite(model.sigma_) else ""
    if subject.shows("standard_errors") and error_points(subject, _POINTS) == _POINTS:
        return "" if means_and_errors(subject, dense(evidence.X[:1]), True)[1] is None else "mean"
    if subject.shows("confidence_band"):
        free = model.fit_intercept and not model.positive and evidence.weights is None
        return "line" if free and evidence.training and len(evidence.y) > 2 else ""
    return "tube" if getattr(model, "epsilon", 0) > 0 and hasattr(model, "C") else ""


def _half_width(band: str, subject: Subject, evidence: Evidence, grid: Floats) -> Floats:
    model = subject.fitted
    if band == "tube":
        return np.full(len(grid), model.epsilon)
    if band == "spline":
        return np.asarray(stats.norm.ppf(0.5 + _LEVEL / 2) * model.predict(grid, 0, True)[1])
    if band == "mean":
        std = means_and_errors(subject, grid[:, None], True)[1]
        return np.asarray(stats.norm.ppf(0.5 + _LEVEL / 2) * std)
    x, rows = dense(evidence.X).ravel(), evidence.total
    variance = np.mean((evidence.y - evidence.predicted) ** 2) / (rows - 2)
    errors = np.sqrt(variance * (1 + (grid - x.mean()) ** 2 / x.var()))
    return np.asarray(stats.t.ppf(0.5 + _LEVEL / 2, rows - 2) * errors)


def _draw(subject: Subject, evidence: Evidence, start: float, axes: Axes) -> None:
    model, columns, x = subject.fitted, subject.columns, dense(evidence.X).ravel()
    grid = np.linspace(start, x.max(), _POINTS)
    values, at = model.predict(grid[:, None]), columns.decoded(0, grid)
    label_dates(axes, at)

    shown = x >= start
    rows = scatter(axes, columns.decoded(0, x[shown]), evidence.y[shown], BLUE)
    handles, names = [rows, *axes.plot(at, values, color=ORANGE, linewidth=1.3)], ["Rows", "Model"]
    if band := _band_kind(subject, evidence):
        half = _half_width(band, subject, evidence, grid)
        area = axes.fill_between(at, values - half, values + half, color=ORANGE, alpha=0.25, lw=0)
        area.set_rasterized(True)
        handles, names = [*handles, area], [*names, _BANDS[band][0]]
    axes.set_xlabel(label(columns.name(0), LONGEST_LABEL))
    axes.set_ylabel(label(subject.target_name, LONGEST_LABEL - 10))
    legend(axes, handles, names)
