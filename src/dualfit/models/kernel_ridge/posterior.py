"""The variances and covariances of a fitted kernel model's predictions, in bounded memory."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from dualfit.core.arrays import EPS, Floats, Matrix, spans
from dualfit.core.blas_threads import blas_limit
from dualfit.core.devices import Device
from dualfit.core.interruptible import interruptible_product
from dualfit.core.memory import require_matrices
from dualfit.core.workers import Workers, memory_budget
from dualfit.inputs.rows import RegressionData
from dualfit.kernels import Kernel, Linear
from dualfit.models.kernel_ridge.pooled_rows import Pooled
from dualfit.models.kernel_ridge.solvers.inverse import WIDTH, RidgeInverse
from dualfit.models.kernel_ridge.solvers.plan import Planner
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem
from dualfit.models.kernel_ridge.variance import VarianceProblem, Variances
from dualfit.operators.gram.blocked import BlockedGram
from dualfit.operators.gram.fused import fast_gram
from dualfit.operators.gram.protocol import Gram, LinearGram, capabilities

# A solver keeps about so many vectors for each point, in at most this share of the budget, and
# at most these bytes.
_VECTORS, _VECTORS_SHARE, _VECTORS_BYTES = 15, 1 / 2, 900 * 2**20
# More points at once make a pass over the kernel's values no cheaper for each.
_MOST_POINTS = 256
# Points share their steps, so several cost what one target does. But the factor is kept for later
# calls, so even one point is planned for as so many targets.
_POINTS_PER_TARGET, _FEWEST_TARGETS = 4, 32

# Kept beside each model and not in it, so that no copy, pickle or file holds a factor.
_KEPT: WeakKeyDictionary[Any, tuple[Any, Any, Posterior]] = WeakKeyDictionary()


@contextmanager
def kept_posterior(
    model: Any, fit: object, settings: Any, make: Callable[[], Posterior]
) -> Iterator[Posterior]:
    """The last one of `model`, if that was for this very `fit` and equal `settings`.

    It is lent to one thread at a time, and dropped after an error or Ctrl-C.
    """
    settings = (settings, model.n_jobs, model.cache_size)
    its_fit, its_settings, posterior = _KEPT.pop(model, (None, None, None))
    if posterior is None or its_fit is not fit or its_settings != settings:
        del posterior  # There may be no room for two.
        posterior = make()
    yield posterior
    _KEPT[model] = (fit, settings, posterior)


def forget_posterior(model: Any) -> None:
    _KEPT.pop(model, None)


class Posterior:
    """Of a Gaussian process with covariance `kernel`, seen at `X` with noise `alpha/weights`.

    Rows and results are on the host, also where a `device` makes the products.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        weights: Floats,
        alpha: float,
        fit_intercept: bool,
        n_jobs: int | None,
        cache_size: float | None,
        device: Device | None = None,
    ) -> None:
        pooled = Pooled(RegressionData(X, np.zeros(len(weights)), weights))
        self._kernel, self._X, self._weights = kernel, X[pooled.rows], pooled.weights
        # A user's function may not be safe to call from two threads.
        self._workers = Workers(1 if kernel.is_psd is None else n_jobs, device)
        self._rows, self._gram = np.arange(len(pooled.rows)), self._between(self._X, self._X)
        # More noise gives a larger variance, so without any only the upper end is proved.
        self._has_lower_end = alpha > 0
        self._alpha = alpha or EPS * (float((self._weights * self._gram.diagonal).min()) or 1.0)
        self._system = RidgeSystem.of(
            self._gram, self._rows, self._weights, self._alpha, fit_intercept
        )
        self._budget, self._points = memory_budget(cache_size), 0
        budget = min(self._budget, device.budget) if device else self._budget
        room = min(_VECTORS_SHARE * budget, _VECTORS_BYTES) / (8 * _VECTORS * len(self._rows))
        self._at_once = max(min(int(room), _MOST_POINTS), 1)
        self._inverse: RidgeInverse | None = None

    def variance_bounds(self, X: Matrix) -> tuple[Floats, Floats]:
        """The lower and upper ends for each row."""
        lower, upper = np.empty(X.shape[0]), np.empty(X.shape[0])
        for span, found in self._solved(X):
            lower[span], upper[span] = found.lower, found.upper
            del found
        return lower * self._has_lower_end, upper

    def covariance(self, X: Matrix) -> Floats:
        """That of the errors of the predictors `z`, whose diagonal is the brackets' upper end.

        It exceeds the exact one by a positive semidefinite matrix, of at most their widths.
        """
        count, cure = X.shape[0], "Use fewer rows, or return_std."
        require_matrices(3, (count, count + len(self._rows)), "The covariance", cure)
        left, right = np.empty((2, count, len(self._rows)))
        variances, every = np.empty(count), np.arange(count)
        for span, found in self._solved(X):
            left[span], right[span], variances[span] = found.left.T, found.right.T, found.upper
        with self._workers:
            covariance = self._between(X, X).block(every, every)
            covariance = covariance - interruptible_product(left, right.T)
        covariance = (covariance + covariance.T) / 2
        covariance[every, every] = variances
        return np.asarray(covariance)

    def _between(self, X: Matrix, Z: Matrix) -> Gram:
        if self._workers.device:
            return fast_gram(self._kernel, X, Z, self._workers)
        if type(self._kernel) is Linear:
            return LinearGram(self._kernel, X, Z)
        return BlockedGram(fast_gram(self._kernel, X, Z, self._workers), self._workers)

    def _solved(self, X: Matrix) -> Iterator[tuple[slice, Variances]]:
        X, narrow = sparse.csr_array(X) if sparse.issparse(X) else X, True
        inverse, batches = self._planned(X.shape[0]), math.ceil(X.shape[0] / self._at_once)
        for span in spans(X.shape[0], math.ceil(X.shape[0] / batches)):
            with self._workers, blas_limit(1):
                problem = self._problem(X[span])
                try:
                    found, finished = inverse.variances(problem)
                except np.linalg.LinAlgError:
                    raise ValueError(
                        "There is no variance, because the kernel is not positive semidefinite."
                    ) from None
            narrow &= finished
            yield span, found
            del problem, found  # The next points need the memory.
        if not narrow:
            warnings.warn(
                f"Some variances are not known to within {WIDTH:.0%}, so their errors are "
                "overstated; std_bounds says by how much. Raise alpha or cache_size.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _planned(self, count: int) -> RidgeInverse:
        """Anew once several times as many points have come as were planned for."""
        self._points += count
        targets, last = max(self._points // _POINTS_PER_TARGET, _FEWEST_TARGETS), self._inverse
        if not last or (targets > 4 * last.columns and not last.is_factor):
            vectors = 8 * _VECTORS * len(self._rows) * self._at_once
            single = capabilities(self._gram).in_float32()
            planner = Planner(self._workers, max(self._budget - vectors, 0), single)
            self._inverse = RidgeInverse(self._system, planner, targets)
        assert self._inverse
        return self._inverse

    def _problem(self, X: Matrix) -> VarianceProblem:
        between, prior = self._between(X, self._X), self._kernel.diagonal(X)
        k = np.ascontiguousarray(between.block(np.arange(X.shape[0]), self._rows).T)
        if not (np.isfinite(prior).all() and np.isfinite(k).all()):
            raise ValueError("The kernel overflows at a row of X, so it has no variance.")
        rounding = max(capabilities(gram).rounding_bound for gram in (between, self._gram))
        constrained = self._system.constrained
        return VarianceProblem(
            self._gram, self._rows, self._weights, self._alpha, constrained, k, prior, rounding
        )
