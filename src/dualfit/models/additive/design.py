"""The `Design` of an additive model. It makes rows of `Z` a block at a time, and keeps none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices, spans, sums_by
from dualfit.core.interruptible import interruptible_product
from dualfit.linalg.qr import stacked_triangle
from dualfit.models.additive.splines import horner
from dualfit.models.additive.terms import Located, Term, term_spans

# Values in a block of rows, which should stay in the cache, and the fewest rows that suit BLAS.
_BLOCK_VALUES, _FEWEST_ROWS = 2**16, 512
# Weights that differ by no more than this share give the same Gram matrix.
_SAME = 1e-14


class Part(NamedTuple):
    """Some functions of one term: their `places` among the chosen columns, and their `table`."""

    places: Indices
    table: Floats
    located: Located


class TermDesign:
    """The terms' functions less their `centres`, which by default are their weighted means.

    It has the part of `Design` that Newton's method and the certificate of a smooth loss use.
    """

    is_sparse, centred, cheap_passes = False, True, False

    def __init__(
        self,
        terms: Sequence[Term],
        located: Sequence[Located],
        weights: Floats | None = None,
        centres: Floats | None = None,
    ) -> None:
        self.terms, self.located, self.spans = terms, located, term_spans(terms)
        self.shape = (len(located[0].cells), self.spans[-1].stop)
        self.stored_values = self.shape[0] * self.shape[1]
        self.weights = np.ones(self.shape[0]) if weights is None else weights
        self._last: tuple[Any, Floats, Floats] | None = None
        self.tables = [term.table for term in terms]
        if centres is None:
            centres = self._adjoint(self.weights) / self.weights.sum()
        self.centres = centres
        self.tables = [t.centred(centres[span]) for t, span in zip(terms, self.spans, strict=True)]

    @cached_property
    def means(self) -> Floats:
        """Of the user's own numbers, whose rounding errors they bound."""
        origins = [np.eye(1, term.width)[0] * term.origin for term in self.terms]
        return np.asarray(self.centres + np.concatenate(origins))

    @cached_property
    def norms(self) -> Floats:
        return np.asarray(np.sqrt(self._own_gram.diagonal()))

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        if beta.ndim > 1:
            return np.column_stack([self.product(each, columns) for each in beta.T])
        return self._product(beta if columns is None else sums_by(columns, beta, self.shape[1]))

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        sums = np.column_stack([*map(self._adjoint, u.T)]) if u.ndim > 1 else self._adjoint(u)
        return sums if columns is None else sums[columns]

    def gram(self, columns: Indices | None = None, weights: Floats | None = None) -> Floats:
        """Weights that are a multiple of the design's own, or of the last ones, cost no pass."""
        if factor := 1.0 if weights is None else _ratio(weights, self.weights):
            G = self._own_gram
            return factor * (G if columns is None else G[np.ix_(columns, columns)])
        assert weights is not None
        if self._last is not None:
            chosen, earlier, G = self._last
            if np.array_equal(chosen, np.asarray(columns)) and (factor := _ratio(weights, earlier)):
                return factor * G
        self._last = (columns, weights.copy(), G := self._gram(columns, weights))
        return G.copy()

    def triangle(self, columns: Indices | None = None) -> Floats:
        """A leading constant takes up the errors of the `centres`, which would raise the rank."""
        R: Floats = np.empty((0, 1 + (self.shape[1] if columns is None else len(columns))))
        for rows, block in self._blocks(columns):
            roots = np.sqrt(self.weights[rows])
            R = stacked_triangle(R, np.vstack([roots, block * roots]).T)
        return R[1:, 1:] if len(R) > 1 else 0 * R[:, 1:]

    def block(self, rows: slice | None = None, columns: Indices | None = None) -> Floats:
        return self._transposed(rows or slice(0, self.shape[0]), self._parts(columns)).T

    def quadratic_forms(self, M: Floats, columns: Indices | None = None) -> Floats:
        """`aᵀMa` for each row `a` of `[Z[:, columns], 1]`."""
        forms = self._forms(M[:-1, :-1], columns) + self.product(2 * M[-1, :-1], columns)
        return np.asarray(np.maximum(forms + M[-1, -1], 0.0))

    def _forms(self, M: Floats, columns: Indices | None) -> Floats:
        forms = np.empty(self.shape[0])
        for rows, block in self._blocks(columns):
            forms[rows] = np.einsum("ji,ji->i", interruptible_product(M, block), block)
        return forms

    @cached_property
    def _own_gram(self) -> Floats:
        return self._gram(None, self.weights)

    def _gram(self, columns: Indices | None, weights: Floats) -> Floats:
        G, roots = np.zeros((self.shape[1] if columns is None else len(columns),) * 2), weights**0.5
        for rows, block in self._blocks(columns):
            scaled = block * roots[rows]
            G += interruptible_product(scaled, scaled.T)
        return G

    def _product(self, beta: Floats) -> Floats:
        total = np.zeros(self.shape[0])
        for table, located, span in zip(self.tables, self.located, self.spans, strict=True):
            if beta[span].any():
                self._add_values(beta[span] @ table, located, total)
        return total

    def _adjoint(self, u: Floats) -> Floats:
        pairs = zip(self.tables, self.located, strict=True)
        return np.concatenate(
            [
                np.einsum("pjc,pc->j", table, self._moments(table.shape[::2], at, u))
                for table, at in pairs
            ]
        )

    def _blocks(self, columns: Indices | None) -> Iterator[tuple[slice, Floats]]:
        """Rows of `Z[:, columns]`, transposed."""
        parts = self._parts(columns)
        for rows in self._row_spans(columns):
            yield rows, self._transposed(rows, parts)

    def _row_spans(self, columns: Indices | None) -> Iterator[slice]:
        width = self.shape[1] if columns is None else len(columns)
        return spans(self.shape[0], max(_BLOCK_VALUES // max(width, 1), _FEWEST_ROWS))

    def _parts(self, columns: Indices | None) -> list[Part]:
        columns = np.arange(self.shape[1]) if columns is None else columns
        parts = []
        for table, located, span in zip(self.tables, self.located, self.spans, strict=True):
            if len(places := np.flatnonzero((columns >= span.start) & (columns < span.stop))):
                own = table.take(columns[places] - span.start, axis=1)
                parts.append(Part(places, own, located))
        return parts

    def _transposed(self, rows: slice, parts: list[Part]) -> Floats:
        block = np.empty((sum(len(part.places) for part in parts), rows.stop - rows.start))
        for places, table, (cells, within) in parts:
            self._fill(block, places, table, Located(cells[rows], within[rows]))
        return block

    # The three loops over a term's rows.

    def _fill(self, block: Floats, places: Indices, table: Floats, located: Located) -> None:
        block[places] = horner(table, *located)

    def _add_values(self, table: Floats, located: Located, total: Floats) -> None:
        total += horner(table, *located)

    def _moments(self, shape: tuple[int, ...], located: Located, u: Floats) -> Any:
        """`Σ u·placeᵖ`, in the `shape` of so many powers and cells."""
        moments = [sums_by(located.cells, u, shape[1])]
        for _ in range(shape[0] - 1):
            moments.append(sums_by(located.cells, u := u * located.places, shape[1]))
        return moments


def _ratio(weights: Floats, others: Floats) -> float:
    """Of all `weights` to the `others`, if it is the same, and otherwise 0."""
    factor = float(weights[0] / others[0]) if others[0] else 0.0
    for rows in (slice(64), slice(None)):
        if not (np.abs(weights[rows] - factor * others[rows]) <= _SAME * weights[rows]).all():
            return 0.0
    return factor
