"""Half the deviance of Tweedie's distributions, whose variance is a power of the mean."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.models.glm.losses.protocol import (
    Curvature,
    Expansion,
    Loss,
    scaled_divergence,
)

# Stands for `log 0`, where `0 · log 0` must be 0.
_LOG_OF_ZERO = -1e300


@dataclass(frozen=True)
class LogLink:
    """Half Tweedie's deviance of the mean `exp(η)`, for a power from 1 (Poisson) to 2 (Gamma).

    But for linear terms, it is `y exp((1 − p)η) / (p − 1) + exp((2 − p)η) / (2 − p)`.
    """

    y: Floats
    power: float
    outputs: ClassVar[tuple[int, ...]] = ()
    convex: ClassVar[bool] = True
    unit: ClassVar[float] = 1.0

    @cached_property
    def separable(self) -> bool:
        return bool(self.y.min() == 0)

    @cached_property
    def log_y(self) -> Floats:
        return np.where(self.y > 0, np.log(np.where(self.y > 0, self.y, 1.0)), _LOG_OF_ZERO)

    @cached_property
    def level(self) -> Floats:
        """What both exponentials are at a perfect fit."""
        return self.y ** (2 - self.power)

    def at(self, eta: Floats) -> Expansion:
        return _Exponentials(self, eta)

    def best_constant(self, weights: Floats, offset: Floats | None) -> Floats:
        if offset is None:
            return np.asarray(np.log((weights * self.y).sum() / weights.sum()))
        above = _log_mean_exp(weights, self.log_y + (1 - self.power) * offset)
        return np.asarray(above - _log_mean_exp(weights, (2 - self.power) * offset))

    def gains(self, step: Floats) -> Floats:
        return np.where(self.y > 0, -np.abs(step), -step)


def _log_mean_exp(weights: Floats, exponents: Floats) -> float:
    largest = exponents.max()
    return float(largest + np.log((weights * np.exp(exponents - largest)).sum() / weights.sum()))


class _Exponentials:
    def __init__(self, loss: LogLink, eta: Floats) -> None:
        self._loss, power = loss, loss.power
        falling = loss.y if power == 1 else np.exp(loss.log_y + (1 - power) * eta)
        rising = 1.0 if power == 2 else np.exp(eta if power == 1 else (2 - power) * eta)
        self.residuals = falling - rising
        # Each is `exp(slope·η)` times a constant, and its mass is that over `|slope|`.
        both: Sequence[tuple[float, Any]] = ((1 - power, falling), (2 - power, rising))
        self._terms = [(slope, term) for slope, term in both if slope]
        apart = eta - loss.log_y
        self.values = reduce(np.add, (self._excess(*term, apart) for term in self._terms))

    def _excess(self, slope: float, term: Floats, apart: Floats) -> Floats:
        """Of one exponential over its tangent at a perfect fit."""
        x, level = slope * apart, self._loss.level
        near = level * (np.expm1(np.minimum(x, 1.0)) - x)
        return np.where(x < 1, near, term - level * (1 + x)) / abs(slope)

    @cached_property
    def curvature(self) -> Curvature:
        return Curvature(reduce(np.add, (abs(slope) * term for slope, term in self._terms)))

    @property
    def avoidable(self) -> Floats:
        return np.where(self._loss.y > 0, math.inf, self.values)

    def depletion(self, step: Floats) -> Floats:
        return reduce(np.maximum, (np.where(term > 0, -s, 0.0) * step for s, term in self._terms))

    def divergence(self, step: Floats, scale: float) -> Floats:
        def part(slope: float, term: Floats) -> Floats:
            change, level = slope * term * step, self._loss.level
            return scaled_divergence(term, change, lambda: level - term, scale) / abs(slope)

        return reduce(np.add, (part(*term) for term in self._terms))


@dataclass(frozen=True)
class OtherTweedie:
    """Half Tweedie's deviance for the remaining powers and links. Only least squares is convex."""

    y: Floats
    power: float
    log_link: bool
    outputs: ClassVar[tuple[int, ...]] = ()
    separable: ClassVar[bool] = False

    @property
    def convex(self) -> bool:
        return self.power == 0 and not self.log_link

    @property
    def unit(self) -> float:
        return float(self.log_link)

    def at(self, eta: Floats) -> Expansion:
        y, power = self.y, self.power
        if self.convex:
            return _Parabola((y - eta) ** 2 / 2, y - eta, Curvature(np.ones_like(y)))
        mean = np.exp(eta) if self.log_link else np.where(eta > 0, eta, math.nan)
        rate = mean if self.log_link else 1.0  # Of the mean, along η.
        factor = rate * mean**-power
        expected = factor * rate
        observed = expected - (y - mean) * factor * (self.log_link - power * rate / mean)
        curvature = Curvature(np.maximum(observed, expected / 100))
        return _Parabola(_half_deviance(y, mean, power), (y - mean) * factor, curvature)

    def best_constant(self, weights: Floats, offset: Floats | None) -> Floats:
        y = self.y if self.convex else np.maximum(self.y, 0.0)
        mean = (weights * y).sum() / weights.sum() or float(not self.convex)
        if self.log_link:
            return np.asarray(
                np.log(mean) - (0 if offset is None else _log_mean_exp(weights, offset))
            )
        if offset is None:
            return np.asarray(mean)
        return np.asarray(
            mean - ((weights * offset).sum() / weights.sum() if self.convex else offset.min())
        )

    def gains(self, step: Floats) -> Floats:
        return -np.abs(step)


def _half_deviance(y: Floats, mean: Floats, power: float) -> Floats:
    if power in (1, 2):
        return LogLink(y, power).at(np.log(mean)).values
    a, b = 1 - power, 2 - power
    return np.maximum(np.maximum(y, 0.0) ** b / (a * b) - y * mean**a / a + mean**b / b, 0.0)


class _Parabola(NamedTuple):
    """Exact for least squares, and otherwise only a model of the loss near `η`."""

    values: Floats
    residuals: Floats
    curvature: Curvature

    @property
    def avoidable(self) -> Floats:
        return np.full_like(self.values, math.inf)

    def depletion(self, step: Floats) -> Floats:
        return np.zeros_like(step)

    def divergence(self, step: Floats, scale: float) -> Floats:
        h = self.curvature.factors
        return (scale * h * step + (1 - scale) * self.residuals) ** 2 / (2 * h)


def tweedie_loss(y: Floats, power: float, log_link: bool) -> Loss:
    return LogLink(y, power) if log_link and 1 <= power <= 2 else OtherTweedie(y, power, log_link)
