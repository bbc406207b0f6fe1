"""Which ways to try on a `RidgeSystem`, from the cheapest that may do to the surest that fits.

Each is a preconditioner for conjugate gradients; with a whole factor, one step solves the system.
A method may iterate for as long as the next would take to build, so a wrong guess about the
spectrum costs a small multiple of the right one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from dualfit.core.arrays import EPS, SINGLE_EPS
from dualfit.core.devices import HOST
from dualfit.core.interruptible import run_interruptibly
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.linalg.cholesky import with_least_shift
from dualfit.linalg.conjugate_gradients import Preconditioner
from dualfit.linalg.tiled_cholesky import TiledCholesky, factor_bytes
from dualfit.models.kernel_ridge.solvers.nystrom import Nystrom
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem
from dualfit.operators.gram.protocol import Gram, capabilities

# Up to here a factor takes a fraction of a second, and it gives every digit.
_SMALL = 3000
# Whatever the budget: a matrix of this side, or a preconditioner of this rank.
_TINY, _LEAST_RANK = 256, 16
# Costs count multiply-adds at the speed of a matrix product. This is one target's, per value of K.
_TARGET_COST = 8
# A typical solve takes this many products, and its first preconditioner may cost this many.
_TYPICAL_PRODUCTS, _FIRST_BUILD = 40, 10
_RANK_GROWTH = 3
# A whole factor is made on the host, which is taken to be so many times slower than a GPU.
_HOST_SLOWDOWN = 20
# With more rows than this for each unit of rank, a low-rank factor costs less than a whole one.
_ROWS_PER_RANK = 5
# A shift this far above rounding leaves a factor's solution six digits at the very least.
_CLEAR_SHIFT = 1e6
# Iterations without progress that end a method. A rough preconditioner has long plateaus.
_FACTOR_PATIENCE, PATIENCE = 5, 200


class Method(NamedTuple):
    """`system` makes the products, which can shrink a residual by `reach` before they drift.

    If `direct`, the preconditioner is the inverse itself, and needs no products."""

    system: RidgeSystem
    build: Callable[[StoppingRule], Preconditioner]
    reach: float
    patience: int
    iterations: float = math.inf
    direct: bool = False

    @property
    def is_factor(self) -> bool:
        """Whether the preconditioner is the inverse but for rounding."""
        return self.patience == _FACTOR_PATIENCE


@dataclass(frozen=True)
class Planner:
    """What one fit may use: threads, `budget` bytes, and perhaps its `Gram` in float32."""

    workers: Workers
    budget: int
    gram_float32: Gram | None = None

    def definite(self, system: RidgeSystem, targets: int) -> Iterator[Method]:
        """Building raises `LinAlgError` if the kernel proves indefinite."""
        n = len(system.s)
        factor = Method(system, partial(self._cholesky, system), EPS, _FACTOR_PATIENCE)
        factor = factor._replace(direct=system.shift > _CLEAR_SHIFT * system.rounding)
        fits, factor_cost = n <= _TINY or factor_bytes(n) <= self.budget, n**3 / 6
        product_cost = _product_cost(system, targets)
        single = self.gram_float32 and system.suits_float32
        slowdown = 1 if capabilities(system.gram).device is HOST else _HOST_SLOWDOWN
        if fits and (n <= _SMALL or slowdown * factor_cost < _TYPICAL_PRODUCTS * product_cost):
            yield from self._low_rank(system) if factor.direct else ()
            yield factor
            return
        itemsize = 4 if single else 8
        fitting = partial(self._fitting_rank, system, itemsize)
        ranks = [fitting(math.sqrt(_FIRST_BUILD * product_cost / n))]
        while (rank := fitting(_RANK_GROWTH * ranks[-1])) > 1.5 * ranks[-1]:
            if fits and n * rank**2 > factor_cost / 2:
                break
            ranks.append(rank)
        next_costs: list[float] = [n * rank**2 for rank in ranks[1:]]
        next_costs.append(factor_cost * 8 / itemsize if fits else math.inf)
        for rank, cost in zip(ranks, next_costs, strict=True):
            method = self._nystrom(system, rank, self.gram_float32 if single else None)
            yield method._replace(iterations=cost / (product_cost + n * rank * _TARGET_COST))
        if fits:
            yield factor
        elif single:
            yield self._nystrom(system, self._fitting_rank(system, 8, ranks[-1]), None)

    def indefinite(self, system: RidgeSystem) -> Iterator[Method]:
        n = len(system.s)
        if n <= _TINY or (n <= _SMALL and 16 * n * n <= self.budget):
            yield Method(system, lambda _: _lu(system), EPS, _FACTOR_PATIENCE)
        yield Method(system, lambda _: np.copy, EPS, PATIENCE)

    def _low_rank(self, system: RidgeSystem) -> Iterator[Method]:
        """With the whole rank of `K`, the preconditioner is the inverse."""
        n, rank = len(system.s), capabilities(system.gram).max_rank
        if n > max(_TINY, _ROWS_PER_RANK * rank):

            def build(rule: StoppingRule) -> Preconditioner:
                return Nystrom(system, int(rank), np.float64, self.workers, rule, whole=True).solve

            yield Method(system, build, EPS, _FACTOR_PATIENCE, iterations=0, direct=True)

    def _fitting_rank(self, system: RidgeSystem, itemsize: int, wanted: float) -> int:
        """The root of `n·rank·itemsize + 4·rank² = budget`, if that is less than `wanted`."""
        n = len(system.s)
        wanted = min(wanted, capabilities(system.gram).max_rank)
        half, device = n * itemsize / 8, capabilities(system.gram).device
        budget = self.budget if device is HOST else device.budget
        most = min(math.sqrt(half * half + budget / 4) - half, math.sqrt(self.budget / 4))
        return min(max(int(min(wanted, most)), _LEAST_RANK), n)

    def _nystrom(self, system: RidgeSystem, rank: int, gram_float32: Gram | None) -> Method:
        system = replace(system, gram=gram_float32 or system.gram).beside_gram()
        dtype, eps = (np.float32, SINGLE_EPS) if gram_float32 else (np.float64, EPS)

        def build(rule: StoppingRule) -> Preconditioner:
            return Nystrom(system, rank, dtype, self.workers, rule).solve

        return Method(system, build, 16 * eps, PATIENCE)

    def _cholesky(self, system: RidgeSystem, rule: StoppingRule) -> Preconditioner:
        """Where rounding spoils the factor, that of a larger shift still preconditions."""
        factor = with_least_shift(
            lambda shift: TiledCholesky(len(system.s), system.tile, shift, self.workers, rule),
            np.maximum(system.shift, (0.0, 4 * system.rounding, system.single_rounding)),
        )
        if factor is None:
            raise np.linalg.LinAlgError
        return factor


def _product_cost(system: RidgeSystem, targets: int) -> float:
    n, gram = len(system.s), capabilities(system.gram)
    if math.isfinite(gram.max_rank):
        # Its products are cheap, but a preconditioner pays only once it has the rank of X.
        return n * n / 2 * _TARGET_COST
    return n * n / 2 * (gram.cost + min(_TARGET_COST * targets, gram.cost + 2 * targets))


def _lu(system: RidgeSystem) -> Preconditioner:
    A = system.tile(slice(None), slice(None))
    A[np.diag_indices(len(A))] += system.shift
    factor, pivots, _ = run_interruptibly(lapack.dgetrf, A, overwrite_a=True)
    return lambda r: np.asarray(lapack.dgetrs(factor, pivots, r)[0])
