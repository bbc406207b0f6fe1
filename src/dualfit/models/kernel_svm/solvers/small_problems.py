"""Many small classifiers, each solved without a return to Python.

One against one gives hundreds of problems that take less than a millisecond each, which is less
than Python spends on a round of `decomposition`. Here the rounds are those of
`small_problem_rounds`. They steer by an estimate of the gap, and end with a fresh gradient for
`BoxQP.bounds_by_group`.
"""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np

from dualfit.core.arrays import Floats, Floats2D, Indices
from dualfit.core.stopping import StoppingRule
from dualfit.models.kernel_svm.problem import TOTAL_ROUNDING, BoxQP
from dualfit.models.kernel_svm.solvers.decomposition import AIM, CRAWL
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
    nominate,
    propagate,
)
from dualfit.models.kernel_svm.solvers.smo import Box, Scan, take_steps
from dualfit.operators.gram.fused import FusedGram
from dualfit.operators.simd.jit import ZERO, compiled, inlined, pasted
from dualfit.operators.simd.loop import Loop, sweep_all
from dualfit.operators.simd.vectors import aligned, padded

# A round cuts the violation to this fraction of the newcomers' worst.
_ROUND_GAIN = 0.4


class SmallSolver:
    """For one thread, and for problems of up to `size` variables. Without a `gram_float32`, it
    works in float64 and, like `decomposition`, goes on to `tol²`."""

    def __init__(self, gram: FusedGram, gram_float32: FusedGram | None, size: int) -> None:
        self.gram, working, side = gram, gram_float32 or gram, padded(size, np.float32)
        self._gram_float32, self._loops = (
            gram_float32,
            (working.loop(size).linked(), gram.loop().linked() if gram_float32 else None),
        )
        self._eps = working.eps
        g, diagonal, no_rise, no_fall, weights = aligned((5, side), working.dtype)
        a, lower, upper, amounts, sums, mirrored, error_bounds = aligned((7, side), np.float64)
        ends, leaders = np.empty((2, 1), np.intp)
        K, block = (aligned((side, side), working.dtype) for _ in range(2))
        smo = (block, Box(a, lower, upper, ends), Scan(g, diagonal, no_rise, no_fall, leaders))
        members, places, found, rows, columns = np.empty((5, side), np.intp)
        terms = (weights[None], amounts[None], sums[None], mirrored[None], error_bounds)
        self._work = Work(K, *smo, members, places, found, rows, columns, *terms)

    def solve(self, problems: BoxQP, rule: StoppingRule) -> tuple[Floats, ...]:
        """`a` and the gradient, where each group is a classifier of its own; then for each group
        `b`, the steps, and whether they ran out, perhaps short of the usual accuracy."""
        rows, (a, gradient) = problems.rows, np.empty((2, len(problems)))
        errors = self._gram_float32.value_errors[rows] if self._gram_float32 else np.empty(len(a))
        box = (problems.lower, problems.upper)
        every = SmallProblem(rows, problems.targets, *box, problems.lengths, errors, a, gradient)
        reports = np.empty((len(problems.ends), 3))
        finest = rule.tol**2 if self._gram_float32 is None else math.inf
        limits = (AIM * rule.tol, finest, self._eps, float(rule.max_iter))
        _solve_each(every, np.array((0, *problems.ends)), self._work, *self._loops, limits, reports)
        return a, gradient, *reports.T


@compiled
def _solve_each(
    every: SmallProblem,
    edges: Indices,
    work: Work,
    loop: Loop,
    exact: Annotated[Loop | None, "refining"],
    limits: tuple[float, float, float, float],
    reports: Floats2D,
) -> None:
    aim, finest, eps, max_iter = limits
    for k in range(len(reports)):
        s = slice(edges[k], edges[k + 1])
        rows, targets, lower, upper, lengths, errors, a, g = every
        p = SmallProblem(rows[s], targets[s], lower[s], upper[s], lengths[s], errors[s], a[s], g[s])
        group = Group(p.a, p.lower, p.upper, p.gradient)
        longest = begin(p, work, loop)
        allowed, flat = int(min(max_iter, CRAWL * len(p.a))), eps * (longest * longest or 1.0)
        admitted = steps = ZERO
        violation, b = 1.0, 0.0
        while True:
            distance, size = _estimate(p, group, b)
            # No smaller violation means anything, for the rounding error in the gradient.
            noise = eps * (size * longest / 10 + 1)
            count, worst = nominate(p, work, b, admitted)
            done = distance <= aim and max(violation, worst) <= finest
            if done or steps == allowed or not max(violation, worst) > noise:
                break
            if worst > 0:
                admit(p, work, loop, admitted, count)
                admitted += count
            # The gap falls about as the violation does.
            violation = min(finest, violation * min(0.5, 0.7 * aim / distance))
            violation = max(noise, violation, _ROUND_GAIN * worst)
            steps += take_steps(work.block, work.box, work.scan, violation, flat, allowed - steps)
            b = propagate(p, work, admitted)
        reports[k, 0] = _refresh(p, group, work, exact)
        reports[k, 1], reports[k, 2] = steps, steps == allowed


@pasted
def _refresh(p: SmallProblem, group: Group, work: Work, exact: Loop | None) -> float:
    """The gradient afresh, in float64 wherever it may add to the gap. Returns the intercept."""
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
        return intercept(group, TOTAL_ROUNDING * total, work.found)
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
            return b


@inlined
def _estimate(p: SmallProblem, group: Group, b: float) -> tuple[float, float]:
    """The relative gap by the running gradient, and `BoxQP.size`."""
    dual = gap = squares = 0.0
    for i in range(len(p.a)):
        gap += gap_term(group, i, p.gradient[i] - b, 0.0)
        if p.a[i] != 0:
            dual += 0.5 * p.a[i] * (p.targets[i] + p.gradient[i])
            squares += (p.a[i] * p.lengths[i]) ** 2
    return gap / (dual + gap), math.sqrt(squares)
