"""The last digits of a small, well-conditioned least squares fit, from one Newton step.

A solve in float64 is off by about `eps/λ`, where `λ` is the scaled Gram matrix's smallest
eigenvalue. One step squares that error, so what remains is the error of its gradient. That needs
only a few more digits than float64 has, and gets them where `precise` makes the first of its cuts.
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.linalg.double_double import DoubleDouble, exact_bits, power_above, rounded
from dualfit.models.base.linear.basis import Basis
from dualfit.operators.design.protocol import Design, small_matrix

# Of the gradient's extra bits, these many must be left after the conditioning has taken its share.
_SPARE_BITS = 8


def polished(
    design: Design, basis: Basis, Y: Floats, coef: Floats, intercept: Floats
) -> tuple[Floats, Floats] | None:
    """Both, with a column or an entry for each target, or `None` if one step would not do."""
    if (X := small_matrix(design)) is None or len(basis.dependent):
        return None
    w, total = design.weights, design.weights.sum()
    A = np.empty((1 + design.shape[1], design.shape[0]))
    A[0], A[1:] = 1.0, X.T
    units, bits = power_above(np.abs(A).max(axis=1, keepdims=True)), exact_bits(max(A.shape))
    # A cut is relative to a column's largest entry, but the answer's digits to its spread.
    growth = (units[1:, 0] / design.norms).max() * math.sqrt(total)
    if not growth < basis.smallest_eigenvalue * 2 ** (bits - _SPARE_BITS):
        return None
    A *= 1 / units
    leading = rounded(A, bits)
    A -= leading
    r = _product(leading.T, A.T, -units * np.concatenate([[intercept], coef]), 0.0, bits).plus(Y)
    u = r if (w == 1).all() else r.times(w[:, None])
    g = units * np.add(*_product(leading, A, *u, bits))
    step = np.empty(coef.shape)
    step[basis.columns] = basis.solve((g[1:] - design.means[:, None] * g[0])[basis.columns])
    shift = g[0] / total - design.means @ step if design.centred else 0.0
    return coef + step, intercept + shift


def _product(
    leading: Floats, rest: Floats, B: Floats, low: Floats | float, bits: int
) -> DoubleDouble:
    """`(leading + rest) @ (B + low)` as an exact part and a small one."""
    first = rounded(B, bits, power_above(np.abs(B).max(axis=0)))
    return DoubleDouble(leading @ first, leading @ (B - first + low) + rest @ B)
