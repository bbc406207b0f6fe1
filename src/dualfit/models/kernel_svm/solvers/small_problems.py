"""Many small classifiers, each solved and certified without a return to Python.

One against one gives hundreds of problems that take less than a millisecond each, which is less
than Python spends on a round of `decomposition`. Here the rounds are those of `growing_set`. The
certificate is that of `decomposition`, and a problem that falls short is left for that solver's
stronger methods.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices
from dualfit.core.certificate import Bounds
from dualfit.core.stopping import StoppingRule
from dualfit.models.kernel_svm.problem import TOTAL_ROUNDING, BoxQP
from dualfit.models.kernel_svm.solvers.decomposition import AIM, CRAWL
from dualfit.models.kernel_svm.solvers.growing_set import (
    Problem,
    Work,
    add_columns,
    admit,
    begin,
    nominate,
    spread,
)
from dualfit.models.kernel_svm.solvers.kkt_violations import (
    Group,
    bound_float32_errors,
    doubtful,
    gap_term,
    intercept,
)
from dualfit.models.kernel_svm.solvers.smo import Box, Scan, take_steps
from dualfit.operators.gram.fused import FusedGram
from dualfit.operators.simd.jit import ZERO, compiled, inlined, pasted
from dualfit.operators.simd.loop import Loop, sweep_all
from dualfit.operators.simd.vectors import aligned, padded

# A round cuts the violation to this share of the newcomers' worst.
_ROUND_GAIN = 0.4
_B, _DUAL, _GAP, _INFEASIBILITY, _STEPS, _CRAWLED = range(6)


class Outcome(NamedTuple):
    """If SMO `crawled`, it may have stopped short of the accuracy that small problems get."""

    b: float
    bounds: Bounds
    steps: int
    crawled: bool


class SmallSolver:
    """For one thread, and for problems of up to `size` variables. Without a `gram_float32`, it
    works in float64 and, like `decomposition`, goes on to `tol²`."""

    def __init__(self, gram: FusedGram, gram_float32: FusedGram | None, size: int) -> None:
        self.gram, rough, side = gram, gram_float32 or gram, padded(size, np.float32)
        self._gram_float32, self._loops = (
            gram_float32,
            (rough.loop(size).linked(), gram.loop().linked() if gram_float32 else None),
        )
        self._eps = rough.eps
        g, diagonal, no_rise, no_fall, weights = aligned((5, side), rough.dtype)
        a, lower, upper, amounts, sums, mirrored, allowances = aligned((7, side), np.float64)
        ends, leaders = np.empty((2, 1), np.intp)
        K, block = (aligned((side, side), rough.dtype) for _ in range(2))
        smo = (block, Box(a, lower, upper, ends), Scan(g, diagonal, no_rise, no_fall, leaders))
        members, places, found, rows, columns = np.empty((5, side), np.intp)
        terms = (weights[None], amounts[None], sums[None], mirrored[None], allowances)
        self._work = Work(K, *smo, members, places, found, rows, columns, *terms)

    def solve(self, problems: BoxQP, rule: StoppingRule) -> tuple[Floats, Floats, list[Outcome]]:
        """`a`, the gradient and the rest, where each group is a classifier of its own."""
        rows, (a, gradient) = problems.rows, np.empty((2, len(problems)))
        errors = (
            np.empty(len(rows))
            if self._gram_float32 is None
            else self._gram_float32.value_errors[rows]
        )
        box = (problems.lower, problems.upper)
        every = Problem(rows, problems.targets, *box, problems.lengths, errors, a, gradient)
        reports = np.empty((len(problems.ends), 6))
        finest = rule.tol**2 if self._gram_float32 is None else math.inf
        limits = (AIM * rule.tol, finest, self._eps, float(rule.max_iter))
        _solve_each(every, np.array((0, *problems.ends)), self._work, *self._loops, limits, reports)
        return a, gradient, list(_outcomes(reports))


def _outcomes(reports: Floats) -> Iterator[Outcome]:
    for b, dual, gap, infeasibility, steps, crawled in reports.tolist():
        yield Outcome(b, Bounds(dual + gap, dual, gap, infeasibility), int(steps), bool(crawled))


@compiled
def _solve_each(
    every: Problem,
    edges: Indices,
    work: Work,
    gram_float32: Loop,
    exact: Loop | None,
    limits: tuple[float, float, float, float],
    reports: Floats,
) -> None:
    aim, finest, eps, max_iter = limits
    for k in range(len(reports)):
        s = slice(edges[k], edges[k + 1])
        rows, targets, lower, upper, lengths, errors, a, g = every
        p = Problem(rows[s], targets[s], lower[s], upper[s], lengths[s], errors[s], a[s], g[s])
        group, report = Group(p.a, p.lower, p.upper, p.gradient), reports[k]
        longest = begin(p, work, gram_float32)
        allowed, flat = int(min(max_iter, CRAWL * len(p.a))), eps * (longest * longest or 1.0)
        admitted = steps = ZERO
        violation, b = 1.0, 0.0
        while True:
            size = _measure(p, group, b, 0.0, report)
            distance = report[_GAP] / (report[_DUAL] + report[_GAP])
            # No smaller violation means anything, for the rounding error in the gradient.
            noise = eps * (size * longest / 10 + 1)
            count, worst = nominate(p, work, b, admitted)
            done = distance <= aim and max(violation, worst) <= finest
            if done or steps == allowed or not max(violation, worst) > noise:
                break
            if worst > 0:
                admit(p, work, gram_float32, admitted, count)
                admitted += count
            # The gap falls about as the violation does.
            violation = min(finest, violation * min(0.5, 0.7 * aim / distance))
            violation = max(noise, violation, _ROUND_GAIN * worst)
            steps += take_steps(work.block, work.box, work.scan, violation, flat, allowed - steps)
            b = spread(p, work, admitted)
        report[_STEPS], report[_CRAWLED] = steps, steps == allowed
        # Rounding at its worst. Where that decides the gap, `decomposition` looks closer.
        longest_sum = 0.0
        for i in range(len(p.a)):
            longest_sum += abs(p.a[i]) * p.lengths[i]
        _measure(p, group, _refresh(p, group, work, exact), longest_sum, report)


@pasted
def _refresh(p: Problem, group: Group, work: Work, exact: Loop | None) -> float:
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
    allowances, columns = work.allowances[: len(p.a)], work.columns[:support]
    bound_float32_errors(p.a, p.errors, allowances)
    # First come the support vectors, whose block is symmetric, and then the rows in doubt.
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
            p.gradient[i], allowances[i] = p.targets[i] - work.sums[0, j] - work.mirrored[0, j], 0.0
        b = intercept(group, TOTAL_ROUNDING * total, work.found)
        count, mirrored = doubtful(group, b, allowances, work.found), mirrored[:0]
        if count == 0:
            return b


@inlined
def _measure(p: Problem, group: Group, b: float, size: float, report: Floats) -> float:
    """`BoxQP.bounds`, with the rounding errors of that `size`. Returns `BoxQP.size`."""
    dual = gap = squares = total = magnitude = outside = 0.0
    for i in range(len(p.a)):
        gap += gap_term(group, i, p.gradient[i] - b, 2 * EPS * size * p.lengths[i])
        a = p.a[i]
        if a != 0:
            dual += 0.5 * a * (p.targets[i] + p.gradient[i])
            squares += (a * p.lengths[i]) ** 2
            total, magnitude = total + a, magnitude + abs(a)
            outside += max(a - p.upper[i], p.lower[i] - a, 0.0)
    doubt = 2 * EPS * size * size
    report[_B], report[_DUAL], report[_GAP] = b, dual - doubt, gap + 2 * doubt
    report[_INFEASIBILITY] = (abs(total) + outside) / (magnitude or 1.0)
    return math.sqrt(squares)
