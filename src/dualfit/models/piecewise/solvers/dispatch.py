"""Which solver a `PiecewiseProblem` gets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from dualfit.core.certificate import Status
from dualfit.core.stopping import StoppingRule
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.dual_descent import brief_ascent, dual_descent
from dualfit.models.piecewise.solvers.iterate import (
    SMALL,
    Fit,
    PrimalDual,
    best_of,
    certified,
    falls_short,
)
from dualfit.models.piecewise.solvers.polish import with_storable_intercept, without_intercept
from dualfit.models.piecewise.solvers.primal_descent import primal_descent
from dualfit.models.piecewise.solvers.primal_newton import primal_newton
from dualfit.models.piecewise.solvers.vertex import at_vertex
from dualfit.operators.design.protocol import Design, has_local_access, small_matrix

_Solver: TypeAlias = Callable[[PiecewiseProblem, StoppingRule, PrimalDual], Fit]

# Above this many sparse columns, one Newton system costs more than dozens of passes over the rows.
_MANY_COLUMNS = 1000
# The share of the rows below which a class is rare.
_RARE = 0.05
# A gap at which a model's last digits are settled. A smooth objective needs its square.
_LAST_DIGITS = 1e-12


def solve_piecewise(
    problem: PiecewiseProblem,
    rule: StoppingRule,
    start: PrimalDual | None = None,
    dual: bool | None = None,
) -> Fit:
    """By Newton's method, after a coordinate method where that is cheaper or `dual` asks for it.

    An L1 penalty needs the primal, and so do rows in shards: dual ascent visits one row at a time.
    """
    start = PrimalDual.origin(problem) if start is None else start
    if problem.classifies and problem.design.centred and problem.y.min() == problem.y.max():
        constant = PrimalDual.origin(problem)._replace(intercept=float(problem.y.max()))
        return certified(problem, rule, constant, 0, as_is=True)
    descent = _coordinate_method(problem, dual)
    if descent is None:
        found = primal_newton(problem, rule, start)
    else:
        found = _by_coordinates(descent, problem, rule, start)
    if found.ended is Status.STALLED and problem.loss.epsilon:
        found = _within_the_tube(problem, rule, found)
    if falls_short(found, rule):
        point = with_storable_intercept(problem, found.point)
        latest = certified(problem, rule, point, found.iterations, as_is=True)
        found = best_of(problem, rule.tol, latest, found)
    if falls_short(found, rule) and not problem.classifies:
        found = _around_the_intercept(problem, rule, found)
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


def _around_the_intercept(problem: PiecewiseProblem, rule: StoppingRule, found: Fit) -> Fit:
    if (design := without_intercept(problem.design)) is None:
        return found
    fixed = replace(problem, design=design, y=problem.y - found.point.intercept)
    other = primal_newton(fixed, rule, found.point._replace(intercept=0.0), found.iterations)
    point = found.point._replace(coef=other.point.coef)
    latest = certified(problem, rule, point, other.iterations, as_is=True)
    return best_of(problem, rule.tol, latest, found)


def _by_coordinates(
    descent: _Solver, problem: PiecewiseProblem, rule: StoppingRule, start: PrimalDual
) -> Fit:
    design, aim = problem.design, rule.tol
    if design.stored_values <= SMALL and not _is_tiny(design):
        smooth = problem.loss.is_squared and problem.alpha is None
        aim = min(aim, _LAST_DIGITS**2 if smooth else _LAST_DIGITS)
    first = descent(problem, replace(rule, tol=aim), start)
    optimal = first.bounds.meets(rule.tol)
    if (first.bounds.meets(aim) and not _is_tiny(design)) or first.ended is not Status.STALLED:
        return first
    # A round of Newton steps is a proximal step on the dual, so it goes on where the ascent crawls.
    resumed = first.point if optimal else first.point.or_origin(problem)
    return best_of(
        problem, rule.tol, primal_newton(problem, rule, resumed, first.iterations), first
    )


def _coordinate_method(problem: PiecewiseProblem, dual: bool | None) -> _Solver | None:
    """The one to try before Newton's method, if any."""
    design, (rows, columns) = problem.design, problem.design.shape
    if not has_local_access(design):
        return None
    many = columns > rows or (design.is_sparse and columns > _MANY_COLUMNS)
    if problem.alpha is None:
        if dual is None and not many and _has_few_support_vectors(problem):
            return brief_ascent
        return dual_descent if (many if dual is None else dual) else None
    suits = problem.classifies and problem.loss.is_squared and not _is_tiny(design)
    return primal_descent if suits and (many or not design.is_sparse) else None


def _has_few_support_vectors(problem: PiecewiseProblem) -> bool:
    """Likely so for one of many classes. On little data, Newton's steps are then mostly Python."""
    design = problem.design
    if small_matrix(design) is None or _is_tiny(design) or not problem.classifies:
        return False
    return not problem.loss.is_hard and abs(float(problem.y.mean())) > 1 - 2 * _RARE


def _is_tiny(design: Design) -> bool:
    """Small, and with small Newton systems too, which sparse data need not have."""
    return design.stored_values <= SMALL and min(design.shape) ** 2 <= SMALL
