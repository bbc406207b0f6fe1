"""What `LinearRegression`, `Ridge` and `RidgeCV` share: the way to a solver, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, spans
from dualfit.core.stopping import StoppingRule
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.linear.factors import Factors
from dualfit.models.base.linear.fits import Fits
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.models.least_squares.solvers.dispatch import solve

# Each batch has a cost of its own, which this many targets hide.
_BATCH_VALUES, _FEWEST_TARGETS = 2**17, 128
_MOST_BATCHES = 4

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
    batch, same = _batch_size(Y), (alphas == alphas[0]).all()
    if same and batch >= len(alphas):
        return solve(SquaredLoss(factors, Y, float(alphas[0])), rule, positive, iterative, start)
    parts, left = [], len(alphas)
    for alpha in np.unique(alphas).tolist():
        own = np.flatnonzero(alphas == alpha)
        for span in spans(len(own), batch):
            some, count = span if same else own[span].tolist(), span.stop - span.start
            loss = SquaredLoss(factors, Y[:, some], alpha)
            first = None if start is None else start[:, some]
            share = rule.with_time_share(count / left)
            parts.append(solve(loss, share, positive, iterative, first))
            left -= count
    return Fits.joined(parts).take(np.argsort(np.argsort(alphas, kind="stable")))


def _batch_size(Y: Floats) -> int:
    """Targets at a time. With few rows, batches reuse their memory, much of it in the cache."""
    size = _BATCH_VALUES // len(Y)
    return max(size, -(-Y.shape[1] // _MOST_BATCHES)) if size >= _FEWEST_TARGETS else Y.shape[1]


def record(model: Any, fits: Fits, used: UsedColumns, y: Floats, flat: bool) -> None:
    """Set the attributes, in scikit-learn's shapes. A `flat` `coef_` is a vector."""
    coef = fits.coef[:, 0] if flat else fits.coef.T
    model.coef_ = used.widened(coef.copy())
    model.intercept_ = fits.intercept if y.ndim > 1 and model.fit_intercept else fits.intercept[0]
    model.certificate_ = fits.certificate(model.tol)
    model.n_iter_, model.solver_ = fits.iterations, fits.methods[0]
