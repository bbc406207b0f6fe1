"""How far the values of a fused loop may be off, on the processor or on a GPU.

Higham, "Accuracy and stability of numerical algorithms" (2002), section 3.1.
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.kernels.distance import EXPANSION_LIMIT, TIGHT_LIMIT
from dualfit.operators.simd import recipes
from dualfit.operators.simd.recipes import Step

# Float32 is tried only when its inputs and values are far from its limits, 1e±38.
_SINGLE_RANGE = 1e12


def suits_float32(steps: list[Step], largest_norm: float, diagonal: Floats) -> bool:
    sizes = [largest_norm, np.abs(diagonal).max(), *(step.gamma for step in steps)]
    return all(1 / _SINGLE_RANGE < size < _SINGLE_RANGE for size in sizes)


def rbf_value_errors(gamma: float, norms: Floats, chain: int, eps: float) -> Floats:
    """`value_errors` for rows of those squared lengths, if `xᵀz` rounds `chain` times in a row."""
    unit = eps / 2
    # The exponent is off by at most this fraction of gamma·(‖x‖² + ‖z‖²): the roundings of xᵀz,
    # and 16 more for the inputs, the norms, joining them and the factor.
    relative = math.expm1((chain + 16) * unit)
    # exp(s + t) − 1 splits by convexity. `exp2` and the sum over a tile may add 48 units.
    return np.asarray(np.expm1(2 * relative * gamma * norms + 48 * unit) / 2)


def error_growth(steps: list[Step], largest_norm: float) -> float:
    """As `kernels.distance.error_growth`, for the rows as the loop stores them."""
    expanded = [s for s in steps if s.measure == recipes.PRODUCT and s.longest < math.inf]
    sizes = [step.gamma * min(largest_norm, step.longest) / TIGHT_LIMIT for step in expanded]
    return float(max([1, *sizes, *(step.degree for step in steps if step.shape == recipes.POWER)]))


def rounding_bound(steps: list[Step], width: int, largest_norm: float) -> float:
    """The steps' errors add up. A sum over the features is off by about `√width` roundings."""
    summed, total = 1 + math.sqrt(width) / 2, 0.0
    for step in steps:
        total += 1 if step.measure == recipes.NOTHING else 2 + summed * max(step.degree, 1)
        if step.shape in (recipes.DECAY, recipes.MATERN):
            # Centring and rescaling round the rows, and expanding ‖x − z‖² cancels.
            power = 1 if step.measure > recipes.SQUARED_DIFFERENCE else 0.5
            total += 2 * min(step.gamma**power * math.sqrt(largest_norm), EXPANSION_LIMIT)
            if step.measure == recipes.PRODUCT:
                total += summed * step.gamma * min(largest_norm, step.longest)
    return total
