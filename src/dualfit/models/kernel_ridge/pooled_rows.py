"""From `KernelRidge`'s data to one problem for each target, and from their solutions back."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from dualfit.core.arrays import EPS, Floats, Indices, Matrix
from dualfit.core.devices import on_device, to_host
from dualfit.core.parameters import require_number
from dualfit.inputs.duplicates import Merged
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.inputs.rows import RegressionData, regression_data
from dualfit.models.base.linear.target_columns import exact_residuals
from dualfit.models.kernel_ridge.duality_gap import RidgeTargets
from dualfit.operators.gram.protocol import Gram

# The share of the residuals' size that cancelling coefficients may cost the predictions.
_HARMLESS = 1e-10


def ridge_data(
    model: Any, X: Any, y: Any, sample_weight: Any, reset: bool = False
) -> RegressionData:
    data = regression_data(model, to_host(X), y, sample_weight, reset)
    return data._replace(X=float64_rows(data.X))


def float64_rows(X: Matrix) -> Matrix:
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=np.float64)
    return X if on_device(X) else np.require(X, np.float64, ("C", "A", "E"))


def target_alphas(alpha: Any, targets: int) -> list[float]:
    """One penalty for each target, from one for all or a list."""
    values = np.ravel(np.asarray(alpha, object)).tolist()
    if len(values) not in (1, targets):
        raise ValueError(f"alpha has {len(values)} values, but y has {targets} target(s).")
    alphas = [require_number("alpha", value, at_least=0) for value in values]
    return alphas * (targets // len(alphas))


class Pooled:
    """The rows of positive weight, with equal ones as one: they would make `K` singular.

    Each target is divided by a power of two, which is exact, so that its squares stay in range.
    Arrays of coefficients have a column for each target.
    """

    def __init__(self, data: RegressionData) -> None:
        X, y, weights = data
        self._members = np.flatnonzero(weights)
        merged = Merged.find(UsedColumns.of(X).narrowed(X), np.zeros(len(y)), self._members)
        leader = np.zeros(len(y), np.intp)
        leader[merged.rows] = merged.leaders[merged.inverse]
        self.rows, self._sets = np.unique(leader[self._members], return_inverse=True)
        self._count, self._own_weights = len(y), weights[self._members, None]
        self.weights = self._totals(self._own_weights)[:, 0]
        Y = np.asfortranarray(y.reshape(len(y), -1)[self._members])
        self.units = np.ldexp(0.5, np.frexp(np.abs(Y).max(axis=0))[1])
        self._Y, self._within = Y / self.units, np.zeros(Y.shape[1])
        if self._pools:
            first = self._Y[np.searchsorted(self._members, self.rows)]
            deviations = self._Y - first[self._sets]
            shifts = self._totals(self._own_weights * deviations) / self.weights[:, None]
            self._Y = np.asfortranarray(first + shifts)
            self._deviations = np.asfortranarray(deviations - shifts[self._sets])
            self._within = (self._own_weights * self._deviations * self._deviations).sum(axis=0)

    @property
    def _pools(self) -> bool:
        return len(self.rows) < len(self._members)

    def groups(
        self, gram: Gram, alphas: list[float], fit_intercept: bool, tol: float
    ) -> list[tuple[Indices, RidgeTargets]]:
        """The targets that share each α, from the least, and their problems."""
        exact = exact_residuals(self._Y, self.weights)
        every = RidgeTargets(
            gram,
            self.rows,
            self._Y,
            self.weights,
            0.0,
            fit_intercept,
            self._within,
            exact,
            tol if len(exact) > 1 else 0.0,
        )
        places = {alpha: np.flatnonzero(np.equal(alphas, alpha)) for alpha in sorted(set(alphas))}
        return [(own, replace(every.take(own), alpha=alpha)) for alpha, own in places.items()]

    def gather(self, dual_coef: Floats) -> Floats:
        """The problems' `a` for the same functions as `dual_coef`."""
        return self._totals(dual_coef.reshape(self._count, -1)[self._members] / self.units)

    def scatter(self, a: Floats, gram: Gram, alphas: list[float]) -> Floats:
        """`dual_coef_`, which is `w·r/α`. But among equal rows that has terms that cancel in every
        prediction, and where α is so small that they would spoil it, they are left out."""
        if self._pools:
            fractions = self._own_weights / self.weights[self._sets, None]
            noise = EPS * np.abs(gram.diagonal[self.rows]).max() * self.weights.max()
            noise *= math.sqrt(np.count_nonzero(self._deviations.any(axis=1)))
            inverses = [1 / alpha if noise < _HARMLESS * alpha else 0.0 for alpha in alphas]
            a = fractions * a[self._sets] + self._own_weights * self._deviations * inverses
        dual_coef = np.zeros((self._count, len(alphas)))
        dual_coef[self._members] = a * self.units
        return dual_coef

    def _totals(self, values: Floats) -> Floats:
        if not self._pools:
            return values
        return np.column_stack([np.bincount(self._sets, column) for column in values.T])
