"""How problems and solvers see the data of a linear model.

A design stands for `Z = X − 1μᵀ` and the row weights `w`. With an intercept, `μ` holds the weighted
column means, so `Zᵀw = 0` and the intercept of `Zβ + c` is `b = c − μᵀβ`; without one, `Z = X`.
Products take and give section 1's own vectors: `Zβ`, and `Zᵀu` for a dual point such as `u = wr`.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from dualfit.core.arrays import (
    Floats,
    Indices,
    Int32s,
    Matrix,
)
from dualfit.core.spec import public
from dualfit.linalg.double_double import DoubleDouble

# Values in a block of rows: 16 MB, which keeps BLAS at full speed and Ctrl-C prompt.
BLOCK_VALUES = 2**21
# Values in a block that is read only once or twice after it is made, so should stay in the cache.
CACHED_VALUES = 2**16
# Subtracting a mean after a product loses the digits by which it exceeds the centred column's RMS,
# so beyond this ratio it is subtracted before. A sparse column that far from 0 is 94% full.
FAR_FROM_ZERO = 4.0
# The factor of this many columns holds 128 MB and takes about a second.
MAX_FACTORED_COLUMNS = 4000

_NO_INDICES = np.empty(0, np.int32)


class Slab(NamedTuple):
    """Some columns or some rows of `Z` as flat arrays for compiled loops, which must not write.

    Vector `k` has `values[starts[k]:starts[k + 1]]` at the places in the same span of `indices`,
    or at every place if `indices` is empty. `shifts` has one number for each column, still to be
    subtracted from all its entries, zeros included. It is 0 for dense data.
    """

    values: Floats
    indices: Int32s
    starts: Indices
    shifts: Floats


@public("dualfit.problems")
class Design(Protocol):
    """How a linear model's problem sees its data: as products with a matrix `Z`, never stored.

    `Z` is `X` less its weighted column means if there is an intercept, and otherwise `X`. In the
    methods, `None` chooses all rows or all columns. A design may also have the attributes that the
    functions of its module ask for, each of which has a default.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.problems import Design, PlainDesign
    >>> design: Design = PlainDesign(np.array([[1.0], [3.0]]))
    >>> design.shape, design.means.tolist()
    ((2, 1), [2.0])
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def is_sparse(self) -> bool: ...

    @property
    def stored_values(self) -> int:
        """The number of terms in a product, by which to estimate costs."""

    @property
    def centred(self) -> bool:
        """Whether the model has an intercept."""

    @property
    def weights(self) -> Floats:
        """`w ≥ 0`, with a positive sum."""

    @property
    def means(self) -> Floats:
        """`μ`"""

    @property
    def norms(self) -> Floats:
        """`√Σᵢ wᵢ zᵢⱼ²` for every column: exactly 0 for a constant one that is centred."""

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        """`Z[:, columns] @ beta`, for a vector or a matrix `beta`."""

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        """`Z[:, columns].T @ u`, for a vector or a matrix `u`."""

    def precise_product(self, beta: DoubleDouble) -> DoubleDouble:
        """`X @ beta` for a matrix `beta`, with twice the digits. `X` is not centred."""

    def precise_adjoint(self, u: DoubleDouble) -> DoubleDouble:
        """`X.T @ u` likewise."""

    def gram(
        self,
        columns: Indices | None = None,
        others: Indices | None = None,
        weights: Floats | None = None,
    ) -> Floats:
        """`Z[:, columns].T @ diag(weights) @ Z[:, others]`, by default with `others = columns`.

        `weights ≥ 0` replaces `w` but not `μ`. Rows where it is 0 cost nothing.
        """

    def row_gram(self, rows: Indices | None = None) -> Floats:
        """`Z[rows] @ Z[rows].T`, without weights."""

    def triangle(self, columns: Indices | None = None, beside: Floats | None = None) -> Floats:
        """`R` in the QR factorisation of `√w · [Z[:, columns], beside]`."""

    def block(self, rows: Indices | slice | None = None, columns: Indices | None = None) -> Floats:
        """`Z[rows, columns]` as a new dense array."""

    def local_columns(self, columns: Indices | None = None) -> Slab: ...

    def local_rows(self, rows: Indices | None = None) -> Slab: ...


def has_cheap_passes(design: Design) -> bool:
    """Whether a product costs only its arithmetic. If not, one factor beats many iterations."""
    return getattr(design, "cheap_passes", True)


def has_local_access(design: Design) -> bool:
    """Whether chosen rows and columns can be had here, by `block`, `row_gram` and as a `Slab`."""
    return getattr(design, "local_access", True)


def subtracted_means(design: Design) -> Floats:
    """The part of `μ` that a saved model takes from its columns, at the cost of digits."""
    return getattr(design, "centres", design.means)


def shard_designs(design: Design) -> Any:
    """As an argument of `reduced` or `rowwise`, the design of each shard's own rows."""
    return getattr(design, "shard_designs", design)


def small_matrix(design: Design) -> Floats | None:
    """`X` itself, if it is dense and fits in the cache."""
    return getattr(design, "small_matrix", None)


def small_with_ones(design: Design) -> Floats | None:
    """`[Z 1]` likewise, whose last column is 0 without an intercept."""
    return getattr(design, "small_with_ones", None)


def normal_product(
    design: Design, beta: Floats, c: float, h: Floats
) -> tuple[Floats, Floats, float]:
    """`image = Zβ + c`, and for `u = h·image`, `Zᵀu` and `Σu`. A design may do it in one pass."""
    if (own := getattr(design, "normal_product", None)) and (found := own(beta, c, h)):
        return cast(tuple[Floats, Floats, float], found)
    image = design.product(beta)
    image += c
    return image, design.adjoint(u := h * image), float(u.sum())


def coupled_product(
    design: Design, beta: Floats, c: Floats, h: Floats, p: Floats
) -> tuple[Floats, Floats, Floats] | None:
    """Likewise for `u = h·(diag(p) − ppᵀ)·image` in each row, if the design has one pass for it."""
    own = getattr(design, "coupled_product", None)
    return own(beta, c, h, p) if own else None


def block_rows(width: int, large: bool = True) -> int:
    return max((BLOCK_VALUES if large else CACHED_VALUES) // max(width, 1), 8)


def stacked_rows(width: int) -> int:
    """How many rows to give `stacked_triangle` at a time, so that `R` adds little to the cost."""
    return max(block_rows(width), 4 * width)


def sparse_slab(S: Matrix, shifts: Floats) -> Slab:
    # Numba compiles again for an array that is read-only.
    values = np.require(S.data, np.float64, ("C", "W"))
    indices = np.require(S.indices, np.int32, ("C", "W"))
    return Slab(values, indices, S.indptr.astype(np.int64), shifts)


def dense_slab(vectors: Floats, columns: int) -> Slab:
    starts = np.arange(len(vectors) + 1, dtype=np.int64) * vectors.shape[1]
    return Slab(np.ascontiguousarray(vectors).ravel(), _NO_INDICES, starts, np.zeros(columns))
