"""A `PiecewiseLoss` smoothed around its last multipliers `a₀`, and a line search on it.

Subtracting `(a − a₀)²/2σ` inside the loss's maximum gives its Moreau envelope, whose slope is

    a(z) = clip(s · (z − clip(z, −ε, ε)), lower, upper),      z = r + a₀/σ,      s = 1/(1/σ + q)

Its second derivative is `s` on the *free* rows and 0 on the rest. Newton's method forgets a row the
moment it leaves that thin band, and then overshoots. So a row outside keeps the slope of the secant
from a running `estimate` of its multiplier, as in Hintermüller and Stadler, "An infeasible
primal-dual algorithm for total bounded variation-based inf-convolution-type image restoration"
(2006). That takes from two to twenty times fewer steps.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Floats2D, Indices
from dualfit.models.piecewise.loss import PiecewiseLoss
from dualfit.operators.simd.jit import compiled, inlined

# A secant flatter than this share of `s` is dropped, which keeps the Hessian's rows few.
_FAINT = 1e-3
# The line search ends when the slope has fallen to this share.
_FLAT = 1e-3
# Enough to halve a step down to any size at which it still changes a residual.
_SEARCHES = 200


class _Rows(NamedTuple):
    """Arrays with one entry per row, which the compiled functions below update in place.

    `r` and `z` follow the steps and are not computed afresh. Their rounding errors then act as a
    fixed change of the targets, where fresh ones, multiplied by a large `s`, would be noise in `a`.
    """

    lower: Floats
    upper: Floats
    r: Floats
    a: Floats
    z: Floats
    s: Floats
    width: Floats
    centre: Floats
    estimate: Floats
    curvature: Floats
    epsilon: float
    crossing: Indices


class _Packed(NamedTuple):
    """`_Rows` with its vectors in one `table`, since a call from Python pays for every array."""

    table: Floats2D
    epsilon: float
    crossing: Annotated[Indices, "uint64"]


class MoreauEnvelope:
    """A row of weight `w` is smoothed over `1/σw`. A `v` is a change of the fitted values."""

    def __init__(self, loss: PiecewiseLoss, weights: Floats, r: Floats, a: Floats) -> None:
        self._weights, self._dual_curvature, self._count = weights, loss.softness, 0
        table = np.zeros((10, len(r)))
        table[0], table[1], table[2], table[3] = loss.lower, loss.upper, r, loss.clipped(a)
        self._packed = _Packed(table, float(loss.epsilon), np.empty(len(r), np.uintp))
        self.rows = _Rows._make([*table, *self._packed[1:]])
        self.a, self.curvature = self.rows.a, self.rows.curvature

    @property
    def r(self) -> Floats:
        return self.rows.r

    @r.setter
    def r(self, residuals: Floats) -> None:
        self.rows.r[:] = residuals

    def recentre(self, sigma: float) -> int:
        """Smooth around the present `a`. Returns the number of secants in use."""
        return _smooth(self._packed, sigma, self._weights, self._dual_curvature, True)

    def restore(self, sigma: float, z: Floats, centre: Floats, estimate: Floats) -> None:
        """Become the envelope that had these."""
        self.rows.z[:], self.rows.centre[:], self.rows.estimate[:] = z, centre, estimate
        _smooth(self._packed, sigma, self._weights, self._dual_curvature, False)

    def advance(self, v: Floats, step: float) -> int:
        """Move by `step·v`. Returns the number of secants in use."""
        return _advance(self._packed, v, step)

    def travelled(self) -> float:
        """`Σ (a − a₀)²/σ`"""
        return _travelled(self._packed)

    def probe(self, v: Floats, reach: float) -> tuple[int, float, float, float]:
        """How many rows change their piece within `reach`; the others' curvature; `rise` there."""
        found = _probe(self._packed, v, reach)
        self._count = found[0]
        return found

    def rise(self, v: Floats, step: float) -> tuple[float, float]:
        """What the rows that `probe` counted add to the slope after `step`, and to its rate."""
        return _rise(self._packed, v, self._count, step)


def line_search(
    moves: Sequence[tuple[Any, Floats]], slope: float, penalty_curvature: float
) -> tuple[float, int]:
    """Minimise the sum of Moreau envelopes, each along its `v`, from a negative `slope`.

    Returns the step, and how many rows would change their piece within a full one.
    """
    low, high = 0.0, 1.0
    steady: float
    rise: float
    rate: float
    for _ in range(_SEARCHES):
        count, steady, rise, rate = map(
            sum, zip(*(e.probe(v, high) for e, v in moves), strict=True)
        )
        steady += penalty_curvature
        if slope + steady * high + rise >= _FLAT * slope:
            break
        low, high = high, 4 * high
    step = high
    for _ in range(_SEARCHES):
        value = slope + steady * step + rise
        if abs(value) <= -_FLAT * slope:
            break
        low, high = (step, high) if value < 0 else (low, step)
        step -= value / (steady + rate) if steady + rate else math.inf
        if not low < step < high:
            step = (low + high) / 2 if low > 0 else high / 8
        rise, rate = map(sum, zip(*(e.rise(v, step) for e, v in moves), strict=True))
    return step, count


