"""Kernel ridge regression, and its duality gap.

    primal   P(a, b) = Σ w r² + α aᵀKa,      r = y − Ka − b
    dual     D(u) = 2uᵀy − Σ u²/w − uᵀKu/α,    with Σu = 0 if there is an intercept

For `u = αc`, the gap is a sum of non-negative terms:

    P − D = Σ w (r − αc/w)² + α (a − c)ᵀK(a − c)

With `c = a` it is the weighted squared residual of the linear system `(K + α/w) a + b = y`.
Saunders, Gammerman and Vovk, "Ridge regression learning algorithm in dual variables" (1998).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dualfit.core.arrays import Floats, Indices, dot
from dualfit.core.certificate import Bounds
from dualfit.core.spec import public
from dualfit.models.base.targets import centred, exact_residual
from dualfit.models.kernel_ridge.duality_gap import RidgeTargets
from dualfit.operators.gram.protocol import Gram


@public("dualfit.problems")
@dataclass(frozen=True)
class KernelRidgeProblem:
    """The objective of kernel ridge regression for one target, and its bounds.

    It is `Σ w r² + alpha·aᵀKa`, with the residuals `r = y − Ka − b`.

    Parameters
    ----------
    gram : Gram
        The kernel matrix `K`.
    rows : ndarray of shape (n_samples,)
        The rows of `gram` to use.
    y : ndarray of shape (n_samples,)
        Their targets.
    weights : ndarray of shape (n_samples,)
        Their weights `w`, which are all positive.
    alpha : float
        The strength of the penalty.
    fit_intercept : bool, default=False
        Whether there is an unpenalised intercept `b`.
    within : float, default=0.0
        Equal rows may be pooled into one, with their total weight and mean target. Then this is
        their squared error about those means, which no model can change.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.kernels import Linear
    >>> from dualfit.problems import KernelRidgeProblem, PlainGram
    >>> gram, y = PlainGram(Linear(), np.eye(2)), np.array([2.0, 4.0])
    >>> problem = KernelRidgeProblem(gram, np.arange(2), y, np.ones(2), alpha=1.0)
    >>> print(problem.primal(y / 2, 0.0, problem.values(y / 2)))
    10.0
    """

    gram: Gram
    rows: Indices
    y: Floats
    weights: Floats
    alpha: float
    fit_intercept: bool = False
    within: float = 0.0

    def values(self, a: Floats) -> Floats:
        """`Ka`, computed afresh from the data."""
        return self.gram.product(self.rows, self.rows, a)

    def intercept(self, values: Floats) -> float:
        """The best `b` for a function with these `values`."""
        return centred(self.y - values, self.weights)[1] if self.fit_intercept else 0.0

    def primal(self, a: Floats, b: float = 0.0, values: Floats | None = None) -> float:
        values = self.values(a) if values is None else values
        r = self.y - b - values
        return self.within + dot(self.weights * r, r) + self.alpha * dot(a, values)

    def gradient(self, a: Floats, b: float = 0.0) -> Floats:
        """Of the primal, with respect to `a`."""
        return -2 * self.values(self.weights * self.residuals(a, b, self.values(a)))

    def hessian(self) -> Floats:
        """Of the primal, with respect to `a`: `2 (KWK + αK)`, as a whole matrix."""
        K = self.gram.block(self.rows, self.rows)
        return np.asarray(2 * (K * self.weights @ K + self.alpha * K))

    def dual(self, u: Floats) -> float:
        """The lower bound at a feasible `u`."""
        if self.alpha == 0:
            return -math.inf if u.any() else self.within
        c = u / self.alpha
        return float(self._targets.dual(c[:, None], self.values(c)[:, None])[0])

    def feasible(self, u: Floats) -> Floats:
        """The feasible point nearest to `u` in `Σ u²/w`."""
        return self._targets.feasible(u[:, None])[:, 0]

    def residuals(self, a: Floats, b: float, values: Floats) -> Floats:
        """Of the linear system."""
        return self._targets.residuals(a[:, None], np.array([b]), values[:, None])[:, 0]

    def bounds(self, a: Floats, b: float = 0.0, values: Floats | None = None) -> Bounds:
        """Both values at a model, moved apart by the noise in `values = Ka`.

        A solver can tune `a` to the rounding errors of its own products, and with a tiny α those
        errors decide the gap. The allowance keeps that from passing.
        """
        values = self.values(a) if values is None else values
        return self._targets.evaluated(a[:, None], values[:, None], np.array([b])).bounds.row(0)

    @property
    def _targets(self) -> RidgeTargets:
        y, w = np.asarray(self.y, np.float64), self.weights
        within, exact = np.array([[self.within], [exact_residual(y, w)]])
        return RidgeTargets(
            self.gram, self.rows, y[:, None], w, self.alpha, self.fit_intercept, within, exact
        )
