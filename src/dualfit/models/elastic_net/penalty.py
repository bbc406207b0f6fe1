"""The elastic net's penalty, and its part of the duality gap, for many models at once.

The notation is that of `models/elastic_net/problem.py`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, spans
from dualfit.operators.design.protocol import CACHED_VALUES


class Models(NamedTuple):
    """A row of `coefs` for each of `alphas`. Coefficients outside `columns` are 0.

    `columns` holds no excluded column, and the alphas are all positive or all 0.
    """

    alphas: Floats
    columns: Indices
    coefs: Floats

    def rows(self, chosen: Indices | slice) -> Models:
        return Models(self.alphas[chosen], self.columns, self.coefs[chosen])

    def row(self, index: int) -> Models:
        return self.rows(slice(index, index + 1))


class Candidates(NamedTuple):
    """Factors that make `u` feasible, and the penalty's part of the gap with each.

    There is a row for each way to choose the factor, and a column for each model.
    """

    scales: Floats
    terms: Floats


@dataclass(frozen=True)
class Penalty:
    """`Σ pⱼ (ρ|βⱼ| + (1 − ρ)βⱼ²/2)`. A factor of 0 leaves its column free; `inf` excludes it."""

    l1_ratio: float
    factors: Floats
    positive: bool = False

    def on(self, columns: Indices | None) -> Penalty:
        """For data that has only these columns, or all."""
        return self if columns is None else replace(self, factors=self.factors[columns])

    def usable_slope(self, g: Floats) -> Floats:
        """The part of a gradient that a coefficient at 0 could follow."""
        return np.maximum(g, 0.0, order="C") if self.positive else np.abs(g, order="C")

    @cached_property
    def free(self) -> Indices:
        return np.flatnonzero(self.factors == 0)

    @cached_property
    def allowed(self) -> Indices:
        return np.flatnonzero(self.factors < math.inf)

    @cached_property
    def reciprocals(self) -> Floats:
        """`1/p`, but 0 for a free column."""
        return np.asarray(1 / np.where(self.factors > 0, self.factors, math.inf))

    def strengths(self, alpha: float | Floats, columns: Indices) -> tuple[Floats, Floats]:
        """`t` and `q` of columns that are not excluded, with a row for each `alpha`."""
        both = np.multiply.outer(alpha, self.factors[columns])
        return self.l1_ratio * both, (1 - self.l1_ratio) * both

    def value(self, models: Models) -> Floats:
        sizes = np.abs(models.coefs)
        terms = models.alphas[:, None] * self.factors[models.columns] * sizes
        if self.l1_ratio < 1:
            terms *= self.l1_ratio + (1 - self.l1_ratio) / 2 * sizes
        return np.asarray(terms.sum(axis=1))

    def steepest(self, g: Floats, alphas: Floats) -> Floats:
        """The largest `usable_slope / α` in each row of `g`, which has a column for each `α`."""
        found, scales = np.empty(len(g)), (1 + 4 * EPS) / alphas[:, None]
        for span in spans(len(g), max(CACHED_VALUES // len(alphas), 1)):
            slopes = self.usable_slope(g[span].T)
            slopes *= scales
            slopes.max(axis=0, out=found[span])
        return found

    def widened(self, models: Models, reach: Floats) -> Models:
        """With each column that could add to a gap, if no `usable_slope / α` exceeds `reach`."""
        near = ~(reach * self.reciprocals <= self.l1_ratio)
        near[models.columns] = False
        columns = np.concatenate([models.columns, near.nonzero()[0]])
        coefs = np.zeros((len(models.alphas), len(columns)))
        coefs[:, : len(models.columns)] = models.coefs
        return Models(models.alphas, columns, coefs)

    def candidates(self, models: Models, g: Floats, noise: Floats) -> Candidates:
        """`g` and its possible errors `noise` are laid out like the coefficients."""
        alphas, columns, beta = models
        t, q = self.strengths(alphas, columns)
        worst = np.maximum(g + noise, 0.0) if self.positive else np.abs(g) + noise
        scale = np.divide(t, worst, out=np.ones(t.shape), where=worst > t).min(axis=1, initial=1.0)
        sizes = np.abs(beta)
        scaled = sizes * (t - scale[:, None] * (np.sign(beta) * g - noise))
        if self.l1_ratio == 1:
            return Candidates(scale[None], scaled.sum(axis=1)[None])
        # A term is convex in `g`, so it is largest at one end of the range that `g` may lie in.
        ends, slope = np.array([g - noise, g + noise]), q * beta
        c = np.minimum(ends if self.positive else np.maximum(ends, -t), t)
        error = slope - (ends - c)
        with np.errstate(divide="ignore", over="ignore"):
            ratio = np.divide(error, q, out=np.zeros(c.shape), where=error != 0)
            unscaled = np.maximum(*(t * sizes - beta * c + error * ratio / 2))
            terms = np.array([scaled + slope * beta / 2, unscaled]).sum(axis=2)
        return Candidates(np.array([scale, np.ones(len(scale))]), terms)
