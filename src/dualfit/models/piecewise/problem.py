"""Linear models with a `PiecewiseLoss`: the linear SVMs and quantile regression, with their gap.

    primal   P(β, b) = R(β) + Σ ℓ(r),      r = y − Xβ − b,      R = ½‖β‖²  or  α‖β‖₁
    dual     D(a) = aᵀy − Σ ℓ*(a) − R*(Xᵀa)      over the loss's box, and Σa = 0 with an intercept

`R*` is `½‖Xᵀa‖²`, or the constraint `∣Xᵀa∣ ≤ α`. A classifier has `a = λy`. For a feasible `a` the
gap is a sum of non-negative terms, one for each column and one for each row:

    P − D = [R(β) + R*(Xᵀa) − βᵀXᵀa] + Σ [ℓ(r) + ℓ*(a) − a·r]

`β` need not equal `Xᵀa`. That matters at a huge `C`, where `Xᵀa` is a small sum of huge terms.
Cortes and Vapnik, "Support-vector networks" (1995); Koenker and Bassett, "Regression quantiles"
(1978).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from dualfit.core.arrays import EPS, Floats, Indices, Mask, Matrix, dot
from dualfit.core.certificate import MAX_INFEASIBILITY, Bounds
from dualfit.core.spec import public
from dualfit.linalg.double_double import TRUSTED, DoubleDouble
from dualfit.models.base.linear.projection import Projection
from dualfit.models.base.targets import centred, exact_residual, require_target_range
from dualfit.models.piecewise.loss import PiecewiseLoss
from dualfit.operators.dask import reduced
from dualfit.operators.design.protocol import Design, shard_designs

# Two orders of summing a row's score differ by less than this share of the size of its terms.
_SUMMATION = 8 * EPS
# A dual point that exceeds `α` by some share loses that share of its value.
_SHARE_OF_ALPHA = 1e-6
# Beyond this cost or its reciprocal, float64 cannot hold the width of a box or the dual curvature.
_LARGEST_COST = 1e305


@public("dualfit.problems")
@dataclass(frozen=True)
class PiecewiseProblem:
    """The objective of a linear SVM or of quantile regression, and its bounds.

    Build one with `classifier`, `regressor` or `quantile`.

    Parameters
    ----------
    design : Design
        The rows and their weights, which must all be positive.
    y : ndarray of shape (n_samples,)
        The targets, or labels of ±1.
    loss : PiecewiseLoss
        What each row's residual costs.
    alpha : float, optional
        The penalty is `alpha·‖β‖₁`, and by default `½‖β‖²`.
    classifies : bool, default=False
        Whether `y` holds labels.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.problems import PiecewiseProblem, PlainDesign
    >>> design = PlainDesign(np.array([[-1.0], [1.0]]))
    >>> problem = PiecewiseProblem.classifier(design, np.array([-1.0, 1.0]), 1.0, False, False)
    >>> print(problem.primal(np.array([1.0]), 0.0))
    0.5
    """

    design: Design
    y: Floats
    loss: PiecewiseLoss
    alpha: float | None = None
    classifies: bool = False

    @classmethod
    def classifier(
        cls, design: Design, y: Floats, C: float, squared: bool = False, l1: bool = False
    ) -> PiecewiseProblem:
        """`LinearSVC` for labels `y = ±1`. Row `i` costs `C·wᵢ`; `C=inf` is the hard margin."""
        costs = _costs(C, design.weights)
        below, above = np.where(y < 0, costs, 0.0), np.where(y > 0, costs, 0.0)
        loss = PiecewiseLoss.with_costs(below, above, squared)
        return cls(design, y, loss, 1.0 if l1 else None, classifies=True)

    @classmethod
    def regressor(
        cls, design: Design, y: Floats, C: float, epsilon: float, squared: bool = False
    ) -> PiecewiseProblem:
        """`LinearSVR`. Row `i` costs `C·wᵢ`."""
        require_target_range(y)
        costs = _costs(C, design.weights)
        return cls(design, y, PiecewiseLoss.with_costs(costs, costs, squared, epsilon))

    @classmethod
    def quantile(cls, design: Design, y: Floats, tau: float, alpha: float) -> PiecewiseProblem:
        """`QuantileRegressor`. With `tau=0.5` and `alpha=0` it is least absolute errors."""
        normalized_weights = design.weights / design.weights.sum()
        loss = PiecewiseLoss.with_costs((1 - tau) * normalized_weights, tau * normalized_weights)
        return cls(design, y, loss, alpha)

    @cached_property
    def projection(self) -> Projection:
        """Onto `Xᵀa = 0`, for a model without a penalty."""
        return Projection(self.design)

    @cached_property
    def column_rms(self) -> Floats:
        """The root mean square of each column of the design."""
        return self.design.norms / math.sqrt(self.design.weights.sum())

    spreads = property(lambda self: self.column_rms, doc="Another name for `column_rms`.")

    def residuals(self, beta: Floats, b: float) -> Floats:
        return (self.y - (b + dot(self.design.means, beta))) - self.design.product(beta)

    def penalty(self, beta: Floats) -> float:
        if self.alpha is None:
            return 0.5 * dot(beta, beta)
        return self.alpha * float(np.abs(beta).sum())

    def primal(self, beta: Floats, b: float = 0.0) -> float:
        return self._primal(beta, self.residuals(beta, b))

    def dual(self, a: Floats) -> float:
        """A lower bound on the optimum if `a` is `feasible`."""
        return self._dual(a, self.design.adjoint(a))

    def gradient(self, beta: Floats, b: float = 0.0) -> Floats:
        """Of `P`, which needs a squared loss and `½‖β‖²`. An intercept's entry comes first."""
        if self.alpha is not None or not self.loss.is_squared:
            raise ValueError("Only a squared loss with the penalty ½‖β‖² has a gradient.")
        a = self.loss.slopes(self.residuals(beta, b))
        slopes = beta - self.design.adjoint(a) - self.design.means * a.sum()
        return np.append(-a.sum(), slopes) if self.design.centred else slopes

    def feasible(self, a: Floats) -> Floats:
        """A point near `a` that meets the dual's constraints."""
        a = self.loss.clipped(np.where(np.isfinite(a), a, 0.0))
        if self.alpha == 0:
            return self.loss.shrunk_to_fit(self.projection(a))
        if self.design.centred:
            a = self.loss.balanced(a)
        if self.alpha is None:
            return a
        # An excess the size of the product's rounding is left to `infeasibility`: removing it
        # would cost the whole bound when `α` is as small.
        allowed = self.alpha + 4 * EPS * self._term_sizes(a)
        return a / max(float(np.max(np.abs(self._trusted_adjoint(a)) / allowed)), 1.0)

    def bounds(self, beta: Floats, b: float, a: Floats) -> Bounds:
        """Both values, for an `a` that is `feasible`."""
        r, g = self.trusted_residuals(beta, b), self._trusted_adjoint(a)
        primal, dual = self._primal(beta, r), self._dual(a, g)
        gap = primal - dual
        if math.isfinite(primal):
            if self.loss.is_hard:
                gap = primal - self.penalty(beta) + float(np.abs(a * r).sum())
            else:
                gap, _ = self.loss.gap_and_value(a, r)
            if self.alpha is None:
                gap += 0.5 * dot(beta - g, beta - g)
            else:
                gap += float(np.abs(self.alpha * np.abs(beta) - beta * g).sum())
            # `aᵀy` cancels where the fit is close, and this does not.
            dual = primal - gap if gap < primal / 2 else min(dual, primal - gap + _SUMMATION * gap)
        return Bounds(primal, dual, gap, self._infeasibility(a, g), self._exact_below)

    def rough_gap(self, beta: Floats, a: Floats, r: Floats) -> tuple[float, float]:
        """The rows' part of the gap, and the objective, from a solver's running residuals."""
        penalty = self.penalty(beta)
        if not self.loss.is_hard:
            gap, value = self.loss.gap_and_value(a, r)
            return gap, penalty + value
        slip = max(float(np.max(r * self.y)), 0.0)
        return float(np.abs(a * r).sum()) + 2 * penalty * slip, penalty

    def completed(self, beta: Floats, b: float) -> tuple[Floats, float]:
        """A model no worse: with the middle of its best intercepts, or scaled to have no slack."""
        if self.loss.is_squared and not self.classifies:
            return beta, b
        scores, offset = self.design.product(beta), dot(self.design.means, beta)
        level = b + offset
        if self.design.centred and not (self.loss.is_squared or self.loss.is_hard):
            level = self.loss.best_shift(self.y - scores)
            b = level - offset
        scaled = self._without_slack(beta, scores) if self.classifies else None
        if scaled is None:
            return beta, b
        # A huge `C` magnifies the slack that another order of summation may find.
        r = self.y - level - scores + self.y * self._rounding(beta)
        better = self.loss.is_hard or self.penalty(scaled[0]) < self._primal(beta, r)
        return scaled if better else (beta, b)

    def narrowed(self, beta: Floats) -> PiecewiseProblem:
        """With `ε` reduced by the rounding errors in the residuals of a model like `beta`."""
        epsilon = max(self.loss.epsilon - self._rounding(beta), 0.0)
        return replace(self, loss=replace(self.loss, epsilon=epsilon))

    def witness(self, a: Floats) -> tuple[Floats, float] | None:
        """If `a` shows that no hard margin exists: weights whose means meet, and how nearly."""
        weights = self.loss.balanced(a) if self.design.centred else a
        total = float(np.abs(weights).sum()) / (2 if self.design.centred else 1)
        if not 0 < total < math.inf:
            return None
        difference = self.design.adjoint(weights / total)
        if not (np.abs(difference) <= MAX_INFEASIBILITY * self.column_rms).all():
            return None
        return np.abs(weights) / total, math.sqrt(dot(difference, difference))

    def _rounding(self, beta: Floats) -> float:
        """How far rounding may move a typical row's residual."""
        terms = (
            dot(np.abs(beta), np.abs(self.design.means) + self.column_rms) + np.abs(self.y).max()
        )
        return _SUMMATION * float(terms)

    def trusted_residuals(self, beta: Floats, b: float) -> Floats:
        """Those of the model as it is stored. A solver tunes `b` to the errors of plain ones."""
        r = self.residuals(beta, b)
        if self.loss.is_hard:  # Its models are scaled to allow for rounding.
            return r
        error, value = self._rounding(beta), self.loss.value(r)
        slopes = np.maximum(self.loss.slopes(r + error), -self.loss.slopes(r - error))
        rounding_bound = error * float(slopes.sum())
        if not TRUSTED * (self.penalty(beta) + value) < rounding_bound < math.inf:
            return r
        scores = self.design.precise_product(DoubleDouble.of(beta[:, None])).plus(np.array(b))
        return DoubleDouble.of(self.y[:, None]).minus(scores).high[:, 0]

    def _trusted_adjoint(self, a: Floats) -> Floats:
        """`Zᵀa`, with twice the digits where the rounding of its long sums could rival `α`."""
        design = self.design
        if not self.alpha:
            return design.adjoint(a)
        error = EPS * math.sqrt(design.shape[0]) * float(self._term_sizes(a).max())
        if not _SHARE_OF_ALPHA * self.alpha < error < math.inf:
            return design.adjoint(a)
        u = DoubleDouble.of(a[:, None])
        return design.precise_adjoint(u).minus(u.total().times(design.means[:, None])).high[:, 0]

    def _without_slack(self, beta: Floats, scores: Floats) -> tuple[Floats, float] | None:
        """The model scaled until its smallest margin is 1, if it separates the classes."""
        lowest = float(np.where(self.y > 0, scores, np.inf).min())
        highest = float(np.where(self.y < 0, scores, -np.inf).max())
        level = -(lowest + highest) / 2 if self.design.centred else 0.0
        margins = self.y * (scores + level)
        margin = self._safe_margin(beta, level, margins) if margins.min() > 0 else 0.0
        if not margin > 0:
            return None
        beta = beta / margin
        return beta, level / margin - dot(self.design.means, beta)

    def _safe_margin(self, beta: Floats, level: float, margins: Floats) -> float:
        """What the smallest margin reaches in the user's own product too, however that rounds."""
        design, sizes = self.design, np.abs(beta)
        most = dot(sizes, design.norms) / np.sqrt(design.weights)
        close = margins - 2 * _SUMMATION * most <= margins.min()
        return reduced(min, _lowest_margin, shard_designs(design), close, margins, sizes, level)

    def _primal(self, beta: Floats, r: Floats) -> float:
        if not self.loss.is_hard:
            return self.penalty(beta) + self.loss.value(r)
        return self.penalty(beta) if np.max(r * self.y) <= 0 else math.inf

    def _dual(self, a: Floats, g: Floats) -> float:
        dual = dot(a, self._targets) - self.loss.conjugate(a)
        return dual - 0.5 * dot(g, g) if self.alpha is None else dual

    def _infeasibility(self, a: Floats, g: Floats) -> float:
        if self.alpha == 0:
            return self.projection.infeasibility(a)
        size = float(np.abs(a).sum())
        worst = abs(float(a.sum())) / size if size and self.design.centred else 0.0
        if self.alpha is not None and (over := np.abs(g) > self.alpha).any():
            excess = np.abs(g[over]) - self.alpha
            worst = max(worst, float(np.max(excess / self._term_sizes(a)[over])))
        return worst

    def _term_sizes(self, a: Floats) -> Floats:
        """A bound on `Σᵢ ∣zᵢⱼ aᵢ∣` for each column."""
        return self.design.norms * math.sqrt(dot(a, a / self.design.weights))

    @cached_property
    def _targets(self) -> Floats:
        """`y`, less an offset that `Σa = 0` cancels only to rounding."""
        if self.classifies or not self.design.centred:
            return self.y
        return centred(self.y, self.design.weights)[0]

    @cached_property
    def _exact_below(self) -> float:
        if self.classifies:
            return -math.inf
        size = np.full_like(self.design.weights, exact_residual(self.y, self.design.weights))
        return (self.loss.value(size) + self.loss.value(-size)) / 2


