"""The elastic net's coefficients on the columns in use, for one `α` and for a path."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.solution import Solution


class SparseModel(NamedTuple):
    """Outside `columns`, `β` is 0."""

    columns: Indices
    coef: Floats
    intercept: float

    def dense(self, width: int) -> Floats:
        coef = np.zeros(width)
        coef[self.columns] = self.coef
        return coef


class CoefficientPath(NamedTuple):
    """The same, with a row of `coefs` and an intercept for each `α`.

    With several tasks, those are the second axis of both.
    """

    columns: Indices
    coefs: Floats
    intercepts: Floats

    @classmethod
    def of(cls, solutions: list[Solution[SparseModel]]) -> CoefficientPath:
        models, runs = [solution.point for solution in solutions], []
        # The models of one round share their columns.
        for _, group in groupby(models, lambda model: id(model.columns)):
            run = list(group)
            coefs = np.array([model.coef for model in run])
            used = coefs.any(axis=0)
            runs.append((run[0].columns[used], coefs[:, used]))
        columns = np.unique(np.concatenate([own for own, _ in runs]))
        table, row = np.zeros((len(models), len(columns))), 0
        for own, coefs in runs:
            table[row : row + len(coefs), np.searchsorted(columns, own)] = coefs
            row += len(coefs)
        return cls(columns, table, np.array([model.intercept for model in models]))

    def tasks(self) -> list[CoefficientPath]:
        """A path for each."""
        if self.coefs.ndim == 2:
            return [self]
        both = zip(self.coefs.swapaxes(0, 1), self.intercepts.T, strict=True)
        return [CoefficientPath(self.columns, *own) for own in both]

    def dense(self, width: int) -> Floats:
        """With a row for every column of the data, and the alphas along the last axis."""
        # Fresh zeros take no memory until they are written, which spares a wide path most of it.
        coefs = np.zeros((width, *self.coefs.T.shape[1:]))
        coefs[self.columns] = self.coefs.T
        return coefs
