"""Equal rows as one row of greater weight, which is the same problem and a smaller one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Matrix, runs, spans, sums_by

# Multiplying by this odd number, 2⁶⁴ over the golden ratio, scatters nearby integers.
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
# Less than this fraction of a total is rounding error, and not worth a support vector.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Merged:
    """Row `rows[i]` is merged into `leaders[inverse[i]]`, the first of a run of equal rows.

    The runs stand in an order that looks random and follows from their values alone, so a fit
    does not depend on the order of the rows, and sorted data is no harder than shuffled data.
    """

    rows: Indices
    inverse: Indices
    leaders: Indices

    @classmethod
    def find(cls, X: Matrix, labels: Floats | Indices, rows: Indices) -> Merged:
        """Merge those of `rows` that agree in every column and in their label."""
        direction = np.sin(np.arange(1.0, X.shape[1] + 1) ** 2)
        projection = X @ direction if sparse.issparse(X) else np.einsum("ij,j->i", X, direction)
        keys = (projection[rows] + np.pi * labels[rows]).view(np.uint64) * _SCATTER
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
        repeats = np.zeros(len(rows), bool)
        suspects = np.flatnonzero(keys[1:] == keys[:-1]) + 1
        per_row = X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]
        for span in spans(len(suspects), 2**20 // (per_row + 1) + 1):
            these, those = rows[suspects[span]], rows[suspects[span] - 1]
            differences = np.asarray((X[these] != X[those]).sum(axis=1)).ravel()
            repeats[suspects[span]] = (differences == 0) & (labels[these] == labels[those])
        return cls(rows, np.cumsum(~repeats) - 1, rows[~repeats])

    @classmethod
    def none(cls, rows: Indices) -> Merged:
        """Every row by itself, in a fixed shuffled order."""
        rows = rows[np.argsort((rows + 1).astype(np.uint64) * _SCATTER)]
        return cls(rows, np.arange(len(rows)), rows)

    def taken(self, chosen: Indices) -> Merged:
        """The chosen merged rows in that order, as often as they are named."""
        leaders, numbers = self.leaders[chosen], np.arange(len(chosen))
        if len(self.rows) == len(self.leaders):
            return Merged(leaders, numbers, leaders)
        counts = np.bincount(self.inverse)
        starts, counts = (np.cumsum(counts) - counts)[chosen], counts[chosen]
        return Merged(self.rows[runs(starts, counts)], np.repeat(numbers, counts), leaders)

    def add(self, values: Floats) -> Floats:
        """Per merged row, the sum of `values`, which has one entry for each of `rows`."""
        return sums_by(self.inverse, values, len(self.leaders))

    def distribute(self, totals: Floats, limits: Floats) -> Floats:
        """Split each merged row's signed total among its copies, with no row above its limit.

        Rows fill up one by one, which makes the fewest support vectors.
        """
        sizes = np.abs(totals)
        if len(self.rows) == len(self.leaders):
            amounts = np.where(sizes >= limits * (1 - _ROUNDING), limits, np.fmax(sizes, 0.0))
            return np.copysign(amounts, totals) + 0.0
        capacity = self.add(limits)
        full = sizes >= capacity * (1 - _ROUNDING)
        amounts = np.where(full[self.inverse], limits, 0.0)
        partial = np.flatnonzero((sizes > 0) & ~full)
        position, left = np.searchsorted(self.inverse, partial), sizes[partial]
        while len(partial):
            amounts[position] = np.minimum(left, limits[position])
            left, position = left - amounts[position], position + 1
            going = (left > _ROUNDING * sizes[partial]) & (position < len(amounts))
            going[going] = self.inverse[position[going]] == partial[going]
            partial, position, left = partial[going], position[going], left[going]
        return np.copysign(amounts, totals[self.inverse]) + 0.0
