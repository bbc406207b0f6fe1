"""Preconditioned conjugate gradients on a `RidgeSystem`, for several right-hand sides at once.

The constraint is kept by projection: Gould, Hribar and Nocedal, "On the solution of equality
constrained quadratic programming problems arising in optimization" (2001). The gap is the squared
residual, which CG does not lower steadily, so the iterates are averaged until it does: Zhou and
Walker, "Residual smoothing techniques for iterative methods" (1994).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from dualfit.arrays import Floats
from dualfit.solvers.ridge_system import RidgeSystem


def column_dots(u: Floats, v: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", u, v))


def conjugate_gradients(
    system: RidgeSystem, precondition: Callable[[Floats], Floats], z: Floats, residual: Floats
) -> Iterator[float]:
    """Improve `z` and its `residual` in place, once for each item taken.

    Each item is the least curvature of `A` along that step's directions. It may be negative: with
    the averaging and no preconditioner, the iterates are those of MINRES.
    """
    if system.constrained:
        precondition = _within_constraint(system.s, precondition)
    x, r = z.copy(), residual.copy()
    direction = precondition(r)
    while True:
        image = system.project(system.product(direction))
        curvature = column_dots(direction, image)
        step = _ratio(column_dots(direction, r), curvature)
        x += step * direction
        r -= step * image
        change = r - residual
        share = _ratio(-column_dots(residual, change), column_dots(change, change))
        z += share * (x - z)
        residual += share * change
        lengths = column_dots(direction, direction)
        yield float(_ratio(curvature - system.shift * lengths, lengths).min())
        # This form of the update tolerates a preconditioner that is rounded to float32.
        fresh = precondition(r)
        direction = fresh - _ratio(column_dots(fresh, image), curvature) * direction


def _within_constraint(
    s: Floats, precondition: Callable[[Floats], Floats]
) -> Callable[[Floats], Floats]:
    normal = precondition(s[:, None])
    normal /= s @ normal

    def projected(r: Floats) -> Floats:
        z = precondition(r)
        # Twice, because the first time can cancel most digits.
        z -= normal * (s @ z)
        return z - normal * (s @ z)

    return projected


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 for a column that is solved exactly."""
    return np.divide(above, below, out=np.zeros_like(above), where=below != 0)
