"""What dependent columns leave undecided in a least squares fit.

Write them as `Z[:, dependent] = Z[:, columns] @ C`. Giving them the coefficients `t`, and taking
`Ct` from those of the others, changes no fitted value.
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, Mask, Matrix
from dualfit.core.interruptible import run_interruptibly
from dualfit.models.base.linear.basis import Basis
from dualfit.models.base.linear.factors import Factors
from dualfit.operators.design.plain import PlainDesign

# A share of a column this small is rounding, however well conditioned the others are.
_TRACE = math.sqrt(EPS)
# Up to this norm of `C`, its normal equations keep eight digits at the very least.
_MODEST = 1e4


class Aliases:
    """`noise` holds the rounding error of every column."""

    def __init__(self, basis: Basis, noise: Floats) -> None:
        self._basis, self._width = basis, len(noise)
        self._norms = np.linalg.norm(basis.beyond, axis=0)
        # C for columns of unit norm. Noise in it would tie together columns of any two sizes.
        scaled = basis.coefficients(basis.beyond) * basis.norms[:, None]
        rounding_bound = noise[basis.dependent] / math.sqrt(basis.smallest_eigenvalue)
        rounding_bound = np.maximum(
            noise[basis.dependent], np.minimum(rounding_bound, _TRACE * self._norms)
        )
        scaled[np.abs(scaled) <= rounding_bound] = 0.0
        self._shares = scaled / np.where(self._norms > 0, self._norms, 1.0)
        self._C = scaled / basis.norms[:, None]

    def shortest(self, coef: Floats) -> Floats:
        """The `coef` of least norm with the same fit as one that is 0 on the dependent columns."""
        basis, result = self._basis, coef.copy()
        used = self._C.any(axis=0)
        if used.any():
            C = self._C if used.all() else self._C[:, used]
            result[basis.dependent[used]] = t = _damped_solution(C, coef[basis.columns])
            result[basis.columns] -= C @ t
        return result

    def redundant(self) -> Indices:
        """The columns that lie in the span of those to their left."""
        basis, (rank, nullity) = self._basis, self._shares.shape
        if not nullity:
            return basis.dependent
        vectors = np.empty((self._width, min(rank, nullity)))
        if rank <= nullity:
            vectors[basis.columns], vectors[basis.dependent] = np.eye(rank), self._shares.T
            return np.setdiff1d(np.arange(self._width), _first_independent(vectors))
        vectors[basis.columns], vectors[basis.dependent] = self._shares, np.eye(nullity)
        return self._width - 1 - _first_independent(vectors[::-1])[::-1]

    def decides(self, x: Floats, sizes: Floats) -> Mask:
        """Whether all best fits agree on `xᵀβ`, for each row `x` whose terms have these `sizes`."""
        kept, rest = self._basis.columns, self._basis.dependent
        allowed = _TRACE * (sizes[:, rest] + sizes[:, kept] @ np.abs(self._C))
        return np.asarray(np.all(np.abs(x[:, rest] - x[:, kept] @ self._C) <= allowed, axis=1))


def redundant_columns(X: Matrix) -> Indices:
    """Those that an intercept and the columns to their left determine."""
    factors = Factors(PlainDesign(X), unlimited=True)
    return Aliases(factors.sharp_basis(0.0), factors.noise).redundant()


def _damped_solution(C: Floats, b: Floats) -> Floats:
    """The `t` that minimises `‖b − Ct‖² + ‖t‖²`."""
    if len(C) < C.shape[1] and np.linalg.norm(C) < _MODEST:
        return np.asarray(C.T @ run_interruptibly(np.linalg.solve, C @ C.T + np.eye(len(C)), b))
    U, s, Vt = run_interruptibly(np.linalg.svd, C, full_matrices=False)
    return np.asarray(Vt.T @ ((1 / (s + 1 / np.maximum(s, EPS**2)))[:, None] * (U.T @ b)))


def _first_independent(vectors: Floats) -> Indices:
    """The rows outside the span of those above them, by Gram and Schmidt's process."""
    found: list[int] = []
    Q = np.empty((vectors.shape[1],) * 2)
    for index in np.flatnonzero(vectors.any(axis=1)).tolist():
        v, known = vectors[index], Q[: len(found)]
        for _ in range(2):
            v = v - (known @ v) @ known
        if (length := np.linalg.norm(v)) > _TRACE * max(np.abs(vectors[index]).max(), 1.0):
            Q[len(found)] = v / length
            found.append(index)
            if len(found) == len(Q):
                break
    return np.array(found, np.intp)
