"""Huber regression with a fitted scale `σ ≥ 0`, and its gap.

    primal   P(β, b, σ) = Σ w [σ + σ H(r/σ)] + α‖β‖²,      H(z) = z² up to ∣z∣ = ε, then 2ε∣z∣ − ε²
    dual     D(u) = uᵀy − ‖Xᵀu‖²/4α      over ∣u∣ ≤ 2εw and Σu²/4w ≤ Σw

with `Σu = 0` if there is an intercept. For `α = 0` the last term becomes the constraint `Xᵀu = 0`.
`σH(r/σ)` is the maximum of `vr − σv²/4` over `∣v∣ ≤ 2ε`, so at `σ = 0` it is `2ε∣r∣`. With
`u = wv`, and `v*` at that maximum, the gap is a sum of non-negative terms:

    P − D = Σ w (v* − v)(r − σ(v* + v)/4)  +  σ Σ w (1 − v²/4)  +  ‖2αβ − Xᵀu‖²/4α

Owen, "A robust hybrid of lasso and ridge regression" (2007).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, dot
from dualfit.core.certificate import Bounds
from dualfit.core.parameters import require_number
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.factors import require_column_range
from dualfit.models.base.linear.precise_dual import is_affordable, precise_dual, tightest
from dualfit.models.base.targets import exact_residual, require_target_range
from dualfit.models.piecewise.loss import PiecewiseLoss
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS, Design

# A solver's `u` is seldom better than so many times its rounding.
_BLURRED = 1e4


class HuberPoint(NamedTuple):
    coef: Floats
    intercept: float
    scale: float
    u: Floats


@dataclass(frozen=True)
class HuberProblem:
    """The design's weights must all be positive."""

    design: Design
    y: Floats
    epsilon: float
    alpha: float

    @classmethod
    def of(cls, model: Any, design: Design, y: Floats) -> HuberProblem:
        epsilon = require_number("epsilon", model.epsilon, at_least=1)
        alpha = require_number("alpha", model.alpha, at_least=0)
        require_target_range(y)
        require_column_range(design)
        # No row is beyond `√(Σw/wᵢ)` times the best scale, so a larger `ε` changes nothing.
        largest = 2 * math.sqrt(design.weights.sum()) / math.sqrt(design.weights.min())
        return cls(design, y, min(epsilon, largest), alpha)

    @cached_property
    def total(self) -> float:
        return float(self.design.weights.sum())

    @cached_property
    def absolute_errors(self) -> PiecewiseProblem:
        """This one at `σ = 0` and `α = 0`. It has the same residuals and linear constraints."""
        costs = 2 * self.epsilon * self.design.weights
        return PiecewiseProblem(self.design, self.y, PiecewiseLoss.with_costs(costs, costs), 0.0)

    def slopes(self, r: Floats, scale: float) -> Floats:
        """`v*`"""
        if not scale:
            return np.asarray(2 * self.epsilon * np.sign(r))
        edge = self.epsilon * scale
        return np.minimum(np.maximum(r, -edge), edge) / (scale / 2)

    def best_scale(self, r: Floats, least: float = 0.0) -> float:
        """The largest root of `Σ w min(r², ε²σ²) = σ²Σw`, or `least` if that is more.

        The left side is concave and piecewise linear in `σ²`, so Newton's method from above ends.
        """
        w, squares = self.design.weights, r * r
        terms = w * squares
        variance = float(terms.sum()) / self.total
        while variance > least**2:
            inside = squares <= self.epsilon**2 * variance
            room = self.total - self.epsilon**2 * dot(w, ~inside)
            if not (room > 0 and (lower := dot(terms, inside) / room) < variance):
                break
            variance = lower
        return max(math.sqrt(variance), least)

    def value(self, coef: Floats, r: Floats, scale: float, slopes: Floats) -> float:
        """`P`, from the residuals and their `slopes`."""
        loss = dot(self.design.weights * slopes, r - scale / 4 * slopes)
        return scale * self.total + loss + self.alpha * dot(coef, coef)

    def bounds(self, point: HuberPoint, tol: float) -> Bounds:
        """Both values, at a feasible point near `point.u`. A costlier one is tried for `tol`."""
        plain, u = self.absolute_errors, np.where(np.isfinite(point.u), point.u, 0.0)
        r, found = plain.trusted_residuals(point.coef, point.intercept), []
        if self.alpha:
            balanced = plain.loss.balanced(u) if self.design.centred else plain.loss.clipped(u)
            found.append(first := self._bounds(point, r, balanced, normal=False))
            if first.meets(tol):
                return first
        # A weak penalty magnifies `Xᵀu`. Where that is 0, the gap holds only the penalty itself.
        if not (found and first.gap <= self.alpha * dot(point.coef, point.coef)):
            width = np.count_nonzero(self.design.norms)
            wide = self.alpha and width >= min(len(u), MAX_FACTORED_COLUMNS)
            found.append(self._bounds(point, r, 0 * u if wide else plain.feasible(u), normal=True))
        unproven = self.alpha and not found[-1].meets(tol)
        if unproven and (precise := self._precise_dual(point, balanced, first)):
            found.append(self._bounds(point, r, precise[0], False, precise[1]))
        return tightest(found)

    def _precise_dual(
        self, point: HuberPoint, u: Floats, known: Bounds
    ) -> tuple[Floats, Floats] | None:
        """A better `u` and its `Xᵀu`, where the rounding of that product could be the gap."""
        design, w = self.design, self.design.weights
        noise = _BLURRED * EPS * math.sqrt(dot(u, u / w)) * float(np.linalg.norm(design.norms))
        blurred = noise / (2 * math.sqrt(self.alpha)) > math.sqrt(known.gap)
        if not (blurred and isinstance(design, PlainDesign) and is_affordable(*design.shape)):
            return None
        weights = w * np.where(np.abs(u) < 2 * self.epsilon * w * (1 - 1e-9), 1.0, EPS)
        inliers = PlainDesign(design.uncentred, weights, design.centred)
        start, columns = DoubleDouble.of((u / weights)[:, None]), np.arange(design.shape[1])
        ridge = np.full(len(columns), self.alpha * point.scale)
        v, g, errors = precise_dual(
            inliers, start, columns, 2 * self.alpha * point.coef[:, None], ridge
        )
        return weights * v[:, 0], np.hstack([g, errors]).T

    def _bounds(
        self, point: HuberPoint, r: Floats, u: Floats, normal: bool, products: Floats | None = None
    ) -> Bounds:
        """`u` meets the linear constraints, and `Xᵀu = 0` if `normal`. Shrinking keeps them.

        `products` are `Xᵀu` and its possible errors, for a `u` that may have left its box.
        """
        w, (coef, _, scale, _) = self.design.weights, point
        used = dot(u, u / w) / (4 * self.total)
        beyond = 1.0 if products is None else float(np.abs(u / w).max()) / (2 * self.epsilon)
        shrinkage = max(math.sqrt(used), beyond, 1.0)
        u, used = u / shrinkage, used / shrinkage**2
        v, best = u / w, self.slopes(r, scale)
        primal = self.value(coef, r, scale, best)
        gap = float(np.abs(w * (best - v) * (r - scale / 4 * (best + v))).sum())
        gap += scale * self.total * max(1 - used, 0.0)
        if not normal:
            g, errors = (self.design.adjoint(u), 0.0) if products is None else products / shrinkage
            excess = (np.abs(2 * self.alpha * coef - g) + errors) / (2 * math.sqrt(self.alpha))
            with np.errstate(over="ignore"):
                gap += dot(excess, excess)
            size = float(np.abs(u).sum())
            infeasibility = abs(float(u.sum())) / size if size and self.design.centred else 0.0
        else:
            gap += self.alpha * dot(coef, coef)
            infeasibility = self.absolute_errors.projection.infeasibility(u)
        return Bounds(primal, primal - gap, gap, infeasibility, self._exact_below)

    @cached_property
    def _exact_below(self) -> float:
        """Residuals of one size `∣r∣` have that scale, and cost `2∣r∣` each."""
        return 2 * self.total * exact_residual(self.y, self.design.weights)
