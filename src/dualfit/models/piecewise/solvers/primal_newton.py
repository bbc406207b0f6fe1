"""The primal solver of a `PiecewiseProblem`: the method of multipliers on its `Lagrangian`.

A round smooths the loss around the present multipliers, minimises over `(β, b)`, and takes the
smoothed loss's slopes as the new multipliers; the next round smooths less. Each Newton step solves
a system with one unknown per column, and their number hardly depends on `C` or on the columns'
scales. Where no hard margin exists, the multipliers grow along a direction that proves it.
Rockafellar, "Augmented Lagrangians and applications of the proximal point algorithm" (1976).
"""

from __future__ import annotations

from dualfit.core.arrays import EPS
from dualfit.core.errors import NotSeparableError
from dualfit.core.stopping import StallDetector, StoppingRule
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.iterate import (
    AIM,
    SMALL,
    Fit,
    PrimalDual,
    best_of,
    certified,
    falls_short,
)
from dualfit.models.piecewise.solvers.lagrangian import MAX_STEPS, Lagrangian
from dualfit.models.piecewise.solvers.polish import with_aligned_multipliers

# `σ` grows by the first factor, and faster, up to the second, while a round needs only one step.
_GROWTH, _MAX_GROWTH = 5.0, 100.0
# An exact minimum takes this many to confirm that the first step reached it.
_EXACT_STEPS = 3
# Rounds end after this many in which the gap has not fallen and the multipliers have not moved.
_PATIENCE = 5
# The share of the gap that may come from an inexact minimum.
_GRADIENT_SHARE = 0.1


def primal_newton(
    problem: PiecewiseProblem, rule: StoppingRule, start: PrimalDual, iterations: int = 0
) -> Fit:
    """Solve from `start`, which took `iterations`. One iteration is one Newton step."""
    lagrangian = Lagrangian(problem, start, iterations)
    sigma, aim = lagrangian.first_sigma, _aim(problem, rule.tol)
    best, verdicts = None, StallDetector(patience=2)
    hurried = aim > 0 and not problem.loss.is_hard
    while True:
        sigma = _rounds(problem, lagrangian, rule, sigma, max(aim, 4 * EPS), hurried)
        found = certified(problem, rule, lagrangian.point(), lagrangian.steps)
        if best and falls_short(found, rule):
            aligned = with_aligned_multipliers(problem, found.point)
            latest = certified(problem, rule, aligned, lagrangian.steps, as_is=True)
            found = best_of(problem, rule.tol, latest, found)
        best = best_of(problem, rule.tol, found, best)
        if not falls_short(found, rule) or verdicts.stalled(found.bounds):
            return best
        lagrangian.refresh()
        aim, hurried = aim / 10, False


def _aim(problem: PiecewiseProblem, tol: float) -> float:
    if problem.design.stored_values <= SMALL:
        return 0.0
    # A linear program's gap says little about its coefficients, and its last digits are cheap.
    linear = problem.alpha is not None and not problem.loss.is_squared
    return tol * min(AIM, tol) if linear else tol * AIM


def _rounds(
    problem: PiecewiseProblem,
    lagrangian: Lagrangian,
    rule: StoppingRule,
    sigma: float,
    aim: float,
    hurried: bool,
) -> float:
    """Go on until there is something to certify, or a limit is reached. Returns the last `σ`.

    If `hurried`, the last minimum is only as exact as `aim` needs.
    """
    progress, growth = StallDetector(_PATIENCE), _GROWTH
    lagrangian.admit_columns()
    while not rule.limit_reached(lagrangian.steps):
        before = lagrangian.steps
        lagrangian.smooth(sigma)
        # Multipliers that run away become a witness only at an exact minimum.
        exactly = problem.loss.is_hard and growth > _GROWTH
        lagrangian.minimise(rule, exactly)
        steps = lagrangian.steps - before
        gap, size = lagrangian.running_gap()
        rule.show(gap / size if size else 0.0)
        if problem.loss.is_hard and (found := problem.witness(lagrangian.a)):
            raise NotSeparableError(*found)
        if lagrangian.admit_columns():
            continue
        stuck = progress.stalled_at(gap, lagrangian.travelled()) or not lagrangian.resolves(sigma)
        if stuck or not gap > aim * size:
            lagrangian.minimise(rule, True, _GRADIENT_SHARE * aim * size * (hurried and not stuck))
            if lagrangian.admit_columns():
                continue
            if stuck or not lagrangian.running_gap()[0] > aim / AIM * size:
                break
        easy = steps <= (_EXACT_STEPS if exactly else 1)
        growth = min(2 * growth, _MAX_GROWTH) if easy else _GROWTH
        sigma *= growth if steps < MAX_STEPS else 1.0
    return sigma