def _costs(C: float, weights: Floats) -> Floats:
    if math.inf > C and not 1 / _LARGEST_COST <= C * float(weights.max()) <= _LARGEST_COST:
        raise ValueError(
            f"C times the largest weight must lie between {1 / _LARGEST_COST:g} and "
            f"{_LARGEST_COST:g}. For a classifier's hard margin, use C=inf."
        )
    return C * weights


def _lowest_margin(
    design: Design, close: Mask, margins: Floats, sizes: Floats, level: float
) -> float:
    S, shifts = stored_rows(design, np.flatnonzero(close))
    terms = abs(S) @ sizes + dot(sizes, np.abs(design.means) + np.abs(shifts)) + abs(level)
    return float(np.min(margins[close] - _SUMMATION * terms, initial=math.inf))


def stored_rows(design: Design, rows: Indices) -> tuple[Matrix, Floats]:
    """`S` and `shifts` with `Z[rows] = S − 1·shiftsᵀ`, where `S` is sparse if the design is."""
    slab, shape = design.local_rows(rows), (len(rows), design.shape[1])
    if not design.is_sparse:
        return slab.values.reshape(shape), slab.shifts
    starts = slab.starts.astype(np.int32) if slab.starts[-1] < 2**31 else slab.starts
    return sparse.csr_array((slab.values, slab.indices, starts), shape), slab.shifts
