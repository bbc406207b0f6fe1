"""The recurrence of Fong and Saunders, "LSMR: an iterative algorithm for sparse least-squares
problems" (2011). It yields every iterate, so the caller decides when to stop.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from dualfit.core.arrays import Floats


def lsmr(
    forward: Callable[[Floats], Floats], backward: Callable[[Floats], Floats], b: Floats
) -> Iterator[tuple[Floats, float]]:
    """Each iterate of `min ‖Ax − b‖` with its `‖Aᵀ(b − Ax)‖`, in the paper's notation."""
    u, beta = _normalised(b)
    v, alpha = _normalised(backward(u))
    alpha_bar, zeta_bar, rho, rho_bar, c_bar, s_bar = alpha, alpha * beta, 1.0, 1.0, 1.0, 0.0
    h, h_bar, x = v, np.zeros_like(v), np.zeros_like(v)
    while zeta_bar:
        u, beta = _normalised(forward(v) - alpha * u)
        v, alpha = _normalised(backward(u) - beta * v)
        last, rho = rho * rho_bar, math.hypot(alpha_bar, beta)
        theta, alpha_bar = beta / rho * alpha, alpha_bar / rho * alpha
        theta_bar, rho_bar = s_bar * rho, math.hypot(c_bar * rho, theta)
        c_bar, s_bar = c_bar * rho / rho_bar, theta / rho_bar
        zeta, zeta_bar = c_bar * zeta_bar, -s_bar * zeta_bar
        h_bar = h - (theta_bar * rho / last) * h_bar
        x = x + (zeta / (rho * rho_bar)) * h_bar
        h = v - (theta / rho) * h
        yield x, abs(zeta_bar)


def length(v: Floats) -> float:
    return math.sqrt(np.einsum("i,i", v, v))


def _normalised(v: Floats) -> tuple[Floats, float]:
    size = length(v)
    return v / (size or 1.0), size
