"""Many `RidgeSystem`s on one kernel matrix, so that one pass over it multiplies them all.

A fold is all rows with some weights of 0. So folds and penalties differ only in `s` and the shift.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.devices import Device
from dualfit.linalg.conjugate_gradients import column_dots
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem


@dataclass(frozen=True)
class FoldSystem:
    """Each column has its own `s` and `shift`, and belongs to one of the `folds`.

    `whole` has every row at its largest weight, and the smallest shift.
    """

    whole: RidgeSystem
    folds: Indices
    s: Floats
    shift: Floats

    @classmethod
    def of(cls, whole: RidgeSystem, training: Floats, alphas: Floats) -> FoldSystem:
        """`training` has a row of weights for each fold, and `alphas` are one fold's columns."""
        folds = np.repeat(np.arange(len(training)), len(alphas))
        s = np.sqrt(training[np.ix_(folds, whole.rows)] / whole.unit).T
        return cls(whole, folds, s, np.tile(alphas / whole.unit, len(training)))

    def beside_gram(self) -> FoldSystem:
        """With its vectors and shifts on the device of its `Gram`."""
        whole = self.whole.beside_gram()
        with whole.device.active():
            s, shift = map(whole.device.put, (self.s, self.shift))
        return replace(self, whole=whole, s=s, shift=shift)

    @property
    def device(self) -> Device:
        return self.whole.device

    @property
    def constrained(self) -> bool:
        return self.whole.constrained

    @property
    def normals(self) -> Floats:
        return self.s

    def take(self, columns: Indices) -> FoldSystem:
        there = self.device.put(columns)
        return FoldSystem(self.whole, self.folds[columns], self.s[:, there], self.shift[there])

    def product(self, z: Floats) -> Floats:
        """`(A + shift·I) z`"""
        return self.s * self.whole.kernel_product(self.s * z) + self.shift * z

    def project(self, z: Floats) -> Floats:
        """Onto `sᵀz = 0`. For a residual, that chooses the best intercept."""
        if not self.constrained:
            return z
        return z - self.s * (column_dots(self.s, z) / column_dots(self.s, self.s))
