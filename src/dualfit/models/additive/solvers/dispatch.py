"""One additive fit: the smoothness, then the certified model at it, then its uncertainty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.certificate import Certificate
from dualfit.core.stopping import StoppingRule
from dualfit.models.additive.families import Family
from dualfit.models.additive.posterior import Posterior
from dualfit.models.additive.solvers.smoothness import Smoothness, choose_smoothness
from dualfit.models.glm.problem import GLMProblem
from dualfit.models.glm.solvers.dispatch import solve_glm


class AdditiveFit(NamedTuple):
    """`direction` separates some rows, or is 0."""

    theta: Floats
    direction: Floats
    alphas: Floats
    posterior: Posterior
    certificate: Certificate
    steps: int


def solve_additive(
    posed: Callable[[Floats], GLMProblem],
    alphas: Floats,
    owners: Indices,
    family: Family,
    rule: StoppingRule,
    start: Smoothness | None,
) -> AdditiveFit:
    """`posed` gives the problem for each term's `α`. REML chooses those `alphas` that are NaN."""
    alphas, chosen = alphas.copy(), np.isnan(alphas)
    theta, steps = None if start is None else start.theta, 0
    if chosen.any():
        owners = np.where((owners >= 0) & chosen[owners], chosen.cumsum()[owners] - 1, -1)
        start = start and start._replace(alphas=start.alphas[chosen])
        problem = posed(np.where(chosen, 1.0, alphas))
        alphas[chosen], theta, steps = choose_smoothness(problem, owners, family, rule, start)
    problem = posed(alphas)
    found = solve_glm(problem, replace(rule, max_iter=rule.max_iter - steps), theta)
    theta, direction = found.point
    return AdditiveFit(
        theta,
        np.zeros_like(theta) if direction is None else direction,
        alphas,
        Posterior.at(problem.at(theta), family),
        found.certificate(rule.tol),
        steps + found.iterations,
    )
