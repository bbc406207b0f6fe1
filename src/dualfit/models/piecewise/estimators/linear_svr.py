"""`LinearSVR`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.parameters import keep_parameters
from dualfit.core.spec import public
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import warn_unless_optimal
from dualfit.models.piecewise.estimators.base import IF_STALLED, PiecewiseRegressor
from dualfit.models.piecewise.parameters import svr_builder, wants_dual
from dualfit.operators.dask import exported
from dualfit.operators.design.fast import row_products


@public()
@documented()
class LinearSVR(PiecewiseRegressor):
    """Linear support vector regression, which ignores errors below `epsilon`.

    Minimises `½‖β‖² + Σ C wᵢ γᵢ`, or with `γᵢ²` for the squared loss. Here `wᵢ` is a row's weight,
    and the slack `γᵢ = max(0, |yᵢ − βᵀxᵢ − b| − epsilon)` is its error beyond `epsilon`. The
    intercept is not penalised.

    Parameters
    ----------
    epsilon : float
        The size of residual that costs nothing.
    C : float
        The cost of slack: a smaller value regularises more.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}
        Whether the slack is squared.
    dual : "auto" or bool
        Whether to solve for one unknown per row (the dual program), or one per column (the primal).
        "auto" takes the cheaper. Both give the same model and the same attributes.
    max_iter : int
        The most Newton steps or passes over the rows. By default there is no limit.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : ndarray of shape (1,) or float
        The intercept, or 0.0 without one.
    dual_point_ : ndarray of shape (n_samples,)
        Each training row's share `a` in the coefficients: at the optimum `β = Xᵀa`. It is positive
        for a row that lies `epsilon` or more above the fit.
    multipliers_, slack_ : ndarray of shape (n_samples,)
        `|a|` and `γ` of each training row.
    certificate_
    n_iter_ : int
        The iterations taken.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import LinearSVR
    >>> model = LinearSVR(C=10).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> print(model.predict([[4]]).round(1), model.certificate_.status)
    [9.] optimal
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
        """The size of each training row's entry in `dual_point_`."""
        return np.abs(self.dual_point_)
