"""`LinearRegression`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils.validation import check_is_fitted

from dualfit.core.arrays import Floats, Indices, dense
from dualfit.core.devices import chosen_device, rows_at, to_host
from dualfit.core.interruptible import run_interruptibly
from dualfit.core.parameters import keep_parameters, require_flag, require_option
from dualfit.core.spec import public
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.estimator import LinearRegressor
from dualfit.models.base.linear.factors import Factors, require_column_range
from dualfit.models.base.linear.fits import warm_coefficients
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.models.least_squares.estimators.base import IF_STALLED, record
from dualfit.models.least_squares.solvers.dispatch import solve
from dualfit.models.least_squares.solvers.running_factor import RunningFactor
from dualfit.operators.design.fast import fast_design
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import BLOCK_VALUES, MAX_FACTORED_COLUMNS

if TYPE_CHECKING:
    from dualfit.models.least_squares.inference.summary import Summary


# RANSAC has a default `min_samples` only for instances of scikit-learn's class.
@public()
@documented()
class LinearRegression(LinearRegressor, linear_model.LinearRegression):  # type: ignore[misc]
    """Ordinary least squares, with standard errors and a proof of optimality.

    Minimises `Σ w r²`, where `r` is a row's residual and `w` its weight. Where dependent columns
    leave a choice, `coef_` has the least norm. `summary` gives standard errors and tests.

    Parameters
    ----------
    solver : {"auto", "qr", "lsmr"}
        "auto" factors `XᵀX` where that is safe and the data otherwise, and uses the iterative
        method LSMR for sparse data with more than 4000 columns. "qr" always factors the data, and
        "lsmr" iterates, turning to an affordable factor only if it stalls.
    tol : float
        The relative duality gap to reach: the share by which the objective may exceed the best
        possible. A factorisation goes far below it.
    max_iter : int
        The most steps of LSMR, or passes with `positive`. By default there is no limit.
    time_limit : float
        Seconds after which iterating stops. A factorisation always runs to its end.
    warm_start : bool
        Whether an iterative solver starts from the last fit's `coef_`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients, with a row for each column of a two-dimensional `y`.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept of each target.
    certificate_ : Certificate
        The proof of how close to optimal the fit is, with a part for each of several targets.
    aliased_ : ndarray or None
        The columns that the intercept and those to their left determine, to rounding.
    rank_ : int or None
        The rank of the centred, weighted `X`.
    singular_ : ndarray or None
        Its singular values.
    factor_ : object or None
        What `partial_fit` needs of the rows so far. It and the three above are `None` if the
        columns were not factored.
    solver_ : {"direct", "qr", "lsmr", "active_set"}
        The method used.
    n_iter_ : ndarray of shape (n_targets,)
        Its steps for each target; 1 for a factorisation.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 5, 8])
    >>> print(model.coef_.round(2), model.certificate_.status)
    [2.3] optimal
    """

    aliased_: Indices | None
    rank_: int | None
    factor_: tuple[Any, ...] | None

    def __init__(
        self,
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
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one target, or each column of `y`. Rows given earlier are forgotten."""
        self._require_options()
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            X, y, weights = self._fitting_data(X, y, sample_weight).without_idle_rows()
            Y, by_qr, by_lsmr = y.reshape(len(y), -1), self.solver == "qr", self.solver == "lsmr"
            used, width = UsedColumns(None, X.shape[1]), X.shape[1]
            # A factor describes every column, so only a fit that makes none drops the empty ones.
            if by_lsmr or (width > MAX_FACTORED_COLUMNS and not by_qr):
                used = UsedColumns.of(X)
                by_lsmr |= used.indices is not None
            design = fast_design(used.narrowed(X), weights, bool(self.fit_intercept), workers)
            loss = SquaredLoss(Factors(design, by_qr, by_qr, names=used.indices), Y, 0.0)
            start = warm_coefficients(self, used, Y.shape[1])
            fits = solve(loss, rule, self.positive, by_lsmr, start)
            basis = None if by_lsmr or rule.out_of_time else loss.factors.basis(0.0)
            self.factor_ = self.aliased_ = self.rank_ = None
            if basis is not None:
                self._describe(loss)
                # The model keeps no factor that would dwarf sparse data.
                if len(basis) * width <= max(design.stored_values, BLOCK_VALUES):
                    free = solve(loss, rule) if self.positive else fits
                    first_row = dense(to_host(rows_at(X, slice(0, 1))))[0]
                    self.factor_ = tuple(RunningFactor.of(loss, basis, free, first_row))
        record(self, fits, used, y, flat=y.ndim == 1)
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add these rows to those of `fit` and earlier calls, and fit all of them exactly.

        Only a triangular factor is kept, whatever `solver` is, and the certificate comes from it.
        """
        self._require_options()
        first = not hasattr(self, "coef_")
        if not first and self.factor_ is None:
            raise ValueError(
                "partial_fit cannot go on from this fit, which kept no factor of the columns. "
                "Give all the rows to partial_fit of a new model."
            )
        with stopping_rule(self) as rule, Workers(self.n_jobs):
            data = self._training_data(to_host(X), y, sample_weight, first)
            X, y, weights = data.without_idle_rows()
            Y, batch = y.reshape(len(y), -1), PlainDesign(X, weights, centred=False)
            require_column_range(batch)
            if first or self.factor_ is None:
                factor = RunningFactor.before(PlainDesign(X, weights, self.fit_intercept), Y)
            else:
                factor = self._continued(RunningFactor(*self.factor_), Y)
            factor = factor.with_rows(batch, Y)
            loss = factor.loss()
            fits = factor.completed(solve(loss, rule, self.positive), loss)
        self.factor_ = tuple(factor)
        self._describe(loss)
        record(self, fits, UsedColumns(None, factor.width), y, flat=y.ndim == 1)
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        cov_type: str = "classical",
        groups: Any = None,
        *,
        maxlags: int | None = None,
        level: float = 0.95,
    ) -> Summary:
        """Standard errors, tests and influence, from the rows that the model was fitted to.

        Parameters
        ----------
        cov_type : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
            The first assumes independent errors of equal variance. "HC0" to "HC3" allow unequal
            variances, and the last two also allow correlation.
        groups : array-like of shape (n_samples,)
            With "cluster", a label for each row. Rows with the same label may be correlated.
        maxlags : int
            With "HAC", how many rows apart two may be and still be correlated.
        level : float
            The share that intervals cover.

        Returns
        -------
        summary : Summary
            It prints as a table, and `table` is that as a data frame.
        """
        from dualfit.models.least_squares.inference.standard_errors import (
            summarise,  # It imports pandas, which is slow.
        )

        check_is_fitted(self)
        data = self._training_data(to_host(X), y, sample_weight, reset=False)
        return summarise(self, data, cov_type, groups, maxlags, level)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Give bounds for a new observation, by Student's t. They need no training rows.

        They are `summary`'s classical prediction intervals, so a weight is a precision here. They
        are NaN for a row that breaks a dependence among the training columns.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, each of weight 1.
        coverage : float, default=0.9
            The share of new observations that should lie within their bounds.

        Returns
        -------
        lower, upper : ndarray
            The bounds, in the shape of the predictions.
        """
        from dualfit.models.least_squares.inference.intervals import (
            prediction_interval,  # It imports pandas, which is slow.
        )

        check_is_fitted(self)
        return prediction_interval(self, X, coverage)

    @property
    def singular_(self) -> Floats | None:
        """The singular values of the centred, weighted `X`, if its columns were factored."""
        if self.factor_ is None:
            return None
        factor = RunningFactor(*self.factor_)
        count = min(factor.rows, factor.width)
        values = run_interruptibly(
            np.linalg.svd, factor.R[1:, 1 : 1 + factor.width], compute_uv=False
        )
        return np.pad(values, (0, count))[:count]

    def _require_options(self) -> None:
        require_option("solver", self.solver, ("auto", "qr", "lsmr"))
        require_flag("positive", self.positive)
        require_flag("copy_X", self.copy_X)

    def _continued(self, factor: RunningFactor, Y: Floats) -> RunningFactor:
        if Y.shape[1] != len(factor.largest):
            raise ValueError(f"y has {Y.shape[1]} targets, but had {len(factor.largest)} before.")
        if factor.intercept != self.fit_intercept:
            raise ValueError("fit_intercept has changed since the first rows. Start a new model.")
        return factor

    def _describe(self, loss: SquaredLoss) -> None:
        if (basis := loss.factors.basis(0.0)) is not None:
            self.rank_, self.aliased_ = len(basis), basis.dependent
            if len(basis.dependent):
                self.aliased_ = loss.aliases.redundant()
