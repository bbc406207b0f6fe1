"""A preconditioner `FFᵀ + D ≈ A + shift·I`, with `F` from randomly pivoted Cholesky.

Díaz, Epperly, Frangella, Tropp and Webber, "Robust, randomized preconditioning for kernel ridge
regression" (2023). Here the diagonal `D` holds what `F` misses of `A`'s, besides the shift: that
costs a few iterations on even data, and makes up for weights of very different sizes.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from dualfit.arrays import Floats, Indices, spans
from dualfit.compute.workers import Workers
from dualfit.solvers.ridge_system import RidgeSystem, column_sizes
from dualfit.solvers.tiled_cholesky import TiledCholesky
from dualfit.stopping import StoppingRule

# Pivots drawn at once: enough for fast matrix products, and few enough to adapt.
_PIVOTS = 128
_ROWS_PER_TASK = 1024
# A pivot below this many roundings of its diagonal entry is noise.
_SMALLEST_PIVOT = 256
# Under a time limit `F` stops growing after this share of it, to leave some for iterating.
_TIME_SHARE = 0.3


class LowRank:
    """`FFᵀ ≈ A`, with at most `rank` columns of `dtype`. `missed` is the rest of the diagonal."""

    def __init__(
        self, system: RidgeSystem, rank: int, dtype: DTypeLike, workers: Workers, rule: StoppingRule
    ) -> None:
        self._system, self._workers = system, workers
        self.spans = list(spans(len(system.s), _ROWS_PER_TASK))
        self.F: Floats = np.empty((len(system.s), rank), dtype)
        self.missed, self._eps = system.diagonal.copy(), float(np.finfo(dtype).eps)
        self.F = self.F[:, : self._factor(rule.with_time_share(_TIME_SHARE))]
        # Woodbury's formula cancels if D is below the rounding of the largest eigenvalue.
        self.floor = max(system.shift, self._eps * float(system.diagonal.sum()), system.rounding)

    def reduced(self, r: Floats) -> Floats:
        """`Fᵀr`, for columns in the range of `dtype`."""
        short = r.astype(self.F.dtype)
        parts = self._workers.map(lambda span: self.F[span].T @ short[span], self.spans)
        return np.asarray(np.sum(parts, axis=0, dtype=np.float64))

    def expanded(self, weights: Floats) -> Floats:
        """`F @ weights`"""
        short = weights.astype(self.F.dtype)
        return np.vstack(self._workers.map(lambda span: self.F[span] @ short, self.spans))

    def _factor(self, rule: StoppingRule) -> int:
        """Fill `F`, and return how many columns it took."""
        system, F, used = self._system, self.F, 0
        random = np.random.default_rng(0)
        while used < F.shape[1] and self.missed.sum() > system.shift and not rule.out_of_time:
            chances = self.missed / self.missed.sum()
            drawn = np.unique(random.choice(len(F), min(_PIVOTS, F.shape[1] - used), p=chances))
            known, lengths = F[drawn, :used], np.sqrt(system.diagonal[drawn])
            corner = (system.tile(drawn, drawn) - known @ known.T) / np.outer(lengths, lengths)
            if corner.diagonal().max() <= _SMALLEST_PIVOT * self._eps:
                break
            U, order, count, _ = lapack.dpstrf(corner, _SMALLEST_PIVOT * self._eps)
            kept = order[:count] - 1
            inverse = lapack.dtrtri(np.triu(U[:count, :count]))[0] / lengths[kept, None]
            extend = partial(self._extend, drawn[kept], known[kept], inverse.astype(F.dtype))
            self._workers.map(extend, self.spans)
            used += count
        return used

    def _extend(self, pivots: Indices, known: Floats, inverse: Floats, span: slice) -> None:
        F, used = self.F[span], known.shape[1]
        new = (self._system.tile(span, pivots) - F[:, :used] @ known.T) @ inverse
        F[:, used : used + len(pivots)] = new
        self.missed[span] = np.maximum(self.missed[span] - np.einsum("ij,ij->i", new, new), 0)


class Nystrom:
    """Raises as `TiledCholesky` does."""

    def __init__(
        self, system: RidgeSystem, rank: int, dtype: DTypeLike, workers: Workers, rule: StoppingRule
    ) -> None:
        factor = self._factor = LowRank(system, rank, dtype, workers, rule)
        F, self._scales = factor.F, (factor.floor + factor.missed)[:, None] ** -0.5
        F *= self._scales.astype(dtype)
        self._core = TiledCholesky(F.shape[1], lambda i, j: F[:, i].T @ F[:, j], 1.0, workers, rule)

    def solve(self, r: Floats) -> Floats:
        r = r * self._scales
        sizes = column_sizes(r)
        explained = self._factor.expanded(self._core.solve(self._factor.reduced(r / sizes)))
        return np.asarray((r - explained * sizes) * self._scales)
