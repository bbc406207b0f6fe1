"""The elastic net's penalty, and its part of the duality gap, for many models at once.

The notation is that of `models/elastic_net/problem.py`. For groups of columns, see Yuan and Lin,
"Model selection and estimation in regression with grouped variables" (2006).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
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

    @cached_property
    def group_size(self) -> float:
        """The mean."""
        return 1.0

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

    def linearized(self, alpha: float, columns: Indices, beta: Floats) -> tuple[Floats, Floats]:
        """`strengths` of the elastic net that has this penalty's gradient at `beta`."""
        return self.strengths(alpha, columns)

    def entry_penalties(self, g: Floats) -> Floats:
        """For the gradient of all columns, the `αρ` below which each would leave 0."""
        return self.usable_slope(g) * self.reciprocals

    def whole_groups(self, columns: Indices) -> Indices:
        """These columns, and after them the rest of their groups."""
        return columns

    def slope_sizes(self, g: Floats, columns: Indices) -> Floats:
        """What the dual compares with `t`. A group's stands at each of its columns."""
        return self.usable_slope(g)

    def proximal(self, point: Floats, step: float, alpha: float, columns: Indices) -> Floats:
        """The `β` that minimises `‖β − point‖² / 2step` plus the penalty."""
        t, q = self.strengths(alpha * step, columns)
        sizes = self.slope_sizes(point, columns)
        kept = np.divide(sizes - t, sizes, out=np.zeros(sizes.shape), where=sizes > t)
        return np.asarray(point * kept / (1 + q))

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
        near = ~(self.entry_penalties(reach) <= self.l1_ratio)
        near[models.columns] = False
        columns = self.whole_groups(np.concatenate([models.columns, near.nonzero()[0]]))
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


class Blocks(NamedTuple):
    """Some columns by group: `order` lines them up, and group `k` begins at `starts[k]` in it."""

    order: Indices
    starts: Indices
    sizes: Indices

    @classmethod
    def of(cls, labels: Indices) -> Blocks:
        order = np.argsort(labels, kind="stable")
        ranked, edges = labels[order], np.ones(len(labels) + 1, bool)
        np.not_equal(ranked[1:], ranked[:-1], out=edges[1:-1])
        (ends,) = edges.nonzero()
        return cls(order, ends[:-1], ends[1:] - ends[:-1])

    @property
    def firsts(self) -> Indices:
        """The place of a column of each group."""
        return self.order[self.starts]

    def sums(self, values: Floats) -> Floats:
        """Of each group, along the last axis."""
        return np.add.reduceat(values.take(self.order, axis=-1), self.starts, axis=-1)

    def norms(self, values: Floats) -> Floats:
        try:
            with np.errstate(over="raise", under="raise"):
                return np.sqrt(self.sums(values * values))
        except FloatingPointError:
            return np.hypot.reduceat(np.abs(values[..., self.order]), self.starts, axis=-1)

    def spread(self, values: Floats) -> Floats:
        """Each group's value at each of its columns."""
        places = np.empty(len(self.order), np.intp)
        places[self.order] = np.arange(len(self.starts)).repeat(self.sizes)
        return values.take(places, axis=-1)


