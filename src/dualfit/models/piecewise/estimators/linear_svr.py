"""`LinearSVR`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.parameters import keep_parameters
from dualfit.core.spec import public
from dualfit.models.base.fitting import warn_unless_optimal
from dualfit.models.piecewise.estimators.base import IF_STALLED, PiecewiseRegressor
from dualfit.models.piecewise.parameters import svr_builder, wants_dual
from dualfit.operators.dask import exported
from dualfit.operators.design.fast import row_products


@public()
class LinearSVR(PiecewiseRegressor):
    """Linear support vector regression, certified by a duality gap.

    Minimises `½‖β‖² + Σ C wᵢ γᵢ`, or with `γᵢ²` for the squared loss, where the slack is
    `γᵢ = max(0, |yᵢ − βᵀxᵢ − b| − epsilon)`. The intercept is not penalised.

    Parameters
    ----------
    epsilon : the size of residual that costs nothing.
    tol : the relative duality gap to reach.
    C : the cost of slack.
    loss : "epsilon_insensitive" or "squared_epsilon_insensitive".
    fit_intercept : whether the model has an intercept.
    dual : whether to solve the dual program, with one unknown per row, or the primal, with one per
        column. "auto" takes the cheaper. Both give the same model and the same attributes.
    max_iter : the most Newton steps or passes over the rows; by default no limit.
    time_limit : seconds after which iterating stops.
    warm_start : whether to start from the last fit.
    verbose : whether to show a progress bar with the gap.
    n_jobs : threads to use; by default every core.
    device : "cuda" fits on a GPU, and "cpu" does not; by default the fit runs where `X` lies.
    intercept_scaling, random_state : accepted, and without effect.

    Attributes
    ----------
    coef_ : one coefficient per column.
    intercept_ : an array of one number, or 0.0 without an intercept.
    dual_point_ : `a` of each training row, positive above the tube. At the optimum `β = Xᵀa`.
    multipliers_, slack_ : `|a|` and `γ` of each training row.
    certificate_ : the proof of the fit.
    n_iter_ : the iterations taken.
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight 2 counts as that row twice."""
        X, y, _ = self._solve(X, y, sample_weight, svr_builder(self), wants_dual(self))
        residuals = y - self.intercept_ - row_products(X, self.coef_)
        self.slack_ = exported(np.maximum(np.abs(residuals) - self.epsilon, 0.0))
        if self.fit_intercept:
            self.intercept_ = np.array([self.intercept_])
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    @property
    def multipliers_(self) -> Floats:
        return np.abs(self.dual_point_)
