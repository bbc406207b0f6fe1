"""What the solvers of a `PiecewiseProblem` start from and return."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, dot
from dualfit.core.certificate import Bounds, Certificate, Status
from dualfit.core.stopping import StoppingRule
from dualfit.models.base.targets import centred
from dualfit.models.piecewise.problem import PiecewiseProblem

# A design with no more values than this is solved as well as float64 allows, whatever `tol` is,
# which takes milliseconds. Its model then does not depend on the path that the solver took.
SMALL = 20_000
# Solvers aim at this share of `tol`, so that the first certificate passes.
AIM = 0.8


class Point(NamedTuple):
    """A model and a dual point, which need not be feasible."""

    coef: Floats
    intercept: float
    a: Floats

    @classmethod
    def origin(cls, problem: PiecewiseProblem) -> Point:
        design = problem.design
        level = design.centred and not problem.classifies
        intercept = centred(problem.y, design.weights)[1] if level else 0.0
        return cls(np.zeros(design.shape[1]), intercept, np.zeros_like(design.weights))

    @classmethod
    def from_dual(cls, problem: PiecewiseProblem, a: Floats | None) -> Point:
        """The model `Xᵀa`, unless it is worse than none."""
        origin = cls.origin(problem)
        if a is None or not a.any():
            return origin
        a = problem.feasible(a)
        coef = problem.design.adjoint(a)
        coef, intercept = problem.completed(coef, -dot(problem.design.means, coef))
        return cls(coef, intercept, a).or_origin(problem)

    def or_origin(self, problem: PiecewiseProblem) -> Point:
        """This point if it is of any use as a start. It may come from quite another problem."""
        origin = Point.origin(problem)
        with np.errstate(all="ignore"):
            value = problem.primal(self.coef, self.intercept)
        useful = value <= problem.primal(origin.coef, origin.intercept) and np.isfinite(value)
        return self._replace(a=problem.feasible(self.a)) if useful else origin


@dataclass(frozen=True)
class Solution:
    """`bounds` are fresh, and `a` is feasible. `ended` says why, should they not meet `tol`."""

    coef: Floats
    intercept: float
    a: Floats
    bounds: Bounds
    tol: float
    ended: Status
    iterations: int

    @classmethod
    def certified(
        cls, problem: PiecewiseProblem, rule: StoppingRule, point: Point, iterations: int
    ) -> Solution:
        """With the model `completed`."""
        point = Point(*problem.completed(point.coef, point.intercept), point.a)
        return cls.at(problem, rule, point, iterations)

    @classmethod
    def at(
        cls, problem: PiecewiseProblem, rule: StoppingRule, point: Point, iterations: int
    ) -> Solution:
        ended = rule.limit_reached(iterations) or Status.STALLED
        if not np.isfinite(np.append(point.coef, point.intercept)).all():  # A step overflowed.
            point = Point.origin(problem)
        coef, intercept, a = point.coef, point.intercept, problem.feasible(point.a)
        bounds = problem.bounds(coef, intercept, a)
        rule.show(bounds.relative_gap)
        return cls(coef, intercept, a, bounds, rule.tol, ended, iterations)

    @property
    def certificate(self) -> Certificate:
        return self.bounds.certificate(self.tol, self.ended)

    @property
    def is_optimal(self) -> bool:
        return self.bounds.meets(self.tol)

    @property
    def point(self) -> Point:
        return Point(self.coef, self.intercept, self.a)

    def or_earlier(self, earlier: Solution | None, problem: PiecewiseProblem) -> Solution:
        """The better model with the better dual point, and this one's count and ending."""
        if earlier is None or self.is_optimal:
            return self
        best = earlier
        if not earlier.is_optimal:
            best = min(self, earlier, key=lambda s: s.bounds.primal)
            proof = max(self, earlier, key=lambda s: (s.bounds.is_feasible, s.bounds.dual))
            if proof is not best:
                bounds = problem.bounds(best.coef, best.intercept, proof.a)
                best = replace(best, a=proof.a, bounds=bounds)
        return replace(best, ended=self.ended, iterations=self.iterations)
