"""The smoothing spline of order m, and its duality gap.

    primal   P(f) = Σ w r² + α ∫ (f⁽ᵐ⁾)²,      r = y − f(x)
    dual     D(u) = 2uᵀy − Σ u²/w − ∫ g² / α,    g(t) = Σ uᵢ (xᵢ − t)₊^(m−1)

where `u` is orthogonal to the polynomials of degree below m, unless an origin pins those to 0.
Taylor's theorem gives `Σ uᵢ f(xᵢ) = ∫ g f⁽ᵐ⁾`, and so

    P − D = Σ (w r − u)² / w + ∫ (α f⁽ᵐ⁾ − g)² / α

Rows with the same `x` share a knot, which has their total weight and their total `u`. The problem
is that of Reinsch, "Smoothing by spline functions" (1967).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices, dot
from dualfit.core.certificate import Bounds
from dualfit.core.spec import public
from dualfit.models.base.targets import centred, exact_residual
from dualfit.models.spline.curve import SplineCurve, integral_of_square

# Below this relative gap, a second way of mending the curve is not worth its time.
_SETTLED = 1e-15


class _Mended(NamedTuple):
    """A smooth function beside a table: how much higher it is at the knots, its `f⁽ᵐ⁾` at both
    ends of each interval, and the size of the difference in the units of `P`."""

    lift: Floats | float
    left: Floats
    right: Floats
    distance: float


@public("dualfit.problems")
@dataclass(frozen=True)
class SplineProblem:
    """The objective of a smoothing spline, `Σ w (y − f(x))² + alpha ∫ (f⁽ᵐ⁾)²`, and its bounds.

    Build one with `from_rows`.

    Parameters
    ----------
    order : {1, 2}
        The order m of the derivative that is penalised.
    alpha : float
        The weight of roughness.
    knots : ndarray of shape (n_knots,)
        The distinct `x`, in ascending order.
    knot_weights : ndarray of shape (n_knots,)
        The total weight at each knot.
    sites : ndarray of shape (n_samples,)
        Row `i` lies at `knots[sites[i]]`.
    y, weights : ndarray of shape (n_samples,)
        The target and the weight `w` of each row.
    pinned : bool
        Whether the first knot is the origin. Then it alone may have no rows.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.problems import SplineProblem
    >>> x, y = np.array([2.0, 0.0, 2.0]), np.array([5.0, 1.0, 3.0])
    >>> problem = SplineProblem.from_rows(x, y, np.ones(3), order=1, alpha=1.0, origin=None)
    >>> problem.knots.tolist(), problem.knot_weights.tolist()
    ([0.0, 2.0], [1.0, 2.0])
    """

    order: int
    alpha: float
    knots: Floats
    knot_weights: Floats
    sites: Indices
    y: Floats
    weights: Floats
    pinned: bool

    @classmethod
    def from_rows(
        cls,
        x: Floats,
        y: Floats,
        weights: Floats,
        order: int,
        alpha: float,
        origin: float | None = None,
    ) -> SplineProblem:
        """The problem for rows in any order, none of them below `origin`."""
        if not weights.all():
            x, y, weights = (values[weights > 0] for values in (x, y, weights))
        if (x[1:] < x[:-1]).any():
            ascending = np.argsort(x)
            x, y, weights = x[ascending], y[ascending], weights[ascending]
        is_new = x != np.concatenate([[np.nan if origin is None else origin], x[:-1]])
        knots = x[is_new] if origin is None else np.concatenate([[origin], x[is_new]])
        sites = np.cumsum(is_new) - (origin is None)
        knot_weights = np.asarray(np.bincount(sites, weights), float)
        return cls(order, alpha, knots, knot_weights, sites, y, weights, origin is not None)

    def with_alpha(self, alpha: float) -> SplineProblem:
        return replace(self, alpha=alpha)

    def pooled(self, values: Floats) -> tuple[Floats, float]:
        """The weighted mean of the rows' `values` at each knot, and their squared error there."""
        if len(values) == len(self.knots) and not self.pinned:
            return values, 0.0
        means = self._per_weight(np.asarray(np.bincount(self.sites, self.weights * values), float))
        return means, dot(self.weights, (values - means[self.sites]) ** 2)

    def primal(self, curve: SplineCurve) -> float:
        r = self.y - curve.table[0, self.sites]
        return dot(self.weights, r * r) + self.alpha * curve.roughness()

    def dual(self, u: Floats) -> float:
        """The lower bound at a feasible `u`, which has one entry per knot."""
        means, within = self.pooled(self.y if self.pinned else centred(self.y, self.weights)[0])
        return within + dot(u, 2 * means - self._per_weight(u)) - self._energy(*self._moments(u))

    def feasible(self, u: Floats) -> Floats:
        """`u` less the weights times a polynomial: the feasible point nearest in `Σ u²/w`."""
        for polynomial in self._polynomials():
            weighted = self.knot_weights * polynomial
            u = u - weighted * (dot(u, polynomial) / dot(weighted, polynomial))
        return u

    def bounds(self, curve: SplineCurve, u: Floats) -> Bounds:
        """Both values for a curve on these knots, and for the feasible point nearest to `u`.

        The pieces of a table meet only to rounding, or not at all if it is wrong. So `P` is taken
        at a function that is truly smooth, plus that function's distance from the table.
        """
        u = self.feasible(u)
        moments = self._moments(u)
        residuals, within = self.pooled(self.y - curve.table[0, self.sites])
        primal = gap = math.inf
        for lift, left, right, distance in self._mended(curve):
            r, left, right = residuals - lift, self.alpha * left, self.alpha * right
            its_gap = distance + dot(self.knot_weights, (r - self._per_weight(u)) ** 2)
            its_gap += self._energy(left - moments[0], right - moments[1])
            if its_gap < gap:
                primal = distance + within + dot(self.knot_weights, r * r)
                primal, gap = primal + self._energy(left, right), its_gap
            if gap <= _SETTLED * primal < math.inf:
                break
        # Near the optimum the difference keeps more digits than the formula, which cancels.
        dual = primal - gap if gap < primal / 2 else self.dual(u)
        errors = (abs(dot(u, p)) / (dot(abs(u), abs(p)) or 1.0) for p in self._polynomials())
        return Bounds(primal, dual, gap, max(errors, default=0.0), self.exact_below())

    def exact_below(self) -> float:
        return float(self.weights.sum() * np.square(exact_residual(self.y, self.weights)))

    def _mended(self, curve: SplineCurve) -> Iterator[_Mended]:
        """Two smooth functions: one keeps the table's `f⁽ᵐ⁾`, the other its values and slopes."""
        h, jumps, (left, right) = curve.widths, curve.jumps(), curve.top_derivative
        start = -curve.table[:-1, 0] if self.pinned else np.zeros(self.order)
        tilt = np.zeros(len(self.knots))
        if self.order == 2:
            tilt = np.cumsum(np.concatenate([start[1:], jumps[1]]))
        lift = np.cumsum(np.concatenate([start[:1], jumps[0] + h * tilt[:-1]]))
        error = np.abs(lift) + np.abs(tilt) * np.append(h, h.sum())
        weights = np.maximum(self.knot_weights, self.knot_weights.mean())
        yield _Mended(lift, left, right, dot(weights, error * error))

        if not start.any():
            bends = [-jumps[0] / h] * 2
            if self.order == 2:
                bends = [(6 * bends[0] + 2 * jumps[1]) / h, (-6 * bends[0] - 4 * jumps[1]) / h]
            distance = self._energy(self.alpha * bends[0], self.alpha * bends[1])
            yield _Mended(0.0, left + bends[0], right + bends[1], distance)

    def _moments(self, u: Floats) -> tuple[Floats, Floats]:
        """`g` at the left and the right end of each interval."""
        beyond = np.cumsum(u[:0:-1])
        if self.order == 1:
            return beyond[::-1], beyond[::-1]
        g = np.append(np.cumsum(beyond * np.diff(self.knots)[::-1])[::-1], 0.0)
        return g[:-1], g[1:]

    def _energy(self, left: Floats, right: Floats) -> float:
        """`∫ g² / α` for a piecewise linear `g`."""
        if self.alpha == 0:
            return math.inf if left.any() or right.any() else 0.0
        root = math.sqrt(self.alpha)
        return integral_of_square(np.diff(self.knots), left / root, right / root)

    def _per_weight(self, totals: Floats) -> Floats:
        return totals / np.where(self.knot_weights > 0, self.knot_weights, math.inf)

    def _polynomials(self) -> Iterator[Floats]:
        """An orthogonal basis of the unpenalised polynomials, at the knots."""
        if not self.pinned:
            yield np.ones(len(self.knots))
            if self.order == 2:
                yield centred(self.knots, self.knot_weights)[0] / np.ptp(self.knots)
