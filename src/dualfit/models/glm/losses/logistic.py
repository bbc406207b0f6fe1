"""The log loss of two classes, and of more. The masses are the probabilities."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from dualfit.core.arrays import Floats, Indices, sums_by
from dualfit.models.glm.losses.protocol import (
    Curvature,
    Expansion,
    relative_entropy,
    row_sums,
    scaled_divergence,
)
from dualfit.operators.dask import VECTOR, reduced, rowwise

# `exp` of this is finite, and so are sums of thousands of such.
_LARGEST_EXPONENT = 690.0


@dataclass(frozen=True)
class Binomial:
    """`log(1 + exp(−sη))`, for `signs` `s = ±1`."""

    signs: Floats
    outputs: ClassVar[tuple[int, ...]] = ()
    convex: ClassVar[bool] = True
    separable: ClassVar[bool] = True
    unit: ClassVar[float] = 1.0

    def at(self, eta: Floats) -> Expansion:
        return _Coin(self.signs, eta)

    def best_constant(self, weights: Floats, offset: Floats | None) -> Floats:
        second, first = ((weights * (self.signs == s)).sum() for s in (1, -1))
        shift = 0.0 if offset is None else (weights * offset).sum() / weights.sum()
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(second) - np.log(first) - shift)

    def gains(self, step: Floats) -> Floats:
        return self.signs * step


class _Coin:
    def __init__(self, signs: Floats, eta: Floats) -> None:
        self._signs, self._margins = signs, signs * eta
        self._odds = np.exp(-self._margins)  # Of a miss.
        self.values = np.log1p(self._odds)
        self._overflowed = bool(self._margins.min() < -_LARGEST_EXPONENT)
        if self._overflowed:
            self._odds = np.minimum(self._odds, math.exp(_LARGEST_EXPONENT))
            self.values = np.logaddexp(0.0, -self._margins)

    @cached_property
    def _hit(self) -> Floats:
        return 1 / (1 + self._odds)

    @cached_property
    def _miss(self) -> Floats:
        return self._odds * self._hit

    @cached_property
    def residuals(self) -> Floats:
        return self._signs * self._miss

    @cached_property
    def curvature(self) -> Curvature:
        return Curvature(self._hit * self._miss)

    @property
    def avoidable(self) -> Floats:
        return self.values

    def depletion(self, step: Floats) -> Floats:
        gain = self._signs * step
        return np.maximum(self._hit * gain, -self._miss * gain)

    def divergence(self, step: Floats, scale: float) -> Floats:
        change = self.curvature.factors * self._signs * step
        if scale < 1:
            change = scale * change + (1 - scale) * self._miss
        terms = relative_entropy(self._hit, change) + relative_entropy(self._miss, -change)
        if self._overflowed:  # The true chance of a hit is smaller, by this logarithm.
            terms = terms + np.abs(change) * np.maximum(-self._margins - _LARGEST_EXPONENT, 0.0)
        return terms


@dataclass(frozen=True)
class Multinomial:
    """`log Σ exp(ηₖ) − η_y`, for `labels` `y` below `count`."""

    labels: Indices
    count: int
    convex: ClassVar[bool] = True
    separable: ClassVar[bool] = True
    unit: ClassVar[float] = 1.0

    @property
    def outputs(self) -> tuple[int, ...]:
        return (self.count,)

    def at(self, eta: Floats) -> Expansion:
        like = (VECTOR, np.empty((0, self.count)))
        both = rowwise(_softmax, self.labels, eta, like=like, kept=True)
        return _Die(self.labels, *(rowwise(tuple.__getitem__, both, k) for k in (0, 1)))

    def best_constant(self, weights: Floats, offset: Floats | None) -> Floats:
        totals = reduced(np.add, sums_by, self.labels, weights, self.count)
        with np.errstate(divide="ignore"):
            logs = np.log(totals)
        if offset is not None:
            logs -= weights @ offset / weights.sum()
        return np.asarray(logs - logs[totals > 0].mean())

    def gains(self, step: Floats) -> Floats:
        return rowwise(_own, self.labels, step)[:, None] - step


def _places(labels: Indices, A: Floats) -> Indices:
    return np.arange(0, A.size, A.shape[1]) + labels


def _own(labels: Indices, A: Floats) -> Floats:
    return A.take(_places(labels, A))


def _with_own(labels: Indices, A: Floats, values: Any) -> Floats:
    """`A` itself, with these values at each row's own class."""
    A.put(_places(labels, A), values)
    return A


def _softmax(labels: Indices, eta: Floats) -> tuple[Floats, Floats]:
    """The losses and the probabilities. Small ones of either keep their digits."""
    odds = eta - _own(labels, eta)[:, None]
    if odds.max(initial=0.0) > _LARGEST_EXPONENT:
        shift = odds.max(axis=1)
        odds -= shift[:, None]
    else:
        shift = np.zeros(len(eta))
    own = np.exp(-shift)
    others = row_sums(_with_own(labels, np.exp(odds, out=odds), 0.0))
    _with_own(labels, odds, own)
    odds *= 1 / (own + others)[:, None]
    return np.log1p(own - 1 + others) + shift, odds


def _class_residuals(labels: Indices, p: Floats) -> Floats:
    residuals = _with_own(labels, np.negative(p), 0.0)
    return _with_own(labels, residuals, -row_sums(residuals))


def _class_depletion(p: Floats, step: Floats) -> Floats:
    return np.einsum("ik,ik->i", p, step) - step.min(axis=1)


class _Die:
    def __init__(self, labels: Indices, values: Floats, p: Floats) -> None:
        self._labels, self.values, self._p = labels, values, p
        self.curvature = Curvature(1.0, p)

    @cached_property
    def residuals(self) -> Floats:
        return rowwise(_class_residuals, self._labels, self._p)

    @property
    def avoidable(self) -> Floats:
        return rowwise(_with_own, self._labels, 1.0 * self._p, math.inf)

    def depletion(self, step: Floats) -> Floats:
        return rowwise(_class_depletion, self._p, step)

    def divergence(self, step: Floats, scale: float) -> Floats:
        change = self.curvature.times(step)
        return scaled_divergence(self._p, change, lambda: self.residuals, scale)
