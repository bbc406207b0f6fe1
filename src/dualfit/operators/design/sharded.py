"""The `Design` of sharded rows. Its vectors over the rows are `ShardedArray`s.

Each shard has a `PlainDesign` about the means of all rows, and its products are added up. The
means and norms take one pass: Chan, Golub and LeVeque, "Algorithms for computing the sample
variance" (1983).
"""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from dualfit.core.arrays import Floats, Indices, Matrix
from dualfit.linalg.double_double import DoubleDouble
from dualfit.linalg.qr import stacked_triangle
from dualfit.operators.dask import VECTOR, ShardedArray, reduced, rowwise
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import FAR_FROM_ZERO, Design


def plain_design(X: Matrix, weights: Floats | None, centred: bool) -> Design:
    return (ShardedDesign if isinstance(X, ShardedArray) else PlainDesign)(X, weights, centred)


class ShardedDesign:
    cheap_passes = local_access = False

    def __init__(self, X: Any, weights: Floats | None, centred: bool) -> None:
        self.shape: tuple[int, int] = X.shape
        self.centred = centred
        if weights is None:
            weights = rowwise(lambda rows: np.ones(rows.shape[0]), X, like=VECTOR, kept=True)
        self.weights: Floats = weights
        found = reduced(_Moments.merged, _Moments.of, X, self.weights, centred)
        self.is_sparse, self.stored_values = found.is_sparse, found.stored_values
        self.norms: Floats = np.sqrt(found.squares)
        far = np.abs(found.means.high) * np.sqrt(found.total) > FAR_FROM_ZERO * self.norms
        offsets = np.where(far if self.is_sparse else far.any(), found.means.high, 0.0)
        origin = (offsets, found.means.plus(-offsets).high)
        self.means: Floats = found.means.high
        self.shard_designs = rowwise(PlainDesign, X, self.weights, centred, origin, like=VECTOR)

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        like = np.empty((0, *beta.shape[1:]))
        arguments = (self.shard_designs, beta, columns)
        return cast(Floats, rowwise(PlainDesign.product, *arguments, like=like, kept=True))

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        return reduced(np.add, PlainDesign.adjoint, self.shard_designs, u, columns)

    def precise_product(self, beta: DoubleDouble) -> DoubleDouble:
        like, parts = DoubleDouble.of(np.empty((0, beta.high.shape[1]))), self.shard_designs
        both = rowwise(PlainDesign.precise_product, parts, beta, like=like, kept=True)
        return DoubleDouble(*(rowwise(tuple.__getitem__, both, k) for k in (0, 1)))

    def precise_adjoint(self, u: DoubleDouble) -> DoubleDouble:
        return reduced(DoubleDouble.plus, PlainDesign.precise_adjoint, self.shard_designs, u)

    def gram(
        self,
        columns: Indices | None = None,
        others: Indices | None = None,
        weights: Floats | None = None,
    ) -> Floats:
        # Given its weights, a shard does not take its own weighted sums for 0.
        w = self.weights if weights is None else weights
        return reduced(np.add, PlainDesign.gram, self.shard_designs, columns, others, w)

    def triangle(self, columns: Indices | None = None, beside: Floats | None = None) -> Floats:
        return reduced(stacked_triangle, PlainDesign.triangle, self.shard_designs, columns, beside)

    def block(self, rows: Indices | slice | None = None, columns: Indices | None = None) -> Floats:
        """Of all rows, or of leading ones."""
        parts = self.shard_designs
        if rows is not None:
            return cast(Floats, parts.in_first_shard(lambda part: part.block(rows, columns)))
        like = np.empty((0, self.shape[1] if columns is None else len(columns)))
        return cast(Floats, rowwise(PlainDesign.block, parts, None, columns, like=like))

    def row_gram(self, rows: Indices | None = None) -> NoReturn:
        raise TypeError("The rows of a Dask collection stay in their shards.")

    local_rows = row_gram

    def local_columns(self, columns: Indices | None = None) -> NoReturn:
        self.row_gram()


class _Moments(NamedTuple):
    """The weight of some rows, their weighted means, and the sums of squares about those."""

    total: float
    means: DoubleDouble
    squares: Floats
    stored_values: int
    is_sparse: bool

    @classmethod
    def of(cls, X: Matrix, weights: Floats, centred: bool) -> _Moments:
        part = PlainDesign(X, weights, centred)
        means = DoubleDouble.of(part.origin[0]).plus(part.origin[1])
        return cls(float(weights.sum()), means, part.norms**2, part.stored_values, part.is_sparse)

    def merged(self, other: _Moments) -> _Moments:
        if self.total < other.total:  # The step's error then shrinks with the lighter part.
            return other.merged(self)
        total, apart = self.total + other.total, other.means.minus(self.means).high
        step = apart * (other.total / total)
        return _Moments(
            total,
            self.means.plus(step),
            self.squares + other.squares + self.total * step * apart,
            self.stored_values + other.stored_values,
            self.is_sparse or other.is_sparse,
        )
