"""From a tile of sums over the features to a tile of kernel values, in place.

A tile has one vector for each of `count` columns. `own` holds `‖x‖²` of its rows, and
`norms[columns]` holds `‖z‖²` of its columns.
"""

from __future__ import annotations

import math
from typing import Any

from dualfit.core.arrays import Floats, Indices
from dualfit.operators.simd.jit import inlined
from dualfit.operators.simd.recipes import ADD, COSINE, MATERN, PRODUCT, SAVE, SCALE, TANH, Step
from dualfit.operators.simd.vectors import (
    exp2,
    fma,
    if_greater,
    item,
    lanes,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
)

_LOG2_E = 1 / math.log(2)
# `exp2` goes no lower than exp(−346), so a polynomial beside it must stop growing there.
_FAR = 346.0


@inlined
def decay(
    step: Step, tile: Floats, count: int, own: Floats, norms: Floats, columns: Indices
) -> None:
    left = load(own, 0)
    for j in range(count):
        at = j * lanes(tile)
        store(tile, at, decayed(step, load(tile, at), left, norms, item(columns, j)))


@inlined
def decayed(step: Step, sums: Any, own: Any, norms: Floats, column: int) -> Any:
    """`exp(−gamma·distance)` for one column."""
    rate = splat(norms, -_LOG2_E * step.gamma)
    if step.measure == PRODUCT:
        return exp2(fma(sums, rate * -2.0, fma(rate, item(norms, column), own * rate)))
    return exp2(sums * rate)


@inlined
def other_shape(
    step: Step, tile: Floats, count: int, own: Floats, norms: Floats, columns: Indices
) -> None:
    width, gamma, coef0 = lanes(tile), splat(tile, step.gamma), splat(tile, step.coef0)
    left = load(own, 0)
    for j in range(count):
        value = load(tile, j * width)
        if step.shape == MATERN:
            if step.measure == PRODUCT:
                value = maximum(fma(value, -2.0, left + item(norms, item(columns, j))), 0.0)
            value = _matern(minimum(sqrt(value * gamma), _FAR), step.degree)
        elif step.shape == TANH:
            growth = exp2(minimum(fma(value, gamma, coef0) * (2 * _LOG2_E), 100.0))
            value = (growth - 1.0) / (growth + 1.0)
        elif step.shape == COSINE:
            lengths = sqrt(left) * math.sqrt(item(norms, item(columns, j)))
            value = if_greater(lengths, 0.0, value / lengths, 0.0)
        else:
            base, value, degree = fma(value, gamma, coef0), splat(tile, 1), step.degree
            while degree > 0:
                if degree & 1:
                    value = value * base
                base, degree = base * base, degree >> 1
        store(tile, j * width, value)


@inlined
def _matern(z: Any, p: int) -> Any:
    """For `ν = p + ½`, by Horner's rule on the ratios of successive coefficients."""
    falling = value = exp2(z * -_LOG2_E)
    for k in range(p - 1, -1, -1):
        value = fma(z * (2 * (p - k) / ((2 * p - k) * (k + 1))), value, falling)
    return value


@inlined
def algebra(step: Step, tile: Floats, count: int, saved: Floats) -> None:
    width, start = lanes(tile), step.degree * len(tile)
    for at in range(0, count * width, width):
        value = load(tile, at)
        if step.shape == SAVE:
            store(saved, start + at, value)
        elif step.shape == SCALE:
            store(tile, at, value * step.gamma)
        else:
            other = load(saved, start + at)
            store(tile, at, value + other if step.shape == ADD else value * other)
