"""Least squares and ridge regression, and the certificate of any given model.

    primal   P(β, b) = Σ w r² + α‖β‖²
    dual     D(u) = 2uᵀy − Σu²/w − ‖Xᵀu‖²/α

with `Σu = 0` if there is an intercept. For `α = 0` the last term becomes the constraint `Xᵀu = 0`,
and with `positive`, `Xᵀu` becomes `(Xᵀu)₊`. Hoerl and Kennard, "Ridge regression: biased estimation
for nonorthogonal problems" (1970).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from dualfit.core.arrays import Floats, Indices, dot
from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import MAX_INFEASIBILITY, Bounds
from dualfit.core.spec import public
from dualfit.models.base.linear.arithmetic import Arithmetic
from dualfit.models.base.linear.basis import uncentred_norms
from dualfit.models.base.linear.factors import Factors
from dualfit.models.least_squares.duality_gap import DualPoint, Residuals, SquaredLoss
from dualfit.operators.design.protocol import Design

# A factorisation of this many terms takes a small fraction of a second.
_BRIEF_TERMS = 2**28


@public("dualfit.problems")
@dataclass(frozen=True)
class RidgeProblem:
    """The objective of ridge regression for one target, `Σ w r² + alpha·‖β‖²`, and its bounds.

    There is an intercept if `design` is centred, and it comes first in the gradient and the
    Hessian.

    Parameters
    ----------
    design : Design
        The rows and their weights `w`.
    y : ndarray of shape (n_samples,)
        The targets.
    alpha : float, default=1.0
        The strength of the penalty.
    positive : bool, default=False
        If true, no coefficient may be negative.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.problems import PlainDesign, RidgeProblem
    >>> problem = RidgeProblem(PlainDesign(np.array([[0.0], [1.0]])), np.array([1.0, 3.0]))
    >>> print(problem.primal(np.array([2.0]), 1.0))
    4.0
    """

    design: Design
    y: Floats
    alpha: float = 1.0
    positive: bool = False

    def primal(self, coef: Floats, intercept: float = 0.0) -> float:
        """`P`, which is infinite for a coefficient that is not allowed."""
        if self.positive and np.any(coef < 0):
            return math.inf
        r = self._residuals(coef, intercept)
        return dot(self.design.weights * r, r) + self.alpha * dot(coef, coef)

    def dual(self, u: Floats) -> float:
        """`D`, which is `−inf` where `u` breaks a constraint by more than rounding."""
        w = self.design.weights
        v, g = u / np.where(w > 0, w, math.inf), self.design.adjoint(u)
        g = np.maximum(g, 0.0) if self.positive else np.abs(g)
        rounding = MAX_INFEASIBILITY * math.sqrt(dot(u, v)) * uncentred_norms(self.design)
        unbalanced = self.design.centred and abs(u.sum()) > MAX_INFEASIBILITY * np.abs(u).sum()
        if unbalanced or u[w == 0].any() or (not self.alpha and np.any(g > rounding)):
            return -math.inf
        return dot(u, 2 * self.y - v) - (dot(g, g) / self.alpha if self.alpha else 0.0)

    def gradient(self, coef: Floats, intercept: float = 0.0) -> Floats:
        """`−2Aᵀwr + 2α(0, β)`, where `A = [1 X]`."""
        design = self.design
        u = design.weights * self._residuals(coef, intercept)
        slopes = 2 * (self.alpha * coef - design.adjoint(u) - design.means * u.sum())
        return np.append(-2 * u.sum(), slopes) if design.centred else slopes

    def hessian(self) -> Floats:
        """`2AᵀwA + 2α·diag(0, 1, …, 1)`, which is positive semidefinite."""
        design = self.design
        H = design.gram() + self.alpha * np.eye(design.shape[1])
        if design.centred:
            means = np.append(1.0, design.means)
            H = np.pad(H, (1, 0)) + design.weights.sum() * np.outer(means, means)
        return np.asarray(2 * H)

    def bounds(self, coef: Floats, intercept: float = 0.0, tol: float = 0.0) -> Bounds:
        """Both values for a model. Costlier dual points are tried until one meets `tol`."""
        loss = SquaredLoss(Factors(self.design), self.y[:, None], self.alpha)
        return certify(loss, coef[:, None], np.array([intercept]), tol, self.positive).row(0)

    def _residuals(self, coef: Floats, intercept: float) -> Floats:
        return (self.y - (intercept + dot(self.design.means, coef))) - self.design.product(coef)


@public("dualfit.problems")
@dataclass(frozen=True)
class LeastSquaresProblem(RidgeProblem):
    """The objective of least squares for one target, `Σ w r²`, and its bounds.

    It is the ridge problem with `alpha = 0`. There is an intercept if `design` is centred.

    Parameters
    ----------
    design : Design
        The rows and their weights `w`.
    y : ndarray of shape (n_samples,)
        The targets.
    positive : bool, default=False
        If true, no coefficient may be negative.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.problems import LeastSquaresProblem, PlainDesign
    >>> problem = LeastSquaresProblem(PlainDesign(np.array([[0.0], [1.0]])), np.array([1.0, 3.0]))
    >>> print(problem.primal(np.array([0.0]), 2.0))
    2.0
    """

    alpha: float = field(default=0.0, init=False)


def certify(
    loss: SquaredLoss,
    coef: Floats,
    intercept: Floats,
    tol: float,
    positive: bool = False,
    hurried: bool = False,
) -> BoundsTable:
    """The bounds of a model with a column of `coef` for each target.

    If `hurried`, large data get one pass and no solve.
    """
    rows, width = loss.design.shape
    hurried = hurried and rows * width**2 > _BRIEF_TERMS
    if positive and coef.shape[1] > 1:
        parts = ((loss.target(k), coef[:, [k]], intercept[[k]]) for k in range(coef.shape[1]))
        return BoundsTable.of([certify(*part, tol, positive, hurried).row(0) for part in parts])
    if positive and np.any(coef < 0):
        return BoundsTable.of([Bounds(math.inf, 0.0, math.inf)])
    for arithmetic in loss.arithmetics():
        model = loss.residuals(arithmetic, coef)
        bounds = loss.bounds(model, intercept, loss.residual_point(arithmetic, model, positive))
        if hurried or loss.settles(model, bounds, tol):
            break
        point = (_feasible_point if positive else _best_point)(loss, arithmetic, model)
        bounds = _tighter(bounds, loss.bounds(model, intercept, point))
        if loss.settles(model, bounds, tol):
            break
    return bounds


def _tighter(first: BoundsTable, second: BoundsTable) -> BoundsTable:
    """For each target the feasible one, or else the one with the smaller gap."""
    was, now = (each.infeasibility <= MAX_INFEASIBILITY for each in (first, second))
    return BoundsTable(*np.where(np.where(was == now, second.gap < first.gap, now), second, first))


def _best_point(
    loss: SquaredLoss, arithmetic: Arithmetic, model: Residuals, columns: Indices | None = None
) -> DualPoint:
    """That of the problem with only these columns, as far as they can be factored."""
    if columns is None and (R := loss.factors.row_factor(loss.alpha)) is not None:
        return loss.dual_optimum(arithmetic, R)
    if (basis := loss.factors.basis(loss.alpha, columns)) is not None:
        return loss.primal_optimum(arithmetic, basis, loss.residuals(arithmetic, loss.zeros))
    if loss.alpha:
        return loss.residual_point(arithmetic, model, columns is not None)
    return loss.projected_point(model, columns)


def _feasible_point(loss: SquaredLoss, arithmetic: Arithmetic, model: Residuals) -> DualPoint:
    """Each column whose coefficient would rise from 0 is set free, until no other would."""
    free = model.coef[:, 0] > 0
    while True:
        point = _best_point(loss, arithmetic, model, np.flatnonzero(free))
        violators = (arithmetic.adjoint(point.v).high[:, 0] > 0) & ~free
        if not violators.any():
            return point
        free |= violators
