"""The dual solver of a `PiecewiseProblem` with the penalty `½‖β‖²`: coordinate ascent on `a`.

With `β = Zᵀa` kept up to date, the best `aᵢ` for the others fixed costs one row's non-zeros:

    aᵢ ← clip(soft(rᵢ + kᵢaᵢ, ε) / (kᵢ + qᵢ), lowerᵢ, upperᵢ),      kᵢ = ‖zᵢ‖² + ρ

The intercept is the multiplier of `Σa = 0`: a pass sees `level + ρΣa`, which then becomes the
level. Rows that rest at a bound are shrunk away until a check finds them wrong. Hsieh, Chang, Lin,
Keerthi and Sundararajan, "A dual coordinate descent method for large-scale linear SVM" (2008).
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, dot, spans
from dualfit.core.stopping import StallDetector, StoppingRule
from dualfit.linalg.cholesky_updates import add_multiple, inner
from dualfit.linalg.lapack import pivoted_cholesky
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.iterate import AIM, Fit, PrimalDual, certified
from dualfit.operators.design.protocol import Design, Slab, dense_slab
from dualfit.operators.simd.jit import ZERO, compiled, inlined
from dualfit.operators.simd.vectors import aligned, padded

# `ρ` over the mean `‖zᵢ‖²`, unless the rows in play are so few that `1/count` is more. More slows
# every row's step, and less slows the intercept.
_RHO_SHARE = 0.01
# The ascent crawls once this many checks in a row fail to halve the gap.
_PATIENCE = 30
_BRIEF_CHECKS = 8
# The gap is checked after visits to this share of the rows, or after this many passes.
_CHECKED_SHARE, _MAX_PASSES = 0.25, 20
# Nearly equal rows take hundreds of visits to settle between them, long after the others have. So
# after the first few passes, the share of the rows that moved most is visited several times more.
_PLAIN_PASSES, _FOCUS, _REVISITS, _FEWEST_REVISITED = 5, 0.2, 3, 32
# About 50 ms of work, after which Python can see Ctrl-C.
_CHUNK_VALUES = 2**25
# Passes so short that a return to Python would cost as much are made together, up to about this
# much work. A visit costs as much as some values do.
_BURST_VALUES, _VISIT_VALUES = 2**18, 50
# Dense rows that are this few, and this many times fewer than the columns, are made short first.
_FEW_ROWS, _WIDE = 500, 4
# In a row this short, the values beyond the last whole vector would take most of the time.
_SHORT = 256


class _State(NamedTuple):
    """`β = v − shifts·sums[0]`, where `sums` holds `Σa` and `shiftsᵀv`.

    `offset` is `‖shifts‖²`, `squares` are the `‖zᵢ‖²`, and `along` is `S·shifts`. `level` and the
    `seed` of the shuffles are arrays of one number.
    """

    rows: Slab
    offset: float
    y: Floats
    lower: Floats
    upper: Floats
    dual_curvature: Floats
    epsilon: float
    squares: Floats
    along: Floats
    a: Floats
    r: Floats
    v: Floats
    sums: Floats
    level: Floats
    seed: Indices


def dual_descent(
    problem: PiecewiseProblem, rule: StoppingRule, start: PrimalDual, checks: float = math.inf
) -> Fit:
    """Solve from `start`, a pass to an iteration.

    It ends `STALLED` as soon as it crawls, or after so many `checks` of the gap.
    """
    ascent = _Ascent(problem, start)
    passes, aim, progress = 0, AIM * rule.tol, StallDetector(_PATIENCE, ratio=0.5)
    while True:
        visited = 0
        for _ in range(_MAX_PASSES):
            if visited >= _CHECKED_SHARE * len(problem.y) or rule.limit_reached(passes):
                break
            visits, made = ascent.make_passes(rule, passes)
            visited, passes = visited + visits, passes + made
        gap, size = ascent.running_gap()
        checks -= 1
        crawls = progress.stalled_at(gap) or checks <= 0
        # Residuals noted during a pass are older than the model, and overstate its gap.
        fresh = gap <= 2 * aim * size or progress.idle == _PATIENCE // 2
        if fresh:
            ascent.refresh()
            gap, size = ascent.running_gap()
        rule.show(gap / size if size else 0.0)
        ended = rule.limit_reached(passes) or crawls
        if ended or (fresh and gap <= aim * size):
            found = certified(problem, rule, ascent.point(), passes)
            if ended or found.bounds.meets(rule.tol):
                return found
            aim /= 2


def brief_ascent(problem: PiecewiseProblem, rule: StoppingRule, start: PrimalDual) -> Fit:
    """At most the work of a few Newton steps on little data, which counts as one iteration."""
    if rule.limit_reached(0):
        return certified(problem, rule, start, 0)
    found = dual_descent(problem, replace(rule, max_iter=math.inf), start, _BRIEF_CHECKS)
    return replace(found, iterations=1, ended=rule.limit_reached(1) or found.ended)


class _Ascent:
    """The multipliers, their model, and the rows that are still in play."""

    def __init__(self, problem: PiecewiseProblem, start: PrimalDual) -> None:
        self._problem = problem
        design, loss, n = problem.design, problem.loss, len(problem.y)
        a, few = np.clip(start.a, loss.lower, loss.upper), min(_FEW_ROWS, design.shape[1] / _WIDE)
        short = _short_rows(design) if n <= few and not design.is_sparse else None
        self._shortened = short is not None
        rows = design.local_rows() if short is None else dense_slab(short, short.shape[1])
        v: Floats = np.zeros(len(rows.shifts))
        if a.any():
            v = design.adjoint(a) + rows.shifts * a.sum() if short is None else a @ short
        self._width = len(v)
        if not design.is_sparse and self._width <= _SHORT:
            rows, v = _in_whole_vectors(rows, v)
        squares, along, r = np.zeros((3, n))
        y = np.require(problem.y, None, ("C", "A", "W"))  # The one layout that is compiled.
        self._state = _State(
            rows, dot(rows.shifts, rows.shifts), y,
            loss.lower, loss.upper, loss.softness, float(loss.epsilon),
            squares, along, a, r, v, np.array([a.sum(), dot(rows.shifts, v)]),
            np.array([start.intercept + dot(design.means, start.coef)]), np.ones(1, np.int64),
        )  # fmt: skip
        _measure(self._state)
        self._mean_square = (float(squares.mean()) or 1.0) if design.centred else 0.0
        self._row_cost = len(rows.values) // n + _VISIT_VALUES
        self._active: Indices = np.arange(n)
        self._threshold, self._rho = math.inf, 0.0

    def _coef(self) -> Floats:
        """`β`, in the coordinates of the rows that are visited."""
        s = self._state
        return np.asarray(s.v - s.rows.shifts * s.sums[0])

    def point(self) -> PrimalDual:
        s, design = self._state, self._problem.design
        beta = design.adjoint(s.a) if self._shortened else self._coef()[: self._width]
        return PrimalDual(beta, float(s.level[0]) - dot(design.means, beta), s.a)

    def running_gap(self) -> tuple[float, float]:
        return self._problem.rough_gap(self._coef(), self._state.a, self._state.r)

    def make_passes(self, rule: StoppingRule, done: int) -> tuple[int, int]:
        """One, or many short ones. Returns the numbers of visits and of passes."""
        s, count = self._state, len(self._active)
        if count * self._row_cost <= _BURST_VALUES // 2:
            most = int(min(rule.max_iter - done, _BURST_VALUES))
            visits = _BURST_VALUES // self._row_cost
            count, self._threshold, passes = _burst(
                s, self._active, self._mean_square, self._threshold, visits, most
            )
            self._active = self._active[:count]
            return visits, passes
        before, self._rho = s.a.copy(), self._mean_square * max(_RHO_SHARE, 1 / count)
        self._active, self._threshold = self._visit(self._active, self._threshold)
        s.level[0] += self._rho * s.sums[0]
        if done >= _PLAIN_PASSES:
            self._revisit(self._active, before[self._active], rule)
        return count, 1

    def refresh(self) -> None:
        """Compute every residual, and bring back the rows that no longer rest."""
        s, threshold = self._state, self._threshold
        s.r[:] = self._problem.residuals(*self.point()[:2])
        rise = s.r - s.dual_curvature * s.a - np.where(s.a >= 0, s.epsilon, -s.epsilon)
        fall = s.dual_curvature * s.a - s.r + np.where(s.a > 0, s.epsilon, -s.epsilon)
        rests = ((s.a == s.upper) | (rise < -threshold)) & ((s.a == s.lower) | (fall < -threshold))
        self._active = np.flatnonzero(~rests)

    def _revisit(self, rows: Indices, before: Floats, rule: StoppingRule) -> None:
        """Go over those of `rows` that moved most, and likewise over some of those."""
        a, count = self._state.a, int(_FOCUS * len(rows))
        if count < _FEWEST_REVISITED or rule.out_of_time:
            return
        chosen = rows[np.argpartition(-np.abs(a[rows] - before), count)[:count]]
        for _ in range(_REVISITS):
            before = a[chosen]
            self._visit(chosen.copy(), math.inf)
            self._revisit(chosen, before, rule)

    def _visit(self, rows: Indices, threshold: float) -> tuple[Indices, float]:
        """Update `rows` in a random order. Returns those in play, and the steepest slope met."""
        kept, worst = 0, 0.0
        for span in spans(len(rows), max(_CHUNK_VALUES // self._row_cost, 1)):
            kept, most = _sweep(
                self._state, rows, span.start, span.stop, kept, self._rho, threshold
            )
            worst = max(worst, most)
        return rows[:kept], worst


def _in_whole_vectors(rows: Slab, v: Floats) -> tuple[Slab, Floats]:
    """Dense rows and `v` with columns of zeros added, unless that would double their size."""
    count, width = len(rows.starts) - 1, padded(len(v), np.float64)
    if not len(v) < width <= 2 * len(v):
        return rows, v
    wider = aligned((count + 1, width), np.float64)
    wider[:-1, : len(v)], wider[-1, : len(v)] = rows.values.reshape(count, -1), v
    wider[:, len(v) :] = 0.0
    return dense_slab(wider[:-1], width), wider[-1]


def _short_rows(design: Design) -> Floats | None:
    """Rows with the same inner products as the design's, and no more columns than rows."""
    K = design.row_gram()
    if not 0 < (largest := float(K.diagonal().max())) < math.inf:
        return None
    R, order, rank = pivoted_cholesky(K, len(K) * EPS * largest)
    # Centring takes one from the rank. More may be columns that were lost beside larger ones.
    return np.triu(R[:rank]).T[np.argsort(order)] if rank >= max(len(K) - 1, 1) else None


