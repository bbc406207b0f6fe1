"""Where a kernel's hyperparameters start, and the search for the likeliest. It is not convex."""

from __future__ import annotations

import math
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import kernels as theirs

from dualfit.core.arrays import Floats
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.kernels import Kernel, Precomputed
from dualfit.models.base.fitting import random_generator
from dualfit.models.gaussian_process.likelihood import Evaluation, Likelihood

_NAMED = {"matern": theirs.Matern, "rbf": theirs.RBF}
# With more columns, a named kernel has one length scale for all.
_MOST_SCALES = 50


def first_kernel(kernel: Any, X: Floats, Y: Floats, weights: Floats) -> Any:
    """A copy of the parameter `kernel` as an object. A name takes its scales from the data."""
    if kernel is None:
        return theirs.ConstantKernel() * theirs.RBF()
    if isinstance(kernel, theirs.Kernel):
        return clone(kernel)
    if isinstance(kernel, Kernel) and not isinstance(kernel, Precomputed):
        return kernel
    if not (isinstance(kernel, str) and kernel in _NAMED):
        raise ValueError(
            "kernel must be None, 'matern', 'rbf', or a kernel object of scikit-learn's or of "
            f"dualfit.kernels with a formula; got {kernel!r}."
        )
    power = _rounded(np.average(Y * Y, axis=0, weights=weights).mean(keepdims=True))[0]
    X = X - X[0]  # So that a constant column has no spread at all.
    squares = np.average((X - np.average(X, 0, weights)) ** 2, axis=0, weights=weights)
    few = 1 < len(squares) <= _MOST_SCALES
    scales = _rounded(np.sqrt(len(squares) * squares if few else squares.sum(keepdims=True)))
    shape = _NAMED[kernel](scales if few else scales[0], np.outer(scales, (1e-3, 1e3)))
    signal = theirs.ConstantKernel(power, (1e-4 * power, 1e4 * power)) * shape
    return signal + theirs.WhiteKernel(0.1 * power, (1e-6 * power, 10 * power))


def _rounded(sizes: Floats) -> Floats:
    """Reordering or repeating rows changes the last digits, and must not change the start."""
    return np.array([float(f"{size:.3g}") or 1.0 for size in sizes])


def theta_of(kernel: Any) -> Floats:
    """The logarithms of the hyperparameters that are fitted."""
    return np.asarray(getattr(kernel, "theta", ()), np.float64)


class Search:
    """Changes the `theta` of `kernel`."""

    def __init__(
        self, likelihood: Likelihood, kernel: Any, workers: Workers, rule: StoppingRule
    ) -> None:
        self._likelihood, self._kernel, self._workers, self._rule = (
            likelihood,
            kernel,
            workers,
            rule,
        )
        self._theta, self._best = theta_of(kernel), Evaluation(math.nan, 0.0, None)
        self._count = 0

    def run(self, optimizer: Any, restarts: int, random_state: Any) -> Evaluation:
        """Leaves the kernel at the best `theta`. Its value is NaN if there was no time for one."""
        kernel, random = self._kernel, random_generator(random_state)
        if optimizer is None or not len(self._theta):
            with suppress(TimeoutError):
                return self._likelihood.at(kernel, False, self._workers, self._rule)
            return self._best
        bounds = kernel.bounds
        if restarts and not np.isfinite(bounds).all():
            raise ValueError("n_restarts_optimizer needs finite bounds on every hyperparameter.")
        try:
            optima = [self._descend(optimizer, self._theta.copy(), bounds)]
            for _ in range(restarts):
                optima.append(self._descend(optimizer, random.uniform(*bounds.T), bounds))
            theta = optima[int(np.argmin([value for _, value in optima]))][0]
            if math.isnan(self._best.value) or not np.array_equal(theta, self._theta):
                self._best, self._theta = self._evaluated(theta, False), theta
        except TimeoutError:
            _warn("reached its time_limit before the likelihood was at a maximum. Raise time_limit")
        kernel.theta = self._theta
        return self._best

    def _descend(self, optimizer: Any, theta: Floats, bounds: Floats) -> tuple[Floats, float]:
        if callable(optimizer):
            theta, value = optimizer(self._objective, theta, bounds=bounds)
            return np.array(theta, np.float64), value
        worst = -math.inf

        def objective(theta: Floats) -> tuple[float, Floats]:
            """L-BFGS-B would take an infinite value for convergence, but backs off a finite one."""
            nonlocal worst
            value, gradient = self._objective(theta)
            if math.isfinite(value):
                worst = max(worst, value)
            elif math.isfinite(worst):
                value = worst + abs(worst) + 1
            return value, gradient

        result = minimize(objective, theta, method="L-BFGS-B", jac=True, bounds=bounds)
        if not result.success:
            _warn(
                f"stopped its search after {result.nit} iteration(s), perhaps short of a maximum "
                f"of the likelihood ({result.message.strip(': ')}). Scale the data, or raise alpha"
            )
        return result.x, result.fun

    def _objective(self, theta: Floats, eval_gradient: bool = True) -> Any:
        value, gradient, _ = self._evaluated(theta, eval_gradient)
        return (-value, np.zeros(len(theta)) - gradient) if eval_gradient else -value

    def _evaluated(self, theta: Floats, gradient: bool) -> Evaluation:
        self._kernel.theta, self._count = theta, self._count + 1
        found = self._likelihood.at(self._kernel, gradient, self._workers, self._rule)
        if not found.value <= self._best.value:
            self._best, self._theta = found, np.array(theta, np.float64)
        self._rule.show_share(0.0, f"log likelihood {self._best.value:.6g} (trial {self._count})")
        return found


def _warn(text: str) -> None:
    warnings.warn(f"GaussianProcessRegressor {text}.", ConvergenceWarning, stacklevel=4)
