"""`Lasso` and `ElasticNet`."""

from __future__ import annotations

from typing import Any, Self

from scipy import sparse

from dualfit.core.arrays import Matrix
from dualfit.core.devices import chosen_device
from dualfit.core.parameters import keep_parameters, require_number
from dualfit.core.spec import public
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.estimator import LinearRegressor
from dualfit.models.base.linear.factors import require_column_range
from dualfit.models.base.linear.fits import warm_coefficients
from dualfit.models.elastic_net.parameters import (
    by_column,
    checked_penalty,
    groups_by_column,
    require_solver_options,
)
from dualfit.models.elastic_net.paths import IF_STALLED, enet_path
from dualfit.models.elastic_net.solvers.targets import solve_targets
from dualfit.operators.design.fast import fast_design


@public()
@documented()
class ElasticNet(LinearRegressor):
    """Least squares with an L1 and an L2 penalty, to select among correlated columns.

    Minimises `Σ w r² / 2W + alpha · Σ pⱼ (l1_ratio · |βⱼ| + (1 − l1_ratio) · βⱼ²/2)`. Here `r` is a
    row's residual, `w` its weight, `W` the sum of the weights, `β` is `coef_` and `p` is
    `penalty_factor`. The intercept is not penalised.

    Parameters
    ----------
    alpha : float
        The strength of the penalty, at least 0. A larger value leaves fewer columns in the model.
    l1_ratio : float
        The L1 penalty's share, from 0 (ridge regression) to 1 (the lasso).
    feature_groups : array-like, dict or Series
        A label for each column. Columns with the same label enter or leave together: their `Σ|βⱼ|`
        becomes `√size · ‖β‖`. A dict or a Series goes by the columns' names, and a column that it
        leaves out, or labels `None`, is in no group.
    max_iter : int
        The most passes over the columns in use. By default there is no limit.
    warm_start : bool
        Whether to start from the last fit's `coef_`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients. A column that is left out has exactly 0.
    sparse_coef_ : sparse matrix
        The same as `coef_`.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept of each target.
    certificate_ : Certificate
        The proof of how close to optimal the fit is, with a part for each of several targets.
    penalty_factor_ : ndarray of shape (n_features,)
        The factors in the order of the columns.
    feature_groups_ : ndarray of shape (n_features,) or None
        The number of each column's group.
    dual_gap_ : float or ndarray of shape (n_targets,)
        The most by which the objective can exceed its optimum.
    n_iter_ : int or list of int
        The passes taken for each target.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import ElasticNet
    >>> model = ElasticNet(alpha=0.1).fit([[0, 1], [1, 0], [2, 1]], [1, 3, 5])
    >>> print(model.coef_.round(2).tolist(), model.certificate_.status)
    [1.79, 0.0] optimal
    """

    path = staticmethod(enet_path)
    feature_groups: Any = None  # For pickles older than the parameter.

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit one target, or each column of `y` separately."""
        alpha = require_number("alpha", self.alpha, at_least=0)
        require_solver_options(self.precompute, self.copy_X, self.selection)
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            given = self._fitting_data(X, y, sample_weight)
            factors = by_column(self.penalty_factor, X, given.X.shape[1])
            labels = groups_by_column(self.feature_groups, X, given.X.shape[1])
            X, y, weights = given.without_idle_rows()
            penalty = checked_penalty(self.l1_ratio, factors, self.positive, X.shape[1], labels)
            Y, used = y.reshape(len(y), -1), UsedColumns.of(X)
            design = fast_design(used.narrowed(X), weights, bool(self.fit_intercept), workers)
            require_column_range(design, used.indices)
            starts = warm_coefficients(self, used, Y.shape[1])
            fits = solve_targets(design, Y, penalty.on(used.indices), alpha, rule, starts)

        one = 0 if Y.shape[1] == 1 else slice(None)
        self.coef_ = used.widened(fits.coef.T[one].copy())
        self.intercept_ = fits.intercept if y.ndim > 1 and self.fit_intercept else fits.intercept[0]
        self.certificate_, self.penalty_factor_ = fits.certificate(rule.tol), penalty.factors
        self.feature_groups_ = labels
        self.dual_gap_, self.n_iter_ = fits.bounds.gap[one], fits.iterations.tolist()[one]
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    @property
    def sparse_coef_(self) -> Matrix:
        """The coefficients as a sparse matrix."""
        return sparse.csr_matrix(self.coef_)


@public()
@documented()
class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which selects columns by setting coefficients to 0.

    Minimises `Σ w r² / 2W + alpha · Σ pⱼ|βⱼ|`. Here `r` is a row's residual, `w` its weight, `W`
    the sum of the weights, `β` is `coef_` and `p` is `penalty_factor`. The intercept is not
    penalised. The textbook's `Σ r² + λ‖β‖₁` is `alpha = λ / 2n`, and the elastic net with
    `l1_ratio=1` is the same model.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, certificate_, penalty_factor_, feature_groups_, dual_gap_
    n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import Lasso
    >>> model = Lasso(alpha=0.2).fit([[0, 1], [1, 0], [2, 1]], [1, 3, 5])
    >>> print(model.coef_.round(2).tolist(), model.certificate_.status)
    [1.7, 0.0] optimal
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, {**locals(), "l1_ratio": 1.0})
