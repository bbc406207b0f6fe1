"""Sparse ridge regression by conjugate gradients on `(ZᵀwZ + αI) β = Zᵀwy`, all targets at once.

A few dozen products often do, where a factor would cost thousands. The steps end at a share of the
factor's cost, so little is lost where they do not.
"""

from __future__ import annotations

import numpy as np

from dualfit.core.stopping import StoppingRule
from dualfit.linalg.conjugate_gradients import ConjugateGradients, column_dots
from dualfit.models.base.linear.fits import Fits
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.operators.design.protocol import has_cheap_passes

# It stands in for a factor, so it reaches this relative gap whatever `tol` is.
_AIM = 1e-10
_FEWEST_STEPS = 30
_SHARE_OF_FACTOR = 0.25


def solve_by_cg(loss: SquaredLoss, rule: StoppingRule) -> Fits | None:
    """`None` unless it has proved every target in less time than a factor would take."""
    if (most := _affordable_steps(loss)) < _FEWEST_STEPS:
        return None
    design, plain, alpha, tol = loss.design, loss.plain, loss.alpha, min(rule.tol, _AIM)
    g = plain.adjoint(loss.deviations).high
    # Products with one vector have faster loops than those with a matrix.
    one = g.shape[1] == 1
    g, w = (g[:, 0], design.weights) if one else (g, design.weights[:, None])
    descent = ConjugateGradients(g)
    with np.errstate(all="ignore"):  # Data of extreme size are left to the factor.
        for steps in range(1, most + 1):
            descent.step(lambda x: design.adjoint(w * design.product(x)) + alpha * x, lambda r: r)
            primal = loss.deviation_norms**2 - column_dots(descent.x, g)
            if (column_dots(descent.r, descent.r) <= tol / 2 * alpha * primal).all():
                model = loss.residuals(plain, descent.x.reshape(len(g), -1))
                intercept = model.intercept.high
                bounds = loss.bounds(model, intercept, loss.residual_point(plain, model))
                fits = Fits.of(bounds, model.coef, intercept, "cg", iterations=steps)
                return fits if loss.settles(model, bounds, tol) else None
            if rule.limit_reached(steps):
                break
    return None


def _affordable_steps(loss: SquaredLoss) -> int:
    design, (rows, width) = loss.design, loss.design.shape
    side = min(rows, width)
    suits = loss.alpha and design.is_sparse and has_cheap_passes(design)
    if not suits or loss.factors.unlimited or not loss.factors.affords(side):
        return 0
    # Both in the time of one sparse multiplication.
    factor = side**3 / 75 + 25 * side**2
    step = loss.Y.shape[1] * (2 * design.stored_values + rows + 10 * width) + 50_000
    return int(_SHARE_OF_FACTOR * factor / step)
