"""The `Design` of dense data so small that cutting it into blocks would be the main cost."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.operators.design.plain import PlainDesign


class SmallDesign(PlainDesign):
    """Stores `Z` itself, in float64."""

    def __init__(self, X: Floats, weights: Floats | None, centred: bool) -> None:
        super().__init__(X, weights, centred)
        self._offsets = self._shifts = np.zeros(X.shape[1])
        self.small_matrix = X
        if not centred:
            self._X = X.astype(np.float64, order="C")

    def _centre(self) -> None:
        """The same three passes as in blocks."""
        X, w, total = self._X, self.weights, self.weights.sum()
        means = w @ X / total
        Z = np.subtract(X, means, order="C")
        self._offsets = means + w @ Z / total
        self._shifts = w @ np.subtract(X, self._offsets, out=Z) / total
        self._X = np.subtract(Z, self._shifts, out=Z)

    @cached_property
    def norms(self) -> Floats:
        return np.asarray(np.sqrt(self.weights @ np.square(self._X)))

    @cached_property
    def small_with_ones(self) -> Floats:
        return np.concatenate([self._X, np.full((self.shape[0], 1), float(self.centred))], axis=1)

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        return self._columns(columns) @ beta

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        return self._columns(columns).T @ u

    def gram(
        self,
        columns: Indices | None = None,
        others: Indices | None = None,
        weights: Floats | None = None,
    ) -> Floats:
        if weights is not None or (self.weights != 1).any():
            return super().gram(columns, others, weights)
        A = self._columns(columns)
        return A.T @ (A if others is None else self._columns(others))

    def block(self, rows: Indices | slice | None = None, columns: Indices | None = None) -> Floats:
        Z = self._columns(columns)
        if rows is None or isinstance(rows, slice):
            return Z[rows or slice(None)].copy()
        return Z.take(rows, axis=0)

    def _columns(self, columns: Indices | None) -> Floats:
        Z: Floats = self._X
        return Z if columns is None else Z.take(columns, axis=1)
