"""Many small classifiers, each solved without a return to Python.

One against one gives hundreds of problems that take less than a millisecond each, which is less
than Python spends on a round of `decomposition`. Here the rounds are those of
`small_problem_rounds`. They steer by an estimate of the gap, and end with a fresh gradient for
`BoxQP.bounds_by_problem`.
"""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple, cast

import numpy as np

from dualfit.core.arrays import Floats, Floats2D, Indices, Mask
from dualfit.core.workers import Workers
from dualfit.kernels import Linear
from dualfit.models.kernel_svm.problem import TOTAL_ROUNDING
from dualfit.models.kernel_svm.solvers.decomposition import AIM, CRAWL, SMALL
from dualfit.models.kernel_svm.solvers.kkt_violations import (
    Group,
    bound_float32_errors,
    gap_term,
    intercept,
    possible_violators,
)
from dualfit.models.kernel_svm.solvers.small_problem_rounds import (
    SmallProblem,
    Work,
    add_columns,
    admit,
    begin,
    make_feasible,
    nominate,
    nominate_start,
    propagate,
)
from dualfit.models.kernel_svm.solvers.smo import Box, Scan, take_steps
from dualfit.operators.gram.fused import FusedGram, fast_gram
from dualfit.operators.simd.jit import ZERO, compiled, inlined, pasted
from dualfit.operators.simd.loop import Loop, sweep_all
from dualfit.operators.simd.vectors import aligned, lanes, padded

# A round cuts the violation to this fraction of the newcomers' worst.
_ROUND_GAIN = 0.4


class Problems(NamedTuple):
    """Problems as in `BoxQP`, one after another. `counts` and `totals` have a row for each problem
    and a column for each of its groups, which are one or two."""

    rows: Indices
    targets: Floats
    lower: Floats
    upper: Floats
    lengths: Floats
    counts: Indices
    totals: Floats


class Solved(NamedTuple):
    """`b` is shaped like the totals. A problem whose steps ran out is `exhausted`."""

    a: Floats
    gradient: Floats
    b: Floats
    steps: Indices
    exhausted: Mask


class SmallSolver:
    """For one thread, and for problems of up to `size` variables in that many `groups`.

    `values` is a `Gram` with a loop, or the whole matrix in C order. As in `decomposition`, small
    problems go on to `tol²`. Larger ones of one group work in `gram_float32`, if there is one.
    """

    def __init__(
        self, values: FusedGram | Floats, gram_float32: FusedGram | None, size: int, groups: int
    ) -> None:
        gram = values
        stored: Floats = np.empty((0, 0))
        if isinstance(gram, np.ndarray):
            # A loop that is never run spares `_solve_each` another version.
            row, stored = np.zeros((1, 1)), gram.view()
            gram = cast(FusedGram, fast_gram(Linear(), row, row, Workers(1)))
        stored.flags.writeable = False
        working, side = gram_float32 or gram, padded(size, np.float32)
        side += (groups - 1) * padded(1, np.float32)
        self._gram_float32, self._loops = (
            gram_float32,
            (working.loop(size).linked(), gram.loop().linked() if gram_float32 else None),
        )
        self._eps, self._polishes = working.eps, size <= SMALL
        g, diagonal, no_rise, no_fall, weights = aligned((5, side), working.dtype)
        a, lower, upper, amounts, sums, mirrored, error_bounds = aligned((7, side), np.float64)
        ends, leaders = np.empty((2, groups), np.intp)
        K, block = (aligned((side, side), working.dtype) for _ in range(2))
        smo = (block, Box(a, lower, upper, ends), Scan(g, diagonal, no_rise, no_fall, leaders))
        members, places, found, rows, columns = np.empty((5, side), np.intp)
        terms = (weights[None], amounts[None], sums[None], mirrored[None], error_bounds)
        self._work = Work(K, *smo, members, places, found, rows, columns, *terms, stored)

    def solve(
        self, problems: Problems, start: Floats, tol: float, max_iter: float, fresh: bool = True
    ) -> Solved:
        """From any `start`. Only a `fresh` gradient is fit for a certificate."""
        rows, a, gradient = problems.rows, start.copy(), np.empty(len(start))
        errors = self._gram_float32.value_errors[rows] if self._gram_float32 else np.empty(len(a))
        given = (np.require(part, None, "A") for part in problems[:5])  # Dask may misalign them.
        every = SmallProblem._make((*given, errors, a, gradient))
        b, steps = np.empty(problems.totals.shape), np.empty((len(problems.totals), 2))
        edges, totals = np.append(0, np.cumsum(problems.counts)), problems.totals.ravel()
        finest = tol**2 if self._polishes else math.inf
        limits = (AIM * tol, finest, self._eps, float(max_iter))
        _solve_each(every, edges, totals, self._work, *self._loops, limits, fresh, b, steps)
        return Solved(a, gradient, b, steps[:, 0].astype(int), steps[:, 0] == steps[:, 1])


