"""Coordinate descent on `β`, for the squared hinge with the penalty `α‖β‖₁`.

With the slacks `mᵢ = yᵢrᵢ/√qᵢ`, the loss is `½Σ(mᵢ)₊²`. A step is Newton's for one coefficient,
soft-thresholded, and halved until the objective falls. It costs that column's non-zeros, and only
the columns of a working set are visited. Yuan, Chang, Hsieh and Lin, "A comparison of optimization
methods and software for large-scale L1-regularized linear classification" (2010).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices, dot
from dualfit.core.stopping import StallDetector, StoppingRule
from dualfit.linalg.lapack import cholesky, cholesky_solve
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.iterate import AIM, Fit, PrimalDual, certified
from dualfit.operators.design.protocol import Slab
from dualfit.operators.simd.jit import ZERO, compiled, inlined
from dualfit.operators.simd.vectors import (
    SQUARE,
    fma,
    if_greater,
    item,
    load_square,
    maximum,
    minimum,
    store,
    total,
)

# The fewest columns that may join at once.
_BATCH = 64
# A working set is solved until its steepest slope is this share of what it was among all columns.
_ACCURACY = 0.1
# The most passes in one round. The descent crawls once `_PATIENCE` rounds fail to halve the gap.
_MAX_PASSES, _PATIENCE = 200, 4
# The working set is copied, and a pass over it must leave Ctrl-C prompt. So beyond this many values
# Newton's method takes over.
_MAX_VALUES = 2**24
# Passes between two extrapolations.
_MEMORY = 8
_HALVINGS = 30
# Newton's method also takes over once the passes have cost about this many of its steps.
_NEWTON_STEPS = 25


def primal_descent(problem: PiecewiseProblem, rule: StoppingRule, start: PrimalDual) -> Fit:
    """Solve from `start`, a round to an iteration. It ends `STALLED` as soon as it crawls."""
    design, loss, alpha = problem.design, problem.loss, problem.alpha or 0.0
    beta, b = np.where(design.norms > 0, start.coef, 0.0), start.intercept
    rounds, progress, aim = 0, StallDetector(_PATIENCE, ratio=0.5), AIM * rule.tol
    working, widest, spent = None, 0, 0.0
    while True:
        r = problem.residuals(beta, b)
        a = loss.slopes(r)
        a = loss.balanced(a) if design.centred else a
        g = design.adjoint(a)
        excess = np.where(design.norms > 0, np.abs(g) - alpha, 0.0)
        shrinking = alpha / (alpha + max(float(excess.max()), 0.0))
        gap, size = problem.rough_gap(beta, shrinking * a, r)
        gap += problem.penalty(beta) - shrinking * dot(beta, g)
        rule.show(gap / size if size else 0.0)
        support, wanted = np.flatnonzero(beta), np.flatnonzero((excess > 0) & (beta == 0))
        room = max(_BATCH, len(support))
        if len(wanted) > room and len(support) > 1.5 * widest:  # The gap waits for more columns.
            widest = len(support)
            progress.reset()
        wanted = wanted[np.argsort(-excess[wanted] / design.norms[wanted])[:room]]
        columns = np.union1d(support, wanted)
        too_large = len(columns) * design.stored_values > _MAX_VALUES * len(beta)
        crawls = progress.stalled_at(gap) or spent >= 1
        ended = rule.limit_reached(rounds) or crawls or too_large
        if ended or gap <= aim * size:
            found = certified(problem, rule, PrimalDual(beta, b, a), rounds)
            if ended or found.bounds.meets(rule.tol):
                return found
            aim /= 2
        if working is None or not working.suits(columns):
            working = _WorkingSet(problem, columns)
        steepest = max(excess.max(), np.abs(g - alpha * np.sign(beta))[support].max(initial=0.0))
        most = min(math.ceil((1 - spent) * working.budget), _MAX_PASSES)
        shift, passes = working.improve(beta, r, _ACCURACY * min(steepest, alpha), most, rule)
        b, spent, rounds = b + shift, spent + passes / working.budget, rounds + 1


class _State(NamedTuple):
    """The rows of the `columns` and of `ones` are scaled like the slacks `m`."""

    columns: Slab
    ones: Floats
    m: Floats
    coef: Floats


class _WorkingSet:
    """Some columns without their shifts, which are left to the intercept."""

    def __init__(self, problem: PiecewiseProblem, columns: Indices) -> None:
        design, self._columns, self._alpha = problem.design, columns, float(problem.alpha or 0.0)
        slab, self._scales = (
            design.local_columns(columns),
            problem.y / np.sqrt(problem.loss.softness),
        )
        if design.is_sparse:
            values = slab.values * self._scales[slab.indices]
        else:
            values = (slab.values.reshape(len(columns), len(problem.y)) * self._scales).ravel()
        self._slab, self._ones = slab._replace(values=values), self._scales * design.centred
        self._offsets = design.means[columns] - slab.shifts
        # A Newton step in passes: its products, its Hessian, and its factor with Python's share.
        size, factor = len(values) + len(problem.y), len(columns) ** 3 / 30 + 3e5
        self.budget = _NEWTON_STEPS * (1 + size / len(problem.y) / 8 + factor / size)

    def suits(self, columns: Indices) -> bool:
        few_idle = len(self._columns) < 1.25 * len(columns)
        return few_idle and bool(np.isin(columns, self._columns).all())

    def improve(
        self, beta: Floats, r: Floats, flat: float, most: int, rule: StoppingRule
    ) -> tuple[float, int]:
        """Change `beta` until its slopes are `flat`. Returns the move of `b`, and the passes."""
        before = beta[self._columns]
        s = _State(self._slab, self._ones, r * self._scales, np.append(before, 0.0))
        coefs, slacks = np.empty((_MEMORY, len(s.coef))), np.empty((_MEMORY, len(r)))
        for done in range(most):
            if not _sweep(s, self._alpha) > flat or rule.out_of_time:
                break
            coefs[done % _MEMORY], slacks[done % _MEMORY] = s.coef, s.m
            if (done + 1) % _MEMORY == 0:
                self._extrapolate(s, coefs, slacks)
        beta[self._columns] = s.coef[:-1]
        return float(s.coef[-1]) - dot(self._offsets, s.coef[:-1] - before), done + 1

    def _extrapolate(self, s: _State, coefs: Floats, slacks: Floats) -> None:
        """Bertrand and Massias, "Anderson acceleration of coordinate descent" (2021)."""
        steps = np.diff(coefs, axis=0)
        G = np.einsum("ij,kj->ik", steps, steps)
        if (R := cholesky(G + 1e-12 * G.trace() * np.eye(len(G)))) is None:
            return
        shares = cholesky_solve(R, np.ones(len(G)))
        shares /= shares.sum()
        coef, m = (np.einsum("i,ij->j", shares, each[1:]) for each in (coefs, slacks))
        if self._objective(coef, m) < self._objective(s.coef, s.m):
            s.coef[:], s.m[:] = coef, m

    def _objective(self, coef: Floats, m: Floats) -> float:
        return self._alpha * float(np.abs(coef[:-1]).sum()) + dot(np.maximum(m, 0.0), m) / 2


@compiled
def _sweep(s: _State, alpha: float) -> float:
    """Update each coefficient, and then the intercept. Returns the steepest slope met."""
    worst, count, (values, indices, starts, _) = 0.0, len(s.coef) - 1, s.columns
    for j in range(count + 1):
        if j < count:
            column, places = values[starts[j] : starts[j + 1]], indices[starts[j] : starts[j + 1]]
        else:
            column, places, alpha = s.ones, indices[:0], 0.0
        coef, (pull, curvature) = s.coef[j], _derivatives(column, places, s.m)
        slope = abs(pull - math.copysign(alpha, coef)) if coef != 0 else abs(pull) - alpha
        worst = max(worst, slope)
        if not slope > 0:
            continue
        z = curvature * coef + pull
        step = ((z - min(max(z, -alpha), alpha)) / curvature if curvature > 0 else 0.0) - coef
        taken = change = 0.0
        for _ in range(_HALVINGS):
            change += _move(column, places, step - taken, s.m)
            taken, penalty = step, alpha * (abs(coef + step) - abs(coef))
            if change + penalty <= 0.01 * (penalty - pull * step):
                break
            step /= 2
        s.coef[j] += taken
    return worst


@inlined
def _derivatives(column: Floats, places: Indices, m: Floats) -> tuple[float, float]:
    """How fast the loss falls along the column, and its curvature there."""
    whole, pull, curvature = ZERO, 0.0, 0.0
    if len(places) == 0 and len(column) >= SQUARE:
        whole = len(column) - len(column) % SQUARE
        pulls = curvatures = maximum(minimum(load_square(m, 0), 0.0), 0.0)
        for k in range(0, whole, SQUARE):
            x, slack = load_square(column, k), load_square(m, k)
            x = if_greater(slack, 0.0, x, 0.0)
            pulls, curvatures = fma(x, slack, pulls), fma(x, x, curvatures)
        pull, curvature = total(pulls), total(curvatures)
    for k in range(whole, len(column)):
        one = item(m, item(places, k) if len(places) else k)
        value = item(column, k) * (one > 0)
        pull, curvature = pull + value * one, curvature + value * value
    return pull, curvature


@inlined
def _move(column: Floats, places: Indices, step: float, m: Floats) -> float:
    """Take `step` times the column from `m`, and return the change of the loss."""
    whole, change = ZERO, 0.0
    if len(places) == 0 and len(column) >= SQUARE:
        whole = len(column) - len(column) % SQUARE
        changes = maximum(minimum(load_square(m, 0), 0.0), 0.0)
        for k in range(0, whole, SQUARE):
            olds = load_square(m, k)
            news = fma(load_square(column, k), -step, olds)
            store(m, k, news)
            olds, news = maximum(olds, 0.0), maximum(news, 0.0)
            changes = fma(news - olds, news + olds, changes)
        change = total(changes)
    for k in range(whole, len(column)):
        i = item(places, k) if len(places) else k
        old = item(m, i)
        new = old - step * item(column, k)
        store(m, i, new)
        old, new = (old + abs(old)) / 2, (new + abs(new)) / 2  # `max` would branch.
        change += (new - old) * (new + old)
    return change / 2
