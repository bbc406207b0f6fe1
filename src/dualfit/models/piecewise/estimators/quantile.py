"""`QuantileRegressor`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from dualfit.core.parameters import keep_parameters, require_option
from dualfit.core.spec import public
from dualfit.models.base.fitting import warn_unless_optimal
from dualfit.models.piecewise.estimators.base import PiecewiseRegressor
from dualfit.models.piecewise.parameters import quantile_builder

_SOLVERS = ("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex")


@public()
class QuantileRegressor(PiecewiseRegressor):
    """Linear regression of a quantile, certified by a duality gap.

    Minimises `Σ w max(τr, (τ − 1)r) / W + alpha · ‖β‖₁`, where `τ` is the quantile and `W` the sum
    of the weights `w`. `quantile=0.5, alpha=0` is least absolute errors. The intercept is not
    penalised.

    Parameters
    ----------
    quantile : `τ`, strictly between 0 and 1.
    alpha : the strength of the penalty, at least 0.
    fit_intercept : whether the model has an intercept.
    tol : the relative duality gap to reach.
    max_iter : the most Newton steps; by default no limit.
    time_limit : seconds after which iterating stops.
    warm_start : whether to start from the last fit.
    verbose : whether to show a progress bar with the gap.
    n_jobs : threads to use; by default every core.
    device : "cuda" fits on a GPU, and "cpu" does not; by default the fit runs where `X` lies.
    solver, solver_options : these steer only scikit-learn's solver, and have no effect.

    Attributes
    ----------
    coef_ : one coefficient per column.
    intercept_ : a number.
    dual_point_ : `u` of each training row: `τw/W` above the fit, and `(τ − 1)w/W` below it.
    certificate_ : the proof of the fit.
    n_iter_ : the Newton steps taken.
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
