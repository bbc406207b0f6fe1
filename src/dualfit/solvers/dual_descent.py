"""The dual solver of a `PiecewiseProblem` with the penalty `½‖β‖²`: coordinate ascent on `a`.

With `β = Zᵀa` kept up to date, the best `aᵢ` for the others fixed costs one row's non-zeros:

    aᵢ ← clip(soft(rᵢ + kᵢaᵢ, ε) / (kᵢ + qᵢ), lowerᵢ, upperᵢ),      kᵢ = ‖zᵢ‖² + ρ

The intercept is the multiplier of `Σa = 0`: a pass sees `level + ρΣa`, which then becomes the
level. Rows that rest at a bound are left out until a check finds them wrong. Hsieh, Chang, Lin,
Keerthi and Sundararajan, "A dual coordinate descent method for large-scale linear SVM" (2008).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.arrays import Floats, Indices, dot, spans
from dualfit.compute.jit import compiled, inlined
from dualfit.problems.design import Slab
from dualfit.problems.piecewise import PiecewiseProblem
from dualfit.solvers.cholesky import add_multiple, inner
from dualfit.solvers.piecewise_solution import AIM, Point, Solution
from dualfit.stopping import StoppingRule

# `ρ` over the mean `‖zᵢ‖²`. More slows every row's step, and less slows the intercept.
_PULL = 0.01
# The ascent crawls once this many checks in a row, each a whole pass's work, fail to halve the gap.
_PATIENCE = 30
# Passes over a few rows are checked at least this often.
_MAX_PASSES = 20
# About 50 ms of work, after which Python can see Ctrl-C.
_CHUNK_VALUES = 2**25


class _Ascent(NamedTuple):
    """`β = v − shifts·sums[0]`, where `sums` holds `Σa` and `shiftsᵀv`. `along` is `S·shifts`."""

    rows: Slab
    y: Floats
    lower: Floats
    upper: Floats
    softness: Floats
    epsilon: float
    squares: Floats
    along: Floats
    a: Floats
    r: Floats
    v: Floats
    sums: Floats


def dual_descent(problem: PiecewiseProblem, rule: StoppingRule, start: Point) -> Solution:
    """Solve from `start`, a pass to an iteration. It ends `STALLED` as soon as it crawls."""
    design, loss, n = problem.design, problem.loss, len(problem.y)
    rows, a = design.local_rows(), np.clip(start.a, loss.lower, loss.upper)
    v = design.adjoint(a) + rows.shifts * a.sum() if a.any() else np.zeros(design.shape[1])
    squares, along, r = np.zeros((3, n))
    sums = np.array([a.sum(), dot(rows.shifts, v)])
    state = _Ascent(
        rows, problem.y, loss.lower, loss.upper, loss.softness, float(loss.epsilon),
        squares, along, a, r, v, sums,
    )  # fmt: skip
    offset = dot(rows.shifts, rows.shifts)
    _measure(state, offset)
    pull = (_PULL * float(squares.mean()) or 1.0) if design.centred else 0.0
    level = start.intercept + dot(design.means, start.coef)
    chunk = max(_CHUNK_VALUES * n // max(design.stored_values, 1), 1)
    shuffle, active = np.random.default_rng(0).shuffle, np.arange(n)
    passes, idle, lowest, slack, aim = 0, 0, math.inf, math.inf, AIM * rule.tol
    while True:
        visited = 0
        for _ in range(_MAX_PASSES):
            if visited >= n / 4 or rule.limit_reached(passes):
                break
            shuffle(active)
            kept, worst = 0, 0.0
            for span in spans(len(active), chunk):
                kept, most = _sweep(
                    state, active, span.start, span.stop, kept, level, pull, offset, slack
                )
                worst = max(worst, most)
            visited, active, slack = visited + len(active), active[:kept], worst
            level += pull * sums[0]
            passes += 1
        beta = v - rows.shifts * sums[0]
        gap, size = problem.rough_gap(beta, a, r)
        idle = 0 if gap < lowest / 2 else idle + 1
        lowest = gap if idle == 0 else lowest
        limit = rule.limit_reached(passes)
        if gap <= 2 * aim * size or idle == _PATIENCE // 2:
            r[:] = problem.y - level - design.product(beta)
            gap, size = problem.rough_gap(beta, a, r)
            active = np.flatnonzero(~_resting(state, slack))
            done = gap <= aim * size
        else:
            done = False
        rule.show(gap / size if size else 0.0)
        if limit or idle >= _PATIENCE or done:
            point = Point(beta, level - dot(design.means, beta), a)
            found = Solution.certified(problem, rule, point, passes)
            if limit or idle >= _PATIENCE or found.is_optimal:
                return found
            aim /= 2


def _resting(s: _Ascent, slack: float) -> np.ndarray:
    """Rows that `_sweep` would leave out."""
    rise = s.r - s.softness * s.a - np.where(s.a >= 0, s.epsilon, -s.epsilon)
    fall = s.softness * s.a - s.r + np.where(s.a > 0, s.epsilon, -s.epsilon)
    return np.asarray(((s.a == s.upper) | (rise < -slack)) & ((s.a == s.lower) | (fall < -slack)))


@compiled
def _measure(s: _Ascent, offset: float) -> None:
    values, starts = s.rows.values, s.rows.starts
    for i in range(len(s.y)):
        s.along[i] = _row_dot(s.rows, i, s.rows.shifts) if offset else 0.0
        stored = inner(values, starts[i], values, starts[i], starts[i + 1] - starts[i])
        s.squares[i] = max(stored - 2 * s.along[i] + offset, 0.0)


@compiled
def _sweep(
    s: _Ascent,
    active: Indices,
    begin: int,
    end: int,
    kept: int,
    level: float,
    pull: float,
    offset: float,
    slack: float,
) -> tuple[int, float]:
    """Update `active[begin:end]`, and move those still in play down to `kept`.

    Returns the new `kept` and the steepest slope met. `offset` is `‖shifts‖²`.
    """
    worst = 0.0
    for position in range(begin, end):
        i, total = active[position], s.sums[0]
        a = s.a[i]
        fitted = _row_dot(s.rows, i, s.v) - s.sums[1] + total * (offset - s.along[i] + pull)
        s.r[i] = r = s.y[i] - level - fitted
        slope = r - s.softness[i] * a
        rise = slope - (s.epsilon if a >= 0 else -s.epsilon) if a < s.upper[i] else -math.inf
        fall = (s.epsilon if a > 0 else -s.epsilon) - slope if a > s.lower[i] else -math.inf
        steepest = max(rise, fall)
        if steepest < -slack:
            continue
        active[kept] = i
        kept += 1
        if steepest > 0:
            worst = max(worst, steepest)
            stiffness = s.squares[i] + pull
            z = r + stiffness * a
            best = (z - min(max(z, -s.epsilon), s.epsilon)) / (stiffness + s.softness[i])
            best = min(max(best, s.lower[i]), s.upper[i])
            if math.isfinite(best):  # A row of zeros may have no best multiplier.
                s.a[i] = best
                s.sums[0] += best - a
                s.sums[1] += (best - a) * s.along[i]
                _add_row(s.rows, i, best - a, s.v)
    return kept, worst


@inlined
def _row_dot(rows: Slab, i: int, v: Floats) -> float:
    start, stop = rows.starts[i], rows.starts[i + 1]
    if len(rows.indices) == 0:
        return inner(rows.values, start, v, 0, stop - start)
    # Unsigned places spare the test for a negative index, and two sums overlap their latencies.
    even = odd = 0.0
    for pair in range((stop - start) // 2):
        k, j = np.uintp(start + 2 * pair), np.uintp(start + 2 * pair + 1)
        even += rows.values[k] * v[np.uint32(rows.indices[k])]
        odd += rows.values[j] * v[np.uint32(rows.indices[j])]
    if (stop - start) % 2:
        even += rows.values[stop - 1] * v[rows.indices[stop - 1]]
    return even + odd


@inlined
def _add_row(rows: Slab, i: int, factor: float, v: Floats) -> None:
    start, stop = rows.starts[i], rows.starts[i + 1]
    if len(rows.indices) == 0:
        add_multiple(v, factor, rows.values, start, stop - start)
    else:
        for k in range(np.uintp(start), np.uintp(stop)):
            v[np.uint32(rows.indices[k])] += factor * rows.values[k]
