"""The augmented Lagrangian of a `PiecewiseProblem`, and semismooth Newton steps that minimise it.

It is the penalty plus the loss's `MoreauEnvelope` around the last multipliers, a function of
`(β, b)` with a continuous gradient. The penalty `α∣βⱼ∣` is one more row, with residual `−βⱼ` and
the box `[−α, α]`. Columns join only once they break `∣xⱼᵀa∣ ≤ α`, so a wide problem costs what its
support does.
Yan and Li, "An efficient augmented Lagrangian method for support vector machine" (2020).
"""

from __future__ import annotations

import math
from typing import cast

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, dot, quick_dot
from dualfit.core.stopping import StoppingRule
from dualfit.models.piecewise.loss import PiecewiseLoss
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.iterate import PrimalDual
from dualfit.models.piecewise.solvers.moreau_envelope import MoreauEnvelope, line_search
from dualfit.models.piecewise.solvers.newton_system import NewtonSystem
from dualfit.models.piecewise.solvers.sharded_envelope import ShardedEnvelope
from dualfit.operators.design.protocol import has_local_access

MAX_STEPS = 100
# At first the loss has at most this many times the curvature of an L2 or an L1 penalty.
_L2_STIFFNESS, _L1_STIFFNESS = 1e3, 1e2
# A rough minimum is reached when a step gains less than this share of the multipliers' gain...
_ROUGH = 0.1
# ...and an exact one when the gradient is this small beside its terms, or the gain its square.
_EXACT = 1e-12
# The share of a Newton system's residual that an iterative method may leave, in those two cases.
_ROUGH_SYSTEM, _EXACT_SYSTEM = 0.1, 1e-3
# Where no row has curvature, this share of an average row's first curvature stands in.
_FLOOR = 1e-8
# A hard margin's `σ` grows with the inverse square of the gap, which is never thin enough for this.
_MAX_HARDENING = 1e40
# The fewest columns that may join at once.
_BATCH = 64


