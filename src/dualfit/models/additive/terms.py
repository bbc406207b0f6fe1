"""The terms of an additive model. Each turns one column of `X` into some basis functions.

Those are polynomials within *cells*, so a row needs only its cell and its place there, however many
functions the term has. A factor's cells are its categories.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.models.additive import splines

_NO_PLACES = np.empty(0)


class Text(NamedTuple):
    """A column of categories: row `i` has `labels[codes[i]]`, and every label occurs."""

    codes: Indices
    labels: list[str]


class Located(NamedTuple):
    cells: Indices
    places: Floats


@dataclass(frozen=True)
class Term:
    """A factor has `categories`, a line has one knot, and a curve also has a curved `basis`.

    The first function of a line or a curve is `x` less its middle knot. A factor has an indicator
    for each category but the first.
    """

    knots: Any = None
    basis: Any = None
    categories: Any = None

    @classmethod
    def of_numbers(cls, x: Floats, distinct: Floats, basis_size: int) -> Term:
        """With fewer than three knots it is a line, about a typical one of the values `x`."""
        if basis_size >= 3 and len(knots := splines.quantile_knots(distinct, basis_size)) >= 3:
            return cls(knots, splines.curved_basis(knots, distinct))
        sample = np.sort(x[:: 1 + len(x) // 1000])
        return cls(sample[[len(sample) // 2]])

    @property
    def kind(self) -> str:
        return "factor" if self.knots is None else "linear" if self.basis is None else "smooth"

    @property
    def width(self) -> int:
        if self.knots is None:
            return len(self.categories) - 1
        return 1 if self.basis is None else len(self.knots) - 1

    @property
    def is_whole(self) -> bool:
        """Whether its arrays fit together, which those of a damaged file may not."""
        if self.knots is None:
            return np.ndim(self.categories) == 1 and self.width >= 0
        count = np.size(self.knots)
        fits = count == 1 if self.basis is None else np.shape(self.basis) == (count, count - 2)
        return fits and np.ndim(self.knots) == 1

    @property
    def origin(self) -> float:
        return 0.0 if self.knots is None else float(self.knots[len(self.knots) // 2])

    @cached_property
    def table(self) -> Floats:
        """With the axes power, function, cell. A factor's last cell is for unseen categories."""
        if self.knots is None:
            return np.eye(self.width, self.width + 2, 1)[None]
        if self.basis is None:
            return np.array([[[0.0]], [[1.0]]])
        line = np.zeros((4, 1, 2 * len(self.knots)))
        line[0], line[1] = np.repeat(self.knots - self.origin, 2), 1.0
        return np.concatenate([line, splines.taylor_table(self.knots, self.basis)], axis=1)

    def centred(self, centres: Floats) -> Floats:
        """The `table` of the functions less their `centres`. Unseen categories get 0."""
        table = self.table.copy()
        table[0, :, : -1 if self.knots is None else None] -= centres[:, None]
        return table

    def locate(self, column: Any) -> Located:
        if self.knots is None:
            known = {label: cell for cell, label in enumerate(self.categories)}
            cells = np.array([known.get(label, len(known)) for label in column.labels], np.int32)
            return Located(cells[column.codes], _NO_PLACES)
        if self.basis is None:
            return Located(np.zeros(len(column), np.int32), column - self.origin)
        found, places = splines.locate(self.knots, column)
        return Located(found.astype(np.int32), places)

    def unseen(self, column: Any) -> list[str]:
        return [] if self.knots is not None else sorted(set(column.labels) - set(self.categories))


def fitted_terms(model: Any) -> list[Term]:
    parts = zip(model.knots_, model.bases_, model.categories_, strict=True)
    return [Term(*each) for each in parts]


def fitted_thetas(model: Any) -> Floats:
    """A row for each output, with the intercept last."""
    return np.column_stack([np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)])


def term_spans(terms: Sequence[Term]) -> list[slice]:
    """Where each term's coefficients stand among all."""
    return [slice(*ends) for ends in pairwise(accumulate((t.width for t in terms), initial=0))]


def curved_owners(terms: Sequence[Term]) -> Indices:
    """For each coefficient, the number of its term if it has a penalty, and otherwise −1."""
    owners = np.full(sum(term.width for term in terms), -1)
    for number, (term, span) in enumerate(zip(terms, term_spans(terms), strict=True)):
        if term.kind == "smooth":
            owners[span][1:] = number
    return owners
