"""What `LinearRegression`, `Ridge` and `RidgeCV` share: the way to a solver, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.stopping import StoppingRule
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.linear.factors import Factors
from dualfit.models.base.linear.fits import Fits
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.models.least_squares.solvers.dispatch import solve

IF_STALLED = "Drop nearly dependent columns, or raise tol; in place of 'lsmr', try solver='qr'."


def fit_each_alpha(
    factors: Factors,
    Y: Floats,
    alphas: Floats,
    rule: StoppingRule,
    positive: bool = False,
    iterative: bool = False,
    start: Floats | None = None,
) -> Fits:
    """Each target with its own `α`. Those that share one share its factor."""
    if (alphas == alphas[0]).all():
        return solve(SquaredLoss(factors, Y, float(alphas[0])), rule, positive, iterative, start)
    parts = []
    for alpha in np.unique(alphas).tolist():
        some = np.flatnonzero(alphas == alpha).tolist()
        share = rule.with_time_share(len(some) / np.count_nonzero(alphas >= alpha))
        loss, own = (
            SquaredLoss(factors, Y[:, some], alpha),
            None if start is None else start[:, some],
        )
        parts.append(solve(loss, share, positive, iterative, own))
    return Fits.joined(parts).take(np.argsort(np.argsort(alphas, kind="stable")))


def record(model: Any, fits: Fits, used: UsedColumns, y: Floats, flat: bool) -> None:
    """Set the attributes, in scikit-learn's shapes. A `flat` `coef_` is a vector."""
    coef = fits.coef[:, 0] if flat else fits.coef.T
    model.coef_ = used.widened(coef.copy())
    model.intercept_ = fits.intercept if y.ndim > 1 and model.fit_intercept else fits.intercept[0]
    model.certificate_ = fits.certificate(model.tol)
    model.n_iter_, model.solver_ = fits.iterations, fits.methods[0]
