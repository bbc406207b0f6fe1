"""Solves kernel ridge problems on one set of rows and one kernel, for any penalties."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Matrix, spans
from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import Certificate
from dualfit.core.interruptible import interruptible_product
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.kernels import Kernel, Linear, Precomputed
from dualfit.kernels.algebra import calls_user
from dualfit.linalg.tiled_cholesky import factor_bytes
from dualfit.models.kernel_ridge.pooled_rows import Pooled
from dualfit.models.kernel_ridge.solvers.dispatch import solve
from dualfit.models.kernel_ridge.solvers.plan import Planner
from dualfit.operators.dask.cluster import Cluster
from dualfit.operators.gram.cluster import on_cluster
from dualfit.operators.gram.fused import fast_gram, stored_gram
from dualfit.operators.gram.protocol import (
    Gram,
    LinearGram,
    capabilities,
    is_convex,
    require_in_range,
)

# From this many targets, a matrix product with stored values beats the fused loop.
_MANY_TARGETS = 32
# Up to this many rows a factor is made anyway, which reads every value.
_STORED_ROWS = 3000
# Multiply-adds for one value, from which computing it twice costs more than storing it.
_DEAR_VALUE = 1000
_STRIP = 64


class Trained(NamedTuple):
    """In the units of `y`."""

    dual_coef: Floats
    intercepts: Floats
    certificate: Certificate
    steps: int


def ridge_gram(kernel: Kernel, X: Matrix, workers: Workers) -> Gram:
    """The `Gram` with the fastest products, once `X` is known to suit the kernel."""
    kernel.check_rows(X)
    linear = type(kernel) is Linear and not workers.device
    if linear:
        X = UsedColumns.of(X).narrowed(X)
    gram = LinearGram(kernel, X) if linear else fast_gram(kernel, X, X, workers)
    require_in_range(gram)
    return on_cluster(gram, kernel, X, Cluster.chosen())


def _pays_to_store(gram: Gram, X: Matrix, targets: int) -> bool:
    """For a kernel that has fast products of its own."""
    able, (n, width) = capabilities(gram), X.shape
    if type(gram) is LinearGram:
        return not sparse.issparse(X) and n <= min(_STORED_ROWS, width) and width >= _DEAR_VALUE
    dear = able.cost >= _DEAR_VALUE or targets >= _MANY_TARGETS
    return able.has_loop and dear and n <= _STORED_ROWS


def _symmetric_matrix(gram: Gram, X: Matrix) -> Floats:
    """From little more than one triangle's work."""
    if type(gram) is LinearGram:
        return np.asarray(interruptible_product(X, X.T))
    rows = np.arange(X.shape[0])
    K = np.empty((len(rows), len(rows)))
    for span in spans(len(rows), _STRIP):
        K[span, : span.stop] = strip = gram.block(rows[span], rows[: span.stop])
        K[: span.start, span] = strip[:, : span.start].T
    return K


class RidgeTrainer:
    def __init__(
        self, kernel: Kernel, X: Matrix, pooled: Pooled, workers: Workers, budget: int
    ) -> None:
        self._pooled = pooled
        gram, n = ridge_gram(kernel, X, workers), X.shape[0]
        slow = capabilities(gram).worth_storing and not isinstance(kernel, Precomputed)
        stored = slow or _pays_to_store(gram, X, len(pooled.units))
        if stored and 8 * n * n + factor_bytes(n) <= budget:
            if slow:  # Outside the fused loop a value is dear, so each is computed once.
                gram = stored_gram(gram.block(np.arange(n), np.arange(n)), gram)
            else:
                gram = stored_gram(_symmetric_matrix(gram, X), gram, workers)
            budget -= 8 * n * n
        elif calls_user(kernel):
            workers = Workers(1)
        self._gram = gram
        self._convex = is_convex(kernel, gram, pooled.rows, pooled.rows[:0], everywhere=True)
        gram_float32 = capabilities(gram).in_float32()
        self._planner = Planner(workers, budget, gram_float32)

    def train(
        self,
        alphas: list[float],
        fit_intercept: bool,
        rule: StoppingRule,
        start: Floats | None = None,
    ) -> Trained:
        """`alphas` has a penalty for each target, and `start` is an earlier `dual_coef`."""
        pooled, count = self._pooled, len(alphas)
        groups = pooled.groups(self._gram, alphas, fit_intercept, rule.tol)
        a = (
            np.empty((len(pooled.rows), count), order="F")
            if start is None
            else pooled.gather(start)
        )
        b, table = np.empty(count), np.empty((len(BoundsTable._fields), count))
        ended, steps = np.empty(count, object), 0
        for done, (own, problems) in enumerate(groups):
            share = rule.with_time_share(1 / (len(groups) - done))
            first = None if start is None else a[:, own]
            models, ended[own], taken = solve(problems, self._planner, share, self._convex, first)
            a[:, own], b[own], _, table[:, own] = models
            steps = max(steps, taken)
        dual_coef = pooled.scatter(a, self._gram, alphas)
        if not np.array_equal(kept := pooled.gather(dual_coef), a):
            # Sharing among equal rows has rounded the model, and the certificate is the model's.
            values = groups[0][1].values(kept)
            for own, problems in groups:
                table[:, own] = problems.evaluated(kept[:, own], values[:, own], b[own]).bounds
        certificate = BoundsTable(*table).certificate(rule.tol, ended.tolist(), pooled.units)
        return Trained(dual_coef, pooled.units * b, certificate, steps)
