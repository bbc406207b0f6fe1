"""Solves `(K + α/w) a + b = y` for targets that share `K`, `w` and α, by each method in turn."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.certificate import Status
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.conjugate_gradients import Preconditioner, column_dots
from dualfit.models.kernel_ridge.duality_gap import Models, RidgeTargets
from dualfit.models.kernel_ridge.solvers.plan import Method, Planner
from dualfit.models.kernel_ridge.solvers.refinement import Refinement, host_dots
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem

# A round aims this far inside `tol`, so that one pass in float64 usually certifies it.
_INSIDE = 0.8
# A stalled fit with a larger relative gap may owe it to coefficients that drown in rounding.
_DROWNED = 1e-4
# Larger shifts to try then, in units of the eigenvalues' rounding.
_RAISED_SHIFTS = (1e2, 1e4, 1e6, 1e8)


class Solved(NamedTuple):
    """`ended` is the status of each target that misses `tol`."""

    models: Models
    ended: Status
    steps: int


def solve(
    problems: RidgeTargets,
    planner: Planner,
    rule: StoppingRule,
    convex: bool = True,
    start: Floats | None = None,
) -> Solved:
    """`start` has a column of `a` for each target."""
    run = _Targets(problems, planner, rule, convex)
    if start is not None:
        run.offer(np.arange(start.shape[1]), start)
    ended, models, steps = run.finish(), run.models, run.steps
    # With a singular K and α near 0, `a = r/α` is so large that `Ka` is mostly rounding error. The
    # solution for a larger α is then the better model, by this problem's own primal value.
    bounds = models.bounds
    drowned = np.flatnonzero(~(bounds.meets(rule.tol) | (bounds.relative_gap < _DROWNED)))
    for shift in _RAISED_SHIFTS if ended is Status.STALLED else ():
        alpha = shift * run.system.rounding * run.system.unit
        if len(drowned) and alpha > problems.alpha and not rule.limit_reached(steps):
            left, own = (
                replace(rule, max_iter=rule.max_iter - steps, bar=None),
                problems.take(drowned),
            )
            easier = _Targets(replace(own, alpha=alpha), planner, left, convex)
            easier.finish()
            steps += easier.steps
            found = own.evaluated(easier.models.a, easier.models.values)
            better = np.flatnonzero(found.bounds.primal < models.bounds.primal[drowned])
            drowned = drowned[better]
            models = models.replaced(drowned, found.take(better))
    return Solved(models, ended, steps)


class _Targets(Refinement):
    """A column for each target, whose gap is its certificate's."""

    def __init__(
        self, problems: RidgeTargets, planner: Planner, rule: StoppingRule, convex: bool
    ) -> None:
        self._problems, self._planner, self.rule, self._convex = problems, planner, rule, convex
        self.system = RidgeSystem.of(
            problems.gram, problems.rows, problems.weights, problems.alpha, problems.fit_intercept
        )
        self.models = problems.at_zero()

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
        for method in self._planner.definite(self.system, len(self.models.b)):
            if self._convex:
                yield method
        if not self._convex:
            yield from self._planner.indefinite(self.system)

    def _try(self, method: Method) -> None:
        system, build, reach, patience, most, direct = method
        precondition = build(self.rule)
        curvature = self._invert(precondition) if direct else math.inf
        if not (direct and self.rule.out_of_time):
            met = self.refine(system, lambda _: precondition, reach, patience, most)
            curvature = min(curvature, met)
        if system.gram is self.system.gram and curvature < -system.single_rounding:
            self._convex = False

    def _invert(self, inverse: Preconditioner) -> float:
        """A step without a product. Returns the least curvature of `A` along the solutions."""
        system, columns = self.system, np.array(list(self.unfinished()))
        z = system.solved(inverse, self.residuals(columns))
        self.steps += 1
        self.correct(columns, z)
        a, _, values, _ = self.models
        lengths = np.einsum("i,ij,ij->j", system.s**-2, a, a)
        return float((column_dots(a, values) / np.where(lengths > 0, lengths, 1.0)).min())

    def offer(self, targets: Indices, a: Floats) -> None:
        """Keep each column that lowers its target's gap."""
        problems = self._problems.take(targets)
        found = problems.evaluated(problems.feasible(a))
        better = np.flatnonzero(found.bounds.gap < self.models.bounds.gap[targets])
        self.models = self.models.replaced(targets[better], found.take(better))
        self.rule.show(float(self.models.bounds.relative_gap.max()))

    def unfinished(self) -> dict[int, float]:
        bounds = self.models.bounds
        targets = np.flatnonzero(~bounds.meets(self.rule.tol))
        return dict(zip(targets.tolist(), bounds.gap[targets].tolist(), strict=True))

    def residuals(self, columns: Indices) -> Floats:
        r = self._problems.take(columns).residuals(*self.models.take(columns)[:3])
        r *= self.system.s[:, None]
        return self.system.project(r)

    def aims(self, columns: Indices, z: Floats, before: Floats, after: Floats) -> Floats:
        # Running sums predict both values; only `offer` certifies them.
        dual, unit = self.models.bounds.dual[columns], self.system.unit
        gap = unit * host_dots(after, after)
        size = np.abs(dual + self._problems.alpha * host_dots(z, before + after)) + gap
        self.rule.show(float(np.nan_to_num(gap / size).max()))
        return np.asarray(_INSIDE * self.rule.tol * size / unit)

    def correct(self, columns: Indices, z: Floats) -> None:
        self.offer(columns, self.models.take(columns).a + self.system.s[:, None] * z)
