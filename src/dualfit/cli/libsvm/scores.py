"""The figures that scripts read from the tools' output."""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats, dot


def squared_error(y: Floats, predicted: Floats) -> float:
    return float(np.mean((predicted - y) ** 2))


def squared_correlation(y: Floats, predicted: Floats) -> float:
    """NaN if either is constant."""
    if not (np.ptp(y) and np.ptp(predicted)):
        return math.nan
    u, v = y - y.mean(), predicted - predicted.mean()
    return dot(u, v) / dot(u, u) * dot(u, v) / dot(v, v)


def laplace_note(scale: float) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale:g}"
    )
