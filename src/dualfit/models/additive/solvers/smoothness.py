"""Chooses each curve's `α` by REML, with one Newton step of the coefficients for each choice.

Wood, Li, Shaddick and Augustin, "Generalized additive models for gigadata" (2017), alternate in the
same way. Here the criterion also keeps the slope of `log|H|`, so the choice is that of full REML,
and a choice that turns out worse is taken back by half.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, quick_dot
from dualfit.core.stopping import StoppingRule
from dualfit.models.additive.design import TermDesign
from dualfit.models.additive.families import Family
from dualfit.models.additive.posterior import inverse_and_logdet
from dualfit.models.additive.solvers.reml import Criterion, Quadratic, Trial
from dualfit.models.glm.problem import GLMProblem, Point, rows_of
from dualfit.models.glm.solvers.line_search import line_search

# `α` stays between these shares of its curve's least and greatest curvature.
_LEAST, _MOST = 1e-8, 1e6
# In units of the log likelihood: the gain of a Newton step below which the criterion is trusted,
# and the gain of everything below which the search ends.
_NEAR, _SETTLED = 3.0, 1e-5
# How far `ρ` may fall in one round, where the loss is not a quadratic.
_LONGEST_FALL = 6.0
_MOST_ROUNDS = 100


class Smoothness(NamedTuple):
    """An `α` for each curve, and a model close to the best for them."""

    alphas: Floats
    theta: Floats
    steps: int = 0


def choose_smoothness(
    problem: GLMProblem,
    owners: Indices,
    family: Family,
    rule: StoppingRule,
    start: Smoothness | None = None,
) -> Smoothness:
    """`owners` numbers the curves' columns from 0. Those of −1 keep the `problem`'s penalty."""
    search = _Search(problem, owners, family)
    point = problem.at(problem.origin())
    if not math.isfinite(point.primal) or (family.has_scale and search.rows <= search.free):
        return Smoothness(np.full(owners.max() + 1, math.inf), point.theta, 0)
    rho, least, most = search.bounds(point)
    if start is not None and (warm := problem.at(start.theta)).loss < point.loss:
        rho, point = np.log(start.alphas).clip(least, most), warm
    best, slack = None, 0.0
    for steps in range(_MOST_ROUNDS):
        if rule.limit_reached(steps):
            break
        point = search.penalised(point, rho)
        criterion, gain = search.expanded(point, rho)
        here = chosen = criterion.at(rho)
        trusted = gain <= _NEAR or not family.bend
        if trusted and best and here.value > best.value + slack + gain + _SETTLED:
            if np.abs(rho - best.rho).max() < 0.01:
                break
            chosen = criterion.at((rho + best.rho) / 2)
        elif trusted:
            best, slack = here, gain
            floor = np.maximum(least, rho - _LONGEST_FALL) if family.bend else least
            floor = np.where(here.df < 1, least, floor)
            chosen = criterion.minimised(here, floor, most, lambda: rule.out_of_time)
        left = gain + abs(here.value - chosen.value)
        rule.show_share(min(_SETTLED / (left + 1e-300), 1.0) ** 0.1, "choosing the smoothness")
        if left <= _SETTLED and not steps:
            break
        before, point = point, search.moved(point, chosen)
        rho, stuck = chosen.rho, chosen is here and point.theta is before.theta
        if left <= _SETTLED or stuck:
            steps += 1
            break
    return Smoothness(np.where(rho < most - 3, np.exp(rho), math.inf), point.theta, steps)


class _Search:
    """Losses are summed over the rows here, where the problem's own are means."""

    def __init__(self, problem: GLMProblem, owners: Indices, family: Family) -> None:
        self._problem, self._family, self._unknowns = problem, family, problem.smooth
        self._rows_of = rows_of(problem.smooth)
        self._owners = np.append(owners, -1)[self._rows_of]
        self.rows, self.free = float(problem.design.weights.sum()), len(problem.free.columns) + 1
        self._fixed = np.where(self._owners < 0, self.rows * self._unknowns.ridge, 0.0)

    def bounds(self, point: Point) -> Floats:
        """For each `ρ`, a start that leaves about half the freedom, the least and the most."""
        typical = np.log(self._unknowns.squares * (self.rows * point.curvature.factors.sum()))
        found = []
        for curve in range(self._owners.max() + 1):
            own = np.sort(typical[self._owners == curve])
            found.append(np.log([1, _LEAST, _MOST]) + own[[len(own) // 2, 0, -1]])
        return np.transpose(found)

    def _ridge(self, rho: Floats) -> Floats:
        return np.where(self._owners < 0, self._fixed, np.exp(rho)[self._owners])

    def _penalty(self, theta: Floats, rho: Floats) -> float:
        return float(self._ridge(rho) @ theta[self._rows_of] ** 2) / (2 * self.rows)

    def penalised(self, point: Point, rho: Floats) -> Point:
        other = replace(point, penalty=self._penalty(point.theta, rho), fresh=False)
        return other.knowing(expansion=point.expansion, loss=point.loss)

    def expanded(self, point: Point, rho: Floats) -> tuple[Criterion, float]:
        """The criterion, and what a Newton step would add to the log likelihood."""
        unknowns, beta, ridge = self._unknowns, point.theta[self._rows_of], self._ridge(rho)
        curvatures = point.curvature.factors
        G = self.rows * unknowns.gram(curvatures)
        G.flat[:: len(G) + 1] *= 1 + 1e-12  # So that rounding leaves it positive definite.
        self._descent = descent = self.rows * unknowns.adjoint(point.u)
        loss = self.rows * point.loss + float(self._fixed @ beta**2) / 2
        sizes = np.abs(point.eta) + self._problem.loss.unit
        noise = (16 * EPS) ** 2 * self.rows * quick_dot(curvatures * sizes, sizes) + 1e-290

        def profile(value: float) -> tuple[float, float, float]:
            return self._family.profile(max(value, 1e-13 * loss) + noise, self.rows, self.free)

        inverse, penalised = inverse_and_logdet(G + np.diag(ridge))[0], descent - ridge * beta
        fall = float(penalised @ inverse @ penalised) / 2
        gain = max(fall - noise, 0.0) * profile(self.rows * point.primal - fall)[1]
        tilt = np.zeros(len(G))
        if self._family.bend and gain <= _NEAR:
            design = cast(TermDesign, unknowns.design)
            leverages = self.rows * curvatures * design.quadratic_forms(inverse, unknowns.columns)
            tilt = unknowns.adjoint(leverages * self._family.bend(point.eta)) / 2
        model = Quadratic(beta, loss, descent - self._fixed * beta, G + np.diag(self._fixed), tilt)
        return Criterion(model, self._owners, profile), gain

    def moved(self, point: Point, trial: Trial) -> Point:
        """Towards the best model of the `trial`, from the point that was last expanded."""
        image, beta = self._unknowns.image(trial.step), point.theta[self._rows_of]

        def along(t: float) -> Point:
            theta = point.theta.copy()
            theta[self._rows_of] += t * trial.step
            return self._problem.at(theta, point.eta + t * image, self._penalty(theta, trial.rho))

        slope = float(trial.step @ (self._descent - self._ridge(trial.rho) * beta)) / self.rows
        reach = partial(np.linalg.norm, image, math.inf)
        return line_search(self.penalised(point, trial.rho), along, slope, lambda: float(reach()))
