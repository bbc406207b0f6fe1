"""A Newton step on a dual point, with twice the digits.

Beside a huge column, rounding `u` to float64 already moves `zᵀu` by more than a weak penalty
allows. This finds a `u` with more digits, and returns its products with the columns. The rows' own
terms of a gap are smooth in `u`, so for those its leading digits serve.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.arithmetic import PreciseArithmetic
from dualfit.models.base.linear.basis import Basis, rounding_errors
from dualfit.operators.design.protocol import Design

# The later steps refine the first.
_STEPS = 4


class PreciseDual(NamedTuple):
    """`g = Zᵀwv`, with errors below `noise·‖zⱼ‖‖v‖` in the weighted norms."""

    v: Floats
    g: Floats
    noise: float


def precise_dual(
    design: Design, v: DoubleDouble, columns: Indices, slopes: Floats, ridge: Floats
) -> PreciseDual:
    """The residuals `v − Zd` for which `Zᵀwv = slopes + ridge·d` on the `columns`.

    `v` has a column for each task. `slopes` has a row for each of `columns`, and is NaN where a
    task does not use that one. With an intercept, `Σwv = 0` too.
    """
    arithmetic, wanted, bases = PreciseArithmetic(design), slopes.copy(), []
    triangle, noise = design.triangle(columns), rounding_errors(design, stored=False)[columns]
    for used in map(np.flatnonzero, ~np.isnan(slopes.T)):
        R = np.vstack([triangle[:, used], np.diag(np.sqrt(ridge[used]))])
        bases.append(Basis.from_triangle(R, noise[used], used) if len(used) else None)
    step = np.zeros((design.shape[1], len(bases)))
    for _ in range(_STEPS + 1):
        v, _ = arithmetic.subtract(v, DoubleDouble.of(step))
        g = arithmetic.adjoint(v).high
        wanted += ridge[:, None] * step[columns]
        for task, basis in enumerate(bases):
            if basis:
                errors = (g[columns, task] - wanted[:, task])[basis.columns]
                step[columns[basis.columns], task] = basis.solve(errors)
    sizes = np.where(design.norms > 0, design.norms, math.inf)
    return PreciseDual(v.high, g, float(np.max(arithmetic.errors / sizes)))