@compiled
def _smooth(
    packed: _Packed, sigma: float, weights: Floats, dual_curvature: Floats, recentre: bool
) -> int:
    e = _unpacked(packed)
    for i in range(len(e.r)):
        # A squared loss whose dual has curvature enough needs no smoothing.
        e.width[i] = max(1 / (sigma * weights[i]) - dual_curvature[i], 0.0)
        e.s[i] = 1 / (e.width[i] + dual_curvature[i])
    for i in range(len(e.r) * recentre):
        e.z[i] = e.r[i] + e.a[i] * e.width[i]
        e.estimate[i] = e.centre[i] = e.a[i]
    return _linearise(e)


@compiled
def _travelled(packed: _Packed) -> float:
    e = _unpacked(packed)
    total = 0.0
    for i in range(len(e.a)):
        total += (e.a[i] - e.centre[i]) ** 2 * e.width[i]
    return total


@compiled
def _advance(packed: _Packed, v: Floats, step: float) -> int:
    e = _unpacked(packed)
    for i in range(len(v)):
        side = e.a[i] if e.a[i] != 0 else e.estimate[i]
        low = 0.0 if e.epsilon > 0 and side >= 0 else e.lower[i]
        high = 0.0 if e.epsilon > 0 and side <= 0 else e.upper[i]
        e.estimate[i] = min(max(e.a[i] - e.curvature[i] * v[i], low), high)
        e.r[i] -= step * v[i]
        e.z[i] -= step * v[i]
    return _linearise(e)


@compiled
def _probe(packed: _Packed, v: Floats, reach: float) -> tuple[int, float, float, float]:
    count, steady = _find_crossings(_unpacked(packed), v, reach)
    rise, rate = _rise(packed, v, count, reach)
    return count, steady, rise, rate


@inlined
def _unpacked(packed: _Packed) -> _Rows:
    t, epsilon, crossing = packed
    return _Rows(t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[9], epsilon, crossing)


@inlined
def _unclipped(z: float, s: float, epsilon: float) -> float:
    return s * (z - min(max(z, -epsilon), epsilon))


@inlined
def _is_free(u: float, lower: float, upper: float, epsilon: float) -> bool:
    return (lower < u) & (u < upper) & ((u != 0) | (epsilon == 0))


@inlined
def _linearise(e: _Rows) -> int:
    secants = 0
    for i in range(len(e.z)):
        z, s, estimate = e.z[i], e.s[i], e.estimate[i]
        u = _unclipped(z, s, e.epsilon)
        a = min(max(u, e.lower[i]), e.upper[i])
        kink = math.copysign(e.epsilon, estimate if estimate != 0 else z)
        share = (a - estimate) / (s * (z - kink) - estimate)
        free = _is_free(u, e.lower[i], e.upper[i], e.epsilon)
        secant = (share > _FAINT) & (not free)
        e.a[i] = a
        e.curvature[i] = s if free else s * min(share, 1.0) if secant else 0.0
        secants += secant
    return secants


@inlined
def _find_crossings(e: _Rows, v: Floats, reach: float) -> tuple[int, float]:
    """List the rows that change their piece within `reach`, and sum the others' curvature."""
    # Two light passes, of which the first is vectorised, leave few rows for a closer look.
    for i in range(len(v)):
        then = _unclipped(e.z[i] - reach * v[i], e.s[i], e.epsilon)
        e.crossing[i] = (min(max(then, e.lower[i]), e.upper[i]) != e.a[i]) | (e.curvature[i] > 0)
    moving = 0
    for i in range(len(v)):
        moves = e.crossing[i] != 0
        e.crossing[moving] = i
        moving += moves
    count, steady = 0, 0.0
    for k in range(moving):
        i = e.crossing[k]
        lower, upper = e.lower[i], e.upper[i]
        now = _unclipped(e.z[i], e.s[i], e.epsilon)
        then = _unclipped(e.z[i] - reach * v[i], e.s[i], e.epsilon)
        free = _is_free(now, lower, upper, e.epsilon) & _is_free(then, lower, upper, e.epsilon)
        free &= (e.epsilon == 0) | ((now > 0) == (then > 0))
        steady += e.s[i] * v[i] * v[i] * free
        e.crossing[count] = i
        count += (not free) & (min(max(then, lower), upper) != e.a[i])
    return count, steady


@compiled
def _rise(packed: _Packed, v: Floats, count: int, step: float) -> tuple[float, float]:
    e = _unpacked(packed)
    rise = rate = 0.0
    for k in range(count):
        i = e.crossing[k]
        u = _unclipped(e.z[i] - step * v[i], e.s[i], e.epsilon)
        rise += v[i] * (e.a[i] - min(max(u, e.lower[i]), e.upper[i]))
        rate += e.s[i] * v[i] * v[i] * _is_free(u, e.lower[i], e.upper[i], e.epsilon)
    return rise, rate
