"""How unsure a fitted additive model is.

The penalty is the logarithm of a prior, so with `G` the information of the rows and `S` the
penalty, the coefficients have the covariance `scale·(G + S)⁻¹`. Bands from it cover the true curve
about as often as they claim, on average along it: Nychka, "Bayesian confidence intervals for
smoothing splines" (1988).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, quick_dot
from dualfit.core.interruptible import interruptible_product
from dualfit.linalg.cholesky import with_least_shift
from dualfit.linalg.lapack import cholesky, triangular_inverse
from dualfit.models.additive.families import Family
from dualfit.models.glm.problem import Point, rows_of

_SHIFTS = (0.0, 1e-13, 1e-10, 1e-7, 1e-4, 1.0)


class Posterior(NamedTuple):
    """`df` is each coefficient's share of the degrees of freedom. The intercept comes last."""

    covariance: Floats
    df: Floats
    scale: float
    residual_df: float

    @classmethod
    def at(cls, point: Point, family: Family) -> Posterior:
        problem, size = point.problem, len(point.theta)
        unknowns, rows = problem.smooth, float(problem.design.weights.sum())
        # With a scale, the expected information of a row is its weight.
        G = unknowns.gram(problem.weights if family.has_scale else point.curvature.factors)
        inverse, places = np.zeros((size, size)), np.arange(size)[rows_of(unknowns)]
        inverse[np.ix_(places, places)] = inverse_and_logdet(G + np.diag(unknowns.ridge))[0]
        df = np.zeros(size)
        df[places] = 1 - inverse.diagonal()[places] * unknowns.ridge
        if (basis := problem.free.basis) is not None and len(basis) and len(basis.dependent):
            # Dependent columns share their effect, as the shortest coefficients do.
            spanning = np.hstack([np.eye(len(basis)), basis.coefficients(basis.beyond)])
            shares, both = np.linalg.pinv(spanning), np.append(basis.columns, basis.dependent)
            inverse[both] = shares @ inverse[basis.columns]
            inverse[:, both] = inverse[:, basis.columns] @ shares.T
            df[both] = np.einsum("ij,ji->i", shares, spanning)
        scale, left = 1.0, rows - float(df.sum())
        if family.has_scale:
            pearson = rows * quick_dot(problem.weights, point.expansion.residuals**2)
            scale = pearson / left if left > 1e-6 * rows else math.nan
        return cls(inverse * (scale / rows), df, scale, left)


def inverse_and_logdet(H: Floats) -> tuple[Floats, float]:
    """Of a positive definite matrix, shifted as far as rounding requires."""
    scales = 1 / np.sqrt(np.maximum(H.diagonal(), 1e-300))
    unit = H * scales * scales[:, None]

    def shifted(shift: float) -> Floats | None:
        unit.flat[:: len(H) + 1] = 1 + shift
        return cholesky(unit)

    R = with_least_shift(shifted, _SHIFTS)
    R = np.eye(len(H)) if R is None else R
    root = triangular_inverse(R) * scales[:, None]
    return interruptible_product(root, root.T), 2 * float(np.log(R.diagonal() / scales).sum())
