"""Solves `(K + α/w) a + b = y` for targets that share `K`, `w` and α, by each method in turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.certificate import Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.conjugate_gradients import column_dots
from dualfit.models.kernel_ridge.problem import KernelRidgeProblem
from dualfit.models.kernel_ridge.solvers.plan import Method, Planner
from dualfit.models.kernel_ridge.solvers.refinement import Refinement
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem

# A round aims this far inside `tol`, so that one pass in float64 usually certifies it.
_INSIDE = 0.8
# A stalled fit with a larger relative gap may owe it to coefficients that drown in rounding.
_DROWNED = 1e-4
# Larger shifts to try then, in units of the eigenvalues' rounding.
_RAISED_SHIFTS = (1e2, 1e4, 1e6, 1e8)


class KernelRidgePoint(NamedTuple):
    """A model, with `values = Ka`."""

    a: Floats
    b: float
    values: Floats


def solve(
    problems: Sequence[KernelRidgeProblem],
    planner: Planner,
    rule: StoppingRule,
    convex: bool = True,
    start: Floats | None = None,
) -> list[Solution[KernelRidgePoint]]:
    """The problems differ only in their targets. `start` has a column of `a` for each."""
    run = _Targets(problems, planner, rule, convex)
    if start is not None:
        run.offer(np.arange(len(problems)), start)
    ended, fits, steps = run.finish(), run.fits, run.steps
    # With a singular K and α near 0, `a = r/α` is so large that `Ka` is mostly rounding error. The
    # solution for a larger α is then the better model, by this problem's own primal value.
    drowned = [t for t in run.unfinished() if not fits[t].bounds.relative_gap < _DROWNED]
    for shift in _RAISED_SHIFTS if ended is Status.STALLED else ():
        alpha = shift * run.system.rounding * run.system.unit
        if drowned and alpha > problems[0].alpha and not rule.limit_reached(steps):
            left = replace(rule, max_iter=rule.max_iter - steps, bar=None)
            easier = _Targets(
                [replace(problems[t], alpha=alpha) for t in drowned], planner, left, convex
            )
            easier.finish()
            steps += easier.steps
            for t, other in zip(list(drowned), easier.fits, strict=True):
                fit = _evaluated(problems[t], other.point.a, other.point.values)
                if fit.bounds.primal < fits[t].bounds.primal:
                    fits[t] = fit
                else:
                    drowned.remove(t)
    return [replace(fit, ended=ended, iterations=steps) for fit in fits]


def _evaluated(
    problem: KernelRidgeProblem, a: Floats, values: Floats
) -> Solution[KernelRidgePoint]:
    point = KernelRidgePoint(a, problem.intercept(values), values)
    return Solution(point, problem.bounds(*point))


class _Targets(Refinement):
    """A column for each target, whose gap is its certificate's."""

    def __init__(
        self,
        problems: Sequence[KernelRidgeProblem],
        planner: Planner,
        rule: StoppingRule,
        convex: bool,
    ) -> None:
        self._problems, self._planner, self.rule, self._convex = problems, planner, rule, convex
        self.system, zeros = RidgeSystem.of(problems[0]), np.zeros(len(problems[0].y))
        self.fits = [_evaluated(problem, zeros, zeros) for problem in problems]

    def finish(self) -> Status:
        """The status of each target that misses `tol`; `NONCONVEX` is that of all."""
        for method in self._methods():
            if not self.unfinished() or self.rule.limit_reached(self.steps):
                break
            try:
                self._try(method)
            except TimeoutError:
                break
            except np.linalg.LinAlgError:
                self._convex = False
        status = self.rule.limit_reached(self.steps) or Status.STALLED
        return status if self._convex else Status.NONCONVEX

    def _methods(self) -> Iterator[Method]:
        for method in self._planner.definite(self.system, len(self._problems)):
            if self._convex:
                yield method
        if not self._convex:
            yield from self._planner.indefinite(self.system)

    def _try(self, method: Method) -> None:
        system, build, reach, patience, most = method
        precondition = build(self.rule)
        curvature = self.refine(system, lambda _: precondition, reach, patience, most)
        if system.gram is self.system.gram and curvature < -system.single_rounding:
            self._convex = False

    def offer(self, targets: Indices, a: Floats) -> None:
        """Keep each column that lowers its target's gap."""
        a = np.column_stack([self._problems[0].feasible(column) for column in a.T])
        values = self._problems[0].values(a)
        for k, t in enumerate(targets):
            fit = _evaluated(self._problems[t], a[:, k], values[:, k])
            if fit.bounds.gap < self.fits[t].bounds.gap:
                self.fits[t] = fit
        self.rule.show(max(fit.bounds.relative_gap for fit in self.fits))

    def unfinished(self) -> dict[int, float]:
        bounds = enumerate(fit.bounds for fit in self.fits)
        return {t: own.gap for t, own in bounds if not own.meets(self.rule.tol)}

    def residuals(self, columns: Indices) -> Floats:
        r = np.column_stack([self._problems[t].residuals(*self.fits[t].point) for t in columns])
        return self.system.project(self.system.s[:, None] * r)

    def aims(self, columns: Indices, z: Floats, before: Floats, after: Floats) -> Floats:
        # Running sums predict both values; only `offer` certifies them.
        dual, unit = [self.fits[t].bounds.dual for t in columns], self.system.unit
        gap = unit * column_dots(after, after)
        size = np.abs(dual + self._problems[0].alpha * column_dots(z, before + after)) + gap
        self.rule.show(float(np.nan_to_num(gap / size).max()))
        return np.asarray(_INSIDE * self.rule.tol * size / unit)

    def correct(self, columns: Indices, z: Floats) -> None:
        a = np.column_stack([self.fits[t].point.a for t in columns])
        self.offer(columns, a + self.system.s[:, None] * z)
