"""`QuantileRegressor`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from dualfit.core.parameters import keep_parameters, require_option
from dualfit.core.spec import public
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import warn_unless_optimal
from dualfit.models.piecewise.estimators.base import PiecewiseRegressor
from dualfit.models.piecewise.parameters import quantile_builder

_SOLVERS = ("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex")


@public()
@documented()
class QuantileRegressor(PiecewiseRegressor):
    """Linear regression of a quantile of the target, such as its median.

    Minimises `Σ w max(τr, (τ − 1)r) / W + alpha · ‖β‖₁`, where `τ` is the quantile, `r` a row's
    residual, `W` the sum of the weights `w` and `β` is `coef_`. `quantile=0.5, alpha=0` is least
    absolute errors. The intercept is not penalised.

    Parameters
    ----------
    quantile : float
        The share of targets that should lie below the prediction, strictly between 0 and 1.
    alpha : float
        The strength of the L1 penalty, at least 0.
    solver : str
        Accepted, and without effect: it steers only scikit-learn's solver.
    solver_options : dict
        Accepted, and without effect.
    max_iter : int
        The most Newton steps. By default there is no limit.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    dual_point_ : ndarray of shape (n_samples,)
        The slope of each training row's loss, from which `verify` gets its lower bound: `τw/W`
        above the fit, and `(τ − 1)w/W` below it.
    certificate_
    n_iter_ : int
        The Newton steps taken.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import QuantileRegressor
    >>> model = QuantileRegressor(alpha=0).fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9])
    >>> print(model.coef_.round(2), model.certificate_.status)
    [2.] optimal
    """

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: Any = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight 2 counts as that row twice."""
        require_option("solver", self.solver, _SOLVERS)
        if not isinstance(self.solver_options, Mapping | None):
            raise ValueError(f"solver_options must be a dict or None; got {self.solver_options!r}.")
        self._solve(X, y, sample_weight, quantile_builder(self))
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The default alpha leaves only the intercept.
        return tags
