"""One `BoxQP` for every cost `C` and every fold, all on one kernel block in memory.

A fold closes the boxes of the rows that it leaves out. The problem on all rows follows `C` upwards,
and each fold starts from that solution: DeCoste and Wagstaff, "Alpha seeding for support vector
machines" (2000). The results only rank candidates, so they carry no certificate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dualfit.arrays import Floats, Mask, dot
from dualfit.compute.simd import padded
from dualfit.compute.workers import Workers
from dualfit.problems import BoxQP
from dualfit.solvers.smo import Batch
from dualfit.stopping import StoppingRule

# Beyond this many steps for each variable, the solver that has Newton steps is the faster one.
_CRAWL = 100
# The problem on all rows is only a start, so it may be this much rougher than the folds.
_ROUGHER = 10


class GridSolution(NamedTuple):
    """Indexed by cost and fold. Where `solved` is false, SMO crawled or the time ran out."""

    a: Floats
    b: Floats
    solved: Mask


def solve_grid(
    problem: BoxQP,
    costs: Floats,
    folds: Floats,
    violation: float,
    rule: StoppingRule,
    workers: Workers,
) -> GridSolution:
    """Solve with the box of `problem` times each of the ascending `costs` and each row of `folds`.

    `problem` has one group, whose total is 0.
    """
    size = len(problem)
    slots = np.arange(padded(size, np.float32)) % size
    real, rows = np.arange(len(slots)) < size, problem.rows[slots]
    K, ends = np.ascontiguousarray(problem.gram.block(rows, rows).T), np.array([len(slots)])
    targets, lower, upper = (
        v[slots] * real for v in (problem.targets, problem.lower, problem.upper)
    )
    scales = costs[:, None, None] * folds.take(slots, axis=1)
    limit = _CRAWL * size

    starts = np.zeros((len(costs), len(slots)))
    values, reached = np.zeros_like(starts), 0
    for k, scale in enumerate(scales.max(axis=1)):
        a, Ka = starts[k - 1], values[k - 1]
        # The best multiple of the last solution that fits the new box.
        growth = np.clip(
            dot(a, targets) / max(dot(a, Ka), 1e-300), 1, costs[k] / costs[max(k - 1, 0)]
        )
        box = (lower * scale)[None], (upper * scale)[None]
        whole = Batch(K, ends, np.clip(growth * a, *box), *box, targets - growth * Ka)
        if len(folds) > 1 or k + 1 < len(costs):
            if not whole.improve(0, _ROUGHER * violation, limit, rule)[1]:
                break
        starts[k], values[k], reached = whole.a[0], targets - whole.gradient[0], k + 1

    box = (lower * scales).reshape(-1, len(slots)), (upper * scales).reshape(-1, len(slots))
    a = _balanced(np.clip(np.repeat(starts, len(folds), axis=0), *box))
    batch = Batch(K, ends, a, *box, targets - a.astype(K.dtype) @ K)
    solved = np.zeros(len(a), bool)
    dearest_first = range(reached * len(folds))[::-1]
    solved[dearest_first] = workers.map(
        lambda k: batch.improve(k, violation, limit, rule)[1], dearest_first
    )
    shape = scales.shape[:2]
    return GridSolution(
        a[:, :size].reshape(*shape, size), batch.intercepts().reshape(shape), solved.reshape(shape)
    )


def _balanced(a: Floats) -> Floats:
    """Each row with a sum of 0, by emptying as few variables as its excess needs."""
    excess = a.sum(axis=1, keepdims=True)
    room = np.maximum(np.sign(excess) * a, 0.0)
    taken = np.clip(np.abs(excess) - (np.cumsum(room, axis=1) - room), 0.0, room)
    return np.asarray(a - np.sign(excess) * taken)
