"""The smoothing spline at one α in linear time, by a Kalman filter from either end.

The spline is the posterior mean of (m − 1)-fold integrated Brownian motion, observed with precision
`p = w/α`: Wecker and Ansley, "The signal extraction approach to nonlinear regression and spline
smoothing" (1983). The two filters meet at each knot, as in Fraser and Potter, "The optimum linear
smoother as a combination of two optimum linear filters" (1969).

A filter's belief about `(f, f′)` is held in homogeneous coordinates, which have no fixed scale:

    covariance  [[a, b], [b, c]] / E      mean                (M₁, M₂) / E
    precision   [[c, −b], [−b, a]] / D    precision × mean    (N₁, N₂) / D

So knowing nothing (`D = 1`, all else 0) and knowing all (`E = 1`) are ordinary states. Both filter
steps are linear in these numbers, and `a, b, c, D, E` only ever receive sums of positive terms.
Nothing divides by the distance between knots, and no variance loses digits however close they are.
For m = 1, only `a`, `E` and `M` remain.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from dualfit.core.arrays import Floats, Floats2D
from dualfit.operators.simd.jit import compiled, inlined

_Belief: TypeAlias = tuple[float, float, float, float, float, float, float, float, float]


class Smoothed(NamedTuple):
    """Per knot: `y − f`, one less the leverage, `f⁽ᵏ⁾` for `k ≤ m` and its variance for `k < m`."""

    residuals: Floats
    freedom: Floats
    table: Floats2D
    variances: Floats2D


class SplineFilter:
    """Smooths `y` at knots that are `widths` apart. Each result overwrites the one before."""

    def __init__(self, order: int, widths: Floats, weights: Floats, y: Floats, pinned: bool):
        n = len(y)
        self._sweep = _sweep_linear if order == 1 else _sweep_cubic
        # Copies, so that Numba sees the same array type whatever the caller's flags.
        self._data = (np.append(widths, 0.0), np.array(weights), np.array(y), pinned)
        self._beliefs = np.empty((n, 3 if order == 1 else 9))
        self._out = Smoothed(*(np.empty(s) for s in (n, n, (order + 1, n), (order, n))))

    def run(self, alpha: float, with_curve: bool = True) -> Smoothed:
        """Without the curve, only `residuals` and `freedom` are computed."""
        self._sweep(*self._data, 1 / alpha, self._beliefs, with_curve, self._out)
        return self._out


@compiled
def _sweep_linear(
    widths: Floats,
    weights: Floats,
    y: Floats,
    pinned: bool,
    precision: float,
    beliefs: Floats2D,
    with_curve: bool,
    out: Smoothed,
) -> None:
    a, E, M = 1.0, 0.0, 0.0
    for j in range(len(y) - 1, -1, -1):
        a += widths[j] * E
        beliefs[j, 0], beliefs[j, 1], beliefs[j, 2] = a, E, M
        a, E, M = _observe_linear(a, E, M, precision * weights[j], y[j])
    a, E, M = (0.0, 1.0, 0.0) if pinned else (1.0, 0.0, 0.0)
    for j in range(len(y)):
        p, a_, E_, M_ = precision * weights[j], beliefs[j, 0], beliefs[j, 1], beliefs[j, 2]
        _leave_one_out(a * E_ + a_ * E, M * a_ + M_ * a, a * a_, p, y[j], j, out)
        a, E, M = _observe_linear(a, E, M, p, y[j])
        if with_curve:
            scale = 1 / (a * E_ + a_ * E)
            out.table[0, j] = (M * a_ + M_ * a) * scale
            out.table[1, j] = (M_ * E - M * E_) * scale
            out.variances[0, j] = a * a_ * scale
        a += widths[j] * E


@compiled
def _sweep_cubic(
    widths: Floats,
    weights: Floats,
    y: Floats,
    pinned: bool,
    precision: float,
    beliefs: Floats2D,
    with_curve: bool,
    out: Smoothed,
) -> None:
    # The filter from the right sees a mirror image, in which slopes have the opposite sign.
    belief = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for j in range(len(y) - 1, -1, -1):
        belief = _advance(belief, widths[j])
        for k in range(9):
            beliefs[j, k] = belief[k]
        belief = _observe(belief, precision * weights[j], y[j])
    belief = (0.0, 0.0, 0.0, 0.0 if pinned else 1.0, 1.0 if pinned else 0.0, 0.0, 0.0, 0.0, 0.0)
    for j in range(len(y)):
        p, s = precision * weights[j], beliefs[j]
        mirrored = (s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8])
        Z, value, variance = _meet(belief, mirrored)
        _leave_one_out(Z, value, variance, p, y[j], j, out)
        belief = _observe(belief, p, y[j])
        if with_curve:
            Z, value, variance = _meet(belief, mirrored)
            slope, bend, slope_variance = _meet_derivatives(belief, mirrored)
            out.table[0, j], out.table[1, j], out.table[2, j] = value / Z, slope / Z, bend / Z
            out.variances[0, j], out.variances[1, j] = variance / Z, slope_variance / Z
        belief = _advance(belief, widths[j])


@inlined
def _leave_one_out(
    Z: float, value: float, variance: float, p: float, y: float, j: int, out: Smoothed
) -> None:
    """From what the other knots predict for this one, `value / Z`, which keeps the digits of a
    residual that is tiny beside `y`."""
    scale = 1 / (Z + p * variance)
    out.residuals[j] = (Z * y - value) * scale
    out.freedom[j] = Z * scale


@inlined
def _observe_linear(a: float, E: float, M: float, p: float, y: float) -> tuple[float, float, float]:
    E, M = E + p * a, M + p * y * a
    scale = 1 / (a + E)
    return a * scale, E * scale, M * scale


@inlined
def _observe(belief: _Belief, p: float, y: float) -> _Belief:
    a, b, c, D, E, M1, M2, N1, N2 = belief
    c, E = c + p * D, E + p * a
    M1, M2, N1 = M1 + p * y * a, M2 + p * (y * b + N2), N1 + p * y * D
    s = 1 / (c + D + E)
    return a * s, b * s, c * s, D * s, E * s, M1 * s, M2 * s, N1 * s, N2 * s


@inlined
def _advance(belief: _Belief, h: float) -> _Belief:
    a, b, c, D, E, M1, M2, N1, N2 = belief
    h2, h3 = h * h / 2, h * h * h / 6
    return (
        a + 2 * (h * b + h2 * c + h3 * E),
        b + h * c + h2 * E,
        c + h * E,
        D + h * a + 2 * (h2 * b + h3 * c) + h * h3 / 2 * E,
        E,
        M1 + h * M2,
        M2,
        N1 + h * M1 + h2 * M2,
        N2 - h * N1 - h2 * M1 - h3 * M2,
    )


@inlined
def _meet(belief: _Belief, mirrored: _Belief) -> tuple[float, float, float]:
    """The scale `Z` of the joint belief, and `Z` times the mean and the variance of `f`."""
    a, b, c, D, E, M1, _, N1, N2 = belief
    a_, b_, c_, D_, E_, M1_, _, N1_, N2_ = mirrored
    Z = E * D_ + E_ * D + c * a_ + c_ * a + 2 * b * b_
    value = D_ * M1 + D * M1_ + a * N1_ + a_ * N1 - b * N2_ - b_ * N2
    return Z, value, a * D_ + a_ * D


@inlined
def _meet_derivatives(belief: _Belief, mirrored: _Belief) -> tuple[float, float, float]:
    """`Z` times the means of `f′` and `f″` and the variance of `f′`."""
    a, b, c, D, E, M1, M2, N1, N2 = belief
    a_, b_, c_, D_, E_, M1_, M2_, N1_, N2_ = mirrored
    slope = D_ * M2 - D * M2_ + b * N1_ - b_ * N1 - c * N2_ + c_ * N2
    bend = -(E_ * N2 + E * N2_ + b * M1_ + b_ * M1 + a * M2_ + a_ * M2)
    return slope, bend, c * D_ + c_ * D
