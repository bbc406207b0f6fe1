"""The linear system of one Newton step on a linear model, solved on its cheapest side.

    (AᵀCA + D) d = −g,      A = [Z[:, columns]  1],      C = diag(curvature)

`D` is a positive diagonal, plus `RᵀR` for an `anchor` `R`. The last unknown is the intercept's, and
stays 0 if there is none. Only rows with curvature take part, and near the optimum they are few.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import lapack

from dualfit.core.arrays import Floats, Indices, dot, spans
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.cholesky import cholesky_above
from dualfit.linalg.conjugate_gradients import ConjugateGradients
from dualfit.linalg.qr import stacked_triangle
from dualfit.models.piecewise.problem import stored_rows
from dualfit.operators.dask import reduced
from dualfit.operators.design import protocol
from dualfit.operators.design.protocol import BLOCK_VALUES, CACHED_VALUES, Design, shard_designs

# A factor of this order takes about 0.2 s, so Ctrl-C stays prompt.
MAX_ORDER = 2500
# Cholesky's factor gives a few right digits while no pivot falls below this share of its entry.
_SAFE_PIVOT = 1e-11
# Up to this order, reading dense rows costs more than multiplying them, so they are read only once.
_NARROW = 64
# Sparse systems above this order go to conjugate gradients first, which are usually quicker.
_CHEAP_ORDER = 600
_MAX_PRODUCTS = 1000
# The full diagonal spoils the clustered spectrum of `I + ZᵀCZ`, so only this share of it scales the
# system: Hsia, Chiang and Lin, "Preconditioned conjugate gradient methods in truncated Newton
# frameworks for large-scale linear classification" (2018).
_DIAGONAL_SHARE = 0.01


@dataclass(frozen=True)
class NewtonSystem:
    """`diagonal` has one entry for each of `columns` and one for the intercept."""

    design: Design
    columns: Indices | None
    curvature: Floats
    diagonal: Floats
    anchor: Floats | None = None

    @cached_property
    def rows(self) -> Indices:
        return (self.curvature > 0).nonzero()[0]

    def solve(self, g: Floats, accuracy: float, rule: StoppingRule) -> Floats:
        """`d`, of which an iterative method leaves about `accuracy` of the residual."""
        if not protocol.has_local_access(self.design):  # The other ways gather rows.
            return self._by_columns(g)
        order, count = len(g), len(self.rows)
        by_rows = 0 < count < order / 2 and self.columns is None and (self.diagonal[:-1] == 1).all()
        size = count if by_rows else order
        if size > MAX_ORDER or (size > _CHEAP_ORDER and self.design.is_sparse):
            # Products worth about one factorisation, where there is a factor to fall back on.
            products = size // (3 if by_rows else 8) if size <= MAX_ORDER else size
            d, converged = self._iterate(g, accuracy, products, rule)
            if converged or size > MAX_ORDER:
                return d
        if by_rows and (found := self._by_rows(g)) is not None:
            return found
        if order > MAX_ORDER:
            return self._iterate(g, accuracy, order, rule)[0]
        return self._by_columns(g)

    def _by_columns(self, g: Floats) -> Floats:
        return np.asarray(-lapack.dpotrs(self._factor, g)[0])

    @cached_property
    def _factor(self) -> Floats:
        if self.columns is None and (whole := protocol.small_with_ones(self.design)) is not None:
            A = whole.take(self.rows, axis=0)
            A *= np.sqrt(self.curvature.take(self.rows))[:, None]
            H: Floats = (A.T @ A).T
        else:
            H = reduced(np.add, _hessian, shard_designs(self.design), self.columns, self.curvature)
        if self.anchor is not None:
            H[:-1, :-1] += self.anchor.T @ self.anchor
        H.ravel("K")[:: len(H) + 1] += self.diagonal
        R = cholesky_above(H, _SAFE_PIVOT)
        return self._triangle() if R is None else R

    def _triangle(self) -> Floats:
        """The same factor by QR, which has twice the digits to lose."""
        R = np.diag(np.sqrt(self.diagonal))
        if self.anchor is not None:
            R = np.vstack([R, np.pad(self.anchor, ((0, 0), (0, 1)))])
        rows = reduced(
            stacked_triangle, _triangle, shard_designs(self.design), self.columns, self.curvature
        )
        return stacked_triangle(rows, R)

    def _by_rows(self, g: Floats) -> Floats | None:
        """For `D = I`, through `u = CAd`, which solves `(C⁻¹ + ZZᵀ)u = d₀ − Zg`."""
        design, rows = self.design, self.rows
        K, inverse_curvature = design.row_gram(rows), 1 / self.curvature[rows]
        # `d = −g − Zᵀu` cancels by the factor that `ZZᵀ` outweighs `C⁻¹`.
        if (inverse_curvature < _SAFE_PIVOT * K.diagonal().sum()).any():
            return None
        R = cholesky_above(K + np.diag(inverse_curvature), _SAFE_PIVOT)
        if R is None:
            return None
        sides = np.column_stack([design.product(g[:-1])[rows], np.ones(len(rows))])
        solved, unit = lapack.dpotrs(R, sides)[0].T
        shift = (solved.sum() - g[-1]) / (unit.sum() + self.diagonal[-1]) if design.centred else 0.0
        u = np.zeros(design.shape[0])
        u[rows] = shift * unit - solved
        return np.append(-g[:-1] - design.adjoint(u), shift)

    def _iterate(
        self, g: Floats, accuracy: float, products: int, rule: StoppingRule
    ) -> tuple[Floats, bool]:
        """Preconditioned conjugate gradients, and whether they converged."""
        S, shifts = stored_rows(self.design, self.rows)
        c, ones = self.curvature[self.rows], float(self.design.centred)
        if self.columns is not None:
            S, shifts = S[:, self.columns], shifts[self.columns]
        transposed = S.T
        squares = np.abs((S**2).T @ c - shifts * (2 * (transposed @ c) - shifts * c.sum()))
        scale = 1 / (self.diagonal + _DIAGONAL_SHARE * np.append(squares, c.sum()))

        def times(x: Floats) -> Floats:
            u = c * (S @ x[:-1] + (ones * x[-1] - dot(shifts, x[:-1])))
            image = np.append(transposed @ u - shifts * u.sum(), ones * u.sum())
            if self.anchor is not None:
                image[:-1] += self.anchor.T @ (self.anchor @ x[:-1])
            return np.asarray(image + self.diagonal * x)

        descent, aim = ConjugateGradients(-g), accuracy**2 * dot(g, scale * g)
        for _ in range(min(products, _MAX_PRODUCTS)):
            d = descent.x
            if not descent.step(times, lambda r: scale * r) > 0:
                return d, False
            if dot(descent.r, scale * descent.r) <= aim or rule.out_of_time:
                return descent.x, True
        return descent.x, False


def _hessian(design: Design, columns: Indices | None, c: Floats) -> Floats:
    """The upper triangle of `AᵀCA`."""
    order = _order(design, columns)
    H = np.zeros((order, order), order="F")
    if order <= _NARROW and not design.is_sparse:
        for A in _weighted_rows(design, columns, c, CACHED_VALUES // 2):
            H += A.T @ A
    else:
        H[:-1, :-1] = design.gram(columns, weights=c)
        if design.centred:
            H[:-1, -1], H[-1, -1] = design.adjoint(c, columns), c.sum()
    return H


def _triangle(design: Design, columns: Indices | None, c: Floats) -> Floats:
    """`R` with `RᵀR = AᵀCA`."""
    blocks = _weighted_rows(design, columns, c, BLOCK_VALUES)
    return reduce(stacked_triangle, blocks, np.empty((0, _order(design, columns))))


def _weighted_rows(
    design: Design, columns: Indices | None, c: Floats, values: int
) -> Iterator[Floats]:
    """The rows of `√C·A` that are not 0, in blocks of about so many values."""
    order, used = _order(design, columns), np.flatnonzero(c > 0)
    for span in spans(len(used), values // order):
        rows = used[span]
        roots, A = np.sqrt(c[rows]), np.empty((order, len(rows)))
        np.multiply(design.block(rows, columns).T, roots, out=A[:-1])
        A[-1] = roots if design.centred else 0.0
        yield A.T


def _order(design: Design, columns: Indices | None) -> int:
    return 1 + (design.shape[1] if columns is None else len(columns))
