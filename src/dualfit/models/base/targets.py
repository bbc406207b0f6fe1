"""What every regression needs of its targets: their centre, and the size of an exact fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import EPS, Floats, dot

# Residuals below this share of the targets' spread are taken for zero.
_EXACT_SHARE = 1e-11
# Sums of squares of numbers between this and its reciprocal neither overflow nor underflow.
LARGEST = 1e140


def centred(y: Floats, weights: Floats) -> tuple[Floats, float]:
    """`y` less its weighted mean, and that mean. A constant `y` gives exact zeros."""
    total = float(weights.sum())
    mean = dot(weights, y) / total
    mean += dot(weights, y - mean) / total
    deviations = y - mean
    return deviations - dot(weights, deviations) / total, mean


def exact_residual(y: Floats, weights: Floats, spread: Any = None) -> float:
    """`1e-11·std(y) + 16·eps·max|y|`. The loss of residuals this size is `Bounds.exact_below`.

    `spread` is `std(y)`, if the caller has it.
    """
    if spread is None:
        deviations, _ = centred(y, weights)
        spread = np.sqrt(dot(weights * deviations, deviations) / weights.sum())
    return float(exact_size(spread, np.abs(y[weights > 0]).max()))


def exact_size(spread: Floats | float, largest: Floats) -> Floats:
    return _EXACT_SHARE * spread + 16 * EPS * largest


def require_target_range(Y: Floats) -> None:
    if any(size > LARGEST or 0 < size < 1 / LARGEST for size in np.abs(Y).max(axis=0).flat):
        raise ValueError(
            f"The size of y is outside {1 / LARGEST:g} to {LARGEST:g}, so float64 cannot "
            "hold its squares. Rescale it."
        )
