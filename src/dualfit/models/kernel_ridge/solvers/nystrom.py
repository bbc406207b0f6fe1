"""A preconditioner `FFᵀ + D ≈ A + shift·I`, with `F` from randomly pivoted Cholesky.

Díaz, Epperly, Frangella, Tropp and Webber, "Robust, randomized preconditioning for kernel ridge
regression" (2023). Here the diagonal `D` holds what `F` misses of `A`'s, besides the shift: that
costs a few iterations on even data, and makes up for weights of very different sizes.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import cast

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from dualfit.core.arrays import Floats
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.linalg.tiled_cholesky import TiledCholesky
from dualfit.models.kernel_ridge.solvers.factor_strip import PIVOTS, Strip
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem, column_sizes
from dualfit.operators.gram.protocol import Gram
from dualfit.operators.gram.shards import Shards

# Reading a value of `F` from memory takes as long as this many terms of the fused loop.
_VALUE_COST = 100
# A pivot below this many roundings of its diagonal entry is noise.
_SMALLEST_PIVOT = 256
# Under a time limit `F` stops growing after this share of it, to leave some for iterating.
_TIME_SHARE = 0.3


class LowRank:
    """`FFᵀ ≈ A`, with `rank` columns of `dtype` or fewer. `missed` is the rest of the diagonal.

    With `sharded`, the rows of `F` lie on the workers of a cluster, if the system's `Gram` has one.
    With `whole`, `F` goes on growing after the shift has come to hide the rest.
    """

    def __init__(
        self,
        system: RidgeSystem,
        rank: int,
        dtype: DTypeLike,
        workers: Workers,
        rule: StoppingRule,
        sharded: bool = False,
        whole: bool = False,
    ) -> None:
        self._system, self._dtype, self._eps = system, dtype, float(np.finfo(dtype).eps)
        # The strips are handed a `Gram` where they lie, so this one need not travel.
        make = partial(Strip, replace(system, gram=cast(Gram, None)), rank, dtype, workers)
        self.missed, self.rank = system.diagonal, 0
        with system.device.select():
            self.strips = Shards(system.gram, sharded * len(system.s) * rank * _VALUE_COST, make)
            self._factor(rank, 0.0 if whole else system.shift, rule.with_time_share(_TIME_SHARE))
        # Woodbury's formula cancels if D is below the rounding of the largest eigenvalue.
        self.floor = max(system.shift, self._eps * float(system.diagonal.sum()), system.rounding)

    def reduced(self, r: Floats) -> Floats:
        """`Fᵀr`, for columns in the range of `dtype`."""
        return np.asarray(sum(self.strips.ask(Strip.reduced, r.astype(self._dtype))))

    def expanded(self, weights: Floats) -> Floats:
        """`F @ weights`"""
        return np.vstack(self.strips.ask(Strip.expanded, weights.astype(self._dtype)))

    def _factor(self, most: int, enough: float, rule: StoppingRule) -> None:
        system, device, random = self._system, self._system.device, np.random.default_rng(0)
        while self.rank < most and self.missed.sum() > enough and not rule.out_of_time:
            chances = self.missed / self.missed.sum()
            size = min(PIVOTS, most - self.rank)
            drawn = np.unique(random.choice(len(chances), size, p=chances))
            known = np.vstack(self.strips.ask(Strip.rows, drawn))
            lengths = np.sqrt(system.diagonal[drawn])
            there = device.put(drawn)
            corner = (device.get(system.tile(there, there)) - known @ known.T) / np.outer(
                lengths, lengths
            )
            if corner.diagonal().max() <= _SMALLEST_PIVOT * self._eps:
                break
            U, order, count, _ = lapack.dpstrf(corner, _SMALLEST_PIVOT * self._eps)
            kept = order[:count] - 1
            inverse = lapack.dtrtri(np.triu(U[:count, :count]))[0] / lengths[kept, None]
            inverse = inverse.astype(self._dtype)
            self.strips.advance(Strip.extended, drawn[kept], known[kept], inverse)
            self.missed = device.get(np.concatenate(self.strips.ask(attrgetter("missed"))))
            self.rank += count


class Nystrom:
    """`F` lies on the system's device, and the factor of `I + FᵀD⁻¹F` on the host.

    Raises as `TiledCholesky` does.
    """

    def __init__(
        self,
        system: RidgeSystem,
        rank: int,
        dtype: DTypeLike,
        workers: Workers,
        rule: StoppingRule,
        whole: bool = False,
    ) -> None:
        factor = self._factor = LowRank(
            system, rank, dtype, workers, rule, sharded=True, whole=whole
        )
        with system.device.select():
            self._scales = system.device.put((factor.floor + factor.missed)[:, None] ** -0.5)
            factor.strips.advance(Strip.scaled, self._scales)

        def square(i: slice, j: slice) -> Floats:
            return np.asarray(sum(factor.strips.ask(Strip.square, i, j)))

        self._core = TiledCholesky(factor.rank, square, 1.0, workers, rule)

    def solve(self, r: Floats) -> Floats:
        r = r * self._scales
        sizes = column_sizes(r)
        explained = self._factor.expanded(self._core.solve(self._factor.reduced(r / sizes)))
        r -= explained * sizes
        r *= self._scales
        return r  # type: ignore[no-any-return]
