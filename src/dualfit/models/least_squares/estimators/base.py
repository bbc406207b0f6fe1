"""What `LinearRegression`, `Ridge` and `RidgeCV` share: the way to a solver, and back."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Certificate
from dualfit.core.stopping import StoppingRule
from dualfit.models.base.linear.factors import Factors
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.models.least_squares.problem import LeastSquaresSolution
from dualfit.models.least_squares.solvers.dispatch import solve

IF_STALLED = "Drop nearly dependent columns, or raise tol; in place of 'lsmr', try solver='qr'."


def warm_coefficients(model: Any, width: int, targets: int) -> Floats:
    """A column for each target: the last fit's, if they are wanted and suit the data's shape."""
    if model.warm_start and hasattr(model, "coef_"):
        last = np.atleast_2d(np.asarray(model.coef_, np.float64)).T
        if last.shape == (width, targets) and np.isfinite(last).all():
            return last
    return np.zeros((width, targets))


def fit_each_alpha(
    factors: Factors,
    Y: Floats,
    alphas: Floats,
    rule: StoppingRule,
    positive: bool = False,
    iterative: bool = False,
    start: Floats | None = None,
) -> list[LeastSquaresSolution]:
    """Each target with its own `α`. Those that share one share its factor."""
    fits: dict[int, LeastSquaresSolution] = {}
    targets = defaultdict(list)
    for k, alpha in enumerate(alphas.tolist()):
        targets[alpha].append(k)
    for alpha, some in sorted(targets.items()):
        share = rule.with_time_share(len(some) / (len(alphas) - len(fits)))
        chosen = some if len(targets) > 1 else slice(None)
        loss = SquaredLoss(factors, Y[:, chosen], alpha)
        found = solve(loss, share, positive, iterative, None if start is None else start[:, chosen])
        fits.update(zip(some, found, strict=True))
    return [fits[k] for k in range(len(alphas))]


def record(model: Any, fits: list[LeastSquaresSolution], y: Floats, flat: bool) -> None:
    """Set the attributes, in scikit-learn's shapes. A `flat` `coef_` is a vector."""
    intercepts = np.array([fit.point.intercept for fit in fits])
    model.coef_ = fits[0].point.coef.copy() if flat else np.array([fit.point.coef for fit in fits])
    model.intercept_ = intercepts if y.ndim > 1 and model.fit_intercept else intercepts[0]
    model.certificate_ = Certificate.combine([fit.certificate(model.tol) for fit in fits])
    model.n_iter_ = np.array([fit.iterations for fit in fits])
    model.solver_ = fits[0].point.method
