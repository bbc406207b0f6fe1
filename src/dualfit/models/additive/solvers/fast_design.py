"""`TermDesign` with compiled loops, or as a matrix if that is small.

The block of a Gram matrix between two terms depends on the rows only through `Σ w·sᵖtᵠ` in each
pair of cells. That costs the same for any number of basis functions. Li and Wood, "Faster model
matrix crossproducts for large generalized linear models with discretized covariates" (2020), round
each column to a grid first; with the powers, nothing is rounded.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, Floats2D, Indices, Int32s
from dualfit.core.workers import Workers
from dualfit.models.additive.design import Part, TermDesign
from dualfit.models.additive.terms import Located, Term
from dualfit.operators.design.protocol import BLOCK_VALUES
from dualfit.operators.simd.jit import compiled

# Pairs of terms beat blocks of rows from this many functions to a term, and rows to a function.
_PAIRED_WIDTH, _PAIRED_ROWS = 5, 100


def fast_term_design(
    terms: Sequence[Term],
    located: Sequence[Located],
    workers: Workers,
    weights: Floats | None = None,
    centres: Floats | None = None,
) -> TermDesign:
    """Given `centres`, it is for one prediction, and so keeps no matrix."""
    values = len(located[0].cells) * sum(term.width for term in terms)
    kind = _KeptDesign if centres is None and values <= BLOCK_VALUES else _PairedDesign
    design = kind(terms, located, weights, centres)
    design.workers = workers
    return design


class _CompiledDesign(TermDesign):
    workers: Workers

    def _fill(self, block: Floats, places: Indices, table: Floats, located: Located) -> None:
        if len(table) < 4:
            return super()._fill(block, places, table, located)
        cubics = np.ascontiguousarray(table.transpose(1, 2, 0)).reshape(len(places), -1)
        return _fill_cubics(cubics, *located, places, block)

    def _add_values(self, table: Floats, located: Located, total: Floats) -> None:
        if len(table) < 4:
            return super()._add_values(table, located, total)
        return _add_cubic(table.T.ravel(), *located, total)

    def _moments(self, shape: tuple[int, ...], located: Located, u: Floats) -> Any:
        if shape[0] < 4:
            return super()._moments(shape, located, u)
        moments = np.zeros(4 * shape[1])
        _add_moments(np.require(u, np.float64, ("C", "W")), *located, moments)
        return moments.reshape(-1, 4).T


class _PairedDesign(_CompiledDesign):
    """Tables of a pair of terms have the axes cell, cell, power, power."""

    def _pairs(self, columns: Indices | None) -> list[tuple[Part, Part]]:
        """The term with fewer powers comes first. None, where blocks of rows are faster."""
        parts = sorted(self._parts(columns), key=lambda part: len(part.table))
        width = sum(len(part.places) for part in parts)
        suits = _PAIRED_WIDTH * len(parts) <= width <= self.shape[0] / _PAIRED_ROWS
        return list(combinations_with_replacement(parts, 2)) if suits else []

    def _gram(self, columns: Indices | None, weights: Floats) -> Floats:
        if not (pairs := self._pairs(columns)):
            return super()._gram(columns, weights)
        G = np.empty((self.shape[1] if columns is None else len(columns),) * 2)
        weights = np.require(weights, np.float64, ("C", "W"))

        def fill(pair: tuple[Part, Part]) -> None:
            a, b = pair
            inner = np.tensordot(a.table, self._cross_moments(a, b, weights), ([0, 2], [2, 0]))
            block = np.tensordot(inner, b.table, ([1, 2], [2, 0]))
            G[np.ix_(a.places, b.places)], G[np.ix_(b.places, a.places)] = block, block.T

        self.workers.map(fill, pairs)
        return G

    def _cross_moments(self, a: Part, b: Part, weights: Floats) -> Floats:
        (powers, _, cells), (others, _, stride) = a.table.shape, b.table.shape
        moments = np.zeros((cells, stride, powers, others))
        if powers == 4:
            _add_cross_moments(weights, *a.located, *b.located, stride, moments.ravel())
            return moments
        both = Located(a.located.cells * stride + b.located.cells, b.located.places)
        for power in range(powers):
            u = weights * a.located.places if power else weights
            sums = self._moments((others, cells * stride), both, u)
            moments[:, :, power] = np.transpose(sums).reshape(cells, stride, others)
        return moments

    def _forms(self, M: Floats, columns: Indices | None) -> Floats:
        if not (pairs := self._pairs(columns)):
            return super()._forms(M, columns)

        def summed(some: list[tuple[Part, Part]]) -> Floats:
            total = np.zeros(self.shape[0])
            for a, b in some:
                block = M[np.ix_(a.places, b.places)] * (1 if a is b else 2)
                table = np.tensordot(np.tensordot(a.table, block, (1, 0)), b.table, (2, 1))
                self._add_cross_values(table.transpose(1, 3, 0, 2), a.located, b.located, total)
            return total

        # The halves do not depend on the threads, so that the rounding is fixed.
        return np.asarray(np.add(*self.workers.map(summed, [pairs[::2], pairs[1::2]])))

    def _add_cross_values(self, table: Floats, a: Located, b: Located, total: Floats) -> None:
        _, stride, powers, others = table.shape
        if powers == 4:
            _add_bicubic(table.ravel(), *a, *b, stride, total)
            return
        both = Located(a.cells * stride + b.cells, b.places)
        for power in range(powers):
            values = np.zeros(len(total))
            self._add_values(table[:, :, power].reshape(-1, others).T, both, values)
            total += values * a.places if power else values


class _KeptDesign(_CompiledDesign):
    @cached_property
    def _matrix(self) -> Floats:
        return self.block().T

    def _product(self, beta: Floats) -> Floats:
        return beta @ self._matrix

    def _adjoint(self, u: Floats) -> Floats:
        return self._matrix @ u if hasattr(self, "centres") else super()._adjoint(u)

    def _blocks(self, columns: Indices | None) -> Iterator[tuple[slice, Floats]]:
        for rows in self._row_spans(columns):
            yield rows, self._matrix[slice(None) if columns is None else columns, rows]


@compiled
def _fill_cubics(
    cubics: Floats2D, cells: Int32s, s: Floats, places: Indices, block: Floats2D
) -> None:
    for j in range(len(places)):
        c, values = cubics[j], block[places[j]]
        for i in range(len(s)):
            k, t = 4 * np.uint32(cells[i]), s[i]
            values[i] = c[k] + t * (c[k + 1] + t * (c[k + 2] + t * c[k + 3]))


@compiled
def _add_cubic(c: Floats, cells: Int32s, s: Floats, total: Floats) -> None:
    for i in range(len(s)):
        k, t = 4 * np.uint32(cells[i]), s[i]
        total[i] += c[k] + t * (c[k + 1] + t * (c[k + 2] + t * c[k + 3]))


@compiled
def _add_moments(u: Floats, cells: Int32s, s: Floats, moments: Floats) -> None:
    for i in range(len(s)):
        k, t, value = 4 * np.uint32(cells[i]), s[i], u[i]
        for power in range(4):
            moments[k + power] += value
            value *= t


@compiled
def _add_cross_moments(
    w: Floats, cells: Int32s, s: Floats, others: Int32s, t: Floats, stride: int, moments: Floats
) -> None:
    for i in range(len(s)):
        k, value = 16 * np.uint32(cells[i] * stride + others[i]), w[i]
        x, y = s[i], t[i]
        square = y * y
        cube = square * y
        for at in range(0, 16, 4):
            moments[k + at] += value
            moments[k + at + 1] += value * y
            moments[k + at + 2] += value * square
            moments[k + at + 3] += value * cube
            value *= x


@compiled
def _add_bicubic(
    c: Floats, cells: Int32s, s: Floats, others: Int32s, t: Floats, stride: int, total: Floats
) -> None:
    for i in range(len(s)):
        start, x, y, value = 16 * np.uint32(cells[i] * stride + others[i]), s[i], t[i], 0.0
        for power in range(3, -1, -1):
            k = start + 4 * power
            value = value * x + (c[k] + y * (c[k + 1] + y * (c[k + 2] + y * c[k + 3])))
        total[i] += value
