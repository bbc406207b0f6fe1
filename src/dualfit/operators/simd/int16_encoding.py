"""Rows whose values lie on an even grid, such as pixels and counts, as 16-bit whole numbers.

Their dot products are exact, and processors form them twice as fast as in float32 and four times
as fast as in float64. A kernel of distances only needs its `gamma` in the grid's units.
"""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np

from dualfit.core.arrays import EPS, Floats, Floats2D
from dualfit.operators.simd.jit import compiled
from dualfit.operators.simd.recipes import Step
from dualfit.operators.simd.tiles import DEPTH
from dualfit.operators.simd.vectors import FAST_PAIRS, item

# The loop adds up `DEPTH` pairs of products in 32 bits.
_LARGEST = math.isqrt((2**31 - 1) // (2 * DEPTH))
# With fewer columns, the dot products are not what takes the time.
_FEWEST_COLUMNS = 96
_SAMPLE_ROWS = 64
# How far a value may lie from its grid point, as a share of the sample's reach: what a division
# and a shift leave of whole numbers, and what measuring it adds.
_ROUNDING = 3 * EPS
# The whole numbers that fill a float64.
_PER_WORD = 4


def on_grid(steps: list[Step], parts: list[Floats]) -> tuple[list[Step], list[Floats]] | None:
    """The same kernel values from int16 rows, if the float64 `parts` share a grid."""
    step, width = steps[0], parts[0].shape[1]
    expanded = len(steps) == 1 and math.isfinite(step.longest)
    if not (FAST_PAIRS and expanded and width >= _FEWEST_COLUMNS and all(map(len, parts))):
        return None
    with np.errstate(all="ignore"):
        origin, unit, reach = _guess(parts[-1][:: len(parts[-1]) // _SAMPLE_ROWS + 1])
        gamma, longest = step.gamma * unit**2, step.longest / unit**2
    if not (0 < reach <= _LARGEST * unit and 0 < gamma < math.inf):
        return None
    wholes: list[Floats] = []
    for A in parts:
        wholes.append(np.zeros((len(A), width + -width % _PER_WORD), np.int16))
        values = np.ascontiguousarray(A).reshape(-1)
        values.flags.writeable = False  # A view, of one type for every caller.
        if not _snap(values, origin, unit, _ROUNDING * reach, wholes[-1]):
            return None
        # Longer rows would take differences, which the loop has only for floats.
        if whole_norms(wholes[-1]).max() > longest:
            return None
    return [step._replace(gamma=gamma, longest=math.inf)], wholes


def whole_norms(wholes: Floats) -> Floats:
    """`‖x‖²` of each row."""
    norms = np.empty(len(wholes))
    _add_squares(wholes, norms)
    return norms


def _guess(sample: Floats) -> tuple[Floats, float, float]:
    """A grid point near the middle, the spacing, and the farthest value from that point."""
    nearest = np.abs(sample - sample.mean(axis=0)).argmin(axis=0)
    origin = sample[nearest, np.arange(sample.shape[1])]
    distances = np.abs(sample - origin)
    reach = distances.max()
    # The longest distance gives the spacing more digits than the shortest.
    return origin, reach / np.rint(reach / distances.min(where=distances > 0, initial=reach)), reach


@compiled
def _snap(
    values: Annotated[Floats, "read-only"],
    origin: Floats,
    unit: float,
    slack: float,
    wholes: Annotated[Floats2D, "int16"],
) -> bool:
    """Count each value's units from the `origin`, up to the first row that is off the grid."""
    width, per_unit = len(origin), 1 / unit
    for i in range(len(wholes)):
        misses = 0
        for k in range(width):
            offset = item(values, i * width + k) - item(origin, k)
            count = min(max(np.rint(offset * per_unit), -_LARGEST), _LARGEST)
            misses += not abs(offset - count * unit) <= slack
            wholes[i, k] = np.int32(count)
        if misses:
            return False
    return True


@compiled
def _add_squares(wholes: Annotated[Floats2D, "int16"], norms: Floats) -> None:
    for i in range(len(wholes)):
        total = 0
        for k in range(wholes.shape[1]):
            total += wholes[i, k] * wholes[i, k]
        norms[i] = total
