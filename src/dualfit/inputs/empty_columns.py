"""Sparse data without its empty columns, which after feature hashing are nearly all of them.

Such a column adds nothing to any product, and its best coefficient is 0. So the narrow problem has
the same optimum, the same dual and the same gap as the whole one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Matrix

# Dropping copies the indices, which pays only if the columns that are left are at most this share.
_MOST_USED = 0.75
# Beside this many entries for each column, the work on a column's own numbers does not count.
_MANY_ENTRIES = 32


class UsedColumns(NamedTuple):
    """Which of `width` columns a fit needs. `indices` ascend, or are `None` for all."""

    indices: Indices | None
    width: int

    @classmethod
    def of(cls, X: Matrix) -> UsedColumns:
        """At least one. All, unless `X` is CSR or CSC with enough empty columns to matter."""
        width = X.shape[1]
        if not sparse.issparse(X) or X.nnz > _MANY_ENTRIES * width:
            return cls(None, width)
        if X.format == "csc":
            used = X.indptr[1:] > X.indptr[:-1]
        else:
            used = np.zeros(width, bool)
            used[X.indices[: X.nnz]] = True
        used[0] |= not X.nnz
        indices = np.flatnonzero(used)
        return cls(indices if len(indices) <= _MOST_USED * width else None, width)

    def narrowed(self, X: Matrix) -> Matrix:
        """`X[:, indices]`, sharing its values. `X` must have no entry in any other column."""
        if self.indices is None:
            return X
        shape = (X.shape[0], len(self.indices))
        if X.format == "csc":
            starts = X.indptr[np.append(self.indices, self.width)]
            return type(X)((X.data, X.indices, starts), shape)
        places = np.empty(self.width, X.indices.dtype)
        places[self.indices] = np.arange(len(self.indices))
        return type(X)((X.data[: X.nnz], places[X.indices[: X.nnz]], X.indptr), shape)

    def taken(self, coef: Floats) -> Floats:
        """The used entries along the last axis, as for a warm start."""
        return coef if self.indices is None else coef.take(self.indices, axis=-1)

    def widened(self, coef: Floats) -> Floats:
        """With zeros for the empty columns along the last axis."""
        if self.indices is None:
            return coef
        whole = np.zeros((*coef.shape[:-1], self.width), coef.dtype)
        whole[..., self.indices] = coef
        return whole
