"""The Hessian of a smooth loss over some columns and the intercept, and its preconditioners.

With `A = [Z[:, columns], 1]` it is `AᵀCA + diag(ridge)`, for a weighted `Curvature` `C`. Vectors
have a row for each of the columns, a last one for the intercept, and perhaps a column for each
class. Without an intercept the last row stays 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, Mask, spans
from dualfit.linalg.cholesky import cholesky_above, with_least_shift
from dualfit.linalg.lapack import cholesky_solve
from dualfit.models.glm.losses import Curvature, row_sums
from dualfit.operators.dask import reduced
from dualfit.operators.design.protocol import (
    Design,
    block_rows,
    coupled_product,
    normal_product,
    shard_designs,
    small_with_ones,
)

# What may be added to a unit diagonal, until the factor's pivots stand above its rounding errors.
_SHIFTS = (0.0, 1e-13, 1e-10, 1e-7, 1e-4, 1.0)
_LEAST_PIVOT = 2e-14
# With pivots above this, one solve gives a Newton step.
_CLEAR_PIVOT = 1e-7
# Woodbury's identity cancels by the factor that the loss's curvature outweighs the ridge.
_LEAST_RIDGE = 1e-11


class Preconditioner(NamedTuple):
    solve: Callable[[Floats], Floats]
    exact: bool = False


@dataclass(frozen=True)
class Unknowns:
    """Some `columns` of a design, or all, and its intercept. `held` entries stay 0.

    Adding a number to all classes changes no probability. The rows in `level` sum to 0 over them.
    """

    design: Design
    columns: Indices | None
    ridge: Floats
    held: Mask | None = None
    level: Mask | None = None

    @cached_property
    def squares(self) -> Floats:
        """The mean square of each column, and of the intercept's."""
        norms = self.design.norms if self.columns is None else self.design.norms[self.columns]
        return np.append(norms**2 / self.design.weights.sum(), float(self.design.centred))

    @cached_property
    def small(self) -> Floats | None:
        """`A` itself, if it fits in the cache."""
        A = small_with_ones(self.design)
        return A if A is None or self.columns is None else A[:, np.append(self.columns, -1)]

    def image(self, d: Floats) -> Floats:
        """`Ad`"""
        if self.small is not None:
            return self.small @ d
        if len(d) == 1:
            return for_every_row(self.design, d[0] * self.design.centred)
        image = self.design.product(d[:-1], self.columns)
        image += d[-1] * self.design.centred
        return image

    def adjoint(self, u: Floats) -> Floats:
        """`Aᵀu`"""
        if self.small is not None:
            return self.small.T @ u
        total = u.sum() if u.ndim == 1 else np.einsum("ik->k", u)
        last = np.asarray(total * self.design.centred)[None]
        if len(self.ridge) == 1:
            return last
        return np.concatenate([self.design.adjoint(u, self.columns), last])

    def allowed(self, d: Floats) -> Floats:
        """The nearest vector that keeps to `held` and `level`."""
        if self.held is not None:
            d = np.where(self.held, 0.0, d)
        if self.level is not None:
            d = d - (row_sums(d) * self.level / d.shape[1])[:, None]
        return d

    def gram(self, weights: Floats, rough: bool = False) -> Floats:
        """`Aᵀ diag(weights) A`. A `rough` one, of a few rows, may be summed in float32."""
        if (A := self.small) is not None:
            return (A.T * weights) @ A
        G = np.zeros((len(self.ridge),) * 2)
        if rough and not self.design.is_sparse:
            used, total = np.flatnonzero(weights > 0), weights.sum()
            units = np.sqrt(np.where(self.squares > 0, self.squares, 1.0))
            for span in spans(len(used), max(block_rows(len(G)) // 8, 1024)):
                B = np.empty((span.stop - span.start, len(G)), np.float32)
                np.divide(self.design.block(used[span], self.columns), units[:-1], out=B[:, :-1])
                B[:, -1] = self.design.centred
                B *= np.sqrt(weights[used[span], None] / total).astype(np.float32)
                G += B.T @ B
            return np.asarray(G * (total * units) * units[:, None])
        if len(G) > 1:
            G[:-1, :-1] = self.design.gram(self.columns, weights=weights)
        if self.design.centred:
            G[-1] = G[:, -1] = self.adjoint(weights)
        return G


@dataclass(frozen=True)
class Hessian:
    unknowns: Unknowns
    curvature: Curvature

    def product(self, d: Floats) -> tuple[Floats, Floats]:
        """The `image` of `d`, and the Hessian's product with it."""
        unknowns, design = self.unknowns, self.unknowns.design
        (h, p), c, found = self.curvature, d[-1] * design.centred, cast(Any, None)
        if unknowns.columns is None and unknowns.small is None:
            if p is None:
                found = normal_product(design, d[:-1], float(c), h)
            else:
                found = coupled_product(design, d[:-1], c, h, p)
        if found:
            image, sums, total = found
            product = np.concatenate([sums, [total * design.centred]])
        else:
            image = unknowns.image(d)
            product = unknowns.adjoint(self.curvature.times(image))
        product += unknowns.ridge * d
        return image, unknowns.allowed(product)

    @cached_property
    def diagonal(self) -> Floats:
        return self.curvature.diagonal()

    @cached_property
    def typical(self) -> Floats:
        """The loss's part of the diagonal, if every row had the mean curvature."""
        h, p = self.curvature
        sums = h.sum() if p is None else np.maximum((totals := h @ p) - h @ (p * p), EPS * totals)
        return np.asarray(np.multiply.outer(self.unknowns.squares, sums))

    def scaling(self) -> Preconditioner:
        """In dense data with more columns than rows, most eigenvalues are the ridge's own."""
        ridge, sizes = self.unknowns.ridge, self.typical + self.unknowns.ridge
        design = self.unknowns.design
        if len(ridge) > design.shape[0] and ridge.any() and not design.is_sparse:
            share = (ridge * (ridge > 0)).sum() / (sizes * (ridge > 0)).sum()
            sizes = np.where(ridge > 0, ridge / share, sizes)
        inverse = 1 / np.where(sizes > 0, sizes, math.inf)
        return Preconditioner(lambda r: self.unknowns.allowed(inverse * r))

    def by_rows(self, row_gram: Floats) -> Preconditioner:
        """For one output and one `λ` on all columns, by Woodbury's identity.

        `u = CAd` solves `(λC⁻¹ + ZZᵀ)u = Zr + λd₀`, and its sum is the intercept's part of `r`.
        """
        design, roots = self.unknowns.design, np.sqrt(self.curvature.factors)
        K = row_gram * roots * roots[:, None]
        ridge = max(float(self.unknowns.ridge[0]), _LEAST_RIDGE * float(K.trace()))
        by_factor = _factor(K, np.full(len(K), ridge), None).solve
        unit = roots * by_factor(ridge * roots)
        level = design.centred / (unit.sum() or math.inf)

        def solve(r: Floats) -> Floats:
            u = roots * by_factor(roots * design.product(r[:-1]))
            shift = (r[-1] - u.sum()) * level
            return np.append((r[:-1] - design.adjoint(u + shift * unit)) / ridge, shift)

        return Preconditioner(solve)

    def by_class(self, draws: Floats | None = None, rows: float = math.inf) -> Preconditioner:
        """A factor for each class, from about so many `rows`, chosen by their uniform `draws`."""
        unknowns, ridge, held = self.unknowns, self.unknowns.ridge, self.unknowns.held
        # A sample may miss a column altogether, so each gets the curvature of about one row.
        floor = self.typical * (EPS**2 if draws is None else 1 / rows)
        if self.curvature.probabilities is None:
            G = unknowns.gram(sampled(self.diagonal, draws, rows), draws is not None)
            solve, clear = _factor(G, ridge + floor, held)
            return Preconditioner(solve, clear and draws is None)
        solves = [
            _factor(
                unknowns.gram(sampled(weights, draws, rows), draws is not None),
                (ridge + floor)[:, k],
                None if held is None else held[:, k],
            ).solve
            for k, weights in enumerate(self.diagonal.T.copy())
        ]
        return Preconditioner(
            lambda r: unknowns.allowed(np.array([f(x) for f, x in zip(solves, r.T, strict=True)]).T)
        )

    def matrix(self) -> Floats:
        """Without the ridge, and over `d.ravel()`. Sums that stay `level` get some curvature."""
        unknowns, (weights, p) = self.unknowns, self.curvature
        if p is None:
            return unknowns.gram(weights)
        designs = shard_designs(unknowns.design)
        H = reduced(np.add, _coupled_gram, designs, unknowns.columns, weights, p)
        if unknowns.level is not None:
            places = np.flatnonzero(unknowns.level)
            H[places, :, places] += np.einsum("jkjk->j", H)[places, None, None] / p.shape[1] ** 2
        return H.reshape(unknowns.ridge.size, -1)

    def whole(self, draws: Floats | None = None, rows: float = math.inf) -> Preconditioner:
        """One factor for all classes."""
        unknowns, curvature = self.unknowns, self.curvature
        if curvature.probabilities is None:
            return self.by_class(draws, rows)
        if draws is not None:
            sizes = row_sums(self.diagonal)
            kept = sampled(sizes, draws, rows)
            curvature = curvature.weighted(kept / np.where(sizes > 0, sizes, 1.0))
        H = Hessian(unknowns, curvature).matrix()
        floor = self.typical * (EPS**2 if draws is None else 1 / rows)
        held = None if unknowns.held is None else unknowns.held.ravel()
        solve, clear = _factor(H, (unknowns.ridge + floor).ravel(), held)
        return Preconditioner(
            lambda r: unknowns.allowed(solve(r.ravel()).reshape(r.shape)), clear and draws is None
        )


def for_every_row(design: Design, values: Floats) -> Floats:
    """A number, or a row of them, repeated."""
    if np.ndim(values):
        return np.ones_like(design.weights)[:, None] @ values[None]
    return np.full_like(design.weights, values)


def sampled(weights: Floats, draws: Floats | None, rows: float) -> Floats:
    """The same in expectation, with about so many that are not 0. Large ones are all kept."""
    if draws is None:
        return weights
    least = weights.sum() / rows
    return np.maximum(weights, least) * (weights > least * draws)  # type: ignore[no-any-return]


def _coupled_gram(design: Design, columns: Indices | None, weights: Floats, p: Floats) -> Floats:
    """`Σ w aaᵀ ⊗ (diag(p) − ppᵀ)`, with the axes column, class, column, class."""
    used, count = np.flatnonzero(weights), p.shape[1]
    width = 1 + (design.shape[1] if columns is None else len(columns))
    H = np.zeros((width * count,) * 2)
    for span in spans(len(used), max(block_rows(len(H)) // 4, min(len(H), 1024))):
        rows = used[span]
        A = np.column_stack([design.block(rows, columns), np.full(len(rows), design.centred)])
        A *= np.sqrt(weights[rows, None])
        B = np.einsum("ij,ik->ijk", A, p[rows]).reshape(len(rows), -1)
        H -= B.T @ B
    blocks, classes = H.reshape(width, count, width, count), np.arange(count)
    # A class's own block is minus the sum of its others, and so free of cancellation.
    blocks[:, classes, :, classes] = 0.0
    blocks[:, classes, :, classes] = -blocks.sum(axis=3).transpose(1, 0, 2)
    return blocks


def _factor(H: Floats, ridge: Floats, held: Mask | None) -> Preconditioner:
    """Of `H + diag(ridge)`, which is overwritten, without the `held` or empty rows and columns."""
    sizes = np.abs(H.diagonal()) + ridge
    if held is not None:
        sizes[held] = 0.0
    scales = 1 / np.sqrt(np.where(sizes > 0, sizes, math.inf))
    H *= scales
    H *= scales[:, None]

    def shifted(shift: float) -> Any:
        H.flat[:: len(H) + 1] = 1 + shift
        return cholesky_above(H.T, _LEAST_PIVOT)

    R = with_least_shift(shifted, _SHIFTS)
    if R is None:
        return Preconditioner(lambda r: scales * scales * r)
    clear = bool(H[0, 0] == 1 and R.diagonal().min() ** 2 > _CLEAR_PIVOT)
    return Preconditioner(lambda r: scales * cholesky_solve(R, scales * r), clear)
