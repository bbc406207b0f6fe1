"""`MultiTaskLassoCV` and `MultiTaskElasticNetCV`."""

from __future__ import annotations

from typing import Any

from dualfit.core.parameters import keep_parameters
from dualfit.core.spec import public
from dualfit.models.base.docstrings import documented
from dualfit.models.elastic_net.cv import PathSearch
from dualfit.models.elastic_net.multi_task.estimators import TakesTasks
from dualfit.models.elastic_net.paths import enet_path, lasso_path
from dualfit.selection.folds import Sample


class _TaskSearch(TakesTasks, PathSearch):
    # What the search reads, but these classes do not take.
    penalty_factor, positive, precompute = None, False, "auto"

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        sample = super()._sample(X, y, sample_weight)
        self._require_tasks(sample.y)
        return sample


@public()
@documented()
class MultiTaskLassoCV(_TaskSearch):
    """`MultiTaskLasso` with `alpha` chosen by cross-validation along its path.

    Parameters
    ----------
    eps : float, default=1e-3
        The smallest alpha of an automatic grid, as a share of the largest.
    alphas : int or list of float, default=100
        The alphas, or their number. A number spaces them evenly in the logarithm, down from the
        alpha at which the first column enters.
    n_alphas : int, default=100
        Their number, if `alphas` is `None` or left at its default.
    scoring : str or callable, optional
        As in scikit-learn; by default the mean squared error over all targets.
    rule : {"best", "one_se"}, default="best"
        `"one_se"` takes the largest alpha within one standard error of the best.
    fit_intercept : bool, default=True
        Whether each target has an intercept.
    max_iter : int, optional
        The most passes over the working set of columns, for each alpha; by default no limit.

    Attributes
    ----------
    alpha_, best_score_ : float
        The choice, and its mean score over the folds.
    best_params_ : dict
        The choice by name.
    alphas_ : ndarray of shape (n_alphas,)
        The grid.
    mse_path_, score_path_ : ndarray of shape (n_alphas, n_folds)
        The held-out error and score.
    preprocessor_ : transformer or None
        The clone fitted to all rows.
    coef_ : ndarray of shape (n_targets, n_features)
        The coefficients. A column is 0 for all targets or, as a rule, for none.
    intercept_ : ndarray of shape (n_targets,)
        The intercepts, or 0.0 without them.
    certificate_ : Certificate
        The proof of the fit to all rows and targets.
    dual_gap_ : float
        Its absolute gap.
    n_iter_ : int
        The passes taken.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import MultiTaskLassoCV
    >>> X = np.random.default_rng(0).normal(size=(40, 5))
    >>> MultiTaskLassoCV(alphas=[0.01, 1]).fit(X, X[:, :2]).alpha_
    0.01
    """

    path, _single_task = staticmethod(lasso_path), "LassoCV"

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        n_alphas: int = 100,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        preprocessor: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        keep_parameters(self, locals())


@public()
@documented()
class MultiTaskElasticNetCV(_TaskSearch):
    """`MultiTaskElasticNet` with `alpha` and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
        The values to try. With a list, `mse_path_`, `score_path_` and an automatic `alphas_` gain
        a first axis.
    eps : float, default=1e-3
        The smallest alpha of an automatic grid, as a share of the largest.
    alphas : int or list of float, default=100
        The alphas, or their number. A number spaces them evenly in the logarithm, down from the
        alpha at which the first column enters.
    n_alphas : int, default=100
        Their number, if `alphas` is `None` or left at its default.
    scoring : str or callable, optional
        As in scikit-learn; by default the mean squared error over all targets.
    rule : {"best", "one_se"}, default="best"
        `"one_se"` takes the largest alpha within one standard error of the best.
    fit_intercept : bool, default=True
        Whether each target has an intercept.
    max_iter : int, optional
        The most passes over the working set of columns, for each alpha; by default no limit.

    Attributes
    ----------
    alpha_, best_score_ : float
        The choice, and its mean score over the folds.
    l1_ratio_ : float
        The chosen one.
    best_params_ : dict
        The choice by name.
    alphas_ : ndarray of shape (n_alphas,)
        The grid.
    mse_path_, score_path_ : ndarray of shape (n_alphas, n_folds)
        The held-out error and score.
    preprocessor_ : transformer or None
        The clone fitted to all rows.
    coef_ : ndarray of shape (n_targets, n_features)
        The coefficients. A column is 0 for all targets or, as a rule, for none.
    intercept_ : ndarray of shape (n_targets,)
        The intercepts, or 0.0 without them.
    certificate_ : Certificate
        The proof of the fit to all rows and targets.
    dual_gap_ : float
        Its absolute gap.
    n_iter_ : int
        The passes taken.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import MultiTaskElasticNetCV
    >>> X = np.random.default_rng(0).normal(size=(40, 5))
    >>> MultiTaskElasticNetCV(l1_ratio=[0.1, 0.9], alphas=5).fit(X, X[:, :2]).l1_ratio_
    0.9
    """

    path, _single_task = staticmethod(enet_path), "ElasticNetCV"

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        n_alphas: int = 100,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        preprocessor: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        keep_parameters(self, locals())
