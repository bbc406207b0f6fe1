"""Kernel ridge regression for several folds, penalties and targets, as the columns of one solve.

As for a single fit, a round computes the true residuals in float64 and lets conjugate gradients
correct them with rougher products. The same pass gives the held-out errors, and they say how far
each column must go: a score needs digits in proportion to its error, not to the objective.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dualfit.core.arrays import EPS, SINGLE_EPS, Floats
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.linalg.conjugate_gradients import ConjugateGradients, column_dots
from dualfit.models.kernel_ridge.solvers.fold_nystrom import FoldNystrom
from dualfit.models.kernel_ridge.solvers.fold_system import FoldSystem
from dualfit.models.kernel_ridge.solvers.system import column_sizes
from dualfit.operators.gram.protocol import Gram

# A column is solved when the mean square of its residual, which is its duality gap for each unit
# of weight, is at most this many times `tol` of its mean squared error on held-out rows.
_GAP_PER_TOL = 10
# A residual can move a prediction by its length over √shift, so a smaller shift asks for more.
_SAFE_SHIFT = 1e-3
# Until the held-out error is known, it is taken to be this share of the target's variance.
_FIRST_GUESS = 0.1
# A round aims this far inside its goal, and must lower the gap this much to earn another.
_INSIDE, _ROUND_RATIO = 0.5, 0.5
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
    rows, s = system.whole.rows, system.s
    totals, testing = column_dots(s, s), testing / testing.sum(axis=0)
    levels = column_dots(s * s, y[rows]) / totals
    sizes = column_sizes(y - levels)
    variances = column_dots(s * s, ((y[rows] - levels) / sizes) ** 2) / totals
    levels *= system.constrained
    y = (y - levels) / sizes

    rough = replace(system, whole=replace(system.whole, gram=gram_float32 or system.whole.gram))
    nystrom = FoldNystrom(rough, np.float32 if gram_float32 else np.float64, workers, rule, budget)
    reach = 16 * (SINGLE_EPS if gram_float32 else EPS)
    z, values, residual = np.zeros_like(s), np.zeros_like(y), system.project(s * y[rows])
    gaps, errors = column_dots(residual, residual), _FIRST_GUESS * variances
    hopeful, steps = np.ones(len(gaps), bool), max(len(rows) // _ROWS_PER_STEP, _LEAST_STEPS)
    steps = int(min(steps, rule.max_iter))
    strictness = _GAP_PER_TOL * rule.tol * np.minimum(system.shift / _SAFE_SHIFT, 1)
    while True:
        goals = strictness * totals * errors
        going = hopeful & (gaps > goals)
        if not (going.any() and steps) or rule.out_of_time:
            return np.where(gaps <= goals, values * sizes + levels, np.nan)
        aims, part = np.maximum(_INSIDE * goals, reach**2 * gaps), rough.take(np.flatnonzero(going))
        change, taken = _descend(part, nystrom, residual[:, going], aims[going], steps, rule)
        z[:, going] += change
        steps -= taken

        a = (s * z)[:, going]
        values[:, going] = system.whole.gram.product(np.arange(len(y)), rows, a)
        residual = s * (y - values)[rows] - system.shift * z
        if system.constrained:
            values += column_dots(s, residual) / totals
            residual = system.project(residual)
        gaps, earlier = column_dots(residual, residual), gaps
        hopeful &= ~going | (gaps < _ROUND_RATIO * earlier)
        errors = np.minimum(column_dots(testing, (y - values) ** 2), variances)


def _descend(
    system: FoldSystem,
    nystrom: FoldNystrom,
    residual: Floats,
    aims: Floats,
    most: int,
    rule: StoppingRule,
) -> tuple[Floats, int]:
    """A correction that brings each column's squared residual to its aim, and the steps taken."""
    z, left, steps = np.zeros_like(residual), np.arange(len(aims)), 0
    descent = ConjugateGradients(system, nystrom.of(system), np.zeros_like(z), residual)
    while len(left) and steps < most and not rule.out_of_time:
        descent.step()
        steps += 1
        z[:, left] = descent.z
        kept = np.flatnonzero(column_dots(descent.residual, descent.residual) > aims[left])
        if len(kept) < len(left):
            left, system = left[kept], system.take(kept)
            descent.keep(kept, system, nystrom.of(system))
    return z, steps
