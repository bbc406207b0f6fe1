"""Preconditioned conjugate gradients, plain and with a constraint and a smoothed residual."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.devices import Device, device_of, on_device

Preconditioner = Callable[[Floats], Floats]

# OpenBLAS gives dot products up to this length to one thread, so their rounding is fixed.
_SERIAL_LENGTH = 10_000
# An eigenvalue of a Gram matrix below this share of the largest marks a dependent direction.
_DEPENDENT = 1e-12


class System(Protocol):
    """`A + shift·I`. If `constrained`, each column is orthogonal to its own of `normals`, or all
    to the only one. Its vectors lie on its `device`."""

    @property
    def device(self) -> Device: ...

    @property
    def shift(self) -> float | Floats: ...

    @property
    def constrained(self) -> bool: ...

    @property
    def normals(self) -> Floats: ...

    def product(self, z: Floats) -> Floats: ...

    def project(self, z: Floats) -> Floats: ...

    def take(self, columns: Indices) -> Self: ...


AnySystem = TypeVar("AnySystem", bound=System)


def column_dots(u: Floats, v: Floats) -> Floats:
    if on_device(u):
        return (u * v).sum(axis=0)  # type: ignore[no-any-return]
    if u.ndim == 1 and len(u) <= _SERIAL_LENGTH:
        return u.dot(v)  # type: ignore[no-any-return]
    return np.asarray(np.einsum("i...,i...->...", u, v))


class ConjugateGradients:
    """From `x = 0`, for a vector `b` or for each of its columns. `r` is the residual of `x`."""

    def __init__(self, b: Floats) -> None:
        self.x = self.direction = self._image = np.zeros_like(b)
        self.r = b.copy()
        self._curvature: Floats = np.zeros_like(b, np.float64, shape=b.shape[1:])

    def step(self, product: Callable[[Floats], Floats], precondition: Preconditioner) -> Floats:
        """Replaces `x`, and returns `dᵀAd` for the `direction`, of which it took `length`."""
        fresh = precondition(self.r)
        # This form of the update tolerates a preconditioner that is rounded to float32.
        overlap = _ratio(column_dots(fresh, self._image), self._curvature)
        self.direction = self.direction * -overlap
        self.direction += fresh
        self._image = product(self.direction)
        self._curvature = column_dots(self.direction, self._image)
        self.length = _ratio(column_dots(self.direction, self.r), self._curvature)
        move = self.length * self.direction
        self.x = np.add(self.x, move, out=move)
        self.r -= self.length * self._image
        return self._curvature

    def keep(self, columns: Indices) -> None:
        """Go on with these columns alone."""
        state = self.x, self.r, self.direction, self._image, self._curvature
        self.x, self.r, self.direction, self._image, self._curvature = (
            array[..., columns] for array in state
        )


class BlockGradients(ConjugateGradients):
    """Each column also uses the directions of the others, so many columns need fewer steps.

    They must share one matrix and preconditioner. O'Leary, "The block conjugate gradient algorithm
    and related methods" (1980), with orthonormal directions so that dependent ones can be dropped.
    """

    def __init__(self, b: Floats) -> None:
        super().__init__(b)
        self.direction = self._image = b[:, :0].copy()
        self._inverse: Floats = b[:0, :0].copy()

    def step(self, product: Callable[[Floats], Floats], precondition: Preconditioner) -> Floats:
        fresh = precondition(self.r)
        fresh -= self.direction @ (self._inverse @ (self._image.T @ fresh))
        self.direction = self._image = fresh = fresh @ _inverse_root(fresh.T @ fresh)
        self._image = product(fresh)
        root = _inverse_root(curvature := fresh.T @ self._image)
        self._inverse = root @ root.T
        lengths = self._inverse @ (fresh.T @ self.r)
        self.x += fresh @ lengths
        self.r -= self._image @ lengths
        return curvature.diagonal()

    def keep(self, columns: Indices) -> None:
        self.x, self.r = self.x[:, columns], self.r[:, columns]


def _inverse_root(G: Floats) -> Floats:
    """`C` with `CᵀGC = I`, less the columns that rounding would decide. It has at least one."""
    if device := device_of(G):
        return device.put(_inverse_root(device.get(G)))  # type: ignore[no-any-return]
    scales = _ratio(np.ones(len(G)), np.sqrt(np.abs(G.diagonal())))
    values, vectors = np.linalg.eigh(np.nan_to_num((G + G.T) / 2 * scales * scales[:, None]))
    kept = values > _DEPENDENT * np.abs(values).max()
    if not kept.any():
        return np.zeros((len(G), 1))
    return np.asarray(scales[:, None] * vectors[:, kept] / np.sqrt(values[kept]))


class SmoothedGradients(Generic[AnySystem]):
    """Conjugate gradients on a `System`, whose steps lower the `residual` of `z` steadily.

    The constraint is kept by projection: Gould, Hribar and Nocedal, "On the solution of equality
    constrained quadratic programming problems arising in optimization" (2001). The iterates are
    averaged as in Zhou and Walker, "Residual smoothing techniques for iterative methods" (1994).
    """

    def __init__(
        self,
        system: AnySystem,
        preconditioner: Callable[[AnySystem], Preconditioner],
        b: Floats,
        plain: type[ConjugateGradients] = ConjugateGradients,
    ) -> None:
        self._system, self._preconditioner = system, preconditioner
        self._precondition = preconditioner(system)
        self.z, self.residual = np.zeros_like(b), b.copy()
        self._normal: Floats = b[:0].copy()
        if system.constrained:
            normal = self._precondition(system.normals)
            self._normal = np.broadcast_to(normal / column_dots(system.normals, normal), b.shape)
        self._plain = plain(b)

    def step(self) -> float:
        """Returns the least curvature of `A` along the step's directions. It may be negative: with
        the averaging and no preconditioner, the iterates are those of MINRES."""
        system, plain = self._system, self._plain
        curvature = plain.step(lambda z: system.project(system.product(z)), self._preconditioned)
        change = plain.r - self.residual
        weight = _ratio(-column_dots(self.residual, change), column_dots(change, change))
        self.z += weight * (plain.x - self.z)
        self.residual += weight * change
        lengths = column_dots(plain.direction, plain.direction)
        return float(_ratio(curvature - system.shift * lengths, lengths).min())

    def keep(self, columns: Indices) -> None:
        """Go on with these columns alone."""
        self._system, columns = self._system.take(columns), self._system.device.put(columns)
        self._normal = self._normal[:, columns]
        self._precondition = self._preconditioner(self._system)
        self.z, self.residual = self.z[:, columns], self.residual[:, columns]
        self._plain.keep(columns)

    def _preconditioned(self, r: Floats) -> Floats:
        z = self._precondition(r)
        # Twice, because the first time can cancel most digits.
        for _ in range(2 * self._system.constrained):
            z -= self._normal * column_dots(self._system.normals, z)
        return z


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 for a column that is solved exactly."""
    if not above.ndim:  # A masked division would take longer than the product of short vectors.
        return above / below if below else np.zeros(())
    if on_device(above):  # CuPy has no masked division.
        return np.where(below != 0, above / np.where(below != 0, below, 1.0), 0.0)
    return np.divide(above, below, out=np.zeros_like(above), where=below != 0)
