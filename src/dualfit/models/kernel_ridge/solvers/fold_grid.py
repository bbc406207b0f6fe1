"""Kernel ridge regression for several folds, penalties and targets, as the columns of one solve.

The pass that gives a round its true residuals also gives the held-out errors, and they say how far
each column must go: a score needs digits in proportion to its error, not to the objective.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dualfit.core.arrays import EPS, SINGLE_EPS, Floats, Indices
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.linalg.conjugate_gradients import column_dots
from dualfit.models.kernel_ridge.solvers.fold_nystrom import FoldNystrom
from dualfit.models.kernel_ridge.solvers.fold_system import FoldSystem
from dualfit.models.kernel_ridge.solvers.plan import PATIENCE
from dualfit.models.kernel_ridge.solvers.refinement import Refinement
from dualfit.models.kernel_ridge.solvers.system import column_sizes
from dualfit.operators.gram.protocol import Gram

# A column is solved when the mean square of its residual, which is its duality gap for each unit
# of weight, is at most this many times `tol` of its mean squared error on held-out rows.
_GAP_PER_TOL = 10
# A residual can move a prediction by its length over √shift, so a smaller shift asks for more.
_SAFE_SHIFT = 1e-3
# Until the held-out error is known, it is taken to be this share of the target's variance.
_FIRST_GUESS = 0.1
# A round aims this far inside its goal.
_INSIDE = 0.5
# After a step for every so many rows, a direct solve would have been as fast.
_ROWS_PER_STEP, _LEAST_STEPS = 15, 150


def solve_folds(
    system: FoldSystem,
    y: Floats,
    testing: Floats,
    gram_float32: Gram | None,
    rule: StoppingRule,
    workers: Workers,
    budget: int,
) -> Floats:
    """`f + b` by row of the `Gram` and column of `system`, or NaN in a column that was not solved.

    `y` has the same shape, and so has `testing`, with the weights of the held-out rows.
    `gram_float32` is the `Gram` in float32, and `budget` the bytes that the preconditioner may
    take.
    """
    rough = replace(system, whole=replace(system.whole, gram=gram_float32 or system.whole.gram))
    rough = rough.beside_gram()
    dtype, eps = (np.float32, SINGLE_EPS) if gram_float32 else (np.float64, EPS)
    nystrom = FoldNystrom(rough, dtype, workers, rule, budget)
    run, steps = _Folds(system, y, testing, rule), len(system.s) // _ROWS_PER_STEP
    run.refine(rough, nystrom.of, 16 * eps, PATIENCE, max(steps, _LEAST_STEPS))
    return np.where(run.gaps <= run.goals, run.values * run.sizes + run.levels, np.nan)


class _Folds(Refinement):
    """The targets are taken less their `levels`, and in units of their `sizes`."""

    def __init__(self, system: FoldSystem, y: Floats, testing: Floats, rule: StoppingRule) -> None:
        self._system, self._testing, self.rule = system, testing / testing.sum(axis=0), rule
        rows, s = system.whole.rows, system.s
        totals = self._totals = column_dots(s, s)
        means = column_dots(s * s, y[rows]) / totals
        self.levels, self.sizes = means * system.constrained, column_sizes(y - means)
        self._variances = column_dots(s * s, ((y[rows] - means) / self.sizes) ** 2) / totals
        self._y = (y - self.levels) / self.sizes
        self._z, self.values = np.zeros_like(s), np.zeros_like(self._y)
        self._measure(s * self._y[rows], _FIRST_GUESS * self._variances)

    def _measure(self, residual: Floats, errors: Floats) -> None:
        self._residual = self._system.project(residual)
        self.gaps = column_dots(self._residual, self._residual)
        strictness = _GAP_PER_TOL * self.rule.tol * np.minimum(self._system.shift / _SAFE_SHIFT, 1)
        self.goals = strictness * self._totals * errors

    def unfinished(self) -> dict[int, float]:
        return {k: self.gaps[k] for k in np.flatnonzero(self.gaps > self.goals).tolist()}

    def residuals(self, columns: Indices) -> Floats:
        return self._residual[:, columns]

    def aims(self, columns: Indices, z: Floats, before: Floats, after: Floats) -> Floats:
        return np.asarray(_INSIDE * self.goals[columns])

    def correct(self, columns: Indices, z: Floats) -> None:
        system, y, values = self._system, self._y, self.values
        rows, s = system.whole.rows, system.s
        self._z[:, columns] += z
        a = (s * self._z)[:, columns]
        values[:, columns] = system.whole.gram.product(np.arange(len(y)), rows, a)
        residual = s * (y - values)[rows] - system.shift * self._z
        if system.constrained:
            values += column_dots(s, residual) / self._totals
        errors = column_dots(self._testing, (y - values) ** 2)
        self._measure(residual, np.minimum(errors, self._variances))
