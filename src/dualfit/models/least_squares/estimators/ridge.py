"""`Ridge`."""

from __future__ import annotations

from typing import Any, Self

from dualfit.core.devices import chosen_device
from dualfit.core.parameters import keep_parameters, require_flag, require_option
from dualfit.core.spec import public
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.estimator import LinearRegressor
from dualfit.models.base.linear.factors import Factors
from dualfit.models.base.linear.fits import warm_coefficients
from dualfit.models.least_squares.estimators.base import (
    IF_STALLED,
    fit_each_alpha,
    record,
)
from dualfit.models.least_squares.parameters import alpha_for_each
from dualfit.operators.design.fast import fast_design

_SOLVERS = ("auto", "qr", "lsmr", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


@public()
@documented()
class Ridge(LinearRegressor):
    """Least squares with an L2 penalty, which shrinks the coefficients towards 0.

    Minimises `Σ w r² + alpha · ‖β‖²`, where `r` is a row's residual, `w` its weight and `β` is
    `coef_`. The intercept is not penalised.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,)
        The strength of the penalty, at least 0; or one for each target.
    solver : str
        "auto" factors `XᵀX` or `XXᵀ`, whichever is smaller, and uses the iterative method LSMR if
        both are too large. Large sparse data get conjugate gradients first. "qr" always factors the
        data, and "lsmr" iterates, turning to an affordable factor only if it stalls. scikit-learn's
        other names mean "auto".
    tol : float
        The relative duality gap to reach: the share by which the objective may exceed the best
        possible. A factorisation goes far below it.
    max_iter : int
        The most steps of an iterative solver, or passes with `positive`. By default there is no
        limit.
    time_limit : float
        Seconds after which iterating stops. A factorisation always runs to its end.
    warm_start : bool
        Whether an iterative solver starts from the last fit's `coef_`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients, with a row for each of several targets.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept of each target.
    certificate_ : Certificate
        The proof of how close to optimal the fit is, with a part for each of several targets.
    solver_ : {"direct", "qr", "lsmr", "cg", "active_set"}
        The method used.
    n_iter_ : ndarray of shape (n_targets,)
        Its steps for each target; 1 for a factorisation.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import Ridge
    >>> model = Ridge(alpha=0.5).fit([[0], [1], [2]], [1, 3, 5])
    >>> print(model.coef_.round(2), model.certificate_.status)
    [1.6] optimal
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        copy_X: bool = True,
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one target, or each column of `y`."""
        fit_ridge(self, X, y, sample_weight)
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self


def fit_ridge(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Fit the targets that `model._fitting_data` gives, and set the attributes."""
    require_option("solver", model.solver, _SOLVERS)
    require_flag("positive", model.positive)
    require_flag("copy_X", model.copy_X)
    with stopping_rule(model) as rule, Workers(model.n_jobs, chosen_device(model, X)) as workers:
        X, y, weights = model._fitting_data(X, y, sample_weight).without_idle_rows()
        Y, by_qr = y.reshape(len(y), -1), model.solver == "qr"
        alphas = alpha_for_each(model.alpha, Y.shape[1])
        used = UsedColumns.of(X)
        design = fast_design(used.narrowed(X), weights, bool(model.fit_intercept), workers)
        start = warm_coefficients(model, used, Y.shape[1])
        factors, by_lsmr = (
            Factors(design, by_qr, by_qr, names=used.indices),
            model.solver == "lsmr",
        )
        fits = fit_each_alpha(factors, Y, alphas, rule, model.positive, by_lsmr, start)
    record(model, fits, used, y, flat=Y.shape[1] == 1)
