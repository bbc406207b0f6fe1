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
class ElasticNet(LinearRegressor):
    """Least squares with both an L1 and an L2 penalty, certified by a duality gap.

    Minimises `Σ w r² / 2W + alpha · Σ pⱼ (l1_ratio · |βⱼ| + (1 − l1_ratio) · βⱼ²/2)`, where `W` is
    the sum of the weights `w`. The intercept is not penalised.

    Parameters
    ----------
    alpha : the strength of the penalty, at least 0.
    l1_ratio : the L1 penalty's share, from 0 to 1.
    fit_intercept : whether the model has an intercept.
    penalty_factor : `pⱼ` for each column, by default 1. It is not rescaled. 0 leaves a column
        free, and `inf` excludes it. A dict or a Series goes by its labels.
    feature_groups : a label for each column. Columns with the same label enter or leave together:
        their `Σ|βⱼ|` becomes `√size · ‖β‖`. A dict or a Series goes by its labels, and a column
        that it leaves out, or labels `None`, is in no group.
    positive : whether no coefficient may be negative.
    tol : the relative duality gap to reach.
    max_iter : the most passes over the working set of columns; by default no limit.
    time_limit : seconds after which iterating stops.
    warm_start : whether to start from the last fit's `coef_`.
    verbose : whether to show a progress bar with the gap.
    n_jobs : threads to use; by default every core.
    device : "cuda" fits on a GPU, and "cpu" does not; by default the fit runs where `X` lies.
    precompute, copy_X, selection, random_state : these steer only scikit-learn's solver, and have
        no effect. `X` is never modified.

    Attributes
    ----------
    coef_ : one coefficient per column, or a row of them per target. `sparse_coef_` is the same as
        a sparse matrix.
    intercept_ : a number, or one per target.
    certificate_ : the proof of the fit, with a part for each of several targets.
    penalty_factor_ : the factors in the order of the columns.
    feature_groups_ : the number of each column's group, or `None`.
    dual_gap_ : the absolute gap, or one per target.
    n_iter_ : the passes taken, or a list with those of each target.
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
        """Fit one target, or each column of `y` separately. The input is always checked."""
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
        return sparse.csr_matrix(self.coef_)


@public()
class Lasso(ElasticNet):
    """Least squares with an L1 penalty, certified by a duality gap.

    Minimises `Σ w r² / 2W + alpha · Σ pⱼ|βⱼ|`. It is `ElasticNet` with `l1_ratio=1`, and has the
    same parameters and attributes otherwise. The textbook's `Σ r² + λ‖β‖₁` is `alpha = λ / 2n`.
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
