"""Estimates of the covariance of least squares coefficients, with statsmodels' corrections.

They work in coordinates where the weighted columns are orthonormal. There the sandwich is its own
filling, `Σ sᵢsᵢᵀ` for the scores `sᵢ = qᵢeᵢ`, with `qᵢ` a row and `eᵢ` its weighted residual.

MacKinnon and White, "Some heteroskedasticity-consistent covariance matrix estimators" (1985); Liang
and Zeger, "Longitudinal data analysis using generalized linear models" (1986); Newey and West, "A
simple, positive semi-definite, heteroskedasticity and autocorrelation consistent covariance matrix"
(1987).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dualfit.core.arrays import EPS, Floats, Indices, Mask, spans
from dualfit.core.parameters import require_integer, require_option
from dualfit.models.base.linear.basis import Basis
from dualfit.operators.design.protocol import BLOCK_VALUES, Design

# The power of `1 − leverage` that divides each residual.
_POWERS = {"HC2": 0.5, "HC3": 1.0}
# Above this, `1 − leverage` would lose digits.
_HIGH_LEVERAGE = 0.99
_KINDS = ("classical", "nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


@dataclass(frozen=True)
class Coordinates:
    """Rows `q` of `[1 X]`, in a basis where `Σ w qqᵀ = I`."""

    basis: Basis
    total: float
    centred: bool

    def __len__(self) -> int:
        return len(self.basis) + self.centred

    def of(self, Z: Floats, ones: float = 1.0) -> Floats:
        """From rows less the columns' means, and what they hold in the intercept's column."""
        q = self.basis.coordinates(Z[:, self.basis.columns].T).T
        return np.insert(q, 0, ones / np.sqrt(self.total), axis=1) if self.centred else q

    def weighted_blocks(self, design: Design, copies: int = 1) -> Iterator[tuple[slice, Floats]]:
        """Small enough to hold that many `copies` of each."""
        for rows in spans(design.shape[0], max(BLOCK_VALUES // (copies * design.shape[1]), 1)):
            yield rows, np.sqrt(design.weights[rows, None]) * self.of(design.block(rows))


@dataclass(frozen=True)
class Leverage:
    """Each row's `h`, and `rest = 1 − h`. `lone` has the coordinates of the rows with `h = 1`.

    An entry of the hat matrix below `rounding` cannot be told from 0.
    """

    h: Floats
    rest: Floats
    lone: Floats
    rounding: float

    @classmethod
    def of(cls, design: Design, coordinates: Coordinates, noise: Floats) -> Leverage:
        """`noise` holds the rounding error of every column."""
        basis = coordinates.basis
        error = (noise[basis.columns] / basis.norms).max(initial=0.0)
        rounding = np.sqrt(4 * EPS + error**2 / basis.smallest_eigenvalue)
        h, found = np.empty(design.shape[0]), []
        for rows, q in coordinates.weighted_blocks(design):
            h[rows] = (q * q).sum(axis=1)
            found.append(q[h[rows] > _HIGH_LEVERAGE])
        rest, high, Q = 1 - h, np.flatnonzero(h > _HIGH_LEVERAGE), np.vstack(found)
        if len(high):  # `h(1 − h)` is the sum of squares of the row's other entries in that matrix.
            squares = np.zeros(len(high))
            for rows, q in coordinates.weighted_blocks(design):
                others = np.arange(rows.start, rows.stop)[:, None] != high
                squares += ((q @ Q.T) ** 2).sum(axis=0, where=others)
            rest[high] = np.where(squares > rounding**2, squares / h[high], 0.0)
            h[high] = 1 - rest[high]
        return cls(h, rest, Q[rest[high] == 0], float(rounding))


@dataclass(frozen=True)
class Estimator:
    """A `cov_type` with its options. `clusters` numbers each row's group from 0."""

    kind: str
    clusters: Indices | None
    lags: int

    @classmethod
    def checked(cls, cov_type: Any, groups: Any, maxlags: Any, used: Mask) -> Estimator:
        """`used` marks the rows of positive weight."""
        require_option("cov_type", cov_type, _KINDS)
        if (groups is None) == (cov_type == "cluster"):
            raise ValueError("groups must be given with cov_type='cluster', and only with it.")
        lags = 0
        if cov_type == "HAC":  # The default is Newey and West's (1994) rule of thumb.
            default = int(4 * (used.sum() / 100) ** (2 / 9))
            lags = require_integer("maxlags", default if maxlags is None else maxlags, at_least=0)
        elif maxlags is not None:
            raise ValueError("maxlags applies only with cov_type='HAC'.")
        clusters = None if groups is None else _clusters(groups, used)
        return cls("classical" if cov_type == "nonrobust" else cov_type, clusters, lags)

    def test_freedom(self, df_resid: int) -> int:
        """The denominator's degrees of freedom in an F test."""
        return df_resid if self.clusters is None else int(self.clusters.max())

    def undefined(self, leverage: Leverage) -> Floats:
        """The coordinates of the rows whose term is 0/0, and so is left out of `covariance`."""
        return leverage.lone if self.kind in _POWERS else leverage.lone[:0]

    def covariance(
        self, design: Design, coordinates: Coordinates, e: Floats, leverage: Leverage
    ) -> Floats:
        rows, rank = len(e), len(coordinates)
        if self.kind == "classical":
            return np.asarray(e @ e / (rows - rank) * np.eye(rank))
        e = e / np.where(leverage.rest > 0, leverage.rest, np.inf) ** _POWERS.get(self.kind, 0.0)
        scores = ((span, e[span, None] * q) for span, q in coordinates.weighted_blocks(design))
        return self.filling(scores, rows, rank)

    def filling(self, scores: Iterator[tuple[slice, Floats]], rows: int, rank: int) -> Floats:
        """The covariance of the summed scores, from blocks of their rows."""
        if self.clusters is None:
            S = _bartlett_sum((s for _, s in scores), rank, self.lags)
            return S * rows / (rows - rank) if self.kind == "HC1" else S
        count = int(self.clusters.max()) + 1
        members = sparse.csc_array((np.ones(rows), self.clusters, np.arange(rows + 1)))
        sums = sum((members[:, span] @ s for span, s in scores), np.zeros((count, rank)))
        return np.asarray(sums.T @ sums * count / (count - 1) * (rows - 1) / (rows - rank))


def _bartlett_sum(blocks: Iterator[Floats], width: int, lags: int) -> Floats:
    """`Σᵢⱼ (1 − |i − j| / (lags + 1))₊ sᵢsⱼᵀ`"""
    S, before = np.zeros((width, width)), np.empty((0, width))
    for s in blocks:
        both, near = np.vstack([before, s]), s / 2
        for lag in range(1, min(lags, len(both) - 1) + 1):
            earlier = both[max(len(before) - lag, 0) : -lag]
            near[len(s) - len(earlier) :] += (1 - lag / (lags + 1)) * earlier
        S += s.T @ near
        before = both[max(len(both) - lags, 0) :]
    return S + S.T


def _clusters(groups: Any, used: Mask) -> Indices:
    labels = np.asarray(groups, object)
    if labels.shape != used.shape:
        raise ValueError(f"groups has shape {labels.shape}, but X has {len(used)} rows.")
    clusters: Indices = pd.factorize(labels[used])[0]
    if clusters.min() < 0:
        raise ValueError(f"groups[{np.flatnonzero(used)[clusters.argmin()]}] is missing.")
    if clusters.max() < 1:
        raise ValueError("groups must hold at least two labels.")
    return clusters
