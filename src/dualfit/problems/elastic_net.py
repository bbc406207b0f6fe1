"""The elastic net and the lasso (ρ = 1), and their duality gap.

    primal   P(β, b) = Σ w r² / 2W + Σ tⱼ|βⱼ| + qⱼβⱼ²/2,      tⱼ = αρpⱼ,  qⱼ = α(1 − ρ)pⱼ
    dual     D(u) = uᵀy − (W/2) Σu²/w − Σ (|gⱼ| − tⱼ)₊² / 2qⱼ,      g = Xᵀu

with `Σu = 0` if there is an intercept. Where `qⱼ = 0` the last term becomes the constraint
`|gⱼ| ≤ tⱼ`, and with `positive`, `|gⱼ|` becomes `(gⱼ)₊`. Write `u = wv/W`, and split `g` into `c`,
clipped to `[−t, t]`, and the excess `e`. Then the gap is a sum of non-negative terms:

    P − D = Σ w (r − v)² / 2W + Σ (tⱼ|βⱼ| − βⱼcⱼ) + (qⱼβⱼ − eⱼ)² / 2qⱼ

Zou and Hastie, "Regularization and variable selection via the elastic net" (2005). The rescaled
residual as a dual point follows Fercoq, Gramfort and Salmon, "Mind the duality gap" (2015).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dualfit.arrays import EPS, Floats, Indices, dot, spans
from dualfit.certificate import MAX_INFEASIBILITY, Bounds
from dualfit.problems.arithmetic import PreciseArithmetic
from dualfit.problems.basis import Basis, rounding_errors
from dualfit.problems.design import CACHED_VALUES, FAR_FROM_ZERO, Design
from dualfit.problems.factors import require_column_range
from dualfit.problems.intercepts import nudged
from dualfit.problems.precise import Pair
from dualfit.problems.projection import MAX_FACTORED_COLUMNS, Projection
from dualfit.problems.targets import centred, exact_residual, require_target_range

# The rounding error of `zᵀu`, relative to `‖z‖‖u‖`. Every bound allows for it, because a solver
# can tune its answer to the errors of its own products.
_PRODUCT_NOISE = 2 * EPS
# A sharpened dual point keeps this many of those errors inside each constraint.
_MARGIN = 16
# A margin above this share of its threshold can cost a gap of the size of `tol`.
_BLURRED = 1e-9


@dataclass(frozen=True)
class Penalty:
    """`Σ pⱼ (ρ|βⱼ| + (1 − ρ)βⱼ²/2)`. A factor of 0 leaves its column free; `inf` excludes it."""

    l1_ratio: float
    factors: Floats
    positive: bool = False

    def pull(self, g: Floats) -> Floats:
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

    def value(self, alpha: float | Floats, columns: Indices, coefs: Floats) -> Floats:
        t, q = self.strengths(alpha, columns)
        return np.asarray(np.sum(t * np.abs(coefs) + q * coefs * coefs / 2, axis=-1))


class Models(NamedTuple):
    """A row of `coefs` for each of `alphas`. Coefficients outside `columns` are 0.

    `columns` holds no excluded column, and the alphas are all positive or all 0.
    """

    alphas: Floats
    columns: Indices
    coefs: Floats

    def row(self, index: int) -> Models:
        return Models(self.alphas[[index]], self.columns, self.coefs[[index]])


class Evaluation(NamedTuple):
    """For each model: its bounds, a column of `residuals`, and a column of `Zᵀu` in `gradients`."""

    bounds: list[Bounds]
    residuals: Floats
    gradients: Floats


class ElasticNetFamily:
    """The problems that differ only in `α`. One matrix product bounds many of them at once."""

    def __init__(self, design: Design, y: Floats, penalty: Penalty) -> None:
        require_column_range(design)
        require_target_range(y)
        self.design, self.penalty, self._targets = design, penalty, y
        total = float(design.weights.sum())
        self.shares: Floats = design.weights / total
        self.y, self.y_mean = centred(y, design.weights) if design.centred else (y, 0.0)
        # Root mean squares, in which the loss has the curvature `spreads²` along each column.
        self.spreads: Floats = design.norms / math.sqrt(total)
        self.y_spread = math.sqrt(dot(self.shares * self.y, self.y))
        self._exact_below = exact_residual(y, design.weights) ** 2 / 2
        self._projections: dict[bytes, Projection] = {}

    @cached_property
    def slope(self) -> Floats:
        """The gradient at `β = 0`."""
        return self.gradient(self.y)

    def intercepts(self, models: Models) -> Pair:
        """The best intercept for each model. `low` is what storing it in float64 loses.

        Far from 0 that loss is a part of the gap, so there it is found with twice the digits.
        """
        alphas, columns, coefs = models
        means = self.design.means[columns]
        best = Pair.of(self.y_mean - coefs @ means)
        if not self.design.centred:
            return best
        errors = (len(columns) + 4) * EPS * (abs(self.y_mean) + np.abs(coefs) @ np.abs(means))
        # The objective is at least the penalty, and for β = 0 it is known.
        floors = self.penalty.value(alphas, columns, coefs)
        floors = np.where(coefs.any(axis=1), floors, self.y_spread**2 / 2)
        if np.all(errors**2 <= EPS * floors):
            return best
        y_mean, (high, low) = self._precise_means
        if not len(columns):
            return y_mean.plus(np.zeros(len(alphas)))
        return y_mean.minus(Pair(high[columns], low[columns]).times(coefs.T).total())

    def nudged(self, model: Models) -> Models:
        """One model, moved a little so that float64 holds its intercept better."""
        alphas, columns, coefs = model
        _, q = self.penalty.strengths(alphas[0], columns)
        spreads = np.sqrt(self.spreads[columns] ** 2 + q)
        coef, _ = nudged(coefs[0], self.intercepts(model), self.design.means[columns], spreads)
        return Models(alphas, columns, coef[None])

    def free_columns(self, alpha: float) -> Indices:
        return self.penalty.free if alpha > 0 else self.penalty.allowed

    def residuals(self, coef: Floats) -> Floats:
        """`r` at the best intercept."""
        support = np.flatnonzero(coef)
        return self._residuals(Models(np.zeros(1), support, coef[None, support]))[:, 0]

    def gradient(self, residuals: Floats, columns: Indices | None = None) -> Floats:
        """`Zᵀwr/W`, the loss's direction of steepest descent."""
        return self.design.adjoint(self.shares * residuals, columns)

    def evaluate(self, models: Models, intercept: float | None = None) -> Evaluation:
        """The bounds, from the data, of models with this intercept or else their best one."""
        offset, free = self.offsets(models, intercept), self.free_columns(models.alphas[0])
        count = len(models.alphas)
        if count > 1 and not len(free) and np.all(models.coefs == models.coefs[0]):
            # A path that is out of time repeats its last model, and one pass serves them all.
            r = self._residuals(models.row(0))
            r, g = np.tile(r, count), np.tile(self.gradient(r[:, 0])[:, None], count)
            return self._evaluated(models, offset, r, r, free, np.zeros(count), (g, _PRODUCT_NOISE))
        r = self._residuals(models)
        if not len(free):
            return self._evaluated(models, offset, r, r, free, np.zeros(count))
        pairs = [self._feasible(r[:, i], free, models.row(i)) for i in range(r.shape[1])]
        points, errors = zip(*pairs, strict=True)
        return self._evaluated(models, offset, r, np.column_stack(points), free, np.array(errors))

    def by_gram(self, models: Models, gram: Floats) -> list[Bounds]:
        """Bounds from `ZᵀwZ / W` of the models' columns, at a cost that is free of the rows.

        Every other column must be constant or excluded, and none may be free. Sums that cancel
        replace the residuals, so the gaps allow for the worst case of their rounding errors.
        """
        alphas, columns, coefs = models
        slope = self.slope[columns]
        g = np.zeros((len(self.spreads), len(alphas)))
        g[columns] = slope[:, None] - gram @ coefs.T
        rr = self.y_spread**2 - np.sum(coefs * (slope + g[columns].T), axis=1)
        level = self.y_spread + np.abs(coefs) @ self.spreads[columns]
        noises = EPS * (sum(self.design.shape) + 8) * level
        if self.design.centred:  # The means may have been subtracted after the products.
            noises *= 1 + FAR_FROM_ZERO**2
        primal = gap = rr / 2 + self.penalty.value(alphas, columns, coefs)
        for scale, terms in self._candidates(models, g, noises, self.penalty.free):
            gap = np.fmin(gap, (1 - scale) ** 2 * rr / 2 + terms)
        gap = gap + noises * level + self.offsets(models, None) ** 2 / 2
        return [Bounds(p, p - d, d) for p, d in zip(primal.tolist(), gap.tolist(), strict=True)]

    def sharpened(self, model: Models, known: Bounds, intercept: float | None = None) -> Bounds:
        """The better of `known` and the bounds from the residuals after a Newton step.

        The plain gap grows with the error in `g` relative to `t`, which rounding `β` alone can
        make too large when `α` is tiny or a column is huge. This gap grows with its square.
        """
        alpha, support = model.alphas[0], np.flatnonzero(model.coefs[0])
        columns, beta = model.columns[support], model.coefs[0, support]
        if not (0 < len(support) <= MAX_FACTORED_COLUMNS and alpha > 0):
            return known
        r = self._residuals(model)
        v, basis = r[:, 0], Basis.of(self.design, columns)
        margins = _MARGIN * _PRODUCT_NOISE * math.sqrt(dot(self.shares * v, v)) * self.spreads
        t, q = self.penalty.strengths(alpha, columns)
        wanted = np.zeros(len(margins))
        wanted[columns] = np.sign(beta) * np.maximum(t - margins[columns], 0.0) + q * beta
        for _ in range(3 if len(basis) else 0):  # The later steps refine the first.
            error = self.gradient(v, basis.columns) - wanted[basis.columns]
            v = v - self.design.product(
                basis.solve(error * self.design.weights.sum()), basis.columns
            )
        v = v - (dot(self.shares, v) if self.design.centred else 0.0)
        # A threshold that is lost in rounding can be met only as an equality.
        faint = np.flatnonzero((alpha * self.penalty.factors <= margins) & (wanted == 0))
        free = np.union1d(faint, self.penalty.free)
        v, infeasibility = self._feasible(v, free, model)
        offset = self.offsets(model, intercept)
        found = self._evaluated(model, offset, r, v[:, None], free, np.array([infeasibility]))
        candidates = [known, *found.bounds]
        blurred = np.any(margins[columns] > _BLURRED * (t + q * np.abs(beta)))
        if blurred and not len(self.penalty.free):
            candidates.append(self._precisely(model, offset, r, columns, beta))
        return min(candidates, key=lambda bounds: (not bounds.is_feasible, bounds.gap))

    def _precisely(
        self, model: Models, offset: Floats, r: Floats, columns: Indices, beta: Floats
    ) -> Bounds:
        """The same step with twice the digits, for columns so large that `g` is mostly rounding."""
        design, total = self.design, self.design.weights.sum()
        arithmetic, step = PreciseArithmetic(design), np.zeros((design.shape[1], 1))
        t, q = np.zeros((2, len(step)))
        t[columns], q[columns] = self.penalty.strengths(model.alphas[0], columns)
        R = np.vstack([design.triangle(columns), np.diag(np.sqrt(total * q[columns]))])
        basis = Basis.from_triangle(R, rounding_errors(design, stored=False)[columns], columns)
        step[columns, 0] = beta
        v, wanted, kept = Pair.of(self._targets[:, None]), t * np.sign(step[:, 0]), basis.columns
        for _ in range(5):  # The first takes the model's own residuals.
            v, _ = arithmetic.subtract(v, Pair.of(step))
            g, wanted = arithmetic.adjoint(v).high / total, wanted + q * step[:, 0]
            step[:] = 0.0
            if len(kept):
                step[kept, 0] = basis.solve(total * (g[kept, 0] - wanted[kept]))
        noise = np.max(arithmetic.errors / np.where(design.norms > 0, design.norms, math.inf))
        none = self.penalty.free
        return self._evaluated(model, offset, r, v.high, none, np.zeros(1), (g, noise)).bounds[0]

    @cached_property
    def _precise_means(self) -> tuple[Pair, Pair]:
        """Of `y`, and of the columns as a matrix with a row for each."""
        w = Pair.of(self.design.weights[:, None])
        sums = w.times(self._targets[:, None]).total(), self.design.precise_adjoint(w)
        return sums[0].over(w.total()), sums[1].over(w.total())

    def offsets(self, models: Models, intercept: float | None) -> Floats:
        """How far the best intercepts lie from this one, or else from their rounded values."""
        best = self.intercepts(models)
        return best.low if intercept is None else best.plus(np.array(-intercept)).high

    def _residuals(self, models: Models) -> Floats:
        used = np.flatnonzero(models.coefs.any(axis=0))
        if 2 * len(used) > self.design.shape[1]:  # Gathering most columns costs more than it saves.
            coefs = np.zeros((self.design.shape[1], len(models.alphas)))
            coefs[models.columns] = -models.coefs.T
            r = self.design.product(coefs)
        elif len(used):
            r = self.design.product(-models.coefs.T[used], models.columns[used])
        else:
            r = np.zeros_like(self.y)[:, None] + np.zeros(len(models.alphas))
        r += self.y[:, None]
        if self.design.centred:
            r -= self.shares @ r
        return r

    def _feasible(self, v: Floats, free: Indices, model: Models) -> tuple[Floats, float]:
        """`v` projected onto the constraints of the free columns, and its infeasibility."""
        u, bound = self.shares * v, free
        if self.penalty.positive:
            bound = np.intersect1d(free, model.columns[model.coefs[0] > 0])
        while True:
            projection = self.projection(bound)
            point = projection(u)
            slack = np.setdiff1d(free, bound)
            broken = slack[self.design.adjoint(point, slack) > 0] if len(slack) else slack
            if not len(broken):
                v = point / np.where(self.shares > 0, self.shares, math.inf)
                return v, projection.infeasibility(point)
            bound = np.union1d(bound, broken)

    def projection(self, columns: Indices) -> Projection:
        """The last one is kept, with its factor."""
        key = columns.tobytes()
        if key not in self._projections:
            self._projections = {key: Projection(self.design, columns)}
        return self._projections[key]

    def _evaluated(
        self,
        models: Models,
        offset: Floats,
        r: Floats,
        v: Floats,
        free: Indices,
        errors: Floats,
        known: tuple[Floats, float] | None = None,
    ) -> Evaluation:
        """At dual points `wv/W` that meet the constraints of `free` columns within `errors`.

        `known` is their `g` with its relative error, if the caller has it.
        """
        alphas, columns, coefs = models
        u = self.shares[:, None] * v
        g, product_noise = known or (self.design.adjoint(u), _PRODUCT_NOISE)
        vv = np.einsum("ij,ij->j", u, v)
        rr, dd, dv = vv, np.zeros_like(vv), np.zeros_like(vv)
        if v is not r:
            d = r - v
            rr, dd, dv = (self.shares @ terms for terms in (r * r, d * d, d * v))
        if self.design.centred:
            sizes = np.ones_like(self.shares) @ np.abs(u)
            errors = np.maximum(errors, np.abs(self.shares @ v) / np.where(sizes > 0, sizes, 1.0))

        primal = (rr + offset**2) / 2 + self.penalty.value(alphas, columns, coefs)
        noise = EPS * (self.y_spread + np.abs(coefs) @ self.spreads[columns])
        gap = primal  # that of u = 0
        for scale, terms in self._candidates(models, g, product_noise * np.sqrt(vv), free):
            apart = np.sqrt(np.maximum(dd + (1 - scale) * (2 * dv + (1 - scale) * vv), 0.0))
            loss = ((apart + noise) ** 2 + offset**2) / 2
            gap = np.fmin(gap, loss + terms)
        exact_below = np.full(len(alphas), self._exact_below)
        rows = np.column_stack([primal, primal - gap, gap, errors, exact_below]).tolist()
        return Evaluation([Bounds(*row) for row in rows], r, g)

    def _candidates(
        self, models: Models, g: Floats, noises: Floats, free: Indices
    ) -> list[tuple[Floats, Floats]]:
        """Factors that make `u` feasible, each with the penalty's share of the gap.

        A model's `gⱼ` may be off by its entry of `noises` times the column's spread.
        """
        alphas, columns, coefs = models
        penalty, ones = self.penalty, np.ones(len(alphas))
        if alphas[0] == 0:
            return [(ones, 0 * ones)]
        # Only columns that are in use or that reach their threshold contribute.
        reach = np.max(noises / alphas) * self.spreads
        for span in spans(len(g), max(CACHED_VALUES // len(alphas), 1)):
            pulls = penalty.pull(g[span].T)
            pulls *= 1 / alphas[:, None]
            reach[span] += pulls.max(axis=0) * (1 + 4 * EPS)
        counted = ~(reach * penalty.reciprocals <= penalty.l1_ratio)
        used = coefs.any(axis=0)
        counted[columns[used]] = True
        near = np.flatnonzero(counted)
        beta = np.zeros((len(alphas), len(near)))
        beta[:, np.searchsorted(near, columns[used])] = coefs[:, used]
        t, q = penalty.strengths(alphas, near)
        projected = np.isin(near, free) if len(free) else np.zeros(len(near), bool)
        g = np.where(projected, 0.0, g[near].T)
        noise = np.outer(noises, np.where(projected, 0.0, self.spreads[near]))

        worst = np.maximum(g + noise, 0.0) if penalty.positive else np.abs(g) + noise
        scale = np.divide(t, worst, out=np.ones_like(t), where=worst > t).min(axis=1, initial=1.0)
        aligned = scale[:, None] * (np.sign(beta) * g - noise)
        found = [(scale, np.sum(np.abs(beta) * (t - aligned + q * np.abs(beta) / 2), axis=1))]
        if penalty.l1_ratio < 1:
            terms = [self._smooth_terms(beta, end, t, q) for end in (g - noise, g + noise)]
            found.append((ones, np.maximum(*terms).sum(axis=1)))
        return found

    def _smooth_terms(self, beta: Floats, g: Floats, t: Floats, q: Floats) -> Floats:
        c = np.clip(g, -math.inf if self.penalty.positive else -t, t)
        error = q * beta - (g - c)
        with np.errstate(divide="ignore", over="ignore"):
            ratio = np.divide(error, 2 * q, out=np.zeros_like(q), where=error != 0)
            return np.asarray(t * np.abs(beta) - beta * c + error * ratio)


@dataclass(frozen=True)
class ElasticNetProblem:
    """One problem. It has an intercept if `design` is centred, and is the lasso by default."""

    design: Design
    y: Floats
    alpha: float
    l1_ratio: float = 1.0
    penalty_factor: Floats | None = None
    positive: bool = False

    @cached_property
    def _family(self) -> ElasticNetFamily:
        given, width = self.penalty_factor, self.design.shape[1]
        factors = np.ones(width) if given is None else np.asarray(given, np.float64)
        return ElasticNetFamily(self.design, self.y, Penalty(self.l1_ratio, factors, self.positive))

    def primal(self, coef: Floats, intercept: float = 0.0) -> float:
        """`P`, which is infinite for a coefficient that is not allowed."""
        if not self._allows(coef):
            return math.inf
        family, model = self._family, self._model(coef)
        r = family.residuals(coef) + family.offsets(model, intercept)
        penalty = family.penalty.value(self.alpha, model.columns, model.coefs[0])
        return dot(family.shares * r, r) / 2 + float(penalty)

    def dual(self, u: Floats) -> float:
        """`D`, which is `−inf` where `u` breaks a constraint by more than rounding."""
        family, allowed = self._family, self._family.penalty.allowed
        v = u / np.where(family.shares > 0, family.shares, math.inf)
        t, q = family.penalty.strengths(self.alpha, allowed)
        excess = np.maximum(family.penalty.pull(self.design.adjoint(u, allowed)) - t, 0.0)
        rounding = MAX_INFEASIBILITY * math.sqrt(dot(u, v)) * family.spreads[allowed]
        unbalanced = self.design.centred and abs(u.sum()) > MAX_INFEASIBILITY * np.abs(u).sum()
        if unbalanced or np.any((q == 0) & (excess > rounding)) or u[family.shares == 0].any():
            return -math.inf
        return dot(u, family.y - v / 2) - dot(excess, excess / np.where(q > 0, q, math.inf)) / 2

    def bounds(self, coef: Floats, intercept: float = 0.0, tol: float = 0.0) -> Bounds:
        """Both values for a model. A costlier dual point is tried if the first misses `tol`."""
        if not self._allows(coef):
            return Bounds(math.inf, 0.0, math.inf)
        model = self._model(coef)
        bounds = self._family.evaluate(model, intercept).bounds[0]
        return bounds if bounds.meets(tol) else self._family.sharpened(model, bounds, intercept)

    def _allows(self, coef: Floats) -> bool:
        excluded = np.isinf(self._family.penalty.factors)
        return not (coef[excluded].any() or (self.positive and (coef < 0).any()))

    def _model(self, coef: Floats) -> Models:
        support = np.flatnonzero(coef)
        return Models(np.array([self.alpha], np.float64), support, coef[None, support])
