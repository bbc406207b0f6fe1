"""`glm_path`: a generalised linear model for many strengths of its penalty."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualfit.core.arrays import Floats, Indices
from dualfit.core.certificate import Certificate, Status
from dualfit.core.devices import device_of
from dualfit.core.parameters import require_number, require_option
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.factors import require_column_range
from dualfit.models.elastic_net.parameters import (
    alpha_grid,
    by_column,
    given_alphas,
    groups_by_column,
)
from dualfit.models.glm.estimators.logistic import LogisticRegression
from dualfit.models.glm.estimators.regressors import GammaRegressor, PoissonRegressor
from dualfit.models.glm.losses import Multinomial
from dualfit.models.glm.parameters import GLMData, checked_offset, glm_penalty
from dualfit.models.glm.problem import GLMProblem
from dualfit.models.glm.solvers.path import GLMPath, NullModel, solve_glm_path
from dualfit.operators.design.fast import fast_design
from dualfit.operators.design.protocol import Design

IF_STALLED = "Standardise the columns of X, or raise alpha or tol."

_MODELS = {
    "binomial": LogisticRegression,
    "multinomial": LogisticRegression,
    "poisson": PoissonRegressor,
    "gamma": GammaRegressor,
}
# No ridge penalty makes every coefficient 0. As in glmnet, its grid is that of this `l1_ratio`.
_LEAST_RATIO = 1e-3


@documented()
def glm_path(
    X: Any,
    y: Any,
    *,
    family: str,
    l1_ratio: float = 1.0,
    alphas: Any = 100,
    eps: float | None = None,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    feature_groups: Any = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    verbose: bool | int = False,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Fit a logistic, Poisson or Gamma regression for each of many alphas, each to the gap `tol`.

    Minimises `Σ w·deviance / 2Σw + α(ρ‖β‖₁ + (1 − ρ)‖β‖²/2)`, where `ρ` is `l1_ratio`. That is
    glmnet's problem with `standardize=FALSE`: `alphas` are its lambdas, and `l1_ratio` its alpha.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their classes, counts or amounts.
    family : {"binomial", "multinomial", "poisson", "gamma"}
        The loss. The last two have the log link. For squared errors, use `enet_path`.
    l1_ratio : float, default=1.0
        1 is the lasso's penalty, 0 the ridge, and values between mix them.
    alphas : int or array-like, default=100
        A list, or their number. A number spaces them evenly in the logarithm, from the alpha at
        which the first coefficient enters down to `eps` times that.
    eps : float, optional
        By default 0.01 with fewer rows than columns, and otherwise 0.0001.
    sample_weight : array-like of shape (n_samples,), optional
        A row of weight 2 counts as that row twice.
    offset : array-like of shape (n_samples,) or (n_samples, n_classes), optional
        A known part of the linear predictor, such as `log(exposure)`.
    feature_groups : array-like, dict or Series, optional
        A label for each column. Columns with the same label enter together, for all classes.
    tol : float, default=1e-6
        The relative duality gap to reach at each alpha.
    max_iter : int, optional
        The most Newton steps for each alpha.
    time_limit : float, optional
        Seconds for the whole path.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        From largest to smallest.
    coefs : ndarray of shape (n_features, n_alphas) or (n_classes, n_features, n_alphas)
        Classes are in sorted order. "binomial" gives the log odds of the second.
    intercepts : ndarray of shape (n_alphas,) or (n_classes, n_alphas)
        The intercepts.
    dual_gaps : ndarray of shape (n_alphas,)
        The most by which each objective can exceed its optimum.

    Examples
    --------
    >>> from dualfit import glm_path
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [0, 1, 4, 7]
    >>> alphas, coefs, intercepts, gaps = glm_path(X, y, family="poisson", alphas=[3, 1])
    >>> (coefs != 0).tolist()
    [[False, True], [False, False]]
    """
    if isinstance(family, str) and family == "gaussian":
        raise ValueError("For family='gaussian', use lasso_path or enet_path.")
    require_option("family", family, tuple(_MODELS))
    limits = {"tol": tol, "max_iter": max_iter, "time_limit": time_limit, "n_jobs": n_jobs}
    model = _MODELS[family](fit_intercept=fit_intercept, verbose=verbose, **limits)
    with stopping_rule(model) as rule, Workers(n_jobs, device_of(X)) as workers:
        several = family == "multinomial"
        data = GLMData.of(model, X, y, sample_weight, None if several else offset, True)
        count = 0 if data.classes is None else len(data.classes.names)
        if family == "binomial" and count > 2:
            raise ValueError(f"y has {count} classes, so it needs family='multinomial'.")
        if several:
            data = data._replace(offset=checked_offset(offset, data.X, (count,)))
        data, width = data.without_idle_rows(), data.X.shape[1]
        loss = Multinomial(data.y, count) if several else data.loss(model)
        factors, groups = (
            by_column(penalty_factor, X, width),
            groups_by_column(feature_groups, X, width),
        )
        penalty = glm_penalty(l1_ratio, factors, groups, width, loss)
        design, used = used_design(data, bool(fit_intercept), workers)
        null = NullModel.of(
            GLMProblem(design, loss, 1.0, penalty.on(used.indices), data.offset), rule
        )
        if (grid := given_alphas(alphas)) is None:
            ratio, eps = max(penalty.l1_ratio, _LEAST_RATIO), checked_eps(eps, data.X.shape)
            grid = alpha_grid(null.first_entry(), ratio, eps, alphas)
        path = solve_glm_path(null, grid, rule)

    certificate = Certificate.combine(path.certificates)
    if certificate.status is Status.SEPARATED:
        warnings.warn(
            "glm_path ended with status 'separated': unpenalised columns can predict some rows "
            f"perfectly, so no best fit exists. Fit a {type(model).__name__} to see which columns.",
            ConvergenceWarning,
            stacklevel=2,
        )
    else:
        warn_unless_optimal("glm_path", certificate, tol, IF_STALLED)
    # Fresh zeros take no memory until they are written, which spares a wide path most of it.
    coefs = np.zeros((*loss.outputs, width, len(grid)))
    coefs[..., original_columns(path, used), :] = path.coefs.T + 0.0
    gaps = np.array([each.gap for each in path.certificates])
    return grid, coefs, np.ascontiguousarray(path.intercepts.T), gaps


def used_design(data: GLMData, centred: bool, workers: Workers) -> tuple[Design, UsedColumns]:
    """Without the empty columns of sparse data."""
    used = UsedColumns.of(data.X)
    design = fast_design(used.narrowed(data.X), data.weights, centred, workers)
    require_column_range(design, used.indices)
    return design, used


def original_columns(path: GLMPath, used: UsedColumns) -> Indices:
    return path.columns if used.indices is None else used.indices[path.columns]


def checked_eps(eps: Any, shape: tuple[int, int]) -> float:
    """glmnet's default: with few rows, the smallest penalties only interpolate."""
    if eps is None:
        return 1e-2 if shape[0] < shape[1] else 1e-4
    return require_number("eps", eps, above=0, at_most=1)
