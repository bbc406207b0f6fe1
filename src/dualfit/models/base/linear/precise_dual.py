"""A Newton step on a dual point, with twice the digits.

Beside a huge column, rounding `u` to float64 already moves `zᵀu` by more than a weak penalty
allows. This finds a `u` with more digits, and returns its products with the columns. The rows' own
terms of a gap are smooth in `u`, so for those its leading digits serve.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices
from dualfit.core.certificate import Bounds
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.arithmetic import PreciseArithmetic
from dualfit.models.base.linear.basis import Basis, rounding_errors
from dualfit.operators.design.protocol import Design

# The later steps refine the first.
_STEPS = 4
# The most terms of a factorisation that a second look at a gap may cost: a few milliseconds for
# few rows, and otherwise no more than its products with twice the digits.
_QUICK, _FEW_COLUMNS = 2e7, 100


class PreciseDual(NamedTuple):
    """`g = Zᵀwv`, and how far rounding may have moved each of its entries."""

    v: Floats
    g: Floats
    errors: Floats


def tightest(candidates: Iterable[Bounds]) -> Bounds:
    """Of one model's bounds from several dual points."""
    return min(candidates, key=lambda bounds: (not bounds.is_feasible, bounds.gap))


def is_affordable(rows: int, columns: int) -> bool:
    """Whether `precise_dual` costs little enough to try on a model that may just be poor."""
    return columns <= _FEW_COLUMNS or (rows + columns) * columns**2 <= _QUICK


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
    errors = np.outer(arithmetic.errors, arithmetic.lengths(v.high))
    return PreciseDual(v.high, g, errors + EPS * np.abs(g))
