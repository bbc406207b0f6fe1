"""`MultiTaskLasso` and `MultiTaskElasticNet`."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.parameters import keep_parameters, require_number
from dualfit.core.spec import public
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.estimator import LinearRegressor
from dualfit.models.base.linear.factors import require_column_range
from dualfit.models.base.linear.fits import warm_coefficients
from dualfit.models.elastic_net.multi_task.problem import MultiTaskData
from dualfit.models.elastic_net.parameters import checked_penalty, require_solver_options
from dualfit.models.elastic_net.paths import IF_STALLED, enet_path
from dualfit.models.elastic_net.solvers.targets import fitted_path
from dualfit.operators.design.fast import fast_design


class TakesTasks:
    """For an estimator whose `y` is always a matrix."""

    _several_targets: ClassVar[bool] = True
    _single_task: ClassVar[str]

    def _require_tasks(self, y: Floats) -> None:
        if y.ndim == 1:
            raise ValueError(
                f"y needs a column for each task. For mono-task outputs, use {self._single_task}."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.single_output = False
        return tags


@public()
@documented()
class MultiTaskElasticNet(TakesTasks, LinearRegressor):
    """An elastic net for several targets that all use the same columns, certified by a duality gap.

    Minimises `Σ w ‖r‖² / 2W + alpha · Σ (l1_ratio · ‖Bⱼ‖ + (1 − l1_ratio) · ‖Bⱼ‖²/2)`, where `r`
    holds a row's residuals for all targets, `Bⱼ` is `coef_[:, j]`, and `W` is the sum of the
    weights `w`. The intercepts are not penalised.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty, at least 0.
    l1_ratio : float, default=0.5
        The share of the penalty that drops columns, from 0 to 1.
    fit_intercept : bool, default=True
        Whether each target has an intercept.
    max_iter : int, optional
        The most passes over the working set of columns; by default no limit.
    warm_start : bool, default=False
        Whether to start from the last fit's `coef_`.

    Attributes
    ----------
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
    eps_ : float
        The absolute gap that `tol` allows.
    sparse_coef_ : sparse matrix
        The same as `coef_`.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import MultiTaskElasticNet
    >>> X, Y = [[0, 1], [1, 0], [2, 1]], [[0, 1], [1, 3], [2, 5]]
    >>> MultiTaskElasticNet(alpha=0.1).fit(X, Y).coef_.round(2).tolist()
    [[0.9, 0.0], [1.8, 0.0]]
    """

    path, _single_task = staticmethod(enet_path), "ElasticNet"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit all columns of `y` together."""
        alpha = require_number("alpha", self.alpha, at_least=0)
        require_solver_options(False, self.copy_X, self.selection)
        with stopping_rule(self) as rule, Workers(self.n_jobs) as workers:
            X, Y, weights = self._training_data(X, y, sample_weight).without_idle_rows()
            self._require_tasks(Y)
            used = UsedColumns.of(X)
            design = fast_design(used.narrowed(X), weights, bool(self.fit_intercept), workers)
            require_column_range(design, used.indices)
            penalty = checked_penalty(self.l1_ratio, None, False, design.shape[1])
            data, start = MultiTaskData(design, Y, penalty), warm_coefficients(self, used, len(Y.T))
            path, (fit,) = fitted_path(data, np.array([alpha]), rule, start)

        # In any other order, a product with sparse rows would copy it.
        self.coef_ = np.asfortranarray(used.widened(path.dense(design.shape[1]).T[0]))
        self.intercept_ = path.intercepts[0] if self.fit_intercept else 0.0
        self.certificate_, self.n_iter_ = fit.certificate(rule.tol), fit.iterations
        self.dual_gap_, self.eps_ = fit.bounds.gap, self.tol * fit.bounds.primal
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    @property
    def sparse_coef_(self) -> Matrix:
        """The coefficients as a sparse matrix."""
        return sparse.csr_matrix(self.coef_)


@public()
@documented()
class MultiTaskLasso(MultiTaskElasticNet):
    """A lasso for several targets that all use the same columns.

    Minimises `Σ w ‖r‖² / 2W + alpha · Σ ‖Bⱼ‖`, where `r` holds a row's residuals for all targets,
    `Bⱼ` is `coef_[:, j]`, and `W` is the sum of the weights `w`. That is the multi-task elastic net
    with `l1_ratio=1`.

    Attributes
    ----------
    coef_, intercept_, certificate_, dual_gap_, n_iter_, eps_, sparse_coef_
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import MultiTaskLasso
    >>> X, Y = [[0, 1], [1, 0], [2, 1]], [[0, 1], [1, 3], [2, 5]]
    >>> MultiTaskLasso(alpha=0.1).fit(X, Y).coef_.round(2).tolist()
    [[0.93, 0.0], [1.87, 0.0]]
    """

    _single_task = "Lasso"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        keep_parameters(self, {**locals(), "l1_ratio": 1.0})