@compiled
def _burst(
    s: _State, active: Indices, mean_square: float, threshold: float, visits: int, most: int
) -> tuple[int, float, int]:
    """At `most` so many passes, of about so many `visits` in all.

    Returns the number of rows left in play, the steepest slope of the last pass, and the passes.
    """
    count, passes = len(active), 0
    while passes < most and visits > 0:
        rho = mean_square * max(_RHO_SHARE, 1 / max(count, 1))
        count, threshold = _sweep(s, active[:count], ZERO, count, ZERO, rho, threshold)
        s.level[0] += rho * s.sums[0]
        passes, visits = passes + 1, visits - count if threshold > 0 else 0
    return count, threshold, passes


@compiled
def _measure(s: _State) -> None:
    values, starts, offset = s.rows.values, s.rows.starts, s.offset
    for i in range(len(s.y)):
        s.along[i] = _row_dot(s.rows, i, s.rows.shifts) if offset else 0.0
        stored = inner(values, starts[i], values, starts[i], starts[i + 1] - starts[i])
        s.squares[i] = max(stored - 2 * s.along[i] + offset, 0.0)


@compiled
def _sweep(
    s: _State,
    active: Indices,
    begin: int,
    end: int,
    kept: int,
    rho: float,
    threshold: float,
) -> tuple[int, float]:
    """Draw `active[begin:end]` from the rest, update them, and move those in play down to `kept`.

    Returns the new `kept` and the steepest slope met.
    """
    worst, level, seed = 0.0, s.level[0], s.seed[0]
    for position in range(begin, end):
        seed = (seed * 1664525 + 1013904223) & 0xFFFFFFFF
        other = position + ((seed >> 1) * (len(active) - position) >> 31)
        active[position], active[other] = active[other], active[position]
    s.seed[0] = seed
    for position in range(begin, end):
        i, total = active[position], s.sums[0]
        a = s.a[i]
        fitted = _row_dot(s.rows, i, s.v) - s.sums[1] + total * (s.offset - s.along[i] + rho)
        s.r[i] = r = s.y[i] - level - fitted
        slope = r - s.dual_curvature[i] * a
        rise = slope - (s.epsilon if a >= 0 else -s.epsilon) if a < s.upper[i] else -math.inf
        fall = (s.epsilon if a > 0 else -s.epsilon) - slope if a > s.lower[i] else -math.inf
        steepest = max(rise, fall)
        if steepest < -threshold:
            continue
        active[kept] = i
        kept += 1
        if steepest > 0:
            worst = max(worst, steepest)
            diagonal = s.squares[i] + rho
            z = r + diagonal * a
            best = (z - min(max(z, -s.epsilon), s.epsilon)) / (diagonal + s.dual_curvature[i])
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
