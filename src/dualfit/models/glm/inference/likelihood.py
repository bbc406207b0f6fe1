"""What compares a fit with others: the null model's deviance, and Tweedie's likelihood."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import special

from dualfit.core.arrays import Floats
from dualfit.core.stopping import StoppingRule
from dualfit.models.glm.problem import GLMProblem
from dualfit.models.glm.solvers.dispatch import solve_glm
from dualfit.operators.design.plain import PlainDesign


def null_deviance(problem: GLMProblem) -> float:
    w = problem.design.weights
    design = PlainDesign(np.zeros((len(w), 1)), w, problem.design.centred)
    null = replace(problem, design=design, alpha=0.0, penalty=problem.penalty.on(np.arange(1)))
    with np.errstate(all="ignore"):
        point = null.at(null.origin())
        if problem.offset is not None and design.centred:
            point = null.at(solve_glm(null, StoppingRule(1e-12), None).point.theta)
    return 2 * float(w.sum()) * point.loss


def log_likelihood(y: Floats, w: Floats, power: float, deviance: float, scale: float) -> float:
    """That of a perfect fit, less half the scaled deviance. Between the powers 1 and 2 it is the
    series of Dunn and Smyth, "Series evaluation of Tweedie exponential dispersion model densities"
    (2005), which is Wright's function."""
    if not scale:
        return math.inf
    precision = w / scale
    if power == 0:
        perfect = np.log(precision / (2 * np.pi)) / 2
    elif power == 1:
        perfect = w * (special.xlogy(y, y) - y - special.gammaln(y + 1))
    elif power == 2:
        perfect = precision * (np.log(precision) - 1) - special.gammaln(precision) - np.log(y)
    elif 1 < power < 2:
        y, precision, shape = y[y > 0], precision[y > 0], (2 - power) / (power - 1)
        events = precision * y ** (2 - power) / (2 - power)
        with np.errstate(all="ignore"):
            series = special.log_wright_bessel(shape, 0.0, events * (events * shape) ** shape)
        perfect = np.where(np.isfinite(series), series, math.nan) - np.log(y) - events / (power - 1)
    else:
        return math.nan
    return float(perfect.sum() - deviance / (2 * scale))
