"""The preconditioner `FFᵀ + δI` for each column of a `FoldSystem`, from one low-rank factor.

A fold's `F` is the whole one with its rows scaled, and with `FᵀF = VΛVᵀ` every δ has the inverse

    (I − F V (Λ + δ)⁻¹ Vᵀ Fᵀ) / δ

δ is the column's shift plus the mean of what `F` misses of the diagonal.
"""

from __future__ import annotations

from functools import partial
from operator import attrgetter

import numpy as np
from numpy.typing import DTypeLike

from dualfit.core.arrays import Floats, spans
from dualfit.core.interruptible import run_interruptibly
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.linalg.conjugate_gradients import Preconditioner
from dualfit.models.kernel_ridge.solvers.factor_strip import ROWS_PER_TASK
from dualfit.models.kernel_ridge.solvers.fold_system import FoldSystem
from dualfit.models.kernel_ridge.solvers.nystrom import LowRank
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem, column_sizes
from dualfit.operators.gram.protocol import capabilities

# Costs count multiply-adds. The preconditioner may take this many for each value of K, as much as
# a dozen or two products; and an eigendecomposition takes this many times its rank cubed.
_BUILD_COST, _EIGH_COST = 500, 12
# The largest eigendecomposition takes half a second, during which Ctrl-C is not heard.
_LEAST_RANK, _MOST_RANK, _RANK_STEP = 32, 1216, 32


class FoldNystrom:
    """Raises `TimeoutError` at the time limit."""

    def __init__(
        self,
        system: FoldSystem,
        dtype: DTypeLike,
        workers: Workers,
        rule: StoppingRule,
        budget: int,
    ) -> None:
        self._workers, firsts = workers, np.unique(system.folds, return_index=True)[1]
        rank = _rank(system.whole, len(firsts), np.dtype(dtype).itemsize, budget)
        factor = self._factor = LowRank(system.whole, rank, dtype, workers, rule)
        (F,) = factor.strips.ask(attrgetter("F"))
        scales = system.s[:, firsts] / system.whole.s[:, None]
        self._missed = factor.missed @ scales**2 / np.count_nonzero(scales, axis=0)
        # A fold lacks fewer rows than it has, so their part is taken from the whole.
        parts = list(spans(len(F), ROWS_PER_TASK))
        whole = np.sum(workers.map(lambda span: _square(F[span]), parts), axis=0)

        def decompose(scales: Floats) -> tuple[Floats, Floats]:
            if rule.out_of_time:  # An error in a task would cancel the workers.
                return np.empty(0), np.empty(0)
            lacking = np.flatnonzero(scales < 1)
            roots = np.sqrt(1 - scales[lacking, None] ** 2).astype(dtype)
            values, vectors = run_interruptibly(np.linalg.eigh, whole - _square(F[lacking] * roots))
            return np.maximum(values, 0), vectors

        self._spectra = workers.map(decompose, list(scales.T))
        if rule.out_of_time:
            raise TimeoutError

    def of(self, system: FoldSystem) -> Preconditioner:
        """For any of the columns of the system that it was built from."""
        scales = system.s / system.whole.s[:, None]
        delta = np.maximum(system.shift, self._factor.floor) + self._missed[system.folds]

        def divide(inner: Floats, fold: int) -> None:
            own, (values, V) = system.folds == fold, self._spectra[fold]
            inner[:, own] = V @ (V.T @ inner[:, own] / (values[:, None] + delta[own]))

        def solve(r: Floats) -> Floats:
            sizes = column_sizes(r)
            inner = self._factor.reduced(scales * r / sizes)
            self._workers.map(partial(divide, inner), np.unique(system.folds).tolist())
            explained = np.asfortranarray(self._factor.expanded(inner))
            return np.asarray((r - explained * sizes * scales) / delta)

        return solve


def _square(F: Floats) -> Floats:
    return np.asarray(F.T @ F, np.float64)


def _rank(system: RidgeSystem, folds: int, itemsize: int, budget: int) -> int:
    """The largest whose cost and memory are within bounds."""
    n, gram = len(system.s), system.gram
    ranks = np.arange(_LEAST_RANK, _MOST_RANK + 1, _RANK_STEP)
    cost = (2 * n + _EIGH_COST * folds * ranks) * ranks**2.0
    memory = 2 * n * ranks * itemsize + 16 * (folds + 2) * ranks**2
    rank = ranks[(cost <= _BUILD_COST * n * n) & (memory <= budget)].max(initial=_LEAST_RANK)
    return int(min(rank, n, capabilities(gram).max_rank))
