"""A natural spline, as a table of its derivatives at the knots."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualfit.core.arrays import Floats, dot
from dualfit.core.spec import public


@public("dualfit.problems")
@dataclass(frozen=True)
class SplineCurve:
    """A natural spline of order m, which you call as `curve(x)`.

    Between knots `f⁽ᵐ⁾` is constant (m = 1) or linear (m = 2), and beyond them it is 0. The table
    says more than a spline needs, because no row follows from the others without cancellation:
    differences fail when knots nearly coincide, and sums when there are millions.

    Parameters
    ----------
    knots : ndarray of shape (n_knots,)
        Where the pieces meet, in ascending order.
    table : ndarray of shape (m + 1, n_knots)
        `table[k, j]` is the derivative `f⁽ᵏ⁾` just right of `knots[j]`.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.problems import SplineCurve
    >>> curve = SplineCurve(np.array([0.0, 2.0]), np.array([[1.0, 5.0], [2.0, 0.0]]))
    >>> curve(np.array([1.0, 3.0])).tolist()
    [3.0, 5.0]
    """

    knots: Floats
    table: Floats

    @property
    def order(self) -> int:
        return len(self.table) - 1

    @cached_property
    def widths(self) -> Floats:
        return np.diff(self.knots)

    @property
    def top_derivative(self) -> tuple[Floats, Floats]:
        """`f⁽ᵐ⁾` at the left and the right end of each interval."""
        top = self.table[-1]
        return top[:-1], top[1:] if self.order == 2 else top[:-1]

    def roughness(self) -> float:
        """`∫ (f⁽ᵐ⁾)²`"""
        return integral_of_square(self.widths, *self.top_derivative)

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        following = np.searchsorted(self.knots, x, side="right")
        j = np.maximum(following - 1, 0)
        inside = (following > 0) & (following < len(self.knots))
        taylor = [*self.table[:-1, j], np.where(inside, self.table[-1, j], 0.0)]
        if self.order == 2:
            k = np.where(inside, following, j)
            width = np.where(inside, self.knots[k] - self.knots[j], math.inf)
            taylor.append((self.table[2, k] - self.table[2, j]) / width)
        result, step = np.zeros(len(x)), x - self.knots[j]
        for power, coefficient in reversed(list(enumerate(taylor[derivative:]))):
            result = coefficient + result * step / (power + 1)
        return result

    def jumps(self) -> list[Floats]:
        """For each `k < m`, by how much a piece's `f⁽ᵏ⁾` overshoots the next knot's: rounding."""
        h, (left, right) = self.widths, self.top_derivative
        rises = [h * (left + right) / 2]
        if self.order == 2:
            rises.insert(0, h * (self.table[1, :-1] + h * (2 * left + right) / 6))
        return [rise - np.diff(row) for rise, row in zip(rises, self.table, strict=False)]


def integral_of_square(widths: Floats, left: Floats, right: Floats) -> float:
    """`∫ g²` for the `g` that runs linearly from `left` to `right` over each interval."""
    return dot(widths, left * (left + right) + right * right) / 3