@compiled
def _solve_each(
    every: SmallProblem,
    edges: Indices,
    totals: Floats,
    work: Work,
    loop: Loop,
    exact: Annotated[Loop | None, "refining"],
    limits: tuple[float, float, float, float],
    fresh: bool,
    intercepts: Floats2D,
    reports: Floats2D,
) -> None:
    """`edges` and `totals` are the groups'. A report is the steps taken, and those allowed."""
    (aim, finest, eps, max_iter), groups = limits, len(work.box.ends)
    for k in range(len(reports)):
        own, b = edges[k * groups : (k + 1) * groups + 1], intercepts[k]
        s = slice(own[0], own[groups])
        rows, targets, lower, upper, lengths, errors, a, g = every
        p = SmallProblem(rows[s], targets[s], lower[s], upper[s], lengths[s], errors[s], a[s], g[s])
        longest = begin(p, work, loop)
        allowed, flat = int(min(max_iter, CRAWL * len(p.a))), eps * (longest * longest or 1.0)
        admitted = steps = ZERO
        for h in range(groups):
            make_feasible(_group(p, own, h), totals[k * groups + h])
            count = nominate_start(p, work, own[h] - own[0], own[h + 1] - own[0])
            admitted += -admitted % lanes(work.K)
            admit(p, work, loop, admitted, count)
            admitted += count
            work.box.ends[h] = work.box.ends[groups - 1]
        violation = 1.0 if groups == 1 else math.inf
        while True:
            propagate(p, work, admitted, b)
            distance, dual, size = _estimate(p, own, b)
            # With two groups the targets are 0, and the margin is not 1 but at least about this.
            margin = 1.0 if groups == 1 else -dual / totals[k * groups]
            # No smaller violation means anything, for the rounding error in the gradient.
            noise = eps * (size * longest / 10 + (groups == 1))
            count, worst = nominate(p, work, b[0], admitted) if groups == 1 else (0, 0.0)
            done = distance <= aim and max(violation, worst) <= finest * margin
            if done or steps == allowed or not max(violation, worst) > noise:
                break
            if worst > 0:
                admit(p, work, loop, admitted, count)
                admitted += count
            if admitted == 0:
                break
            # The gap falls about as the violation does.
            last = violation
            violation = min(finest * margin, violation * min(0.5, 0.7 * aim / distance))
            violation = max(noise, violation, _ROUND_GAIN * worst)
            taken = take_steps(work.block, work.box, work.scan, violation, flat, allowed - steps)
            steps += taken
            if not (taken or worst > 0 or violation < last):
                break  # Every further round would be the same.
        if fresh:
            _refresh(p, work, exact)
        for h in range(groups):
            group, total = _group(p, own, h), 0.0
            for i in range(len(group.a)):
                total += abs(group.a[i])
            b[h] = intercept(group, TOTAL_ROUNDING * total, work.found)
        reports[k, 0], reports[k, 1] = steps, allowed


@inlined
def _group(p: SmallProblem, edges: Indices, h: int) -> Group:
    s = slice(edges[h] - edges[0], edges[h + 1] - edges[0])
    return Group(p.a[s], p.lower[s], p.upper[s], p.gradient[s])


@pasted
def _refresh(p: SmallProblem, work: Work, exact: Loop | None) -> None:
    """The gradient afresh, in float64 wherever it may add to the gap."""
    support, total = 0, 0.0
    for i in range(len(work.places)):
        work.sums[0, i] = work.amounts[0, i] = 0.0
    for i in range(len(p.a)):
        if p.a[i] != 0:
            work.found[support], work.columns[support] = work.places[i], p.rows[i]
            work.weights[0, support] = work.amounts[0, support] = p.a[i]
            support, total = support + 1, total + abs(p.a[i])
    add_columns(p, work, support)
    if exact is None:
        return
    group = Group(p.a, p.lower, p.upper, p.gradient)
    error_bounds, columns = work.error_bounds[: len(p.a)], work.columns[:support]
    bound_float32_errors(p.a, p.errors, error_bounds)
    # First come the support vectors, whose block is symmetric, and then the rows that may violate.
    count, mirrored = support, work.mirrored
    for j in range(support):
        work.found[j] = work.members[work.found[j]]
    while True:
        for j in range(count):
            work.rows[j], work.sums[0, j], work.mirrored[0, j] = p.rows[work.found[j]], 0.0, 0.0
        rows, nowhere = work.rows[:count], work.places[:0]
        sweep_all(exact, rows, columns, work.amounts, work.sums, mirrored, work.sums[:0], nowhere)
        for j in range(count):
            i = work.found[j]
            p.gradient[i] = p.targets[i] - work.sums[0, j] - work.mirrored[0, j]
            error_bounds[i] = 0.0
        b = intercept(group, TOTAL_ROUNDING * total, work.found)
        count, mirrored = possible_violators(group, b, error_bounds, work.found), mirrored[:0]
        if count == 0:
            return


@inlined
def _estimate(p: SmallProblem, edges: Indices, b: Floats) -> tuple[float, float, float]:
    """The relative gap and the dual by the running gradient, and `BoxQP.size`."""
    dual = gap = squares = 0.0
    for h in range(len(b)):
        group = _group(p, edges, h)
        for i in range(len(group.a)):
            gap += gap_term(group, i, group.gradient[i] - b[h], 0.0)
    for i in range(len(p.a)):
        if p.a[i] != 0:
            dual += 0.5 * p.a[i] * (p.targets[i] + p.gradient[i])
            squares += (p.a[i] * p.lengths[i]) ** 2
    return gap / max(abs(dual), abs(dual + gap)), dual, math.sqrt(squares)
