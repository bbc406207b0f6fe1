"""Kernel ridge regression's values on held-out rows, for every `alpha` and fold at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dualfit.core.arrays import Floats, spans
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers, memory_budget
from dualfit.kernels.by_name import ridge_kernel
from dualfit.models.base.kernel.grid import Folds
from dualfit.models.kernel_ridge.solvers.fold_grid import solve_folds
from dualfit.models.kernel_ridge.solvers.fold_system import FoldSystem
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem
from dualfit.models.kernel_ridge.trainer import ridge_gram
from dualfit.operators.gram.protocol import Gram, capabilities, is_convex
from dualfit.operators.gram.stored import StoredGram

# Above this cost of a value in the fused loop, reading it from memory is faster.
_DEAR = 60
# More columns make a pass no cheaper for each. The solver keeps about this many vectors for one.
_MOST_COLUMNS, _VECTORS = 128, 24
# Folds that train on less than this share of the rows are faster one at a time.
_SHARED_ABOVE = 0.6


def _is_dear(gram: Gram) -> bool:
    return capabilities(gram).has_loop and capabilities(gram).cost > _DEAR


@dataclass(frozen=True)
class SharedKernel:
    """One kernel on the rows of `folds`. `budget` is in bytes."""

    folds: Folds
    gram: Gram
    gram_float32: Gram | None
    fit_intercept: bool
    workers: Workers
    budget: int

    @classmethod
    def of(cls, model: Any, folds: Folds, workers: Workers) -> Self | None:
        """`None` where the model's own solver is the better way."""
        X, _, weights = folds.sample
        kernel, budget = ridge_kernel(model, X, weights), memory_budget(model.cache_size)
        gram, values = ridge_gram(kernel, X, workers), len(weights) ** 2
        gram_float32 = capabilities(gram).in_float32()
        if capabilities(gram).worth_storing:
            if 8 * values > budget / 2:
                return None
            gram, budget = StoredGram(gram, workers), budget - 8 * values
        elif gram_float32 and _is_dear(gram_float32) and 4 * values <= budget / 2:
            gram_float32, budget = StoredGram(gram_float32, workers), budget - 4 * values
        rows = np.flatnonzero(weights)
        if not is_convex(kernel, gram, rows, rows[:0], everywhere=True):
            return None
        return cls(folds, gram, gram_float32, bool(model.fit_intercept), workers, budget)

    def held_out(self, alphas: Floats, rule: StoppingRule) -> Iterator[tuple[int, int, Floats]]:
        """The place in `alphas`, the fold and its predictions, for each that could be solved."""
        y, training = self.folds.sample.y, self.folds.training
        room = min(_MOST_COLUMNS, self.budget // (16 * _VECTORS * len(y))) // y[0].size
        shared = np.count_nonzero(training) > _SHARED_ABOVE * training.size
        together = max(room // len(alphas), 1) if shared else 1
        for batch in spans(len(training), together):
            numbers = range(len(training))[batch]
            single = np.array([self._whole(batch, alpha).suits_float32 for alpha in alphas])
            single &= self.gram_float32 is not None
            for group, gram_float32 in ((single, self.gram_float32), (~single, None)):
                for part in spans(int(group.sum()), max(room, 1)):
                    chosen = np.flatnonzero(group)[part]
                    values = self._values(batch, alphas[chosen], gram_float32, rule)
                    for fold, k in np.argwhere(np.isfinite(values).all(axis=(0, 3))):
                        found = values[self.folds.tests[numbers[fold]], fold, k]
                        yield chosen[k], numbers[fold], found.reshape(-1, *y.shape[1:])

    def _whole(self, batch: slice, alpha: float) -> RidgeSystem:
        weights = self.folds.training[batch].max(axis=0)
        rows = np.flatnonzero(weights)
        return RidgeSystem.of(self.gram, rows, weights[rows], alpha, self.fit_intercept)

    def _values(
        self, batch: slice, alphas: Floats, gram_float32: Gram | None, rule: StoppingRule
    ) -> Floats:
        """By row, fold, alpha and target."""
        (_, y, weights), tests = self.folds.sample, self.folds.tests[batch]
        n, targets = len(y), y[0].size
        columns = np.repeat(alphas, targets)
        system = FoldSystem.of(
            self._whole(batch, alphas.min()), self.folds.training[batch], columns
        )
        testing = (weights * [np.bincount(rows, minlength=n) for rows in tests]).T
        y = np.tile(y.reshape(n, targets), len(tests) * len(alphas))
        testing = np.repeat(testing, len(columns), axis=1)
        values = solve_folds(system, y, testing, gram_float32, rule, self.workers, self.budget // 2)
        return values.reshape(n, len(tests), len(alphas), targets)
