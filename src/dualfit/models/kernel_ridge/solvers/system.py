"""Kernel ridge regression's linear system, in the symmetric form that its solvers see.

    (A + shift·I) z = s∘(y − b),      A = diag(s) K diag(s),      a = s∘z,      sᵀz = 0†

Here `s² = w/unit` and `shift = α/unit`, where `unit` makes the largest `|Aᵢᵢ|` equal to 1. The
duality gap is `unit` times the squared length of the residual. † holds with an intercept.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dualfit.core.arrays import EPS, SINGLE_EPS, Floats, Indices
from dualfit.core.devices import HOST, Device
from dualfit.linalg.conjugate_gradients import Preconditioner
from dualfit.operators.gram.protocol import Gram, capabilities


@dataclass(frozen=True)
class RidgeSystem:
    """Vectors are the columns of matrices, one for each target.

    They lie on the `device`, with `rows` and `s`. The `diagonal` is always on the host.
    """

    gram: Gram
    rows: Indices
    s: Floats
    diagonal: Floats
    shift: float
    unit: float
    constrained: bool
    device: Device = HOST

    @classmethod
    def of(
        cls, gram: Gram, rows: Indices, weights: Floats, alpha: float, fit_intercept: bool
    ) -> RidgeSystem:
        diagonal = weights * np.abs(gram.diagonal[rows])
        # Where α drowns the kernel, a vast shift would take the solver's products out of range.
        unit = max(float(diagonal.max()) or 1.0, EPS * alpha)
        s = np.sqrt(weights / unit)
        return cls(gram, rows, s, diagonal / unit, alpha / unit, unit, fit_intercept)

    def beside_gram(self) -> RidgeSystem:
        """With its vectors on the device of its `Gram`."""
        device = capabilities(self.gram).device
        with device.active():
            return replace(self, rows=device.put(self.rows), s=device.put(self.s), device=device)

    @property
    def rounding(self) -> float:
        """How far float64 can move an eigenvalue of `A`."""
        return 4 * EPS * max(float(self.diagonal.sum()), 1.0)

    @property
    def single_rounding(self) -> float:
        """The same for float32, in which users often compute their own kernels."""
        return self.rounding * SINGLE_EPS / EPS

    @property
    def suits_float32(self) -> bool:
        """Float32 moves the eigenvalues by about eps·√n, which the shift must hide."""
        return bool(self.shift > 8 * SINGLE_EPS * np.sqrt(self.diagonal.sum()))

    @property
    def normals(self) -> Floats:
        return self.s[:, None]

    def take(self, columns: Indices) -> RidgeSystem:
        """All columns have the same system."""
        return self

    def tile(self, i: slice | Indices, j: slice | Indices) -> Floats:
        """`A[i, j]`, in the precision of the `Gram`."""
        tile = self.gram.block(self.rows[i], self.rows[j])
        tile *= self.s[i, None].astype(tile.dtype)
        tile *= self.s[j].astype(tile.dtype)
        return tile

    def product(self, z: Floats) -> Floats:
        """`(A + shift·I) z`"""
        return self.kernel_product(self.s[:, None] * z) * self.s[:, None] + self.shift * z

    def kernel_product(self, a: Floats) -> Floats:
        """`Ka`, for columns of any size."""
        sizes = column_sizes(a)
        return self.gram.product(self.rows, self.rows, a / sizes) * sizes

    def solved(self, inverse: Preconditioner, r: Floats) -> Floats:
        """The `z` that removes the residuals `r`, given the `inverse` of `A + shift·I`."""
        z = inverse(r)
        if self.constrained:
            normal = inverse(self.normals)
            z -= normal * (self.s @ z / (self.s @ normal))
        return z

    def project(self, z: Floats) -> Floats:
        """Onto `sᵀz = 0`. For a residual, that chooses the best intercept."""
        if not self.constrained:
            return z
        return z - np.outer(self.s, self.s @ z / (self.s @ self.s))


def column_sizes(z: Floats) -> Floats:
    """Divisors that bring each column into the range of float32."""
    sizes = np.abs(z).max(axis=0)
    return np.where(sizes > 0, sizes, 1.0)
