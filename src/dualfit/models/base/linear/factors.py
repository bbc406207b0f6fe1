"""The factorisations that solve a design's least squares and ridge problems, made once for all α.

The primal form factors `ZᵀwZ + αI`, with a row for each column of `Z`. The dual form factors
`√w ZZᵀ √w + αI`, with a row for each row.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.memory import require_matrices
from dualfit.linalg.cholesky import safe_cholesky
from dualfit.models.base.linear.basis import (
    Basis,
    column_errors,
    rounding_errors,
    uncentred_norms,
)
from dualfit.models.base.targets import LARGEST
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS, Design, has_local_access

# Above this reciprocal condition number, a Gram matrix gives eight digits without refinement.
SHARP_GRAM = 1e-8


class Factors:
    """With `householder`, no Gram matrix is formed. With `unlimited`, no factor is too large.

    `sizes` and `noise` replace the columns' norms before centring and their rounding errors, for a
    design that stands in for other data. `names` are the columns' places in the user's `X`.
    """

    def __init__(
        self,
        design: Design,
        householder: bool = False,
        unlimited: bool = False,
        sizes: Floats | None = None,
        noise: Floats | None = None,
        names: Indices | None = None,
    ) -> None:
        self.design, self.householder, self.unlimited = design, householder, unlimited
        own = require_column_range(design, names)
        self.sizes = own if sizes is None else sizes
        self.noise = column_errors(design.shape[0], design.norms, own) if noise is None else noise
        self._last: dict[tuple[float, bytes | None], Basis] = {}

    @cached_property
    def gram(self) -> Floats:
        require_room_to_factor((self.design.shape[1],) * 2)
        return self.design.gram()

    @cached_property
    def triangle(self) -> Floats:
        require_room_to_factor((min(self.design.shape), self.design.shape[1]))
        return self.design.triangle()

    @cached_property
    def row_gram(self) -> Floats:
        """`√w ZZᵀ √w`. With an intercept, its null vector `√w` gets a typical eigenvalue."""
        require_room_to_factor((self.design.shape[0],) * 2)
        roots = np.sqrt(self.design.weights)
        K = self.design.row_gram() * roots * roots[:, None]
        if self.design.centred:
            K += np.outer(roots, roots * (K.trace() / len(K) / self.design.weights.sum()))
        return np.asarray(K)

    def affords(self, side: int) -> bool:
        """Whether a square matrix of that side is small, or no larger than the data."""
        small = side <= MAX_FACTORED_COLUMNS or side**2 <= self.design.stored_values
        return small or self.unlimited

    def basis(self, alpha: float, columns: Indices | None = None) -> Basis | None:
        """Of `Z[:, columns]` stacked on `√α·I`, or `None` if that would take too much memory."""
        rows, width = self.design.shape
        names = np.arange(width) if columns is None else columns
        if not (self.affords(len(names)) or not (alpha or self.design.is_sparse)):
            return None
        key = (alpha, None if columns is None else columns.tobytes())
        if key not in self._last:
            found, noise = None, self._errors(alpha)[names]
            if not self.householder and (alpha or len(names) < rows):
                found = self._from_gram(alpha, columns, noise, names)
            elif not self.householder and columns is None:
                found = self._from_wide(noise)
            if found is None:
                found = self._from_triangle(alpha, columns, noise, names)
            self._last = {key: found}
        return self._last[key]

    def sharp_basis(self, alpha: float) -> Basis:
        """Of all columns, for uses that no refinement follows. It takes any memory it needs."""
        basis = self.basis(alpha)
        if basis is None or basis.smallest_eigenvalue < SHARP_GRAM:
            names = np.arange(self.design.shape[1])
            return self._from_triangle(alpha, None, self._errors(alpha), names)
        return basis

    def _penalties(self, alpha: float, names: Indices) -> Floats:
        """None for a column of zeros, which then counts as dependent and gets exactly 0."""
        return alpha * np.sign(self.design.norms[names])

    def _errors(self, alpha: float) -> Floats:
        # A penalty tells apart even columns that differ only by the rounding of their entries.
        return rounding_errors(self.design, stored=False) if alpha else self.noise

    def _from_triangle(
        self, alpha: float, columns: Indices | None, noise: Floats, names: Indices
    ) -> Basis:
        R = self.triangle if columns is None else self.design.triangle(columns)
        if alpha:
            R = np.vstack([R, np.diag(np.sqrt(self._penalties(alpha, names)))])
            noise = np.hypot(noise, math.ulp(math.sqrt(alpha)))
        return Basis.from_triangle(R, noise, names)

    def _from_wide(self, noise: Floats) -> Basis | None:
        design = self.design
        if design.is_sparse or not has_local_access(design):
            return None
        require_room_to_factor(design.shape)
        A = design.block()
        A *= np.sqrt(design.weights[:, None])
        return Basis.from_leading_columns(A, noise, len(A) - design.centred, SHARP_GRAM)

    def _from_gram(
        self, alpha: float, columns: Indices | None, noise: Floats, names: Indices
    ) -> Basis | None:
        if columns is None:
            G = self.gram.copy()
        else:
            G = self.gram[np.ix_(names, names)] if "gram" in vars(self) else self.design.gram(names)
        if alpha:
            G.flat[:: len(G) + 1] += self._penalties(alpha, names)
        basis = Basis.from_gram(G, noise, names)
        if basis is None and not alpha:
            return Basis.from_singular_gram(self.design, G, noise, names)
        return basis

    def row_factor(self, alpha: float) -> Floats | None:
        """`R` with `RᵀR = row_gram + αI`, if that is the cheaper form and is well conditioned."""
        rows, width = self.design.shape
        by_columns = self.householder or not alpha or rows >= width
        if by_columns or not has_local_access(self.design) or not self.affords(rows):
            return None
        return safe_cholesky(self.row_gram + alpha * np.eye(rows))[0]


def require_room_to_factor(shape: tuple[int, int]) -> None:
    """Forming, scaling and factoring a matrix holds four of its size."""
    cure = "Ridge and LinearRegression need none with solver='lsmr', nor sparse RidgeCV with cv=5."
    require_matrices(4, shape, "Factoring a matrix", cure)


def require_column_range(design: Design, names: Indices | None = None) -> Floats:
    """Returns `uncentred_norms`. A column whose squares underflow would pass for a constant one."""
    with np.errstate(all="ignore"):
        sizes = uncentred_norms(design)
    if sizes.max(initial=0.0) < LARGEST and design.norms.min(initial=1.0) >= 1 / LARGEST:
        return sizes
    outside = np.flatnonzero(~(sizes < LARGEST))
    faint = np.flatnonzero(design.norms < 1 / LARGEST)
    if len(faint) and not len(outside):
        # A sum with unrelated factors vanishes only if its columns do.
        mixed = design.product(LARGEST * np.sqrt(np.arange(len(faint)) + np.pi), faint)
        outside = faint[design.adjoint(np.sign(mixed), faint) != 0]
    if len(outside):
        name = outside[0] if names is None else names[outside[0]]
        raise ValueError(
            f"The size of X[:, {name}] is outside {1 / LARGEST:g} to {LARGEST:g}, so "
            "float64 cannot hold its squares. Rescale that column."
        )
    return sizes
