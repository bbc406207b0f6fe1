"""Which solver a `PiecewiseProblem` gets."""

from __future__ import annotations

from dualfit.core.certificate import Status
from dualfit.core.stopping import StoppingRule
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.dual_descent import dual_descent
from dualfit.models.piecewise.solvers.iterate import SMALL, Point, Solution
from dualfit.models.piecewise.solvers.last_digits import with_storable_intercept
from dualfit.models.piecewise.solvers.primal_newton import primal_newton
from dualfit.operators.design.protocol import Design, has_local_access

# Above this many sparse columns, one Newton system costs more than dozens of passes over the rows.
_MANY_COLUMNS = 1000


def solve_piecewise(
    problem: PiecewiseProblem,
    rule: StoppingRule,
    start: Point | None = None,
    dual: bool | None = None,
) -> Solution:
    """By the dual or the primal solver; by default the cheaper.

    An L1 penalty needs the primal, and so do rows in shards: dual ascent visits one row at a time.
    """
    start = Point.origin(problem) if start is None else start
    if problem.classifies and problem.design.centred and problem.y.min() == problem.y.max():
        constant = Point.origin(problem)._replace(intercept=float(problem.y.max()))
        return Solution.at(problem, rule, constant, 0)
    dual = _dual_is_cheaper(problem.design) if dual is None else dual
    dual = dual and problem.alpha is None and has_local_access(problem.design)
    found = (_by_dual if dual else primal_newton)(problem, rule, start)
    if found.ended is Status.STALLED and problem.loss.epsilon:
        found = _within_the_tube(problem, rule, found)
    if found.ended is Status.STALLED and not found.is_optimal:
        point = with_storable_intercept(problem, found.point)
        found = Solution.at(problem, rule, point, found.iterations).or_earlier(found, problem)
    return found


def _within_the_tube(problem: PiecewiseProblem, rule: StoppingRule, found: Solution) -> Solution:
    """At a huge `C`, rows that rounding pushes out of the tube can cost more than all the rest."""
    narrowed = problem.narrowed(found.coef)
    at_worst = narrowed.primal(found.coef, found.intercept)
    if found.is_optimal and at_worst <= (1 + rule.tol) * found.bounds.primal:
        return found
    inside = primal_newton(narrowed, rule, found.point, found.iterations)
    # That rounding hides the last digits of either dual point, so the new model is tried with both.
    for a in (found.a, inside.a):
        point = inside.point._replace(a=a)
        latest = Solution.certified(problem, rule, point, inside.iterations)
        found = latest.or_earlier(found, problem)
    return found


def _by_dual(problem: PiecewiseProblem, rule: StoppingRule, start: Point) -> Solution:
    first = dual_descent(problem, rule, start)
    finished = first.is_optimal and problem.design.stored_values > SMALL
    if finished or first.ended is not Status.STALLED:
        return first
    # A round of Newton steps is a proximal step on the dual, so it goes on where the ascent crawls.
    resumed = first.point if first.is_optimal else first.point.or_origin(problem)
    return primal_newton(problem, rule, resumed, first.iterations).or_earlier(first, problem)


def _dual_is_cheaper(design: Design) -> bool:
    rows, columns = design.shape
    return columns > rows or (design.is_sparse and columns > _MANY_COLUMNS)
