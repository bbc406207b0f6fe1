"""One `BoxQP` for every cost `C` and every fold, all on one kernel block in memory.

A fold closes the boxes of the rows that it leaves out. It starts from the solution on all rows, and
then follows `C` upwards: DeCoste and Wagstaff, "Alpha seeding for support vector machines" (2000).
The results only rank candidates, so they carry no certificate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Floats2D, Indices, Working, Working2D
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.models.kernel_svm.solvers.smo import (
    Box,
    Descent,
    Scan,
    mark_bounds,
    middle_gradient,
    take_steps,
)
from dualfit.operators.gram.column_cache import combine
from dualfit.operators.simd.jit import compiled, inlined
from dualfit.operators.simd.vectors import padded

# Beyond this many steps for each variable, the solver that has Newton steps is the faster one.
_CRAWL = 400
# A start that would grow by less than this is left alone: its box no longer binds.
_LEAST_GROWTH = 1.02
# If this fraction of the support vectors is at the box, they follow it. The best dual value would
# leave them all inside, and take a step for each to bring it back.
_HELD = 0.8


class _Path(NamedTuple):
    """One fold's box at `C = 1`, where its solutions go, and working memory."""

    targets: Floats
    lower: Floats
    upper: Floats
    costs: Floats
    violations: Floats
    a: Floats2D
    b: Floats
    places: Indices
    amounts: Working
    sums: Floats


def solve_grid(
    problem: BoxQP,
    costs: Floats,
    violations: Floats,
    folds: Floats,
    rule: StoppingRule,
    workers: Workers,
    threads: int,
) -> tuple[Floats, Floats]:
    """Solve with the box of `problem` times each of the ascending `costs` and each row of `folds`.

    `problem` has one group, whose total is 0. Each cost has its own violation to reach. Returns
    `a` and `b` by fold and cost. `b` is NaN from where SMO crawled or the time ran out. At most
    `threads` folds are solved at once.
    """
    size, length = len(problem), padded(len(problem), np.float32)
    slots, ends, limit = np.arange(length) % size, np.array([length]), _CRAWL * size
    K = np.ascontiguousarray(problem.gram.block(problem.rows[slots], problem.rows[slots]).T)
    targets, folds = problem.targets[slots], folds.take(slots, axis=1) * (np.arange(length) < size)
    lower, upper = problem.lower[slots] * folds, problem.upper[slots] * folds

    whole = Box(np.zeros(length), costs[0] * lower.min(axis=0), costs[0] * upper.max(axis=0), ends)
    Descent(K, whole, targets).improve(violations[0], limit, rule)
    starts = _balanced(np.clip(whole.a, costs[0] * lower, costs[0] * upper))
    a, b = np.zeros((len(folds), len(costs), length)), np.full((len(folds), len(costs)), np.nan)

    def follow(f: int) -> None:
        memory = (np.empty(length, np.intp), np.empty(length, K.dtype), np.empty(length))
        path = _Path(targets, lower[f], upper[f], costs, violations, a[f], b[f], *memory)
        smo = Descent(K, Box(starts[f], np.zeros(length), np.zeros(length), ends), targets)
        k = -1
        while (k := _ascend(K, smo.box, smo.scan, smo.flat, path, k, smo.call_steps)) < len(costs):
            smo.improve_unsettled(violations[k], limit, rule)
            if not smo.improve(violations[k], limit, rule)[1]:
                break

    workers.map(follow, range(len(folds)), threads)
    return a[:, :, :size], b


def _balanced(a: Floats) -> Floats:
    """Each row with a sum of 0, by emptying as few variables as its excess needs."""
    excess = a.sum(axis=1, keepdims=True)
    room = np.maximum(np.sign(excess) * a, 0.0)
    taken = np.clip(np.abs(excess) - (np.cumsum(room, axis=1) - room), 0.0, room)
    return np.asarray(a - np.sign(excess) * taken)


@compiled
def _ascend(
    K: Working2D, box: Box, scan: Scan, flat: float, path: _Path, k: int, steps: int
) -> int:
    """Go on at cost `k`, or begin if that is −1. Returns the cost at which `steps` run out."""
    while True:
        if k >= 0:
            taken = take_steps(K, box, scan, path.violations[k], flat, max(steps, 0))
            if (steps := steps - taken) <= 0:
                return k
            for i in range(len(K)):
                path.a[k, i] = box.a[i]
            path.b[k] = middle_gradient(K, box, scan)
        if (k := k + 1) == len(path.costs):
            return k
        steps -= _enter(K, box, scan, path, k) // 4


@inlined
def _enter(K: Floats, box: Box, scan: Scan, path: _Path, k: int) -> int:
    """Widen the box to cost `k`, and scale `a` with it or for the best dual value in it.

    Returns the number of kernel columns that the new gradient took.
    """
    a, lower, upper, _ = box
    gain = curvature = held = 0.0
    for i in range(len(a)):
        if a[i] != 0:
            held += (a[i] >= upper[i] or a[i] <= lower[i]) - _HELD
        gain += a[i] * path.targets[i]
        curvature += a[i] * (path.targets[i] - scan.gradient[i])
    growth = 1.0
    if k > 0 and gain > _LEAST_GROWTH * curvature:
        # A little more, so that rounding cannot take a variable off its bound.
        growth = path.costs[k] / path.costs[k - 1] * (1 + 4 * EPS)
        if held <= 0:
            growth = min(growth, gain / max(curvature, 0.0))
    count = 0
    for i in range(len(a)):
        lower[i], upper[i] = path.costs[k] * path.lower[i], path.costs[k] * path.upper[i]
        a[i] = min(max(growth * a[i], lower[i]), upper[i])
        mark_bounds(a, lower, upper, scan, i, 0.0)
        path.places[count], path.amounts[count], path.sums[i] = i, a[i], 0.0
        count += a[i] != 0
    if k > 0 and growth == 1:
        return 0
    # Scaling the old gradient would scale its rounding errors too.
    combine(K, path.places[:count], path.amounts[:count], 0, len(a), path.sums)
    for i in range(len(a)):
        scan.gradient[i] = path.targets[i] - path.sums[i]
    return count
