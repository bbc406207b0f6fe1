"""Preconditioned conjugate gradients on a `System`, for several right-hand sides at once.

The constraint is kept by projection: Gould, Hribar and Nocedal, "On the solution of equality
constrained quadratic programming problems arising in optimization" (2001). The gap is the squared
residual, which CG does not lower steadily, so the iterates are averaged until it does: Zhou and
Walker, "Residual smoothing techniques for iterative methods" (1994).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from dualfit.core.arrays import Floats, Indices

Preconditioner = Callable[[Floats], Floats]


class System(Protocol):
    """`A + shift·I`. If `constrained`, each column is orthogonal to its own of `normals`, or all
    to the only one."""

    @property
    def shift(self) -> float | Floats: ...

    @property
    def constrained(self) -> bool: ...

    @property
    def normals(self) -> Floats: ...

    def product(self, z: Floats) -> Floats: ...

    def project(self, z: Floats) -> Floats: ...


def column_dots(u: Floats, v: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", u, v))


class ConjugateGradients:
    """Each step improves `z` and its `residual` in place."""

    def __init__(
        self, system: System, precondition: Preconditioner, z: Floats, residual: Floats
    ) -> None:
        self._system, self._precondition, self.z, self.residual = system, precondition, z, residual
        self._x, self._r = z.copy(), residual.copy()
        self._direction, self._image = np.zeros_like(z), np.zeros_like(z)
        self._normal: Floats = np.zeros((0, z.shape[1]))
        if system.constrained:
            self._normal = precondition(system.normals)
            self._normal /= column_dots(system.normals, self._normal)

    def step(self) -> float:
        """Returns the least curvature of `A` along the step's directions. It may be negative: with
        the averaging and no preconditioner, the iterates are those of MINRES."""
        system, r, fresh = self._system, self._r, self._preconditioned(self._r)
        # This form of the update tolerates a preconditioner that is rounded to float32.
        overlap = _ratio(column_dots(fresh, self._image), column_dots(self._direction, self._image))
        direction = self._direction = fresh - overlap * self._direction
        image = self._image = system.project(system.product(direction))
        curvature = column_dots(direction, image)
        step = _ratio(column_dots(direction, r), curvature)
        self._x += step * direction
        r -= step * image
        change = r - self.residual
        share = _ratio(-column_dots(self.residual, change), column_dots(change, change))
        self.z += share * (self._x - self.z)
        self.residual += share * change
        lengths = column_dots(direction, direction)
        return float(_ratio(curvature - system.shift * lengths, lengths).min())

    def keep(self, columns: Indices, system: System, precondition: Preconditioner) -> None:
        """Go on with these columns alone, which `system` and `precondition` now stand for."""
        self._system, self._precondition = system, precondition
        self.z, self.residual = self.z[:, columns], self.residual[:, columns]
        self._x, self._r = self._x[:, columns], self._r[:, columns]
        self._direction, self._image = self._direction[:, columns], self._image[:, columns]
        self._normal = self._normal[:, columns]

    def _preconditioned(self, r: Floats) -> Floats:
        z = self._precondition(r)
        # Twice, because the first time can cancel most digits.
        for _ in range(2 * self._system.constrained):
            z -= self._normal * column_dots(self._system.normals, z)
        return z


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 for a column that is solved exactly."""
    return np.divide(above, below, out=np.zeros_like(above), where=below != 0)
