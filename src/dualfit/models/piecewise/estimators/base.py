"""The fit that `LinearSVR` and `QuantileRegressor` share."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.devices import chosen_device
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.inputs.rows import RegressionData
from dualfit.models.base.fitting import stopping_rule
from dualfit.models.base.linear.estimator import LinearRegressor
from dualfit.models.piecewise.parameters import Builder
from dualfit.models.piecewise.solvers.dispatch import solve_piecewise
from dualfit.models.piecewise.solvers.iterate import PrimalDual
from dualfit.operators.dask import beside, exported, rowwise
from dualfit.operators.design.fast import fast_design

IF_STALLED = "Standardise the columns of X, lower C, or raise tol."


def per_row(values: Floats, kept: Indices, weights: Floats) -> Any:
    """The `kept` rows' values, with zeros at the other `weights`. In Dask's array, if sharded."""
    return exported(rowwise(_scattered, weights, kept, values))


def _scattered(weights: Floats, kept: Indices, values: Floats) -> Floats:
    scattered = np.zeros(len(weights))
    scattered[kept] = values
    return scattered


def earlier_values(values: Any, weights: Floats, kept: Indices) -> Floats:
    """What the last fit found for the `kept` rows, or zeros if it had other rows."""
    same = np.shape(values) == weights.shape
    found: Floats = beside(weights, values, "The last fit") if same else np.zeros_like(weights)
    return found[kept]


class PiecewiseRegressor(LinearRegressor):
    _several_targets = False

    dual_point_: Floats

    def _solve(
        self, X: Any, y: Any, sample_weight: Any, build: Builder, dual: bool | None = None
    ) -> RegressionData:
        """Set the common attributes, and return the checked data."""
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            data = self._fitting_data(X, y, sample_weight)
            kept = np.flatnonzero(data.weights)
            X, y, weights = data.without_idle_rows()
            used = UsedColumns.of(X)
            design = fast_design(used.narrowed(X), weights, bool(self.fit_intercept), workers)
            problem = build(design, y)
            start = None
            if self.warm_start and hasattr(self, "coef_") and self.coef_.shape == X.shape[1:]:
                a = earlier_values(self.dual_point_, data.weights, kept)
                intercept = float(np.sum(self.intercept_)) if self.fit_intercept else 0.0
                start = PrimalDual(used.taken(self.coef_), intercept, a).or_origin(problem)
            fit = solve_piecewise(problem, rule, start, dual)
        coef, self.intercept_, a = fit.point
        self.coef_ = used.widened(coef)
        self.dual_point_ = per_row(a, kept, data.weights)
        self.certificate_, self.n_iter_ = fit.certificate(rule.tol), fit.iterations
        return data
