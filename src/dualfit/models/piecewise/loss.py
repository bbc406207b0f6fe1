"""The loss of every linear SVM and of quantile regression, written through its conjugate:

    ℓ(r) = max  a·r − ε∣a∣ − ½ q a²      over  lower ≤ a ≤ upper

The hinge has `r = y − f` and the box `[0, C]` or `[−C, 0]`; the ε-insensitive loss has `[−C, C]`;
the pinball loss has `[(τ − 1)w, τw]`. Squaring a loss opens its box and sets `q = 1/2C`.
Rockafellar and Wets, "Variational Analysis" (1998), example 11.18.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualfit.core.arrays import EPS, Floats, dot
from dualfit.core.spec import public
from dualfit.linalg.weighted_quantile import weighted_quantile

_LARGEST = float(np.finfo(np.float64).max)


@public("dualfit.problems")
@dataclass(frozen=True)
class PiecewiseLoss:
    """The loss of the linear SVMs and of quantile regression, with one term per row.

    A residual `r` costs the most that `a·r − epsilon·|a| − ½ q a²` reaches for `a` from `lower` to
    `upper`. `with_costs` builds one from plain costs.

    Parameters
    ----------
    lower, upper : ndarray of shape (n_samples,)
        The least and the greatest slope of each row's loss, with `lower ≤ 0 ≤ upper`.
    softness : ndarray of shape (n_samples,)
        The dual curvature `q`: all 0, or for a squared loss all positive.
    epsilon : float, default=0.0
        The size of residual that costs nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.problems import PiecewiseLoss
    >>> absolute = PiecewiseLoss(-np.ones(2), np.ones(2), np.zeros(2))
    >>> print(absolute.value(np.array([-2.0, 3.0])))
    5.0
    """

    lower: Floats
    upper: Floats
    softness: Floats
    epsilon: float = 0.0

    @classmethod
    def with_costs(
        cls, below: Floats, above: Floats, squared: bool = False, epsilon: float = 0.0
    ) -> PiecewiseLoss:
        """Costs per unit, or per squared unit, by which `r` lies below `−ε` or above `ε`."""
        if not squared:
            return cls(-below, above, np.zeros_like(above), epsilon)
        lower, upper = np.where(below > 0, -np.inf, 0.0), np.where(above > 0, np.inf, 0.0)
        return cls(lower, upper, 0.5 / np.maximum(below, above), epsilon)

    @cached_property
    def is_squared(self) -> bool:
        return bool(self.softness.any())

    @cached_property
    def is_hard(self) -> bool:
        """Whether any loss at all is infinite, which makes the rows constraints."""
        return not self.is_squared and bool(np.isinf(self.upper - self.lower).any())

    def excess(self, r: Floats) -> Floats:
        """The signed part of each residual that lies beyond `ε`."""
        return r - np.clip(r, -self.epsilon, self.epsilon) if self.epsilon else r

    def slopes(self, r: Floats) -> Floats:
        """An `a` that attains each maximum, which is a derivative of `ℓ`."""
        excess = self.excess(r)
        wanted = excess / self.softness if self.is_squared else np.sign(excess) * _LARGEST
        return self.clipped(wanted)

    def clipped(self, a: Floats) -> Floats:
        """The nearest point of the box."""
        nearest: Floats = np.minimum(np.maximum(a, self.lower), self.upper)
        return nearest

    def value(self, r: Floats) -> float:
        return self._value(self.slopes(r), self.excess(r))

    def _value(self, slopes: Floats, excess: Floats) -> float:
        return dot(slopes, excess) * (0.5 if self.is_squared else 1.0)

    def conjugate(self, a: Floats) -> float:
        """`ε‖a‖₁ + ½ Σ q a²`, for `a` in the box."""
        return dot(np.abs(a), self.epsilon + 0.5 * self.softness * np.abs(a))

    def gap_and_value(self, a: Floats, r: Floats) -> tuple[float, float]:
        """`Σ ℓ(r) + ℓ*(a) − a·r`, from terms that are not negative, and `Σ ℓ(r)`."""
        best, excess = self.slopes(r), self.excess(r)
        mean = excess - 0.5 * self.softness * (best + a) if self.is_squared else excess
        gap = dot(best - a, mean)
        if self.epsilon:
            inside = np.clip(r, -self.epsilon, self.epsilon)
            gap += float(np.sum(self.epsilon * np.abs(a) - a * inside))
        return gap, self._value(best, excess)

    def best_shift(self, r: Floats) -> float:
        """The middle of the `b` that minimise `Σ ℓ(r − b)`, for finite costs and no squares."""
        return weighted_quantile(r, self.lower, self.upper, self.epsilon)

    def balanced(self, a: Floats) -> Floats:
        """`a` in the box with `Σa = 0`, by shrinking its heavier sign, bound values last."""
        a = self.clipped(a)
        for spare_bounds in (True, False, False):
            surplus = float(a.sum())
            if not abs(surplus) > 4 * EPS * np.abs(a).sum():
                break
            heavy = a > 0 if surplus > 0 else a < 0
            if spare_bounds:
                heavy &= a != (self.upper if surplus > 0 else self.lower)
            if weight := dot(a, heavy):
                a = np.where(heavy, a * max(1 - surplus / weight, 0.0), a)
        return a

    def shrunk_to_fit(self, a: Floats) -> Floats:
        """`a` scaled into the box, which keeps its equality constraints. 0 must lie inside."""
        overshoot = float(np.max(a / np.where(a > 0, self.upper, self.lower)))
        return self.clipped(a / max(overshoot, 1.0))
