"""A step and the binomial loss after it, in one pass over the rows where NumPy takes a dozen.

It only steers the solver. Certificates come from `losses/logistic.py`.
"""

from __future__ import annotations

import math

from dualfit.core.arrays import Floats
from dualfit.operators.simd.jit import compiled, inlined
from dualfit.operators.simd.vectors import (
    exp2,
    fma,
    if_greater,
    lane_numbers,
    lanes,
    load,
    maximum,
    splat,
    store,
    total,
)

_LOG2_E = 1 / math.log(2)


@compiled
def binomial_step(
    eta: Floats,
    step: Floats,
    t: float,
    signs: Floats,
    w: Floats,
    moved: Floats,
    u: Floats,
    h: Floats,
) -> float:
    """Fills `moved = η + t·step`, `u = −wℓ′` and `h = wℓ″`, and returns `Σwℓ`.

    The rows must fill one vector at least.
    """
    width, losses = lanes(eta), splat(eta, 0.0)
    for first in range(0, len(eta), width):
        at = min(first, len(eta) - width)  # The last vector overlaps the one before.
        here, sign, weight = fma(load(step, at), t, load(eta, at)), load(signs, at), load(w, at)
        margin = sign * here
        odds = exp2(abs(margin) * -_LOG2_E)
        likelier = 1.0 / (1.0 + odds)
        rarer = odds * likelier
        store(moved, at, here)
        store(u, at, weight * sign * if_greater(margin, 0.0, rarer, likelier))
        store(h, at, weight * rarer * likelier)
        loss = weight * (_log1p(odds) + maximum(0.0 - margin, 0.0))
        losses = losses + if_greater(lane_numbers(here), first - at - 0.5, loss, 0.0)
    return float(total(losses))


@inlined
def _log1p(x: Floats) -> Floats:
    """For `x` from 0 to 1, by the series of `2 artanh(x / (2 + x))`."""
    s = x / (2.0 + x)
    square = s * s
    series = fma(square, 2 / 33, 2 / 31)
    for k in range(14, -1, -1):
        series = fma(series, square, 2 / (2 * k + 1))
    return s * series  # type: ignore[no-any-return]
