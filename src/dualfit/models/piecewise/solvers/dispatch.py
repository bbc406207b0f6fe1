"""Which solver a `PiecewiseProblem` gets."""

from __future__ import annotations

from dualfit.core.certificate import Status
from dualfit.core.stopping import StoppingRule
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.dual_descent import dual_descent
from dualfit.models.piecewise.solvers.iterate import (
    SMALL,
    Fit,
    PrimalDual,
    best_of,
    certified,
    falls_short,
)
from dualfit.models.piecewise.solvers.polish import with_storable_intercept
from dualfit.models.piecewise.solvers.primal_newton import primal_newton
from dualfit.models.piecewise.solvers.vertex import at_vertex
from dualfit.operators.design.protocol import Design, has_local_access

# Above this many sparse columns, one Newton system costs more than dozens of passes over the rows.
_MANY_COLUMNS = 1000


def solve_piecewise(
    problem: PiecewiseProblem,
    rule: StoppingRule,
    start: PrimalDual | None = None,
    dual: bool | None = None,
) -> Fit:
    """By the dual or the primal solver; by default the cheaper.

    An L1 penalty needs the primal, and so do rows in shards: dual ascent visits one row at a time.
    """
    start = PrimalDual.origin(problem) if start is None else start
    if problem.classifies and problem.design.centred and problem.y.min() == problem.y.max():
        constant = PrimalDual.origin(problem)._replace(intercept=float(problem.y.max()))
        return certified(problem, rule, constant, 0, as_is=True)
    dual = _dual_is_cheaper(problem.design) if dual is None else dual
    dual = dual and problem.alpha is None and has_local_access(problem.design)
    found = (_by_dual if dual else primal_newton)(problem, rule, start)
    if found.ended is Status.STALLED and problem.loss.epsilon:
        found = _within_the_tube(problem, rule, found)
    if falls_short(found, rule):
        point = with_storable_intercept(problem, found.point)
        latest = certified(problem, rule, point, found.iterations, as_is=True)
        found = best_of(problem, rule.tol, latest, found)
    if found.bounds.meets(rule.tol) and (vertex := at_vertex(problem, found.point)):
        sparser = certified(problem, rule, vertex, found.iterations)
        found = sparser if sparser.bounds.meets(rule.tol) else found
    return found


def _within_the_tube(problem: PiecewiseProblem, rule: StoppingRule, found: Fit) -> Fit:
    """At a huge `C`, rows that rounding pushes out of the tube can cost more than all the rest."""
    narrowed = problem.narrowed(found.point.coef)
    at_worst = narrowed.primal(found.point.coef, found.point.intercept)
    if found.bounds.meets(rule.tol) and at_worst <= (1 + rule.tol) * found.bounds.primal:
        return found
    inside = primal_newton(narrowed, rule, found.point, found.iterations)
    # That rounding hides the last digits of either dual point, so the new model is tried with both.
    for a in (found.point.a, inside.point.a):
        latest = certified(problem, rule, inside.point._replace(a=a), inside.iterations)
        found = best_of(problem, rule.tol, latest, found)
    return found


def _by_dual(problem: PiecewiseProblem, rule: StoppingRule, start: PrimalDual) -> Fit:
    first = dual_descent(problem, rule, start)
    optimal = first.bounds.meets(rule.tol)
    if (optimal and problem.design.stored_values > SMALL) or first.ended is not Status.STALLED:
        return first
    # A round of Newton steps is a proximal step on the dual, so it goes on where the ascent crawls.
    resumed = first.point if optimal else first.point.or_origin(problem)
    return best_of(
        problem, rule.tol, primal_newton(problem, rule, resumed, first.iterations), first
    )


def _dual_is_cheaper(design: Design) -> bool:
    rows, columns = design.shape
    return columns > rows or (design.is_sparse and columns > _MANY_COLUMNS)
