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

from dualfit.core.arrays import Floats, Indices, spans
from dualfit.core.devices import HOST
from dualfit.core.interruptible import run_interruptibly
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.linalg.conjugate_gradients import Preconditioner
from dualfit.models.kernel_ridge.solvers.factor_strip import task_rows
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
        budget = budget if system.device is HOST else min(budget, system.device.budget)
        rank = _rank(system.whole, len(firsts), np.dtype(dtype).itemsize, budget)
        factor = self._factor = LowRank(system.whole, rank, dtype, workers, rule)
        device = system.device

        def square(rows: Indices | slice, roots: Floats | None = None) -> Floats:
            with device.active():
                part = F[rows] if isinstance(rows, slice) else F[device.put(rows)]
                part = part if roots is None else part * device.put(roots)
                return np.asarray(device.get(part.T @ part), np.float64)

        with device.active():
            (F,) = factor.strips.ask(attrgetter("F"))
            scales = device.get(system.s[:, device.put(firsts)] / system.whole.s[:, None])
        self._missed = factor.missed @ scales**2 / np.count_nonzero(scales, axis=0)
        # A fold lacks fewer rows than it has, so their part is taken from the whole.
        whole = np.sum(workers.map(square, list(spans(len(F), task_rows(device, rank)))), axis=0)

        def decompose(scales: Floats) -> tuple[Floats, Floats]:
            if rule.out_of_time:  # An error in a task would cancel the workers.
                return np.empty(0), np.empty(0)
            lacking = np.flatnonzero(scales < 1)
            roots = np.sqrt(1 - scales[lacking, None] ** 2).astype(dtype)
            values, vectors = run_interruptibly(np.linalg.eigh, whole - square(lacking, roots))
            return np.maximum(values, 0), vectors

        self._spectra = workers.map(decompose, list(scales.T))
        if rule.out_of_time:
            raise TimeoutError

    def of(self, system: FoldSystem) -> Preconditioner:
        """For any of the columns of the system that it was built from."""
        device, scales = system.device, system.s / system.whole.s[:, None]
        delta = np.maximum(device.get(system.shift), self._factor.floor)
        delta += self._missed[system.folds]

        def divide(inner: Floats, fold: int) -> None:
            own, (values, V) = system.folds == fold, self._spectra[fold]
            inner[:, own] = V @ (V.T @ inner[:, own] / (values[:, None] + delta[own]))

        def solve(r: Floats) -> Floats:
            sizes = column_sizes(r)
            inner = self._factor.reduced(scales * r / sizes)
            self._workers.map(partial(divide, inner), np.unique(system.folds).tolist())
            explained = self._factor.expanded(inner).copy(order="F")
            solved: Floats = (r - explained * sizes * scales) / device.put(delta)
            return solved

        return solve


def _rank(system: RidgeSystem, folds: int, itemsize: int, budget: int) -> int:
    """The largest whose cost and memory are within bounds."""
    n, gram = len(system.s), system.gram
    ranks = np.arange(_LEAST_RANK, _MOST_RANK + 1, _RANK_STEP)
    cost = (2 * n + _EIGH_COST * folds * ranks) * ranks**2.0
    memory = 2 * n * ranks * itemsize + 16 * (folds + 2) * ranks**2
    rank = ranks[(cost <= _BUILD_COST * n * n) & (memory <= budget)].max(initial=_LEAST_RANK)
    return int(min(rank, n, capabilities(gram).max_rank))