@dataclass(frozen=True)
class GroupPenalty(Penalty):
    """`Σ p (ρ·weight·‖β_G‖ + (1 − ρ)‖β_G‖²/2)` over the groups `G`. It is never `positive`.

    Columns with the same label, a number from 0, have the same factor and weight. Where a method
    is given only some columns of a group, it takes the others' `β` and `g` for 0.
    """

    labels: Indices = field(kw_only=True)
    weights: Floats = field(kw_only=True)

    def on(self, columns: Indices | None) -> Penalty:
        if columns is None:
            return self
        labels, weights = self.labels[columns], self.weights[columns]
        return replace(self, factors=self.factors[columns], labels=labels, weights=weights)

    def blocks(self, columns: Indices) -> Blocks:
        return Blocks.of(self.labels[columns])

    @cached_property
    def group_size(self) -> float:
        return float(self._all_blocks.sizes.mean())

    @cached_property
    def _all_blocks(self) -> Blocks:
        return Blocks.of(self.labels)

    @cached_property
    def reciprocals(self) -> Floats:
        """`1 / (p · weight)`, but 0 for a free column."""
        return np.asarray(1 / np.where(self.factors > 0, self.factors * self.weights, math.inf))

    def strengths(self, alpha: float | Floats, columns: Indices) -> tuple[Floats, Floats]:
        """Each column has its group's `t`."""
        t, q = super().strengths(alpha, columns)
        return t * self.weights[columns], q

    def linearized(self, alpha: float, columns: Indices, beta: Floats) -> tuple[Floats, Floats]:
        (t, q), sizes = self.strengths(alpha, columns), self.slope_sizes(beta, columns)
        return t * np.divide(np.abs(beta), sizes, out=np.ones(len(t)), where=sizes > 0), q

    def entry_penalties(self, g: Floats) -> Floats:
        return self._all_blocks.spread(self._all_blocks.norms(g)) * self.reciprocals

    def whole_groups(self, columns: Indices) -> Indices:
        touched = np.zeros(self.labels.max() + 1, bool)
        touched[self.labels[columns]] = True
        rest = touched[self.labels]
        rest[columns] = False
        return np.concatenate([columns, rest.nonzero()[0]])

    def slope_sizes(self, g: Floats, columns: Indices) -> Floats:
        blocks = self.blocks(columns)
        return blocks.spread(blocks.norms(g))

    def value(self, models: Models) -> Floats:
        blocks = self.blocks(models.columns)
        t, q = self.strengths(models.alphas, models.columns[blocks.firsts])
        sizes = blocks.norms(models.coefs)
        return np.asarray(((t + q * sizes / 2) * sizes).sum(axis=1))

    def candidates(self, models: Models, g: Floats, noise: Floats) -> Candidates:
        """`columns` must hold whole groups."""
        alphas, columns, beta = models
        blocks = self.blocks(columns)
        t, q = self.strengths(alphas, columns[blocks.firsts])
        rounding = 2 * EPS * np.sqrt(blocks.sizes)  # Of a norm or a sum over a group.
        sizes, worst = blocks.norms(beta), blocks.norms(np.abs(g) + noise) * (1 + rounding)
        scale = np.divide(t, worst, out=np.ones(t.shape), where=worst > t).min(axis=1, initial=1.0)
        along, linear = blocks.sums(beta * g - np.abs(beta) * noise), t * sizes
        scaled = np.maximum(linear - scale[:, None] * along, 0.0) + rounding * linear
        if self.l1_ratio == 1:
            return Candidates(scale[None], scaled.sum(axis=1)[None])
        # `c` is `g` cut to the length `t`. A term's gradient in `g` is `(e − qβ)/q`, and its
        # curvature is at most `1/q`, which bounds what an error in `g` can add.
        lengths = blocks.norms(g)
        c = g * blocks.spread(np.divide(t, lengths, out=np.ones(t.shape), where=lengths > t))
        blur = blocks.norms(np.broadcast_to(noise, g.shape)) + rounding * lengths
        error = blocks.norms(blocks.spread(q) * beta - (g - c)) + blur
        error = np.where(sizes > 0, error, np.maximum(worst - t, 0.0))
        with np.errstate(divide="ignore", over="ignore"):
            ratio = np.divide(error, q, out=np.zeros(t.shape), where=error != 0)
            unscaled = np.maximum(linear - blocks.sums(beta * c), 0.0) + rounding * linear
            terms = np.array([scaled + q * sizes * sizes / 2, unscaled + error * ratio / 2])
            return Candidates(np.array([scale, np.ones(len(scale))]), terms.sum(axis=2))
