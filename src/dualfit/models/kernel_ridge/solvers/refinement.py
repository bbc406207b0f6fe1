"""Solves `(K + α/w) a + b = y` by iterative refinement, for targets that share `K`, `w` and α.

A round computes the true residual in float64, which is also the certificate, and lets conjugate
gradients find a correction with whatever products and preconditioner the plan offers. So those
may be rough, and the answer is still the exact problem's: Carson and Higham, "Accelerating the
solution of linear systems by iterative refinement in three precisions" (2018).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Bounds, Status
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.conjugate_gradients import ConjugateGradients, Preconditioner, column_dots
from dualfit.models.kernel_ridge.problem import KernelRidgeProblem
from dualfit.models.kernel_ridge.solvers.plan import Method, Planner
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem

# A round aims this far inside `tol`, so that one pass in float64 usually certifies it.
_INSIDE = 0.8
# Progress is a gap this far below the last: for an iteration, and for a round.
_STEP_RATIO, _ROUND_RATIO = 0.9, 0.5
# A stalled fit with a larger relative gap may owe it to coefficients that drown in rounding.
_DROWNED = 1e-4
# Larger shifts to try then, in units of the eigenvalues' rounding.
_RAISED_SHIFTS = (1e2, 1e4, 1e6, 1e8)


class Point(NamedTuple):
    """A model, with `values = Ka`."""

    a: Floats
    b: float
    values: Floats
    bounds: Bounds

    @classmethod
    def at(cls, problem: KernelRidgeProblem, a: Floats, values: Floats) -> Point:
        b = problem.intercept(values)
        return cls(a, b, values, problem.bounds(a, b, values))


class Solution(NamedTuple):
    """`status` is that of each point that misses `tol`; `NONCONVEX` is that of all."""

    points: list[Point]
    iterations: int
    status: Status


def solve(
    problems: Sequence[KernelRidgeProblem],
    planner: Planner,
    rule: StoppingRule,
    convex: bool = True,
    start: Floats | None = None,
) -> Solution:
    """The problems differ only in their targets. `start` has a column of `a` for each."""
    run = _Refinement(problems, planner, rule, convex)
    if start is not None:
        run.offer(range(len(problems)), start)
    points, iterations, status = run.finish()
    if status is not Status.STALLED:
        return Solution(points, iterations, status)
    # With a singular K and α near 0, `a = r/α` is so large that `Ka` is mostly rounding error. The
    # solution for a larger α is then the better model, by this problem's own primal value.
    drowned = [t for t in run.unfinished() if not points[t].bounds.relative_gap < _DROWNED]
    for shift in _RAISED_SHIFTS:
        alpha = shift * run.system.rounding * run.system.unit
        if drowned and alpha > problems[0].alpha and not rule.limit_reached(iterations):
            easier = [replace(problems[t], alpha=alpha) for t in drowned]
            left = replace(rule, max_iter=rule.max_iter - iterations, bar=None)
            found = _Refinement(easier, planner, left, convex).finish()
            iterations += found.iterations
            for t, other in zip(list(drowned), found.points, strict=True):
                point = Point.at(problems[t], other.a, other.values)
                if point.bounds.primal < points[t].bounds.primal:
                    points[t] = point
                else:
                    drowned.remove(t)
    return Solution(points, iterations, status)


class _Refinement:
    def __init__(
        self,
        problems: Sequence[KernelRidgeProblem],
        planner: Planner,
        rule: StoppingRule,
        convex: bool,
    ) -> None:
        self._problems, self._planner, self._rule, self._convex = problems, planner, rule, convex
        self.system, self._iterations = RidgeSystem.of(problems[0]), 0
        zeros = np.zeros(len(self.system.s))
        self._points = [Point.at(problem, zeros, zeros) for problem in problems]

    def unfinished(self) -> list[int]:
        return [t for t, point in enumerate(self._points) if not point.bounds.meets(self._rule.tol)]

    def offer(self, targets: Sequence[int], a: Floats) -> bool:
        """Keep each column that lowers its target's gap, and tell whether any made progress."""
        a = np.column_stack([self._problems[0].feasible(column) for column in a.T])
        values, progress = self._problems[0].values(a), False
        for k, t in enumerate(targets):
            point = Point.at(self._problems[t], a[:, k], values[:, k])
            progress |= point.bounds.gap < _ROUND_RATIO * self._points[t].bounds.gap
            if point.bounds.gap < self._points[t].bounds.gap:
                self._points[t] = point
        self._rule.show(max(point.bounds.relative_gap for point in self._points))
        return progress

    def finish(self) -> Solution:
        for method in self._methods():
            if not self.unfinished() or self._rule.limit_reached(self._iterations):
                break
            try:
                self._try(method)
            except TimeoutError:
                break
            except np.linalg.LinAlgError:
                self._convex = False
        status = self._rule.limit_reached(self._iterations) or Status.STALLED
        return Solution(
            self._points, self._iterations, status if self._convex else Status.NONCONVEX
        )

    def _methods(self) -> Iterator[Method]:
        for method in self._planner.definite(self.system, len(self._problems)):
            if self._convex:
                yield method
        if not self._convex:
            yield from self._planner.indefinite(self.system)

    def _try(self, method: Method) -> None:
        precondition, last = method.build(self._rule), self._iterations + method.iterations
        while (targets := self.unfinished()) and self._iterations < last:
            progress = self.offer(targets, self._corrected(targets, method, precondition, last))
            if not progress or self._rule.limit_reached(self._iterations):
                return

    def _corrected(
        self, targets: list[int], method: Method, precondition: Preconditioner, last: float
    ) -> Floats:
        """The coefficients after one round."""
        system, s = self.system, self.system.s[:, None]
        pairs = [(self._problems[t], self._points[t]) for t in targets]
        a = np.column_stack([point.a for _, point in pairs])
        first = system.project(s * np.column_stack([p.residuals(*x[:3]) for p, x in pairs]))
        dual = np.array([point.bounds.dual for _, point in pairs])
        floor = method.reach**2 * system.unit * column_dots(first, first)
        z, residual = np.zeros_like(first), first.copy()
        best, idle = np.full(len(targets), np.inf), 0
        descent = ConjugateGradients(method.system, precondition, z, residual)
        while True:
            curvature = descent.step()
            self._iterations += 1
            if method.system.gram is system.gram and curvature < -system.single_rounding:
                self._convex = False
            # Running sums predict both values; only `offer` certifies them.
            gap = system.unit * column_dots(residual, residual)
            size = np.abs(dual + pairs[0][0].alpha * column_dots(z, first + residual)) + gap
            self._rule.show(float(np.nan_to_num(gap / size).max()))
            going = gap > np.maximum(_INSIDE * self._rule.tol * size, floor)
            improved = going & (gap < _STEP_RATIO * best)
            best, idle = np.where(improved, gap, best), 0 if improved.any() else idle + 1
            over = self._iterations >= last or self._rule.limit_reached(self._iterations)
            if over or idle >= method.patience or not going.any():
                break
        return a + s * z
