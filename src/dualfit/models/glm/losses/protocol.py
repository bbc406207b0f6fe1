"""The smooth losses `ℓ(y, η)`, each half a deviance, and their parts of the duality gap.

A dual point has the value `v = −ℓ′ − ℓ″Δ` in each row, where `Δ` is any step in `η`. Each convex
loss is built from positive *masses* `m`: the two probabilities of a coin, those of the classes, or
exponentials of `η`. The step changes them linearly, to `q`, and the row's Fenchel–Young term
`ℓ(η) + ℓ*(−v) + ηv` is then at most `Σ q log(q/m) − q + m`, if no `q` is negative.

Every formula works within rows, so the arrays may be sharded.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from dualfit.core.arrays import EPS, Floats
from dualfit.operators.dask import rowwise

_TINY = 1e-300


class Curvature(NamedTuple):
    """A matrix for each row: `factors`, or with probabilities `factors · (diag(p) − ppᵀ)`."""

    factors: Any
    probabilities: Floats | None = None

    def times(self, step: Floats) -> Floats:
        if (p := self.probabilities) is None:
            return self.factors * step
        return rowwise(_coupled_product, self.factors, p, step)

    def weighted(self, weights: Floats) -> Curvature:
        return Curvature(self.factors * weights, self.probabilities)

    def diagonal(self) -> Floats:
        if (p := self.probabilities) is None:
            return self.factors
        return by_row(self.factors, p * np.maximum(1 - p, EPS))


class Expansion(Protocol):
    """A loss around one `η`. `values` has one number for each row."""

    @property
    def values(self) -> Floats: ...

    @property
    def residuals(self) -> Floats:
        """`−ℓ′`"""

    @property
    def curvature(self) -> Curvature:
        """`ℓ″`"""

    @property
    def avoidable(self) -> Floats:
        """Shaped like `η`: the loss that an entry saves by going to infinity, or `inf` if it is
        held from both sides."""

    def depletion(self, step: Floats) -> Floats:
        """The largest share of any mass of each row that the step takes. Above 1 is too much."""

    def divergence(self, step: Floats, scale: float) -> Floats:
        """Each row's Fenchel–Young term, for `scale` times the dual point of the step."""


class Loss(Protocol):
    """It holds the targets. `η` has the shape `(rows, *outputs)`."""

    @property
    def outputs(self) -> tuple[int, ...]: ...

    @property
    def convex(self) -> bool: ...

    @property
    def separable(self) -> bool:
        """Whether some row's loss falls for ever along a ray."""

    @property
    def unit(self) -> float:
        """The size of `η` below which `exp`, and not `η` itself, decides the rounding."""

    def at(self, eta: Floats) -> Expansion: ...

    def best_constant(self, weights: Floats, offset: Floats | None) -> Floats:
        """Near the intercept of the model without columns. It is infinite for an absent class."""

    def gains(self, step: Floats) -> Floats:
        """Shaped like `η`: how far the step moves each entry in the way that lowers its loss."""


def by_row(factors: Any, values: Floats) -> Floats:
    """`values`, a vector or a matrix, with each row times its factor."""
    return values * (factors[:, None] if values.ndim > getattr(factors, "ndim", 0) > 0 else factors)


def row_sums(values: Floats) -> Floats:
    return values if values.ndim == 1 else values @ np.ones(values.shape[1])


def _coupled_product(factors: Any, p: Floats, step: Floats) -> Floats:
    change = step - np.einsum("ik,ik->i", p, step)[:, None]
    change *= p
    change *= factors[:, None] if np.ndim(factors) else factors
    return change


def relative_entropy(mass: Floats, change: Floats) -> Floats:
    """`q log(q/m) − q + m` for `q = m + change`, rounded up. A `q` just below 0 counts as 0."""
    ratio = np.maximum(change / np.maximum(mass, _TINY), EPS - 1)
    terms = (mass + change) * np.log1p(ratio) - change
    # A mass that has underflowed is unknown, so nothing may be added to it.
    lost = np.where((mass < _TINY) & (change > _TINY), math.inf, 0.0)
    return np.maximum(terms, 0.0) + 4 * EPS * np.abs(change) + lost


def scaled_divergence(mass: Floats, change: Floats, to_targets: Any, scale: float) -> Floats:
    """The dual point 0 has the masses of a perfect fit, which `to_targets()` would reach."""
    if scale < 1:
        change = scale * change + (1 - scale) * to_targets()
    return row_sums(relative_entropy(mass, change))
