"""The Gram matrix of a working set of columns, carried over from one set to the next."""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.operators.design.protocol import Design


class GramCache:
    """It depends on the design alone, so it can serve several targets and penalties in turn."""

    def __init__(self, design: Design, whole: Floats | None = None) -> None:
        """`whole` is `ZᵀwZ / W` of all columns, if that is known."""
        self._design = design
        self._gram: Floats = np.empty((0, 0)) if whole is None else np.ascontiguousarray(whole)
        self._columns: Indices = np.arange(len(self._gram))

    def __len__(self) -> int:
        return len(self._columns)

    def missing(self, columns: Indices) -> int:
        return int(np.count_nonzero(self._places(columns) < 0))

    def of(self, columns: Indices) -> Floats:
        """`ZᵀwZ / W` of `columns`, contiguous. It is cheapest if the new ones come last."""
        if _same(columns, self._columns):
            return self._gram
        design, places = self._design, self._places(columns)
        total, new = design.weights.sum(), (places < 0).nonzero()[0]
        known = len(columns) - len(new)
        if len(new) > known:  # The symmetric product does half the work of a general one.
            whole = _same(columns, np.arange(design.shape[1]))
            gram = np.divide(design.gram(None if whole else columns), total, order="C")
        else:
            if _same(columns[:known], self._columns):
                gram = np.empty((len(columns), len(columns)))
                gram[:known, :known] = self._gram
            else:
                gram = self._gram.take(places, axis=0).take(places, axis=1)
            if len(new):
                rows = design.gram(columns[new], columns) / total
                gram[new], gram[:, new] = rows, rows.T
        self._columns, self._gram = columns, gram
        return np.asarray(gram)

    def _places(self, columns: Indices) -> Indices:
        places = np.full(self._design.shape[1], -1)
        places[self._columns] = np.arange(len(self._columns))
        return places[columns]


def _same(first: Indices, second: Indices) -> bool:
    return len(first) == len(second) and bool((first == second).all())
