"""Solves kernel ridge problems on one set of rows and one kernel, for any penalties."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.solution import Solution
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.kernels import Custom, Kernel, Linear, Precomputed
from dualfit.linalg.tiled_cholesky import factor_bytes
from dualfit.models.kernel_ridge.pooled_rows import Pooled
from dualfit.models.kernel_ridge.solvers.dispatch import KernelRidgePoint, solve
from dualfit.models.kernel_ridge.solvers.plan import Planner
from dualfit.operators.dask.cluster import Cluster
from dualfit.operators.gram.cluster import on_cluster
from dualfit.operators.gram.fused import fast_gram
from dualfit.operators.gram.protocol import (
    Gram,
    LinearGram,
    PlainGram,
    capabilities,
    is_convex,
    require_in_range,
)


def ridge_gram(kernel: Kernel, X: Matrix, workers: Workers) -> Gram:
    """The `Gram` with the fastest products, once `X` is known to suit the kernel."""
    kernel.check_rows(X)
    linear = type(kernel) is Linear and not workers.device
    gram = LinearGram(kernel, X) if linear else fast_gram(kernel, X, X, workers)
    require_in_range(gram)
    return on_cluster(gram, kernel, X, Cluster.chosen())


class RidgeTrainer:
    def __init__(
        self, kernel: Kernel, X: Matrix, pooled: Pooled, workers: Workers, budget: int
    ) -> None:
        self._pooled = pooled
        gram, n = ridge_gram(kernel, X, workers), X.shape[0]
        slow = capabilities(gram).worth_storing and not isinstance(kernel, Precomputed)
        if slow and 8 * n * n + factor_bytes(n) <= budget:
            # Outside the fused loop a value is dear, so each is computed once.
            gram = PlainGram(Precomputed(), gram.block(np.arange(n), np.arange(n)))
            budget -= 8 * n * n
        elif isinstance(kernel, Custom):
            workers = Workers(1)  # A user's function may not be safe to call from two threads.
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
    ) -> tuple[Floats, list[Solution[KernelRidgePoint]]]:
        """`dual_coef`, and the solutions of the pooled problems.

        `alphas` has a penalty for each target, and `start` is an earlier `dual_coef`.
        """
        pooled = self._pooled
        problems = pooled.problems(self._gram, alphas, fit_intercept)
        ends: dict[int, Solution[KernelRidgePoint]] = {}
        distinct = sorted(set(alphas))
        for done, alpha in enumerate(distinct):
            targets = [t for t, own in enumerate(alphas) if own == alpha]
            share = rule.with_time_share(1 / (len(distinct) - done))
            a = None if start is None else pooled.gather(start)[:, targets]
            found = solve([problems[t] for t in targets], self._planner, share, self._convex, a)
            ends.update(zip(targets, found, strict=True))
        fits = [ends[t] for t in range(len(alphas))]
        a = np.column_stack([fit.point.a for fit in fits])
        dual_coef = pooled.scatter(a, self._gram, alphas)
        if not np.array_equal(kept := pooled.gather(dual_coef), a):
            # Sharing among equal rows has rounded the model, and the certificate is the model's.
            for t, values in enumerate(problems[0].values(kept).T):
                point = KernelRidgePoint(kept[:, t], fits[t].point.b, values)
                fits[t] = replace(fits[t], point=point, bounds=problems[t].bounds(*point))
        return dual_coef, fits
