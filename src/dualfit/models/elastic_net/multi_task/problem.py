"""The multi-task elastic net, as the problem of `models/elastic_net/problem.py`.

    P(B, b) = Σ w ‖r‖² / 2W + α Σ pⱼ (ρ‖Bⱼ‖ + (1 − ρ)‖Bⱼ‖²/2)

`r` holds a row's residuals in all tasks, and `Bⱼ` a column's coefficients. With the targets stacked
into one, each `Bⱼ` is a group of weight 1. Obozinski, Taskar and Jordan, "Joint covariate selection
and joint subspace selection for multiple classification problems" (2010).
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import cast

import numpy as np

from dualfit.core.arrays import Floats, column_norms, dot
from dualfit.core.certificate import Bounds, Certificate
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.factors import require_column_range
from dualfit.models.base.linear.target_columns import (
    centred_columns,
    checked_sizes,
)
from dualfit.models.base.targets import exact_size
from dualfit.models.elastic_net.multi_task.design import StackedDesign
from dualfit.models.elastic_net.penalty import GroupPenalty, Models, Penalty
from dualfit.models.elastic_net.residuals import ElasticNetData, holds_intercepts
from dualfit.operators.design.protocol import Design


def data_of(design: Design, y: Floats, penalty: Penalty) -> ElasticNetData:
    """Of one target, or of the columns of `y` as tasks."""
    return (ElasticNetData if y.ndim == 1 else MultiTaskData)(design, y, penalty)


class MultiTaskData(ElasticNetData):
    """Its models are judged with the intercepts `stated`, or else with their best ones."""

    def __init__(
        self, design: Design, Y: Floats, penalty: Penalty, stated: Floats | None = None
    ) -> None:
        require_column_range(design)
        Y = np.asfortranarray(Y)  # Sums down a few columns are then many times faster.
        sizes = checked_sizes(Y)
        self.task_design, self.task_penalty, self.targets, self._stated = design, penalty, Y, stated
        tasks = self.tasks = Y.shape[1]
        self.stacked = StackedDesign(design, tasks)
        self.design = cast(Design, self.stacked)
        labels = np.arange(design.shape[1]).repeat(tasks)
        self.penalty = GroupPenalty(
            penalty.l1_ratio, penalty.factors[labels], labels=labels, weights=np.ones(len(labels))
        )
        self.total_weight = float(design.weights.sum())  # That of one task, as in `P`.
        self.normalized_weights = self.design.weights / self.total_weight
        self.column_rms = self.design.norms / math.sqrt(self.total_weight)
        deviations, means = centred_columns(Y, design.weights)
        spreads = np.sqrt(np.einsum("i,ij,ij->j", design.weights, deviations, deviations))
        exact = exact_size(spreads / math.sqrt(self.total_weight), sizes)
        self.exact_below = dot(exact, exact) / 2
        self.y, self._y_means = (deviations if design.centred else Y).ravel(), means
        self.y_rms = math.sqrt(dot(self.normalized_weights * self.y, self.y))
        self._projections = {}

    def precise_loss(self, model: Models) -> float:
        return sum(data.precise_loss(own) for data, own in self._by_task(model))

    def intercepts(self, models: Models, objectives: Floats | float) -> DoubleDouble:
        """The stacked problem's are 0, and `low` is the norm of the errors in the tasks' own."""
        best = self.task_intercepts(models, objectives)
        errors = best.low if self._stated is None else best.plus(-self._stated[:, None]).high
        return DoubleDouble(np.zeros(len(models.alphas)), column_norms(errors))

    def task_intercepts(self, models: Models, objectives: Floats | float) -> DoubleDouble:
        """The best ones, by task and model."""
        if not self.task_design.centred:
            return DoubleDouble.of(np.zeros((self.tasks, len(models.alphas))))
        columns, table = self.stacked.unstacked(models.coefs.T, models.columns)
        coefs, means = table.transpose(1, 2, 0), self.task_design.means[columns]
        if holds_intercepts(coefs, means, self._y_means[:, None], objectives / self.tasks).all():
            return DoubleDouble.of(self._y_means[:, None] - coefs @ means)
        found = (data.intercepts(own, 0.0) for data, own in self._by_task(models))
        return DoubleDouble(*map(np.array, zip(*found, strict=True)))

    def summed(self, apart: Certificate) -> Bounds:
        """The bounds at `α = 0`, from the combined certificate of the separate tasks."""
        return Bounds(apart.primal, apart.dual, apart.gap, apart.infeasibility, self.exact_below)

    def _by_task(self, models: Models) -> list[tuple[ElasticNetData, Models]]:
        columns, table = self.stacked.unstacked(models.coefs.T, models.columns)
        tasks = enumerate(self._single_tasks)
        return [(data, Models(models.alphas, columns, table[:, k].T)) for k, data in tasks]

    @cached_property
    def _single_tasks(self) -> list[ElasticNetData]:
        design, penalty = self.task_design, self.task_penalty
        return [ElasticNetData(design, y.copy(), penalty) for y in self.targets.T]
