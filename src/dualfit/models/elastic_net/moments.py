"""Tall data reduced to their second moments, so that k folds cost one Gram matrix in all.

A squared loss sees the rows only through the moments of `[X y]`. Those of a union of parts are sums
of positive semidefinite terms, which cancel nothing: Chan, Golub and LeVeque, "Algorithms for
computing the sample variance" (1983). A factor of the moments is then a stand-in for the data, with
no more rows than columns.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, dot
from dualfit.linalg.cholesky import semidefinite_factor
from dualfit.models.base.linear.target_columns import centred_columns
from dualfit.models.base.targets import centred
from dualfit.operators.design.protocol import Design


class Moments(NamedTuple):
    """Of `[X y]`: the sum of the weights, the means (0 without an intercept), and `ZᵀwZ`."""

    weight: float
    means: Floats
    scatter: Floats
    targets: tuple[int, ...] = ()  # the shape of a row of `y`

    @classmethod
    def of(cls, design: Design, y: Floats) -> Moments:
        w = design.weights
        if y.ndim > 1:
            Y: Floats = np.asfortranarray(y)
            Y, means = centred_columns(Y, w) if design.centred else (Y, np.zeros(y.shape[1]))
            cross = design.adjoint(u := w[:, None] * Y)
            scatter = np.block([[design.gram(), cross], [cross.T, u.T @ Y]])
            return cls(float(w.sum()), np.append(design.means, means), scatter, y.shape[1:])
        y, mean = centred(y, w) if design.centred else (y, 0.0)
        beside = design.adjoint(w * y)
        scatter = np.block([[design.gram(), beside[:, None]], [beside, dot(w * y, y)]])
        return cls(float(w.sum()), np.append(design.means, mean), scatter)

    @classmethod
    def pooled(cls, parts: Sequence[Moments]) -> Moments:
        weights = np.array([part.weight for part in parts])
        # Measured from one of them, the means of a constant column differ by exactly 0.
        apart = np.array([part.means - parts[0].means for part in parts])
        shift = weights @ apart / weights.sum()
        between = np.sqrt(weights)[:, None] * (apart - shift)
        scatter = between.T @ between
        for part in parts:
            scatter += part.scatter
        return cls(float(weights.sum()), parts[0].means + shift, scatter, parts[0].targets)

    @property
    def width(self) -> int:
        """The number of columns of `X`."""
        return len(self.means) - math.prod(self.targets)

    @property
    def noise(self) -> float:
        """The error in the stand-in's moments, relative to the norms of their two columns."""
        return 4 * EPS * math.sqrt(len(self.means))

    def stand_in(self) -> tuple[Floats, Floats]:
        """Rows and targets with the same mean squared loss, without weights or intercept."""
        norms = np.sqrt(np.maximum(self.scatter.diagonal(), 0.0))
        scales = 1 / np.where(norms > 0, norms, math.inf)
        correlations = self.scatter * scales * scales[:, None]
        np.fill_diagonal(correlations, 1.0)  # Also for a constant column, which `norms` zeroes.
        rows = semidefinite_factor(correlations.T, self.noise)
        rows *= norms * math.sqrt(len(rows) / self.weight)
        X, y = np.hsplit(rows, [self.width])
        return np.ascontiguousarray(X), y.reshape(-1, *self.targets).copy()
