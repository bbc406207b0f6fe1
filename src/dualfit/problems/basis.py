"""A triangular factor of a design's independent columns, which solves their normal equations.

Columns are scaled by their rounding errors first, so that no decision depends on units. Cholesky's
factor of the Gram matrix serves where its condition allows. Otherwise Householder's QR with column
pivoting decides the rank: Björck, "Numerical Methods for Least Squares Problems" (1996), 2.7.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from dualfit.arrays import EPS, Floats, Indices, Mask
from dualfit.problems.design import Design

# Above this reciprocal condition number of a scaled Gram matrix, each refinement through its
# Cholesky factor gains about five digits.
SAFE_GRAM = 1e-11


@dataclass(frozen=True)
class Basis:
    """`RᵀR` is the weighted Gram matrix of `columns`, and the `dependent` ones lie in their span.

    `Z[:, dependent] = Z[:, columns] @ R⁻¹ @ beyond`, to rounding.
    """

    columns: Indices
    R: Floats
    dependent: Indices
    beyond: Floats

    @classmethod
    def of(cls, design: Design, columns: Indices | None = None) -> Basis:
        names = np.arange(design.shape[1]) if columns is None else columns
        noise = rounding_errors(design)[names]
        if len(names) < design.shape[0]:
            basis = cls.from_gram(design.gram(columns), noise, names)
            if basis is not None:
                return basis
        return cls.from_triangle(design.triangle(columns), noise, names)

    @classmethod
    def from_gram(cls, G: Floats, noise: Floats, names: Indices) -> Basis | None:
        """`None` unless the columns that rise above their `noise` are clearly independent."""
        norms = np.sqrt(np.maximum(G.diagonal(), 0.0))
        kept = norms > noise
        R = np.empty((0, 0))
        if kept.any():
            norms = norms[kept]
            scaled = G[np.ix_(kept, kept)] / norms / norms[:, None]
            R, failed = lapack.dpotrf(scaled)
            needed = max(SAFE_GRAM, float(np.max(noise[kept] / norms)) ** 2 * len(norms))
            if failed or not lapack.dpocon(R, np.abs(scaled).sum(axis=0).max())[0] > needed:
                return None
            R *= norms
        return cls(names[kept], R, names[~kept], np.zeros((len(R), np.count_nonzero(~kept))))

    @classmethod
    def from_triangle(cls, R: Floats, noise: Floats, names: Indices) -> Basis:
        """From any matrix `R` whose Gram matrix is that of the columns."""
        noise = np.where(noise > 0, noise, 1.0)
        R, order = linalg.qr(R / noise, mode="r", pivoting=True, check_finite=False)
        rank = _leading(np.abs(R.diagonal()) > 1)
        if rank:
            # Column k of the inverse combines the first k columns into a unit vector. From a
            # norm of 1, the rounding errors of those columns can account for that vector.
            with np.errstate(over="ignore"):
                rank = _leading(np.linalg.norm(lapack.dtrtri(R[:rank, :rank])[0], axis=0) < 1)
        R = R[:rank] * noise[order]
        return cls(
            names[order[:rank]], np.asfortranarray(R[:, :rank]), names[order[rank:]], R[:, rank:]
        )

    def __len__(self) -> int:
        return len(self.columns)

    def coordinates(self, g: Floats) -> Floats:
        """`R⁻ᵀg`. For `g = Zᵀwr` it is the part of `r` in the span, in orthonormal coordinates."""
        return np.asarray(linalg.solve_triangular(self.R, g, trans="T", check_finite=False))

    def coefficients(self, coordinates: Floats) -> Floats:
        """`R⁻¹ @ coordinates`"""
        return np.asarray(linalg.solve_triangular(self.R, coordinates, check_finite=False))

    def solve(self, g: Floats) -> Floats:
        """`(RᵀR)⁻¹g`"""
        return self.coefficients(self.coordinates(g))

    def solve_strong(self, g: Floats) -> Floats:
        """`solve` with the leading columns alone, up to the first that is nearly dependent.

        Fitting a direction of relative size `s` leaves noise of `(eps / s)²` in all the others.
        """
        strong = np.abs(self.R.diagonal()) > EPS**0.5 * np.linalg.norm(self.R, axis=0)
        return self.coefficients(self.coordinates(g) * np.logical_and.accumulate(strong))


def uncentred_norms(design: Design) -> Floats:
    """`√Σᵢ wᵢ xᵢⱼ²` for every column."""
    return np.asarray(np.hypot(design.norms, design.means * np.sqrt(design.weights.sum())))


def rounding_errors(design: Design) -> Floats:
    """How far rounding may have moved each column: in storing it, and in factorising it."""
    factorising = (8 + math.sqrt(design.shape[0])) * design.norms
    return EPS * (2 * uncentred_norms(design) + factorising)


def _leading(passed: Mask) -> int:
    return int(np.argmin(np.append(passed, False)))
