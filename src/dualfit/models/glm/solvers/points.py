"""A solver's points. They are not `fresh`, so their loss may come from a compiled loop."""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.models.glm.losses import Binomial, Curvature
from dualfit.models.glm.problem import GLMProblem, Point
from dualfit.models.glm.solvers.binomial_loop import binomial_step
from dualfit.operators.simd.vectors import lane_count

# From here the compiled loop repays its linking.
_MANY_ROWS = 2000
# A distance in `η`.
_REACH = 30.0


def stepped(
    problem: GLMProblem,
    theta: Floats,
    eta: Floats,
    step: Floats,
    t: float,
    penalty: float,
    often: bool = False,
) -> Point:
    """The model `theta`, whose predictor is `eta + t·step`. `often` promises hundreds of calls."""
    loss, fewest = problem.loss, lane_count(np.float64) if often else _MANY_ROWS
    if not (type(loss) is Binomial and type(eta) is np.ndarray and len(eta) >= fewest):
        return problem.at(theta, eta + (step if t == 1 else t * step) if t else eta, penalty)
    moved, u, h = (np.empty(len(eta)) for _ in range(3))
    value = binomial_step(eta, step, t, loss.signs, problem.weights, moved, u, h)
    value = math.inf if math.isnan(value) else value
    return problem.at(theta, moved, penalty).knowing(loss=value, u=u, curvature=Curvature(h))


def starting_at(problem: GLMProblem, theta: Floats) -> Point:
    eta = problem.predictor(theta)
    return stepped(problem, theta, eta, eta, 0.0, problem.penalty_value(theta))


def damped(point: Point) -> Curvature:
    """For use after a step that promised more than the whole objective. The loss of a badly fitted
    row is nearly linear, so it gets the curvature that would end its step at the `_REACH`."""
    factors, probabilities = point.curvature
    if probabilities is None:
        return Curvature(np.maximum(factors, np.abs(point.u) / _REACH))
    return Curvature(factors, probabilities + point.expansion.residuals / _REACH)
