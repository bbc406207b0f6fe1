"""A triangular factor of a design's independent columns, which solves their normal equations.

Columns are scaled by their rounding errors first, so that no decision depends on units. Cholesky's
factor of the Gram matrix serves where its condition allows. Otherwise Householder's QR with column
pivoting decides the rank: Björck, "Numerical Methods for Least Squares Problems" (1996), 2.7.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from dualfit.core.arrays import EPS, Floats, Indices, Mask, spans
from dualfit.core.interruptible import interruptible_product
from dualfit.linalg.cholesky import SAFE_GRAM, safe_cholesky
from dualfit.linalg.lapack import pivoted_cholesky, triangular_inverse, triangular_solve
from dualfit.linalg.qr import pivoted_qr, pivoted_triangle
from dualfit.operators.design.protocol import Design

# Values of dependent columns that are checked at a time: 64 MB.
_CHECKED_VALUES = 2**23
# Columns to choose from for each row of wide data. Among twice as many, a good basis is likely.
_CANDIDATES = 2


@dataclass(frozen=True)
class Basis:
    """`RᵀR` is the weighted Gram matrix of `columns`, and the `dependent` ones lie in their span.

    `Z[:, dependent] = Z[:, columns] @ R⁻¹ @ beyond`, to rounding.
    """

    columns: Indices
    R: Floats
    dependent: Indices
    beyond: Floats
    _known_eigenvalue: float | None = None

    @classmethod
    def of(cls, design: Design, columns: Indices | None = None) -> Basis:
        names = np.arange(design.shape[1]) if columns is None else columns
        noise = rounding_errors(design)[names]
        if len(names) < design.shape[0]:
            G = design.gram(columns)
            basis = cls.from_gram(G, noise, names)
            basis = cls.from_singular_gram(design, G, noise, names) if basis is None else basis
            if basis is not None:
                return basis
        return cls.from_triangle(design.triangle(columns), noise, names)

    @classmethod
    def from_gram(cls, G: Floats, noise: Floats, names: Indices) -> Basis | None:
        """`None` unless the columns that rise above their `noise` are clearly independent."""
        norms = np.sqrt(np.maximum(G.diagonal(), 0.0))
        if not (kept := norms > noise).all():
            if (rest := cls.from_gram(G[np.ix_(kept, kept)], noise[kept], names[kept])) is None:
                return None
            beyond = np.zeros((len(rest), len(names) - len(rest)))
            return replace(rest, dependent=names[~kept], beyond=beyond)
        needed = (noise / norms).max(initial=0.0) ** 2 * len(norms)
        R, smallest = safe_cholesky(G, max(SAFE_GRAM, needed))
        return None if R is None else cls(names, R, names[:0], np.empty((len(R), 0)), smallest)

    @classmethod
    def from_singular_gram(
        cls, design: Design, G: Floats, noise: Floats, names: Indices
    ) -> Basis | None:
        """`None` unless the data show that the columns which `G` cannot resolve are dependent.

        A full set of indicators is the common case, and this spares it a QR factorisation.
        """
        norms = np.sqrt(np.maximum(G.diagonal(), 0.0))
        scales = 1 / np.where(norms > noise, norms, math.inf)
        _, order, rank = pivoted_cholesky(G * scales * scales[:, None], SAFE_GRAM)
        kept, rest = np.sort(order[:rank]), np.sort(order[rank:])
        basis = cls.from_gram(G[np.ix_(kept, kept)], noise[kept], names[kept])
        if basis is None or len(basis) < rank or not 0 < rank < len(names):
            return None
        w, beyond = design.weights, np.empty((rank, len(rest)))
        for span in spans(len(rest), max(_CHECKED_VALUES // len(w), 1)):
            some = rest[span]
            C = basis.solve(G[np.ix_(kept, some)])
            E = design.block(None, names[some]) - design.product(C, basis.columns)
            step = basis.solve(design.adjoint(w[:, None] * E, basis.columns))
            E -= design.product(step, basis.columns)
            C += step
            if np.any(w @ E**2 > noise[some] ** 2 + ((noise[kept, None] * C) ** 2).sum(axis=0)):
                return None
            beyond[:, span] = basis.R @ C
        return cls(basis.columns, basis.R, names[rest], beyond)

    @classmethod
    def from_triangle(cls, R: Floats, noise: Floats, names: Indices) -> Basis:
        """From any matrix `R` whose Gram matrix is that of the columns."""
        noise = np.where(noise > 0, noise, 1.0)
        R, order = pivoted_triangle(R / noise)
        rank = _leading(np.abs(R.diagonal()) > 1)
        if rank:
            # Column k of the inverse combines the first k columns into a unit vector. From a
            # norm of 1, the rounding errors of those columns can account for that vector.
            with np.errstate(over="ignore"):
                rank = _leading(np.linalg.norm(triangular_inverse(R[:rank, :rank]), axis=0) < 1)
        R = R[:rank] * noise[order]
        return cls(
            names[order[:rank]], np.asfortranarray(R[:, :rank]), names[order[rank:]], R[:, rank:]
        )

    @classmethod
    def from_leading_columns(
        cls, A: Floats, noise: Floats, rank: int, least_eigenvalue: float
    ) -> Basis | None:
        """For a wide `A` of at most this `rank`, if its first few columns clearly span it.

        Pivoting among all columns would take several times as long as this product with them.
        """
        if not 0 < 2 * _CANDIDATES * rank <= A.shape[1]:
            return None
        first = np.arange(_CANDIDATES * rank)
        Q, R, order = pivoted_qr(A[:, first] / np.where(noise > 0, noise, 1.0)[first])
        kept = order[:rank]
        if not np.all(np.abs(R.diagonal()[:rank]) > 1):
            return None
        rest = np.delete(np.arange(A.shape[1]), kept)
        # As for a Gram matrix, rounding errors must be far below the smallest direction.
        basis = cls(kept, np.asfortranarray(R[:rank, :rank] * noise[kept]), rest, np.empty((0, 0)))
        needed = (noise[kept] / basis.norms).max() ** 2 * rank
        if not basis.smallest_eigenvalue > max(least_eigenvalue, needed):
            return None
        return replace(basis, beyond=interruptible_product(Q[:, :rank].T, A).take(rest, axis=1))

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def smallest_eigenvalue(self) -> float:
        """An estimate, for the Gram matrix of `columns` scaled to unit norms."""
        if self._known_eigenvalue or not len(self):
            return self._known_eigenvalue or 1.0
        return max(lapack.dpocon(self.R / self.norms, 1.0)[0], EPS**2)

    @cached_property
    def norms(self) -> Floats:
        return np.asarray(np.linalg.norm(self.R, axis=0))

    def rows(self, width: int) -> Floats:
        """A matrix with the Gram matrix of all `width` columns, in their own order."""
        places = np.empty(width, np.intp)
        places[np.append(self.columns, self.dependent)] = np.arange(width)
        return np.hstack([self.R, self.beyond]).take(places, axis=1)

    def coordinates(self, g: Floats) -> Floats:
        """`R⁻ᵀg`. For `g = Zᵀwr` it is the part of `r` in the span, in orthonormal coordinates."""
        return triangular_solve(self.R, g, transposed=True)

    def coefficients(self, coordinates: Floats) -> Floats:
        """`R⁻¹ @ coordinates`"""
        return triangular_solve(self.R, coordinates, transposed=False)

    def solve(self, g: Floats) -> Floats:
        """`(RᵀR)⁻¹g`"""
        return self.coefficients(self.coordinates(g))

    def solve_strong(self, g: Floats) -> Floats:
        """`solve` with the leading columns alone, up to the first that is nearly dependent.

        Fitting a direction of relative size `s` leaves noise of `(eps / s)²` in all the others.
        """
        strong = np.abs(self.R.diagonal()) > EPS**0.5 * self.norms
        return self.coefficients(self.coordinates(g) * np.logical_and.accumulate(strong))


def uncentred_norms(design: Design) -> Floats:
    """`√Σᵢ wᵢ xᵢⱼ²` for every column."""
    return np.asarray(np.hypot(design.norms, design.means * math.sqrt(design.weights.sum())))


def rounding_errors(design: Design, stored: bool = True) -> Floats:
    """How far rounding may have moved each column in factorising it and, if `stored`, before."""
    return column_errors(design.shape[0], design.norms, uncentred_norms(design) if stored else 0.0)


def column_errors(rows: int, norms: Floats, uncentred: Floats | float) -> Floats:
    return EPS * (2 * uncentred + (8 + math.sqrt(rows)) * norms)


def _leading(passed: Mask) -> int:
    return int(np.argmin(np.append(passed, False)))
