"""Soft-margin tasks that are small enough for `SmallSolver`, which takes many in one call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dualfit.core.certificate import Status
from dualfit.core.stopping import StoppingRule
from dualfit.inputs.duplicates import Merged
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.models.kernel_svm.solvers.small_problems import SmallSolver
from dualfit.models.kernel_svm.tasks import SVMFit, SVMTask

# Beyond this many rows, shrinking makes `decomposition` the faster solver.
_MOST_ROWS = 6000
# In terms of the dense loop, for a whole block. A task cannot be interrupted, so it must not last
# above half a second.
_MOST_WORK = 2e10
# A batch takes about this much work, where a task counts for at least the second figure.
_WORK_PER_BATCH, _LEAST_WORK = 1e9, 2e7
# What SMO spends for each value of its block.
_SCAN_COST = 30


class Batch(NamedTuple):
    """Tasks by their numbers. `size` is the most rows of a task in any batch of the fit."""

    tasks: dict[int, SVMTask]
    size: int


def batches(tasks: Sequence[SVMTask], cost: float, budget: int) -> tuple[list[Batch], int]:
    """The small tasks that have no start, for kernel values of that `cost`, and how many batches
    fit in memory at once. A task's result does not depend on the others in its batch."""
    cost += _SCAN_COST
    # A row takes two columns and a packed copy of itself, all perhaps in float64.
    fitting = int(math.hypot(cost / 4, math.sqrt(budget / 16)) - cost / 4)
    rows = min(_MOST_ROWS, math.isqrt(int(_MOST_WORK / cost)), fitting)
    small = {
        k: task
        for k, task in enumerate(tasks)
        if len(task.y) <= rows and not np.count_nonzero(task.start)
    }
    size = max((len(task.y) for task in small.values()), default=1)
    found: list[Batch] = []
    work = math.inf
    for k, task in small.items():
        if work >= _WORK_PER_BATCH:
            found.append(Batch({}, size))
            work = 0.0
        found[-1].tasks[k] = task
        work += max(len(task.y) ** 2 * cost, _LEAST_WORK)
    return found, max(1, int(budget / (8 * size * (2 * size + cost))))


def fit_batch(solver: SmallSolver, batch: Batch, C: float, rule: StoppingRule) -> dict[int, SVMFit]:
    """A fit that falls short is `provisional`: a start for `decomposition`'s stronger methods."""
    tasks = batch.tasks.values()
    merged = Merged.joined([task.merged for task in tasks])
    y = np.concatenate([task.y for task in tasks])
    weights = np.concatenate([task.weights for task in tasks])
    ends = tuple(accumulate(len(task.y) for task in tasks))
    problems = BoxQP.classifier(solver.gram, merged.leaders, y, C * merged.add(weights))
    problems = replace(problems, ends=ends, totals=(0.0,) * len(ends))
    a, gradient, b, steps, exhausted = solver.solve(problems, rule)
    bounds = problems.bounds_by_group(a, gradient, b)
    values = y - gradient
    norms = np.sqrt(np.abs(np.add.reduceat(a * values, (0, *ends[:-1])))).tolist()
    coefficients, values = merged.distribute(a, C * weights), values[merged.inverse]
    found, first = {}, 0
    for j, (k, task) in enumerate(batch.tasks.items()):
        rows = slice(first, first := first + len(task.weights))
        certificate = bounds[j].certificate(rule.tol, Status.STALLED)
        model = (coefficients[rows], float(b[j]), values[rows] + b[j], norms[j])
        final = certificate.status is Status.OPTIMAL and not exhausted[j] and task.folds is None
        found[k] = SVMFit(*model, certificate, int(steps[j]), provisional=not final)
    return found