class Lagrangian:
    """The model `Zβ + level` and its multipliers."""

    def __init__(self, problem: PiecewiseProblem, start: PrimalDual, steps: int) -> None:
        self._problem, self._design, self.steps = problem, problem.design, steps
        design, (self._n, p) = problem.design, problem.design.shape
        self._columns: Indices | None = None
        self._anchor: Floats | None = None
        self._beta = np.where(design.norms > 0, start.coef, 0.0)
        self._level = start.intercept + dot(design.means, start.coef)
        if problem.alpha == 0:
            self._choose_basis()
        elif problem.alpha is not None:
            self._columns, box = np.flatnonzero(self._beta), np.full(p, problem.alpha)
            # A penalty row is as stiff as all the data rows together.
            self._stiffness = np.where(design.norms > 0, design.norms**2, 1)
            loss, a = PiecewiseLoss(-box, box, np.zeros(p)), -design.adjoint(start.a)
            self._penalty = MoreauEnvelope(loss, self._stiffness, -self._beta, a)
        kind = MoreauEnvelope if has_local_access(design) else ShardedEnvelope
        self._rows = kind(problem.loss, design.weights, self._residuals(), start.a)
        self._envelopes = [self._rows, self._penalty] if problem.alpha else [self._rows]
        deviations = np.abs(problem.y - PrimalDual.origin(problem).intercept)
        self._scale = dot(design.weights, deviations) / design.weights.sum() or 1.0
        self._row_norm = math.sqrt(dot(problem.column_rms, problem.column_rms))
        self.first_sigma = self._first_sigma()
        self._floor, self._secants = _FLOOR * self.first_sigma / self._n, 0
        self._diagonal = self._fixed_diagonal()

    @property
    def a(self) -> Floats:
        return self._rows.a

    def point(self) -> PrimalDual:
        beta = self._beta.copy()
        if self._problem.alpha:
            beta[self._unused()] = 0.0
        return PrimalDual(beta, self._level - dot(self._design.means, beta), self.a.copy())

    def refresh(self) -> None:
        """Drop the rounding errors that the residuals have gathered."""
        self._rows.r = self._residuals()
        if self._problem.alpha:
            self._penalty.r = -self._beta

    def smooth(self, sigma: float) -> None:
        """Centre the Moreau envelopes on the present multipliers."""
        self._secants = sum(e.recentre(sigma) for e in self._envelopes)

    def travelled(self) -> float:
        """What the dual has gained since `smooth`, at the least."""
        return sum(e.travelled() for e in self._envelopes)

    def running_gap(self) -> tuple[float, float]:
        """The gap if the minimum were exact, and the objective."""
        gap, size = self._problem.rough_gap(self._beta, self.a, self._rows.r)
        if self._problem.alpha:
            gap += 2 * self._problem.alpha * float(np.abs(self._penalty.r[self._unused()]).sum())
        return gap, size

    def resolves(self, sigma: float) -> bool:
        """Whether smoothing by `sigma` is still wider than the residuals' last digits."""
        if self._problem.loss.is_hard and sigma > _MAX_HARDENING * self.first_sigma:
            return False
        widest = float((np.abs(self.a) / self._design.weights).max()) / sigma
        return bool(widest > EPS**1.2 * self._scale)

    def admit_columns(self) -> bool:
        """Let in the columns that break their constraint most, and say whether there were any."""
        alpha, columns = self._problem.alpha, self._columns
        if not alpha or columns is None or len(columns) == len(self._beta):
            return False
        excess = (np.abs(self._design.adjoint(self.a)) - alpha) / np.sqrt(self._stiffness)
        excess[columns] = 0.0
        wanted = np.flatnonzero(excess > 0)
        room = max(_BATCH, np.count_nonzero(~self._unused()[columns]))
        self._columns = np.union1d(columns, wanted[np.argsort(-excess[wanted])[:room]])
        return len(wanted) > 0

    def minimise(self, rule: StoppingRule, exactly: bool, allowance: float = 0.0) -> None:
        """With an L2 penalty, it also stops where the gradient adds only `allowance` to the gap."""
        alpha, work = self._problem.alpha, sum(quick_dot(e.a, e.r) for e in self._envelopes)
        chosen = slice(None) if self._columns is None else self._columns
        negligible = _EXACT**2 * (self._problem.penalty(self._beta) + abs(work))
        last, quadratic = math.inf, False
        correlations, counted = np.zeros(len(self._beta))[chosen], cast(Floats, 0.0)
        for _ in range(MAX_STEPS):
            if rule.limit_reached(self.steps):
                return
            # `Zᵀa` follows the multipliers that changed, which are few near the optimum.
            correlations += self._design.adjoint(self.a - counted, self._columns)
            counted = self.a.copy()
            g = self._gradient(correlations)
            if alpha is None and (self._is_stationary(g) or self._excess(g) < allowance):
                return
            d = self._system().solve(g, _EXACT_SYSTEM if exactly else _ROUGH_SYSTEM, rule)
            gain = -quick_dot(g, d)
            # A step within one quadratic piece leaves only rounding, unless the system lost digits.
            if not 0 < gain < math.inf or (quadratic and gain > last / 4):
                return
            last, quadratic = gain, self._step(d, gain)
            if gain <= (negligible if exactly else max(negligible, _ROUGH * self.travelled())):
                return

    def _step(self, d: Floats, gain: float) -> bool:
        """Go to the minimum along `d`, and say whether the way lay within one quadratic piece."""
        change = d[:-1]
        if self._columns is not None:
            change = np.zeros(len(self._beta))
            change[self._columns] = d[:-1]
        v = self._design.product(d[:-1], self._columns) + d[-1]
        moves = list(zip(self._envelopes, (v, change), strict=False))
        curvature = quick_dot(change, change) if self._problem.alpha is None else 0.0
        step, crossings = line_search(moves, -gain, curvature)
        quadratic = crossings == 0 and self._secants == 0
        self._beta += step * change
        self._level += step * float(d[-1])
        self._secants = sum(e.advance(move, step) for e, move in moves)
        self.steps += 1
        return quadratic

    def _gradient(self, correlations: Floats) -> Floats:
        g = np.zeros(len(correlations) + 1)
        if self._problem.alpha is None:
            g[:-1] = self._beta - correlations
        else:
            g[:-1] = (
                -(correlations + self._penalty.a[self._columns])
                if self._problem.alpha
                else -correlations
            )
        if self._design.centred:
            g[-1] = -self.a.sum()
        return g

    def _is_stationary(self, g: Floats) -> bool:
        if quick_dot(g[:-1], g[:-1]) > _EXACT**2 * quick_dot(self._beta, self._beta):
            return False
        return bool(abs(g[-1]) <= _EXACT * np.abs(self.a).sum())

    def _excess(self, g: Floats) -> float:
        """About what the gradient adds to the gap, once `Σa` has been brought to 0."""
        surplus = abs(float(g[-1]))
        length = math.sqrt(quick_dot(g[:-1], g[:-1])) + surplus * self._row_norm
        return length * length / 2 + surplus * self._scale

    def _system(self) -> NewtonSystem:
        alpha, design = self._problem.alpha, self._design
        diagonal = self._diagonal
        if alpha:
            # `α/∣β∣` is the curvature of the parabola that touches `α∣β∣` from above.
            e = self._penalty.rows
            width = np.abs(e.z) + alpha / e.s
            curvatures = (e.curvature + _FLOOR * alpha / width)[self._columns]
            diagonal = np.append(curvatures, diagonal[-1])
        anchor = None if self._anchor is None else math.sqrt(self._floor) * self._anchor
        return NewtonSystem(design, self._columns, self._rows.curvature, diagonal, anchor)

    def _fixed_diagonal(self) -> Floats:
        """What a Newton system adds to the rows' curvature, unless the penalty is L1."""
        design, curvatures = self._design, np.ones(len(self._beta))
        if self._problem.alpha == 0:
            curvatures = (self._floor * design.norms**2 * (self._anchor is None))[self._columns]
        return np.append(curvatures, self._floor * design.weights.sum())

    def _choose_basis(self) -> None:
        """Without a penalty, only independent columns take part."""
        basis = self._problem.projection.basis
        if basis is None:
            self._columns = np.flatnonzero(self._design.norms)
            return
        self._columns, self._anchor = basis.columns, basis.R
        if len(basis) and self._beta[basis.dependent].any():
            folded = basis.coefficients(basis.beyond @ self._beta[basis.dependent])
            self._beta[basis.columns] += folded
        self._beta[basis.dependent] = 0.0

    def _unused(self) -> np.ndarray:
        """The columns whose coefficient an L1 penalty holds at 0."""
        return np.asarray(np.abs(self._penalty.a) < self._penalty.rows.upper)

    def _residuals(self) -> Floats:
        r = self._problem.y - self._level
        return r - self._design.product(self._beta) if self._beta.any() else r

    def _first_sigma(self) -> float:
        """Smooth over about the typical residual, and more where the loss is stiff."""
        problem, w, norms = self._problem, self._design.weights, self._design.norms
        cost = float(problem.loss.upper[0] - problem.loss.lower[0]) / w[0]
        sigma = cost / self._scale * (1.5 if problem.classifies else 0.25)
        if problem.loss.is_squared:  # From here on, such a loss is not smoothed at all.
            sigma = 1 / float(problem.loss.softness[0] * w[0])
        if problem.alpha is None and norms.any():
            sigma = min(sigma, _L2_STIFFNESS * self._n / dot(norms, norms))
        elif problem.alpha and norms.any():
            correlation = self._scale * w.sum() * problem.column_rms.mean()
            sigma = min(sigma, _L1_STIFFNESS * problem.alpha / correlation)
        return float(sigma if math.isfinite(sigma) else 1 / w.mean())
