"""The elastic nets that differ only in `α`: their data, residuals and intercepts."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, Mask, dot
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.arithmetic import PreciseArithmetic
from dualfit.models.base.linear.factors import require_column_range
from dualfit.models.base.linear.intercepts import nudged
from dualfit.models.base.linear.projection import Projection
from dualfit.models.base.targets import centred, exact_residual, require_target_range
from dualfit.models.elastic_net.penalty import Models, Penalty
from dualfit.operators.design.protocol import Design


def holds_intercepts(
    coefs: Floats, means: Floats, y_mean: Floats | float, objectives: Floats | float
) -> Mask:
    """For each row of `coefs`, whether the rounding of `ȳ − μᵀβ` is lost in its objective's."""
    errors = (len(means) + 4) * EPS * (np.abs(y_mean) + np.abs(coefs) @ np.abs(means))
    return np.asarray(errors * errors <= EPS * objectives)


class ElasticNetData:
    """One target's. Several `tasks` are stacked into one, and each sees `task_design`."""

    tasks = 1

    def __init__(self, design: Design, y: Floats, penalty: Penalty) -> None:
        require_column_range(design)
        require_target_range(y)
        self.design, self.penalty, self.targets = design, penalty, y
        self.task_design = design
        self.total_weight = total = float(design.weights.sum())
        self.normalized_weights: Floats = design.weights / total
        self.y, self.y_mean = centred(y, design.weights) if design.centred else (y, 0.0)
        # The loss's curvature along each column is the square of this.
        self.column_rms: Floats = design.norms / math.sqrt(total)
        self.y_rms = math.sqrt(dot(self.normalized_weights * self.y, self.y))
        deviation = self.y_rms if design.centred else None
        self.exact_below = exact_residual(y, design.weights, deviation) ** 2 / 2
        self._projections: dict[bytes, Projection] = {}

    @cached_property
    def slope(self) -> Floats:
        """The gradient at `β = 0`."""
        return self.gradient(self.y)

    def free_columns(self, alpha: float) -> Indices:
        return self.penalty.free if alpha > 0 else self.penalty.allowed

    def gradient(self, residuals: Floats, columns: Indices | None = None) -> Floats:
        """`Zᵀwr/W`, the loss's direction of steepest descent."""
        return self.design.adjoint(self.normalized_weights * residuals, columns)

    def residuals(self, coef: Floats) -> Floats:
        """`r` at the best intercept."""
        support = np.flatnonzero(coef)
        return self.residuals_of(Models(np.zeros(1), support, coef[None, support]))[:, 0]

    def residuals_of(self, models: Models) -> Floats:
        """The same, with a column for each model."""
        (used,) = np.nonzero(models.coefs.any(axis=0))
        if 2 * len(used) > self.design.shape[1]:  # Gathering most columns costs more than it saves.
            coefs = np.zeros((self.design.shape[1], len(models.alphas)))
            coefs[models.columns] = -models.coefs.T
            r = self.design.product(coefs)
        elif len(used):
            r = self.design.product(-models.coefs.T[used], models.columns[used])
        else:
            r = np.zeros_like(self.y)[:, None] + np.zeros(len(models.alphas))
        r += self.y[:, None]
        if self.design.centred:
            r -= self.normalized_weights @ r
        return r

    def precise_loss(self, model: Models) -> float:
        """One model's `Σ w r² / 2W`, from residuals with twice the digits."""
        coef = np.zeros((self.design.shape[1], 1))
        coef[model.columns] = model.coefs.T
        y = DoubleDouble.of(self.targets[:, None])
        r, _ = PreciseArithmetic(self.design).subtract(y, DoubleDouble.of(coef))
        return dot(self.normalized_weights, r.high[:, 0] ** 2) / 2

    def intercepts(self, models: Models, objectives: Floats | float) -> DoubleDouble:
        """The best intercept for each model. `low` is what storing it in float64 loses.

        Where that loss could show in the `objectives`, it is found with twice the digits.
        """
        _, columns, coefs = models
        if not self.design.centred:
            return DoubleDouble.of(np.zeros(len(coefs)))
        means = self.design.means[columns]
        if holds_intercepts(coefs, means, self.y_mean, objectives).all():
            return DoubleDouble.of(self.y_mean - coefs @ means)
        y_mean, (high, low) = self._precise_means
        if not len(columns):
            return y_mean.plus(np.zeros(len(coefs)))
        return y_mean.minus(DoubleDouble(high[columns], low[columns]).times(coefs.T).total())

    def nudged(self, model: Models, objective: float) -> Models:
        """One model, moved a little so that float64 holds its intercept better."""
        alphas, columns, coefs = model
        _, q = self.penalty.strengths(alphas[0], columns)
        step_costs = np.sqrt(self.column_rms[columns] ** 2 + q)
        intercept = self.intercepts(model, objective)
        coef, _ = nudged(coefs[0], intercept, self.design.means[columns], step_costs)
        return Models(alphas, columns, coef[None])

    def feasible(self, v: Floats, free: Indices, model: Models) -> tuple[Floats, float]:
        """`v` projected onto the constraints of the free columns, and its infeasibility."""
        u, bound = self.normalized_weights * v, free
        if self.penalty.positive:
            bound = np.intersect1d(free, model.columns[model.coefs[0] > 0])
        while True:
            projection = self.projection(bound)
            point = projection(u)
            slack = np.setdiff1d(free, bound)
            broken = slack[self.design.adjoint(point, slack) > 0] if len(slack) else slack
            if not len(broken):
                v = point / np.where(self.normalized_weights > 0, self.normalized_weights, math.inf)
                return v, projection.infeasibility(point)
            bound = np.union1d(bound, broken)

    def projection(self, columns: Indices) -> Projection:
        """The last one is kept, with its factor."""
        key = columns.tobytes()
        if key not in self._projections:
            self._projections = {key: Projection(self.design, columns)}
        return self._projections[key]

    @cached_property
    def _precise_means(self) -> tuple[DoubleDouble, DoubleDouble]:
        """Of `y`, and of the columns as a matrix with a row for each."""
        w = DoubleDouble.of(self.design.weights[:, None])
        sums = w.times(self.targets[:, None]).total(), self.design.precise_adjoint(w)
        return sums[0].over(w.total()), sums[1].over(w.total())
