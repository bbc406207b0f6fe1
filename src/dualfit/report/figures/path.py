"""The regularisation path: how the coefficients grow as the penalty weakens."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.exceptions import ConvergenceWarning

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Status
from dualfit.models.elastic_net.estimators import ElasticNet
from dualfit.models.elastic_net.parameters import stated_factors, stated_groups
from dualfit.models.least_squares.estimators.ridge import Ridge
from dualfit.report.evidence import Evidence
from dualfit.report.figures.canvas import GREY, INK, PALETTE, legend, logarithmic
from dualfit.report.figures.coefficients import largest
from dualfit.report.panels import Picture
from dualfit.report.subject import Subject
from dualfit.report.wording import label

_STEPS = 40
_MOST_LINES = 60
# The path ends where it has got to after this many seconds, so that a report stays quick.
_SECONDS = 10.0
# Finer than a picture can show.
_TOL = 1e-5


def path_pictures(subject: Subject, evidence: Evidence) -> Iterator[Picture]:
    has_path = subject.shows("elastic_net_path") or subject.shows("ridge_path")
    if evidence.training is False or not has_path:
        return
    deviations = evidence.deviations
    effects = np.ravel(subject.fitted.coef_) * deviations
    planned = _alphas(subject, evidence, deviations)
    if not len(planned):
        return
    alphas, coefs = _traced(subject, evidence, planned)
    if len(alphas) < 2:
        return
    coefs *= deviations
    named = largest(effects, len(PALETTE))
    others = np.setdiff1d(largest(np.abs(coefs).max(axis=0), _MOST_LINES), named)

    def draw(axes: Axes) -> None:
        axes.plot(alphas, coefs[:, others], color=GREY, linewidth=0.7)
        pairs = zip(named, PALETTE, strict=False)
        lines = [axes.plot(alphas, coefs[:, j], color=colour, lw=1.7)[0] for j, colour in pairs]
        if _own_alpha(subject) > 0:
            axes.axvline(_own_alpha(subject), color=INK, linestyle="--", linewidth=1)
        axes.set(xscale="log", xlabel="alpha (stronger penalty →)")
        axes.set_ylabel("Effect of one standard deviation")
        logarithmic(axes.xaxis)
        if lines:
            legend(axes, lines, [label(subject.columns.name(j), 20) for j in named])

    caption = "Each line is a feature's coefficient, refitted at other penalties."
    if _own_alpha(subject) > 0:
        caption += " The dashed line is this model."
    if len(alphas) < len(planned):
        caption += " Weaker penalties are left out, because they were slow to fit."
    yield Picture("Regularisation path", caption, draw, 3.9)


def _own_alpha(subject: Subject) -> float:
    model = subject.model
    return float(np.ravel(model.alpha_ if subject.spec.tunes else model.alpha)[0])


def _l1_ratio(subject: Subject) -> float:
    model = subject.model
    ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", None))
    return float(subject.shows("elastic_net_path")) if ratio is None else float(ratio)


def _alphas(subject: Subject, evidence: Evidence, deviations: Floats) -> Floats:
    """Falling, from where the coefficients are about zero to well past the model's own."""
    if ratio := _l1_ratio(subject):
        weights = np.ones(len(evidence.y)) if evidence.weights is None else evidence.weights
        y = evidence.y - np.average(evidence.y, weights=weights) * subject.model.fit_intercept
        top = np.abs(evidence.X.T @ (weights * y)).max() / weights.sum() / ratio
        bottom = top / 100
    else:
        top = 100 * np.mean(deviations**2) * (evidence.total if subject.shows("ridge_path") else 1)
        bottom = top / 1e5
    if not top > 0:
        return np.empty(0)
    if _own_alpha(subject) > 0:
        top, bottom = max(top, _own_alpha(subject)), min(bottom, _own_alpha(subject) / 5)
    return np.geomspace(top, bottom, _STEPS)


def _traced(subject: Subject, evidence: Evidence, alphas: Floats) -> tuple[Floats, Floats]:
    """The alphas that were solved in time, and a row of coefficients for each."""
    own = subject.model.get_params(deep=False)
    shared = {key: own[key] for key in ("fit_intercept", "positive") if key in own}
    if "penalty_factor" in own:
        shared["penalty_factor"] = stated_factors(subject.model)
        shared["feature_groups"] = stated_groups(subject.model)
    model: Any = ElasticNet(l1_ratio=_l1_ratio(subject), tol=_TOL, warm_start=True, **shared)
    factor = 1.0
    if subject.shows("ridge_path"):
        model = Ridge(tol=_TOL, warm_start=True, **shared)
        factor = len(evidence.y) / evidence.total  # Its loss is a sum over rows, not a mean.
    coefs, deadline = [], time.monotonic() + _SECONDS
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for alpha in alphas:
            if (left := deadline - time.monotonic()) <= 0:
                break
            model.set_params(alpha=alpha * factor, time_limit=left)
            model.fit(evidence.X, evidence.y, evidence.weights)
            if model.certificate_.status is Status.TIME_LIMIT:
                break
            coefs.append(model.coef_.astype(np.float32))
    return alphas[: len(coefs)], np.array(coefs)
