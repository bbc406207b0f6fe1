"""`lasso_path` and `enet_path`: the solutions for many alphas at once, without an intercept."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Certificate
from dualfit.core.devices import device_of
from dualfit.core.workers import Workers
from dualfit.inputs.rows import regression_data
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.elastic_net.multi_task.problem import data_of
from dualfit.models.elastic_net.parameters import (
    alpha_grid,
    by_column,
    checked_penalty,
    given_alphas,
    groups_by_column,
    require_solver_options,
)
from dualfit.models.elastic_net.solvers.path import first_entry
from dualfit.models.elastic_net.solvers.targets import fitted_path
from dualfit.operators.design.fast import fast_design

IF_STALLED = "Standardise the columns of X, or raise alpha or tol."


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = None,
    n_alphas: int = 100,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    feature_groups: Any = None,
    positive: bool = False,
    coef_init: Any = None,
    return_n_iter: bool = False,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    verbose: bool | int = False,
    n_jobs: int | None = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    check_input: bool = True,
    selection: str = "cyclic",
    random_state: Any = None,
) -> tuple[Any, ...]:
    """Solve `ElasticNet(fit_intercept=False)` for each of many alphas, each to the gap `tol`.

    If `y` has several columns, it solves `MultiTaskElasticNet` instead, as scikit-learn's does.

    Parameters
    ----------
    alphas : a list of them, or their number (by default `n_alphas`). A number spaces them evenly
        in the logarithm, from the alpha at which the first coefficient enters to `eps` times that.
    coef_init : coefficients to start from.
    return_n_iter : whether to return the passes taken for each alpha too.
    max_iter : the most passes for each alpha.
    time_limit : seconds for the whole path.
    precompute, Xy, copy_X, check_input, selection, random_state : these steer only
        scikit-learn's solver, and have no effect. The others are as in `ElasticNet`.

    Returns
    -------
    alphas : from largest to smallest.
    coefs : a row for each column of `X`, and a column for each alpha; for a matrix `y`, one such
        table for each target.
    dual_gaps : the absolute duality gap at each alpha.
    n_iters : with `return_n_iter`.
    """
    require_solver_options(precompute, copy_X, selection)
    limits = SimpleNamespace(
        tol=tol, max_iter=max_iter, time_limit=time_limit, verbose=verbose, n_jobs=n_jobs
    )
    with stopping_rule(limits) as rule, Workers(n_jobs, device_of(X)) as workers:
        given = regression_data(BaseEstimator(), X, y, sample_weight, reset=True)
        penalty_factor = by_column(penalty_factor, X, given.X.shape[1])
        labels = groups_by_column(feature_groups, X, given.X.shape[1])
        X, y, weights = given.without_idle_rows()
        targets = y if y.size > len(y) else y.ravel()
        if targets.ndim > 1 and (positive or labels is not None):
            raise ValueError(
                f"{'positive=True' if positive else 'feature_groups'} is not allowed for "
                "multi-output y, whose path is the multi-task one. Compute a path for each column."
            )
        penalty = checked_penalty(l1_ratio, penalty_factor, positive, X.shape[1], labels)
        data = data_of(fast_design(X, weights, False, workers), targets, penalty)
        count = n_alphas if alphas is None else alphas
        grid = given_alphas(count)
        if grid is None:
            grid = alpha_grid(first_entry(data, rule), penalty.l1_ratio, eps, count)
        start = _checked_start(coef_init, (*targets.shape[1:], X.shape[1]))
        path, fits = fitted_path(data, grid, rule, start)

    name = "lasso_path" if l1_ratio == 1 else "enet_path"
    certificates = [fit.certificate(rule.tol) for fit in fits]
    warn_unless_optimal(name, Certificate.combine(certificates), tol, IF_STALLED)
    coefs = path.dense(X.shape[1])
    gaps = np.array([certificate.gap for certificate in certificates])
    result = (
        grid,
        coefs if y.ndim == 1 else coefs.reshape(X.shape[1], -1, len(grid)).swapaxes(0, 1),
        gaps,
    )
    return (*result, [fit.iterations for fit in fits]) if return_n_iter else result


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """`enet_path` with `l1_ratio=1`: it takes the same options, and returns the same."""
    return enet_path(X, y, l1_ratio=1.0, **options)


def _checked_start(coef_init: Any, shape: tuple[int, ...]) -> Floats | None:
    if coef_init is None:
        return None
    start = check_array(coef_init, dtype=np.float64, ensure_2d=False, input_name="coef_init")
    if len(shape) > 1 and start.shape != shape:
        raise ValueError(f"coef_init has the shape {start.shape}, but y and X need {shape}.")
    if len(shape) == 1 and start.size != shape[0]:
        raise ValueError(f"coef_init has {start.size} entries, but X has {shape[0]} columns.")
    return np.asarray(start.reshape(shape).T)
