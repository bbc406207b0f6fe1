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
from dualfit.models.base.docstrings import documented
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


@documented()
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
    """Fit an elastic net without an intercept for each of many alphas, each to the gap `tol`.

    Minimises `Σ w r² / 2W + alpha · Σ pⱼ (l1_ratio · |βⱼ| + (1 − l1_ratio) · βⱼ²/2)`, where `r` is
    a row's residual, `W` the sum of the weights `w`, and `p` is `penalty_factor`. If `y` has
    several columns, they all use the same columns of `X`, as in scikit-learn's function.

    Parameters
    ----------
    l1_ratio : float
        The L1 penalty's share, from 0 (ridge regression) to 1 (the lasso).
    eps : float
        The smallest alpha of an automatic grid, as a share of the largest.
    alphas : int or array-like
        The alphas, or their number (by default `n_alphas`). A number spaces them evenly in the
        logarithm, from the alpha at which the first coefficient enters to `eps` times that.
    n_alphas : int
        Their number, if `alphas` is `None`.
    feature_groups : array-like, dict or Series
        A label for each column. Columns with the same label enter or leave together.
    coef_init : array-like of shape (n_features,) or (n_targets, n_features)
        Coefficients to start from.
    return_n_iter : bool
        Whether to return the passes taken for each alpha too.
    max_iter : int
        The most passes for each alpha. By default there is no limit.
    time_limit : float
        Seconds for the whole path.
    Xy : array-like
        Accepted, and without effect: it steers only scikit-learn's solver.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        From largest to smallest.
    coefs : ndarray of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
        The coefficients at each alpha.
    dual_gaps : ndarray of shape (n_alphas,)
        The most by which each objective can exceed its optimum.
    n_iters : list of int
        The passes for each alpha. Only with `return_n_iter`.

    Examples
    --------
    >>> from dualfit import enet_path
    >>> alphas, coefs, gaps = enet_path([[1, 0], [0, 1]], [4, 1], alphas=[2, 0.5])
    >>> coefs.round(2).tolist()
    [[0.67, 2.33], [0.0, 0.33]]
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


@documented(enet_path)
def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """Fit a lasso without an intercept for each of many alphas, each to the gap `tol`.

    Minimises `Σ w r² / 2W + alpha · Σ pⱼ|βⱼ|`, where `r` is a row's residual, `W` the sum of the
    weights `w`, and `p` is `penalty_factor`. If `y` has several columns, they all use the same
    columns of `X`, as in scikit-learn's function.

    Parameters
    ----------
    options : dict
        `alphas` is a list, or their number (by default `n_alphas=100`). A number spaces them evenly
        in the logarithm, from the alpha at which the first coefficient enters to `eps=0.001` times
        that. `sample_weight` weighs the rows, `penalty_factor` scales each column's penalty, and
        columns with the same label in `feature_groups` enter together. `positive=True` forbids
        negative coefficients, `coef_init` gives some to start from, and `return_n_iter=True` adds
        `n_iters`. Each alpha is fitted to the relative duality gap `tol=1e-6` in at most `max_iter`
        passes, and the whole path in `time_limit` seconds on `n_jobs` threads. `verbose=True` shows
        progress. `precompute`, `Xy`, `copy_X`, `check_input`, `selection` and `random_state` are
        accepted, and without effect.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        From largest to smallest.
    coefs, dual_gaps, n_iters

    Examples
    --------
    >>> from dualfit import lasso_path
    >>> alphas, coefs, gaps = lasso_path([[1, 0], [0, 1]], [4, 1], alphas=[1, 0.25])
    >>> coefs.round(2).tolist()
    [[2.0, 3.5], [0.0, 0.5]]
    """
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
