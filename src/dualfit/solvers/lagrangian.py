"""The augmented Lagrangian of a `PiecewiseProblem`, and semismooth Newton steps that minimise it.

It is the penalty plus the loss's `Envelope` around the last multipliers, a function of `(β, b)`
with a continuous gradient. The penalty `α∣βⱼ∣` is one more row, with residual `−βⱼ` and the box
`[−α, α]`. Columns join only once they break `∣xⱼᵀa∣ ≤ α`, so a wide problem costs what its support
does. Yan and Li, "An efficient augmented Lagrangian method for support vector machine" (2020).
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.arrays import EPS, Floats, Indices, dot
from dualfit.problems.piecewise import PiecewiseProblem
from dualfit.problems.piecewise_loss import PiecewiseLoss
from dualfit.solvers.envelope import Envelope, advance, line_search, recentre, travelled
from dualfit.solvers.newton_system import NewtonSystem
from dualfit.solvers.piecewise_solution import Point
from dualfit.stopping import StoppingRule

MAX_STEPS = 100
# At first the loss bends at most this much more than an L2 or an L1 penalty does.
_L2_STIFFNESS, _L1_STIFFNESS = 1e3, 1e2
# A rough minimum is reached when a step gains less than this share of the multipliers' gain...
_ROUGH = 0.1
# ...and an exact one when the gradient is this small beside its terms, or the gain its square.
_EXACT = 1e-12
# The share of a Newton system's residual that an iterative method may leave, in those two cases.
_ROUGH_SYSTEM, _EXACT_SYSTEM = 0.1, 1e-3
# Where no row bends the objective, this share of an average row's first curvature stands in.
_FLOOR = 1e-8
# A hard margin's `σ` grows with the inverse square of the gap, which is never thin enough for this.
_MAX_HARDENING = 1e40
# The fewest columns that may join at once.
_BATCH = 64


class Lagrangian:
    """The model `Zβ + level` and its multipliers. A row of weight `w` is smoothed over `1/σw`."""

    def __init__(self, problem: PiecewiseProblem, start: Point, steps: int) -> None:
        self._problem, self._design, self.steps = problem, problem.design, steps
        design, (self._n, p) = problem.design, problem.design.shape
        self._loss, self._weights, a = problem.loss, design.weights, start.a
        self._columns: Indices | None = None
        self._anchor: Floats | None = None
        self._beta = np.where(design.norms > 0, start.coef, 0.0)
        self._level = start.intercept + dot(design.means, start.coef)
        if problem.alpha == 0:
            self._choose_basis()
        elif problem.alpha is not None:
            self._columns, box = np.flatnonzero(self._beta), np.full(p, problem.alpha)
            self._loss = PiecewiseLoss(
                np.append(self._loss.lower, -box),
                np.append(self._loss.upper, box),
                np.append(self._loss.softness, np.zeros(p)),
            )
            # A penalty row is as stiff as all the data rows together.
            self._weights = np.append(self._weights, np.where(design.norms > 0, design.norms**2, 1))
            a = np.append(a, -design.adjoint(a))
        self._envelope = Envelope.of(self._loss, self._residuals(), a)
        deviations = np.abs(problem.y - Point.origin(problem).intercept)
        self._scale = dot(design.weights, deviations) / design.weights.sum() or 1.0
        self.first_sigma = self._first_sigma()
        self._secants = 0

    @property
    def a(self) -> Floats:
        return self._envelope.a[: self._n]

    def point(self) -> Point:
        beta = self._beta.copy()
        if self._problem.alpha:
            beta[self._unused()] = 0.0
        return Point(beta, self._level - dot(self._design.means, beta), self.a.copy())

    def refresh(self) -> None:
        """Drop the rounding errors that the residuals have gathered."""
        self._envelope.r[:] = self._residuals()

    def smooth(self, sigma: float) -> None:
        """Centre the envelope on the present multipliers."""
        self._secants = recentre(self._envelope, sigma, self._weights, self._loss.softness)

    def travelled(self) -> float:
        """What the dual has gained since `smooth`, at the least."""
        return travelled(self._envelope)

    def running_gap(self) -> tuple[float, float]:
        """The gap if the minimum were exact, and the objective."""
        r = self._envelope.r
        gap, size = self._problem.rough_gap(self._beta, self.a, r[: self._n])
        if self._problem.alpha:
            gap += 2 * self._problem.alpha * float(np.abs(r[self._n :][self._unused()]).sum())
        return gap, size

    def resolves(self, sigma: float) -> bool:
        """Whether smoothing by `sigma` is still wider than the residuals' last digits."""
        if self._problem.loss.is_hard and sigma > _MAX_HARDENING * self.first_sigma:
            return False
        widest = float(np.max(np.abs(self.a) / self._design.weights)) / sigma
        return bool(widest > EPS**1.2 * self._scale)

    def admit_columns(self) -> bool:
        """Let in the columns that break their constraint most, and say whether there were any."""
        alpha, columns = self._problem.alpha, self._columns
        if not alpha or columns is None or len(columns) == len(self._beta):
            return False
        excess = (np.abs(self._design.adjoint(self.a)) - alpha) / np.sqrt(self._weights[self._n :])
        excess[columns] = 0.0
        wanted = np.flatnonzero(excess > 0)
        room = max(_BATCH, np.count_nonzero(~self._unused()[columns]))
        self._columns = np.union1d(columns, wanted[np.argsort(-excess[wanted])[:room]])
        return len(wanted) > 0

    def minimise(self, rule: StoppingRule, exactly: bool) -> None:
        e, alpha = self._envelope, self._problem.alpha
        chosen = slice(None) if self._columns is None else self._columns
        negligible = _EXACT**2 * (self._problem.penalty(self._beta) + abs(dot(e.a, e.r)))
        last, quadratic = math.inf, False
        pull, counted = np.zeros(len(self._beta))[chosen], np.zeros(self._n)
        for _ in range(MAX_STEPS):
            if rule.limit_reached(self.steps):
                return
            # `Zᵀa` follows the multipliers that changed, which are few near the optimum.
            pull += self._design.adjoint(self.a - counted, self._columns)
            counted[:] = self.a
            g = self._gradient(pull)
            if alpha is None and self._is_stationary(g):
                return
            d = self._system().solve(g, _EXACT_SYSTEM if exactly else _ROUGH_SYSTEM, rule)
            gain = -dot(g, d)
            # A step within one quadratic piece leaves only rounding, unless the system lost digits.
            if not 0 < gain < math.inf or (quadratic and gain > last / 4):
                return
            v = self._design.product(d[:-1], self._columns) + d[-1]
            if alpha:
                v = np.append(v, np.zeros(len(self._beta)))
                v[self._n :][chosen] = d[:-1]
            bend = dot(d[:-1], d[:-1]) if alpha is None else 0.0
            step, crossings = line_search(e, v, -gain, bend)
            last, quadratic = gain, crossings == 0 and self._secants == 0
            self._beta[chosen] += step * d[:-1]
            self._level += step * float(d[-1])
            self._secants = advance(e, v, step)
            self.steps += 1
            if gain <= (negligible if exactly else max(negligible, _ROUGH * self.travelled())):
                return

    def _gradient(self, pull: Floats) -> Floats:
        g = -pull
        if self._problem.alpha is None:
            g += self._beta
        elif self._problem.alpha:
            g -= self._envelope.a[self._n :][self._columns]
        return np.append(g, -self.a.sum() if self._design.centred else 0.0)

    def _is_stationary(self, g: Floats) -> bool:
        if dot(g[:-1], g[:-1]) > _EXACT**2 * dot(self._beta, self._beta):
            return False
        return bool(abs(g[-1]) <= _EXACT * np.abs(self.a).sum())

    def _system(self) -> NewtonSystem:
        e, n, alpha, design = self._envelope, self._n, self._problem.alpha, self._design
        floor = _FLOOR * self.first_sigma / n
        if alpha is None:
            diagonal = np.ones(len(self._beta))
        elif alpha:
            # `α/∣β∣` is the curvature of the parabola that touches `α∣β∣` from above.
            width = np.abs(e.z[n:]) + alpha / e.s[n:]
            diagonal = (e.curvature[n:] + _FLOOR * alpha / width)[self._columns]
        else:
            diagonal = (floor * design.norms**2 * (self._anchor is None))[self._columns]
        diagonal = np.append(diagonal, floor * design.weights.sum())
        anchor = None if self._anchor is None else math.sqrt(floor) * self._anchor
        return NewtonSystem(design, self._columns, e.curvature[:n], diagonal, anchor)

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
        return np.asarray(np.abs(self._envelope.a[self._n :]) < self._loss.upper[self._n :])

    def _residuals(self) -> Floats:
        r = (self._problem.y - self._level) - self._design.product(self._beta)
        return np.append(r, -self._beta) if self._problem.alpha else r

    def _first_sigma(self) -> float:
        """Smooth over twice the typical residual, and more where the loss is stiff."""
        problem, w, norms = self._problem, self._design.weights, self._design.norms
        cost = float(problem.loss.upper[0] - problem.loss.lower[0]) / w[0]
        sigma = cost / self._scale / (2 if problem.classifies else 4)
        if problem.loss.is_squared:  # From here on, such a loss is not smoothed at all.
            sigma = 1 / float(problem.loss.softness[0] * w[0])
        if problem.alpha is None and norms.any():
            sigma = min(sigma, _L2_STIFFNESS * self._n / dot(norms, norms))
        elif problem.alpha and norms.any():
            pull = self._scale * w.sum() * problem.spreads.mean()
            sigma = min(sigma, _L1_STIFFNESS * problem.alpha / pull)
        return float(sigma if math.isfinite(sigma) else 1 / w.mean())
