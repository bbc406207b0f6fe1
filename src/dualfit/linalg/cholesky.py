"""Cholesky factors of matrices that rounding may have left singular: refuse, shift or pivot.

Every factor is upper triangular, and `RᵀR` is the matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from dualfit.core.arrays import Floats
from dualfit.linalg.lapack import cholesky, pivoted_cholesky

Factor = TypeVar("Factor")

# Above this reciprocal condition number of a scaled Gram matrix, each refinement through its
# Cholesky factor gains about five digits.
SAFE_GRAM = 1e-11


def safe_cholesky(G: Floats, needed: float = SAFE_GRAM) -> tuple[Floats | None, float]:
    """`R` with `RᵀR = G`, if `G` with a unit diagonal has a reciprocal condition above `needed`.

    Beside it comes an estimate of that scaled matrix's smallest eigenvalue.
    """
    if not len(G):
        return G, 1.0
    norms = np.sqrt(G.diagonal())
    scaled = G / norms
    scaled /= norms[:, None]
    if (R := cholesky(scaled.T)) is None:
        return None, 0.0
    smallest = lapack.dpocon(R, 1.0)[0]
    if not smallest > needed * lapack.dlange("1", scaled.T):
        return None, smallest
    R *= norms
    return R, smallest


def cholesky_above(A: Floats, least_pivot: float) -> Floats | None:
    """`None` if a pivot falls below that share of its entry: a cheaper test, and a weaker one."""
    R = cholesky(A)
    return R if R is not None and (R.diagonal() ** 2 / A.diagonal()).min() >= least_pivot else None


def with_least_shift(
    factorise: Callable[[float], Factor | None], shifts: Iterable[float]
) -> Factor | None:
    """The factor for the least shift at which `factorise` neither gives `None` nor raises."""
    for shift in sorted(set(shifts)):
        with suppress(np.linalg.LinAlgError):
            if (factor := factorise(shift)) is not None:
                return factor
    return None


def semidefinite_factor(A: Floats, tol: float) -> Floats:
    """With a row for each unit of rank. If `A` is singular, the triangle's columns are permuted."""
    if (R := cholesky(A)) is not None:  # Pivoting takes several times as long.
        return R
    R, order, rank = pivoted_cholesky(A, tol)
    return np.triu(R[:rank])[:, np.argsort(order)]
