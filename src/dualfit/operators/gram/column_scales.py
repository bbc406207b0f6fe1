"""A kernel with a scale for each column, as one with a single scale on rescaled columns.

The fused loop knows only the second kind. Rescaling rounds each entry by a share of its size, so
columns are first moved near 0, and the one that spans the most length scales is left as it is.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Matrix, dense
from dualfit.core.devices import HOST, device_of
from dualfit.kernels import RBF, Chi2, Kernel, Laplacian, Matern, Polynomial, Product, Scaled, Sum
from dualfit.kernels.distance import EXPANSION_LIMIT
from dualfit.operators.simd.recipes import Step, recipe

# A column that reaches so many length scales from 0 is worth moving.
_OFF_CENTRE = 2.0


def loop_knows(kernel: Kernel) -> bool:
    """Whether the fused loop has the formula of every part."""
    return recipe(_with_factor(kernel, 1.0)) is not None


def single_scale(
    kernel: Kernel, X: Matrix, Z: Matrix
) -> tuple[Kernel, list[Step], Matrix, Matrix] | None:
    """A kernel, its steps and rows that give the same values, if the loop can compute them.

    It cannot where the parts differ in their scales, or where rescaling would cost the values more
    digits than the loop's own rounding does.
    """
    if not loop_knows(kernel):
        return None
    kernel.check_rows(X)
    kernel.check_rows(Z)
    parts = _measuring_parts(kernel)
    every = [_factors(part) for part in parts]
    if all(own is None for own in every):
        return kernel, recipe(kernel) or [], X, Z
    if (factors := every[0]) is None or any(own is None or (own != factors).any() for own in every):
        return None
    # Rows of `X` that lie much farther out than those of `Z` have the value 0, however they round.
    some = Z if Z.shape[0] else np.zeros((1, len(factors)))
    low, high = dense(some.min(axis=0)).ravel(), dense(some.max(axis=0)).ravel()
    centre = (low / 2 + high / 2) * (not (sparse.issparse(X) or sparse.issparse(Z)))
    centre *= (np.abs(centre) * factors > _OFF_CENTRE) & all(type(p) is not Chi2 for p in parts)
    reach = np.maximum(high - centre, centre - low) * factors
    common = float(factors[np.lexsort((factors, reach))[-1]]) or 1.0
    ratios = factors / common
    exact = np.frexp(ratios)[0] == 0.5
    if reach[~exact].max(initial=0) > EXPANSION_LIMIT:
        return None
    centre[exact] = 0
    kernel, left = _with_factor(kernel, common), _rescaled(X, centre, ratios)
    return kernel, recipe(kernel) or [], left, left if Z is X else _rescaled(Z, centre, ratios)


def _rescaled(X: Matrix, centre: Floats, ratios: Floats) -> Matrix:
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        return sparse.csr_array((X.data * ratios[X.indices], X.indices, X.indptr), X.shape)
    place = device_of(X) or HOST
    with place.active():
        return (X - place.put(centre)) * place.put(ratios)


def _measuring_parts(kernel: Kernel) -> list[Kernel]:
    """Those that read the rows, which a constant does not."""
    match kernel:
        case Scaled(_, part):
            return _measuring_parts(part)
        case Sum(left, right) | Product(left, right):
            return _measuring_parts(left) + _measuring_parts(right)
        case Polynomial(0):
            return []
    return [kernel]


def _factors(part: Kernel) -> Floats | None:
    """What each column is multiplied by, so that a scale of 1 serves all."""
    match part:
        case RBF(tuple(gamma)):
            return np.asarray(np.sqrt(gamma))
        case Laplacian(tuple(gamma)) | Chi2(tuple(gamma)):
            return np.array(gamma, float)
        case Matern(tuple(scales)):
            return np.asarray(np.divide(1, scales))
    return None


def _with_factor(kernel: Kernel, factor: float) -> Kernel:
    """With that one factor in the place of every part's factors."""
    match kernel:
        case Scaled(_, part):
            return replace(kernel, kernel=_with_factor(part, factor))
        case Sum(left, right) | Product(left, right):
            left, right = _with_factor(left, factor), _with_factor(right, factor)
            return replace(kernel, left=left, right=right)
        case RBF(tuple()):
            return replace(kernel, gamma=factor * factor)
        case Laplacian(tuple()) | Chi2(tuple()):
            return replace(kernel, gamma=factor)
        case Matern(tuple()):
            return replace(kernel, length_scale=1 / factor)
    return kernel
