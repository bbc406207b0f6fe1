"""What the solvers of a `PiecewiseProblem` start from and return."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from dualfit.core.arrays import Floats, dot
from dualfit.core.certificate import Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StoppingRule
from dualfit.models.base.targets import centred
from dualfit.models.piecewise.problem import PiecewiseProblem

# A design with no more values than this is solved as well as float64 allows, whatever `tol` is,
# which takes milliseconds. Its model then does not depend on the path that the solver took.
SMALL = 20_000
# Solvers aim at this share of `tol`, so that the first certificate passes.
AIM = 0.8


class PrimalDual(NamedTuple):
    """A model and a dual point, which need be feasible only in a `Solution`."""

    coef: Floats
    intercept: float
    a: Floats

    @classmethod
    def origin(cls, problem: PiecewiseProblem) -> PrimalDual:
        design = problem.design
        level = design.centred and not problem.classifies
        intercept = centred(problem.y, design.weights)[1] if level else 0.0
        return cls(np.zeros(design.shape[1]), intercept, np.zeros_like(design.weights))

    @classmethod
    def from_dual(cls, problem: PiecewiseProblem, a: Floats | None) -> PrimalDual:
        """The model `Xᵀa`, unless it is worse than none."""
        origin = cls.origin(problem)
        if a is None or not a.any():
            return origin
        a = problem.feasible(a)
        coef = problem.design.adjoint(a)
        coef, intercept = problem.completed(coef, -dot(problem.design.means, coef))
        return cls(coef, intercept, a).or_origin(problem)

    def or_origin(self, problem: PiecewiseProblem) -> PrimalDual:
        """This point if it is of any use as a start. It may come from quite another problem."""
        origin = PrimalDual.origin(problem)
        with np.errstate(all="ignore"):
            value = problem.primal(self.coef, self.intercept)
        useful = value <= problem.primal(origin.coef, origin.intercept) and np.isfinite(value)
        return self._replace(a=problem.feasible(self.a)) if useful else origin


Fit: TypeAlias = Solution[PrimalDual]


def certified(
    problem: PiecewiseProblem,
    rule: StoppingRule,
    point: PrimalDual,
    iterations: int,
    as_is: bool = False,
) -> Fit:
    """With fresh bounds, and unless `as_is` with the model `completed`."""
    if not as_is:
        point = PrimalDual(*problem.completed(point.coef, point.intercept), point.a)
    ended = rule.limit_reached(iterations) or Status.STALLED
    if not np.isfinite(np.append(point.coef, point.intercept)).all():  # A step overflowed.
        point = PrimalDual.origin(problem)
    point = point._replace(a=problem.feasible(point.a))
    bounds = problem.bounds(*point)
    rule.show(bounds.relative_gap)
    return Solution(point, bounds, ended, iterations)


def falls_short(found: Fit, rule: StoppingRule) -> bool:
    """Whether it is not optimal, and no limit forbids going on."""
    return found.ended is Status.STALLED and not found.bounds.meets(rule.tol)


def best_of(problem: PiecewiseProblem, tol: float, latest: Fit, earlier: Fit | None) -> Fit:
    """The better model with the better dual point, and the latest count and ending."""
    if earlier is None or latest.bounds.meets(tol):
        return latest
    best = earlier
    if not earlier.bounds.meets(tol):
        best = min(latest, earlier, key=lambda s: s.bounds.primal)
        proof = max(latest, earlier, key=lambda s: (s.bounds.is_feasible, s.bounds.dual))
        if proof is not best:
            point = best.point._replace(a=proof.point.a)
            best = Solution(point, problem.bounds(*point))
    return replace(latest, point=best.point, bounds=best.bounds)
