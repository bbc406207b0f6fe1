"""`HuberRegressor`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.devices import to_host
from dualfit.core.parameters import keep_parameters
from dualfit.core.spec import public
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.estimator import LinearRegressor, affine
from dualfit.models.piecewise.estimators.base import earlier_values, per_row
from dualfit.models.piecewise.huber_problem import HuberPoint, HuberProblem
from dualfit.models.piecewise.solvers.huber_newton import huber_newton
from dualfit.operators.design.fast import fast_design

# A row whose dual value is this far inside its bound lies on the fit, whatever rounding says.
_INSIDE = 1 - 1e-6


@public()
@documented()
class HuberRegressor(LinearRegressor):
    """Linear regression that resists outliers in `y`, certified by a duality gap.

    Minimises `Σ w (σ + σ H(r/σ)) + alpha · ‖β‖²` over the coefficients, the intercept and the
    scale `σ`. `H(z)` is `z²` up to `∣z∣ = epsilon`, and goes on in a straight line. The intercept
    is not penalised.

    Parameters
    ----------
    epsilon : float, default=1.35
        The size of a residual, in units of `σ`, beyond which its row is an outlier. At least 1,
        which is least absolute errors. A large value gives least squares.
    max_iter : int, optional
        The most Newton steps; by default no limit.
    alpha : float, default=0.0001
        The strength of the penalty, at least 0.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        One coefficient per column.
    intercept_ : float
        The intercept, or 0 without one.
    scale_ : float
        `σ`. It is 0, or nearly, if the fit passes through many of the rows.
    outliers_ : ndarray of shape (n_samples,)
        Whether each training row's residual exceeds `epsilon * scale_` in size.
    dual_point_ : ndarray of shape (n_samples,)
        The slope of each training row's loss, from which `verify` gets its lower bound.
    certificate_
    n_iter_ : int
        The Newton steps taken.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import HuberRegressor
    >>> model = HuberRegressor().fit([[0], [1], [2], [3], [4], [5]], [1, 3, 5, 70, 9, 11])
    >>> print(model.coef_.round(3), model.outliers_.nonzero()[0], model.certificate_.status)
    [2.] [3] optimal
    """

    _several_targets = False

    dual_point_: Floats

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        max_iter: int | None = None,
        alpha: float = 0.0001,
        warm_start: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        time_limit: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight 2 counts as that row twice."""
        with stopping_rule(self) as rule, Workers(self.n_jobs) as workers:
            data = self._training_data(to_host(X), y, sample_weight)
            kept = np.flatnonzero(data.weights)
            X, y, weights = data.without_idle_rows()
            used = UsedColumns.of(X)
            design = fast_design(used.narrowed(X), weights, bool(self.fit_intercept), workers)
            problem = HuberProblem.of(self, design, y)
            fit = huber_newton(problem, rule, self._start(used, data.weights, kept))
        coef, intercept, self.scale_, u = fit.point
        self.coef_, self.intercept_ = used.widened(coef), np.float64(intercept)
        self.dual_point_ = per_row(u, kept, data.weights)
        residuals = data.y - affine(self.coef_, self.intercept_, data.X)
        self.outliers_ = np.abs(residuals) > problem.epsilon * self.scale_
        if fit.bounds.meets(rule.tol):
            self.outliers_[kept] &= np.abs(u) >= _INSIDE * 2 * problem.epsilon * weights
        self.certificate_, self.n_iter_ = fit.certificate(rule.tol), fit.iterations
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol)
        return self

    def _start(self, used: UsedColumns, weights: Floats, kept: Indices) -> HuberPoint | None:
        """The last fit, if it is wanted and suits the data's shape."""
        if not (self.warm_start and hasattr(self, "coef_") and self.coef_.shape == (used.width,)):
            return None
        intercept = float(self.intercept_) if self.fit_intercept else 0.0
        u = earlier_values(self.dual_point_, weights, kept)
        return HuberPoint(used.taken(self.coef_), intercept, self.scale_, u)
