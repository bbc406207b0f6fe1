"""Coefficients whose best intercept float64 can hold.

Beside columns far from 0 the intercept is huge, and in a close fit its rounding can be the whole
gap. But moving a coefficient by `δ` moves the best intercept by `μδ`, at the far smaller cost of
the column's root mean square times `δ`. Some nearby coefficients put it almost on a float.
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.linalg.double_double import DoubleDouble

# Intercepts to try on each side. The best of them misses a float by about the reciprocal.
_REACH = 2**16


def nudged(
    coef: Floats, intercept: DoubleDouble, means: Floats, step_costs: Floats
) -> tuple[Floats, float]:
    """Both, from `coef` and its best `intercept`. Moving `coef[j]` by 1 costs `step_costs[j]`."""
    levers = np.abs(means) / np.where((coef != 0) & (step_costs > 0), step_costs, math.inf)
    if not levers.any():
        return coef, intercept.high.item()
    j, lost, unit = np.argmax(levers), intercept.low.item(), math.ulp(intercept.high.item())
    wanted = lost + unit * np.arange(-_REACH, _REACH + 1)
    values = np.append(coef[j], coef[j] + wanted / means[j] / (1 + levers[j] ** -2))
    steps = values - coef[j]
    misses = (lost - means[j] * steps) / unit
    costs = np.hypot(unit * (misses - misses.round()), step_costs[j] * steps)
    result = coef.copy()
    result[j] = values[np.argmin(np.where(np.sign(values) == np.sign(coef[j]), costs, math.inf))]
    return result, intercept.plus(means[j] * (coef[j] - result[j])).high.item()
