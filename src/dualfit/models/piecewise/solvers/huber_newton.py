"""Newton's method on a `HuberProblem`, with the best scale at every point.

Where the best scale is 0 the objective has kinks, so a round keeps the scale above a `floor`. Most
fits never touch it. If one does, the next round lowers the floor and adds `floor·v/2` to the
residuals, where `v` are the last slopes. That is a proximal step on the dual, or the method of
multipliers, which reaches a scale of 0 while the floor is still positive: Rockafellar, "Augmented
Lagrangians and applications of the proximal point algorithm" (1976).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from dualfit.core.arrays import EPS, Floats, dot
from dualfit.core.certificate import Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StallDetector, StoppingRule
from dualfit.linalg.conjugate_gradients import ConjugateGradients
from dualfit.models.base.targets import exact_residual
from dualfit.models.piecewise.huber_problem import HuberPoint, HuberProblem
from dualfit.models.piecewise.solvers.iterate import PrimalDual
from dualfit.models.piecewise.solvers.newton_system import NewtonSystem
from dualfit.models.piecewise.solvers.polish import with_storable_intercept, without_intercept

# The share of `tol` to aim at. The last digits cost about one step, and settle the coefficients.
_AIM = 1e-3
# The first floor is this share of the starting model's scale, and each round's of the last's.
_FLOOR_SHARE = 0.1
# A round ends after this many steps, and goes on if they gained this share of the objective.
_ROUND_STEPS, _LEAST_GAIN = 30, 1e-7
# Damping is a share of each column's curvature over all rows. Less would let rounding errors move
# the coefficients of dependent columns.
_LEAST_DAMPING, _RELAXED = 1e-14, 1e-4
# With more columns than rows, it is a share of their sum, which lets the system be solved by rows.
_LEAST_WIDE_DAMPING = 2e-11
# A line search ends when the slope is down to this share.
_FLAT = 0.1
_CG_ACCURACY = 0.03
# A factor costs about as much as one product for so many dense columns, or for so many sparse ones.
_DENSE_COLUMNS, _SPARSE_COLUMNS = 12, 3
_FEWEST_PRODUCTS, _MOST_PRODUCTS = 8, 100
# The scale's part in the Hessian counts this much, which keeps that positive definite.
_COUPLED = 0.95


class _Iterate(NamedTuple):
    """`r` is updated and not recomputed, so that a tiny scale does not magnify its rounding."""

    coef: Floats
    level: float  # The intercept of the centred columns.
    r: Floats
    scale: float
    v: Floats


def huber_newton(
    problem: HuberProblem, rule: StoppingRule, start: HuberPoint | None = None
) -> Solution[HuberPoint]:
    """One iteration is one Newton step."""
    best, aim = None, _AIM * rule.tol
    if start is not None:
        best = Solution(start, problem.bounds(start, aim), iterations=0)
        if best.bounds.meets(aim):
            return best
    rounds, progress = _Rounds(problem, start), StallDetector(patience=4)
    while True:
        settled = rounds.minimise(rule, _AIM * min(aim, 1e-6))
        point = rounds.point()
        latest = Solution(point, problem.bounds(point, aim))
        rule.show(latest.bounds.relative_gap)
        best = latest if best is None else min(latest, best, key=lambda s: _rank(s, rule.tol))
        stalled = settled and progress.stalled(latest.bounds)
        if stalled and not best.bounds.meets(rule.tol):
            left = replace(rule, max_iter=rule.max_iter - rounds.steps)
            for found in _repairs(problem, point, left):
                best = min(best, found, key=lambda s: _rank(s, rule.tol))
                rounds.steps += found.iterations
                if best.bounds.meets(rule.tol):
                    break
        limit = rule.limit_reached(rounds.steps)
        if limit or latest.bounds.meets(aim) or stalled:
            return replace(best, ended=limit or Status.STALLED, iterations=rounds.steps)
        rounds.relax_damping(settled)
        if settled:
            rounds.lower_floor()
        else:
            rounds.raise_floor()


def _repairs(
    problem: HuberProblem, point: HuberPoint, rule: StoppingRule
) -> Iterator[Solution[HuberPoint]]:
    """Where most rows are fitted exactly, the rounding of the intercept can be the whole gap."""
    plain = problem.absolute_errors

    def judged(coef: Floats, intercept: float, steps: int) -> Solution[HuberPoint]:
        scale = problem.best_scale(plain.trusted_residuals(coef, intercept))
        found = HuberPoint(coef, intercept, scale, point.u)
        return Solution(found, problem.bounds(found, _AIM * rule.tol), iterations=steps)

    coef, intercept, _ = with_storable_intercept(plain, PrimalDual(*point[:2], point.u))
    yield judged(coef, intercept, 0)
    if design := without_intercept(problem.design):
        fixed = replace(problem, design=design, y=problem.y - intercept)
        other = huber_newton(fixed, rule, point._replace(coef=coef, intercept=0.0))
        yield judged(other.point.coef, intercept, other.iterations)


def _rank(found: Solution[HuberPoint], tol: float) -> tuple[bool, float]:
    return not found.bounds.meets(tol), found.bounds.gap


class _Rounds:
    def __init__(self, problem: HuberProblem, start: HuberPoint | None) -> None:
        design, w = problem.design, problem.design.weights
        self.problem, self.steps = problem, 0
        self._wide = bool(problem.alpha) and design.shape[1] > 2 * design.shape[0]
        self._damping = self._least_damping = _LEAST_WIDE_DAMPING if self._wide else _LEAST_DAMPING
        products = design.shape[1] // (_SPARSE_COLUMNS if design.is_sparse else _DENSE_COLUMNS)
        self._products = 0 if self._wide else min(products, _MOST_PRODUCTS)
        coef: Floats = np.zeros(design.shape[1])
        level = float(np.median(problem.y)) * design.centred
        r = problem.y - level
        if start is not None:
            earlier = problem.absolute_errors.residuals(start.coef, start.intercept)
            if dot(w, np.abs(earlier)) < dot(w, np.abs(r)):
                coef, level, r = (
                    start.coef,
                    start.intercept + dot(design.means, start.coef),
                    earlier,
                )
        mean = dot(w, np.abs(r)) / problem.total
        typical, self._high_floor = problem.best_scale(r) or mean, _FLOOR_SHARE * mean
        self._floor = _FLOOR_SHARE * (typical or exact_residual(problem.y, w) or 1.0)
        self._shift: Floats | float = 0.0
        self._at = self._iterate(coef, level, r)

    def _iterate(self, coef: Floats, level: float, r: Floats) -> _Iterate:
        scale = self.problem.best_scale(r, self._floor)
        return _Iterate(coef, level, r, scale, self.problem.slopes(r, scale))

    def _value(self, at: _Iterate) -> float:
        return self.problem.value(at.coef, at.r, at.scale, at.v)

    def point(self) -> HuberPoint:
        problem, (coef, level, _, _, v) = self.problem, self._at
        intercept = level - dot(problem.design.means, coef)
        scale = problem.best_scale(problem.absolute_errors.residuals(coef, intercept))
        return HuberPoint(coef, intercept, scale, problem.design.weights * v)

    def relax_damping(self, settled: bool) -> None:
        """If neither kinks nor the floor kept a round from the optimum, weak directions did."""
        floored = settled and self._at.scale == self._floor
        if self._damping == self._least_damping and not (floored or self._wide):
            self._damping = self._least_damping = max(_RELAXED * self._damping, EPS**2)

    def lower_floor(self) -> None:
        self._high_floor *= _FLOOR_SHARE
        self._set_floor(_FLOOR_SHARE * self._floor, shifted=self._at.scale == self._floor)

    def raise_floor(self) -> None:
        """The first floor ignores gross outliers. It is far too low if the fit must follow some."""
        if self._high_floor > self._floor / _FLOOR_SHARE:
            self._set_floor(self._high_floor, shifted=False)
        self._high_floor = 0.0

    def _set_floor(self, floor: float, shifted: bool) -> None:
        at, self._floor = self._at, floor
        r, self._shift = at.r - self._shift, floor / 2 * at.v if shifted else 0.0
        self._at = self._iterate(at.coef, at.level, r + self._shift)

    def minimise(self, rule: StoppingRule, accuracy: float) -> bool:
        """Whether it came to a step that gains less than that share, or got nowhere."""
        before = self._value(self._at)
        for _ in range(_ROUND_STEPS):
            if rule.limit_reached(self.steps):
                break
            # Near a scale of 0, the objective hardly depends on the slopes that the dual needs.
            size = min(self._value(self._at), self._at.scale * self.problem.total)
            step, gain = self._direction(rule)
            self.steps += 1
            if not gain > 0:
                return True
            length = self._search(step, gain)
            # A short step has crossed many kinks, and damping stands in for their curvature.
            factor = 1 / max(length, EPS) if length < 0.3 else 0.03
            self._damping = min(max(self._damping * factor, self._least_damping), 1.0)
            if gain <= max(accuracy, EPS**2) * size or not length:
                return True
        return not self._value(self._at) < (1 - _LEAST_GAIN) * before

    def _direction(self, rule: StoppingRule) -> tuple[Floats, float]:
        """Newton's step in the coefficients and the level, and the objective's slope against it."""
        problem, design, (coef, _, r, scale, v) = self.problem, self.problem.design, self._at
        w, edge, first = design.weights, problem.epsilon * scale, not self.steps
        # The first step is one of reweighted least squares, in which every row has curvature.
        shares = edge / np.maximum(np.abs(r), edge) if first else np.abs(r) <= edge
        curvature = 2 / scale * w * shares
        damping = 2 / scale * self._damping * np.append(design.norms**2, problem.total)
        diagonal = np.maximum(damping, 2 * problem.alpha)
        diagonal[diagonal == 0], diagonal[-1], unit = 1.0, damping[-1], 1.0
        if self._wide:
            diagonal[:-1] = unit = max(2 * problem.alpha, float(damping[:-1].sum()))
        gradient = np.append(2 * problem.alpha * coef, 0.0) - self._adjoint(w * v)
        # Above its floor, the scale is one more unknown. `own` is its curvature, per share of it.
        own = dot(curvature * r, r) if scale > self._floor and not first else 0.0
        if self._products >= _FEWEST_PRODUCTS:
            if (step := self._by_products(gradient, curvature, diagonal, own, rule)) is not None:
                return step, -dot(gradient, step)
            self._products = 0
        system = NewtonSystem(design, None, curvature / unit, diagonal / unit)
        step = system.solve(gradient / unit, _CG_ACCURACY, rule)
        if own:
            coupling = self._adjoint(curvature * r)
            along = system.solve(-coupling / unit, _CG_ACCURACY, rule)
            fall = dot(coupling, step) / max(own - dot(coupling, along), EPS * own)
            step += min(max(fall, -1.0), 1 - self._floor / scale) * along
        return step, -dot(gradient, step)

    def _by_products(
        self, gradient: Floats, curvature: Floats, diagonal: Floats, own: float, rule: StoppingRule
    ) -> Floats | None:
        """By conjugate gradients, unless they take longer than a factorisation would."""
        design, r = self.problem.design, self._at.r
        squares = np.append(design.norms**2, self.problem.total)
        inverse = 1 / (diagonal + squares * (curvature.sum() / self.problem.total))

        def times(x: Floats) -> Floats:
            u = curvature * (design.product(x[:-1]) + x[-1])
            if own:
                u -= (_COUPLED * dot(u, r) / own) * (curvature * r)
            return self._adjoint(u) + diagonal * x

        descent = ConjugateGradients(-gradient)
        aim = _CG_ACCURACY**2 * dot(gradient, inverse * gradient)
        for _ in range(self._products):
            if not descent.step(times, lambda rest: inverse * rest) > 0:
                break
            if dot(descent.r, inverse * descent.r) <= aim or rule.out_of_time:
                return descent.x
        return None

    def _adjoint(self, u: Floats) -> Floats:
        design = self.problem.design
        return np.append(design.adjoint(u), u.sum() * design.centred)

    def _search(self, step: Floats, gain: float) -> float:
        """Move to near the minimum along `step`, and return that multiple of it."""
        problem, start, d = self.problem, self._at, step[:-1]
        change = problem.design.product(d) + step[-1]
        weighted = problem.design.weights * change

        def moved(t: float) -> _Iterate:
            return self._iterate(
                start.coef + t * d, start.level + t * step[-1], start.r - t * change
            )

        @cache
        def slope(t: float) -> float:
            """0 wherever the search may end."""
            if not t:
                return -gain
            at = moved(t)
            found = 2 * problem.alpha * dot(at.coef, d) - dot(weighted, at.v)
            if abs(found) > _FLAT * gain or (found > 0 and self._value(at) > self._value(start)):
                return found
            self._at = at
            return 0.0

        low, length = 0.0, 1.0
        while slope(length) < 0 and length < 1 / EPS:
            low, length = length, 4 * length
        if slope(length) > 0:
            length = brentq(slope, low, length, xtol=EPS**2, rtol=1e-9, disp=False)
        if self._at is start:
            self._at = moved(length)
        return length
