"""`GaussianProcessRegressor`"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from dualfit.core.arrays import Floats, spans
from dualfit.core.blas_threads import blas_limit
from dualfit.core.certificate import Status
from dualfit.core.devices import Device, chosen_device, device_of, within_cache_size
from dualfit.core.interruptible import run_interruptibly
from dualfit.core.memory import require_matrices
from dualfit.core.parameters import keep_parameters, require_flag, require_integer, require_option
from dualfit.core.spec import public
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers, memory_budget
from dualfit.kernels.rkhs import expansion
from dualfit.linalg.lapack import cholesky
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.intervals import normal_quantile
from dualfit.models.base.mixins import KernelEstimator, Regressor
from dualfit.models.gaussian_process.covariance import Term, covariance
from dualfit.models.gaussian_process.hyperparameters import Search, first_kernel, theta_of
from dualfit.models.gaussian_process.likelihood import Likelihood
from dualfit.models.gaussian_process.problem import (
    Observations,
    is_numeric,
    not_definite,
    process_data,
    process_rows,
    row_alphas,
    target_units,
)
from dualfit.models.kernel_ridge.pooled_rows import Pooled
from dualfit.models.kernel_ridge.posterior import Posterior, forget_posterior, kept_posterior
from dualfit.models.kernel_ridge.trainer import RidgeTrainer
from dualfit.operators.gpu.gram import require_known

# The share of `time_limit` that the search for hyperparameters may take.
_SEARCH_SHARE = 0.8
_IF_STALLED = "Raise alpha, or add a WhiteKernel."


@public()
@documented()
class GaussianProcessRegressor(Regressor, KernelEstimator):
    """Regression with error bars, whose kernel and noise are chosen by their likelihood.

    The mean is certified and each variance is bracketed, at the hyperparameters that were chosen.
    Choosing them is not convex: the search ends at a local maximum.

    Parameters
    ----------
    kernel : kernel object, {"matern", "rbf"} or None, default=None
        One of `sklearn.gaussian_process.kernels`, whose hyperparameters are fitted, or of
        `dualfit.kernels`, which is used as it is. A name is that kernel with a length scale for
        each column, times an amplitude, plus white noise, all started from the data. `None` is
        `ConstantKernel() * RBF()`.
    alpha : float or array-like of shape (n_samples,), default=1e-10
        The variance of the noise that is known, for all rows or for each.
    optimizer : "fmin_l_bfgs_b", callable or None, default="fmin_l_bfgs_b"
        `None` keeps the hyperparameters. A callable is `optimizer(objective, theta, bounds)`, and
        returns the best `theta` and its value.
    n_restarts_optimizer : int, default=0
        Further searches, from random points within the bounds.
    normalize_y : bool, default=False
        Fit each target less its mean and divided by its standard deviation.
    copy_X_train : bool, default=True
        Keep a copy of the training data, and not the caller's arrays.
    n_targets : int, default=None
        The number of targets to predict before a fit.
    random_state : int or RandomState, default=None
        For the restarts. `None` gives the same ones on every run.
    block_size : int, default=None
        The likelihood is exact up to so many distinct rows. More are cut into blocks of neighbours
        of at most this size, which it takes as independent. By default it is exact up to 10,000
        rows, if `cache_size` allows, and has blocks of 2,000 beyond. It changes the choice of
        hyperparameters alone: the mean and variances use all rows together.
    tol : float, default=1e-6
        The relative duality gap of the mean.
    max_iter : int, default=None
        A limit on the conjugate gradient steps for the mean.
    time_limit : float, default=None
        Seconds for the search and the mean together.
    warm_start : bool, default=False
        Start from the last fit's hyperparameters and `alpha_`, where their shapes still fit.
    verbose : bool, default=False
        Show a progress bar.
    device : {"cpu", "cuda"}, default=None
        Where the mean is fitted; by default where `X` lies. The search is always on the CPU.

    Attributes
    ----------
    kernel_ : kernel object
        With the chosen hyperparameters.
    log_marginal_likelihood_value_ : float
        At `kernel_`; NaN if `time_limit` left no time for it.
    n_blocks_ : int
        The blocks of the likelihood, which is exact if there is one.
    alpha_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The coefficients of the mean.
    X_train_, y_train_, sample_weight_ : ndarray
        The training data, with `y` normalised.
    y_mean_, y_std_ : ndarray of shape (n_targets,)
        What `normalize_y` subtracted and divided by.
    n_iter_ : int
        The conjugate gradient steps taken; a direct solve takes one.
    certificate_ : Certificate
        The proof of how close the mean is to that of `kernel_`, with a part for each target.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import GaussianProcessRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 6, size=(200, 1))
    >>> y = np.sin(X[:, 0]) + rng.normal(0, 0.1, 200)
    >>> model = GaussianProcessRegressor("rbf", normalize_y=True).fit(X, y)
    >>> lower, upper = model.predict_interval([[1.5]], coverage=0.95)
    >>> bool(lower[0] < np.sin(1.5) < upper[0])
    True
    """

    device: str | None = None  # For pickles older than the parameter.

    def __init__(
        self,
        kernel: Any = None,
        *,
        alpha: Any = 1e-10,
        optimizer: Any = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        normalize_y: bool = False,
        copy_X_train: bool = True,
        n_targets: int | None = None,
        random_state: Any = None,
        block_size: int | None = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        cache_size: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the hyperparameters, and fit one target or each column of `y`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        """
        self._check_parameters()
        forget_posterior(self)
        device = chosen_device(self, X)
        with stopping_rule(self) as rule, Workers(self.n_jobs, device) as workers, blas_limit(1):
            X, y, weights = data = process_data(self, X, y, sample_weight, reset=True)
            if self.n_targets not in (None, y[0].size):
                raise ValueError(f"n_targets is {self.n_targets}, but y has {y[0].size} target(s).")
            means, deviations = target_units(data, self.normalize_y)
            y = (y - means) / deviations if self.normalize_y else y
            seen, budget = (
                Observations.of(X, y, weights, self.alpha),
                memory_budget(self.cache_size),
            )
            kernel, likelihood = self._first_kernel(seen), Likelihood(seen, self.block_size, budget)
            if device:  # Before the search, which may be long.
                require_known(seen.covariance(kernel).signal)
            search = Search(likelihood, kernel, workers, rule.with_time_share(_SEARCH_SHARE))
            value, _, start = search.run(
                self.optimizer, self.n_restarts_optimizer, self.random_state
            )
            term = seen.covariance(kernel)
            if value == -math.inf and not (seen.alpha + term.noise(seen.X)).all():
                raise not_definite(f"The kernel {kernel}")
            if (
                start is None
                and self.warm_start
                and np.shape(vars(self).get("alpha_", ())) == y.shape
            ):
                start = self.alpha_.reshape(len(y), -1)[seen.used]
            pooled = Pooled(seen.as_ridge(term)[0])
            trainer = RidgeTrainer(term.signal, seen.X, pooled, workers, budget)
            found = trainer.train([1.0] * len(means), False, rule, start)
        a = np.zeros((len(y), len(means)))
        a[seen.used] = found.dual_coef
        self.X_train_, self.y_train_ = (X.copy(), y.copy()) if self.copy_X_train else (X, y)
        self.sample_weight_, self.y_mean_, self.y_std_ = weights, means, deviations
        self.kernel_, self.log_marginal_likelihood_value_ = kernel, value
        self.alpha_: Floats = a.reshape(y.shape)
        self.certificate_, self.n_iter_ = found.certificate, max(found.steps, 1)
        self.n_blocks_ = len(likelihood.blocks)
        self._warn_of_hyperparameters()
        warn_unless_optimal("GaussianProcessRegressor", self.certificate_, rule.tol, _IF_STALLED)
        return self

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean at each row; before a fit, that of the prior.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviations. They include the noise of a `WhiteKernel`, and not
            `alpha`.
        return_cov : bool, default=False
            Instead of those, return the covariance matrix, with the same noise.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions.
        std : ndarray, in the shape of `mean`
            Only with `return_std`. They are never too small: `std_bounds` gives their range.
        cov : ndarray of shape (n_samples, n_samples) or (n_samples, n_samples, n_targets)
            Only with `return_cov`.
        """
        if return_std and return_cov:
            raise RuntimeError("At most one of return_std or return_cov can be requested.")
        (term, rows, centres), device = self._at(X), device_of(X)
        means, deviations = self._units()
        mean = np.zeros((len(rows), len(means)))
        if self.__sklearn_is_fitted__():
            a = self.alpha_.reshape(len(centres), -1)
            mean = (
                expansion(term.signal, centres, a, rows, self.n_jobs, device) * deviations + means
            )
        if return_std:
            return _squeezed(mean), self._std_bounds(term, rows, device)[1]
        if not return_cov:
            return _squeezed(mean)
        require_matrices(2 + len(means), (len(rows),) * 2, "The covariance", "Use fewer rows.")
        if self.__sklearn_is_fitted__():
            with self._posterior(term, device) as (posterior, _):
                matrix = posterior.covariance(rows)
        else:
            matrix = term.signal.matrix(rows, rows)
        matrix[np.diag_indices(len(rows))] += term.noise(rows)
        return _squeezed(mean), _squeezed(matrix[..., None] * deviations**2)

    def _white_noise(self, X: Any) -> Floats:
        """The part of `predict`'s variances that is noise, and no error of the mean."""
        term, rows, _ = self._at(X)
        return _squeezed(np.outer(term.noise(rows), self._units()[1] ** 2))

    def std_bounds(self, X: Any) -> tuple[Floats, Floats]:
        """Proven bounds on each standard deviation that `predict` returns.

        The variances lie within 1% of each other, or as close as rounding allows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        lower, upper : ndarray
            In the shape of the predictions.
        """
        return self._std_bounds(*self._at(X)[:2], device_of(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """The range in which a new observation falls, with the noise of the kernel and of `alpha`.

        Where each training row has its own `alpha`, a new one is given their mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        coverage : float, default=0.9
            The share of new observations that the range should hold.

        Returns
        -------
        lower, upper : ndarray
            In the shape of the predictions.
        """
        quantile, weights = normal_quantile(coverage), vars(self).get("sample_weight_")
        alphas = row_alphas(self.alpha, np.size(self.alpha if weights is None else weights))
        mean, std = self.predict(X, return_std=True)
        noise = self._units()[1] * math.sqrt(np.average(alphas, weights=weights))
        reach = quantile * np.hypot(std, noise)
        return mean - reach, mean + reach

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> Floats:
        """Draw functions from the posterior, or before a fit from the prior.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        n_samples : int, default=1
            How many functions to draw.
        random_state : int, RandomState or None, default=0
            `None` draws other functions on each call.

        Returns
        -------
        samples : ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
            The value of each function at each row.
        """
        count = require_integer("n_samples", n_samples, at_least=0)
        random, (mean, cov) = check_random_state(random_state), self.predict(X, return_cov=True)
        require_matrices(5, (len(mean),) * 2, "Drawing from the covariance", "Use fewer rows.")
        means, covs = mean.reshape(len(mean), -1).T, cov.reshape(len(mean), len(mean), -1).T

        def draw(cov: Floats, mean: Floats) -> Floats:
            return np.asarray(random.multivariate_normal(mean, cov, count).T)

        samples = np.stack(list(map(partial(run_interruptibly, draw), covs, means)), axis=1)
        return samples if mean.ndim > 1 else samples[:, 0]

    def log_marginal_likelihood(
        self, theta: Any = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """Of the training data, summed over the targets and over the `n_blocks_`.

        Parameters
        ----------
        theta : array-like of shape (n_hyperparameters,), default=None
            The logarithms of the hyperparameters; by default those of `kernel_`.
        eval_gradient : bool, default=False
            Also return the gradient by `theta`, which must then be given.
        clone_kernel : bool, default=True
            If false, `kernel_` is left at `theta`.

        Returns
        -------
        value : float
            −∞ where the covariance is not positive definite in float64.
        gradient : ndarray of shape (n_hyperparameters,)
            Only with `eval_gradient`.
        """
        check_is_fitted(self, "alpha_")
        if theta is None:
            if eval_gradient:
                raise ValueError("Gradient can only be evaluated for theta!=None")
            return self.log_marginal_likelihood_value_
        kernel, theta = self.kernel_, np.array(theta, np.float64, ndmin=1)
        if theta.shape != (shape := theta_of(kernel).shape):
            raise ValueError(f"theta must have the shape {shape}; it has {theta.shape}.")
        if len(theta) and clone_kernel:
            kernel = kernel.clone_with_theta(theta)
        elif len(theta):
            kernel.theta = theta
            forget_posterior(self)
        likelihood = Likelihood(self._seen(), self.block_size, memory_budget(self.cache_size))
        with Workers(self.n_jobs) as workers, blas_limit(1):
            value, gradient, _ = likelihood.at(kernel, eval_gradient, workers, StoppingRule(0.0))
        return (value, np.zeros(shape) + gradient) if eval_gradient else value

    @property
    def L_(self) -> Floats:
        """The lower Cholesky factor for the rows of positive weight, computed on each use."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("L_ needs a fitted model.")
        seen = self._seen()
        require_matrices(3, (len(seen.X),) * 2, "L_", "The predictions do not need it.")
        term, M = seen.covariance(self.kernel_), np.empty((len(seen.X),) * 2)
        for span in spans(len(M), 256):
            M[span] = term.tile(seen.X[span], seen.X).values
        M[np.diag_indices(len(M))] += (seen.alpha + term.noise(seen.X)) / seen.weights
        if (R := cholesky(M)) is None:
            raise not_definite(f"The kernel {self.kernel_}")
        return R.T

    # Other libraries read scikit-learn's private names.
    _y_train_mean = property(lambda self: self.y_mean_)
    _y_train_std = property(lambda self: self.y_std_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "alpha_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        tags.requires_fit = False
        return tags

    def _check_parameters(self) -> None:
        if not (self.optimizer is None or callable(self.optimizer)):
            require_option("optimizer", self.optimizer, ("fmin_l_bfgs_b", None))
        require_integer("n_restarts_optimizer", self.n_restarts_optimizer, at_least=0)
        require_flag("normalize_y", self.normalize_y)
        require_flag("copy_X_train", self.copy_X_train)
        for name in ("n_targets", "block_size"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), at_least=1)

    def _first_kernel(self, seen: Observations) -> Any:
        kernel = first_kernel(self.kernel, seen.X, seen.Y, seen.weights)
        seen.covariance(kernel)  # Its values are checked before their logarithms are taken.
        if self.warm_start and self.optimizer is not None:
            earlier = theta_of(vars(self).get("kernel_"))
            if len(earlier) == len(theta_of(kernel)) > 0:
                kernel.theta = earlier.clip(*kernel.bounds.T)
        return kernel

    def _warn_of_hyperparameters(self) -> None:
        if self.optimizer is None or not len(theta_of(self.kernel_)):
            return
        if not isinstance(self.kernel, str):  # A named kernel drops a column by its bound.
            self.kernel_._check_bounds_params()
        if self.n_blocks_ > 1 and self.block_size is None:
            warnings.warn(
                "GaussianProcessRegressor chose its hyperparameters by an approximate likelihood, "
                f"which takes {self.n_blocks_} blocks of rows as independent. The mean and "
                "variances are exact for them. Set block_size to choose the blocks.",
                stacklevel=3,
            )

    def _seen(self) -> Observations:
        return Observations.of(self.X_train_, self.y_train_, self.sample_weight_, self.alpha)

    def _units(self) -> tuple[Floats, Floats]:
        if self.__sklearn_is_fitted__():
            return self.y_mean_, self.y_std_
        self._check_parameters()
        return np.zeros(self.n_targets or 1), np.ones(self.n_targets or 1)

    def _at(self, X: Any) -> tuple[Term, Floats, Floats]:
        """The covariance, and as it takes them the rows of `X` and the training rows."""
        X, objects = process_rows(self, X), None
        centres: NDArray[Any] = getattr(self, "X_train_", X[:0])
        if not is_numeric(centres):
            objects = np.concatenate([centres, X])
            centres, X = np.split(np.arange(float(len(objects)))[:, None], [len(centres)])
        if centres.shape[1:] != X.shape[1:] or not is_numeric(X):
            raise ValueError("The rows of X are not of the kind of those in X_train_.")
        if self.__sklearn_is_fitted__():
            kernel = self.kernel_
        else:
            kernel = first_kernel(self.kernel, np.zeros_like(X[:1]), np.ones((1, 1)), np.ones(1))
        term = covariance(kernel, X.shape[1], objects)
        term.signal.check_rows(X)
        return term, X, np.require(centres, np.float64, "C")

    def _std_bounds(self, term: Term, rows: Floats, device: Device | None) -> tuple[Floats, Floats]:
        if self.__sklearn_is_fitted__():
            with self._posterior(term, device) as (posterior, has_lower_end):
                lower, upper = posterior.variance_bounds(rows)
            lower *= has_lower_end
        else:
            lower = upper = term.signal.diagonal(rows)
        noise, deviations = term.noise(rows), self._units()[1]
        lower, upper = (np.outer(np.sqrt(end + noise), deviations) for end in (lower, upper))
        return _squeezed(lower), _squeezed(upper)

    @contextmanager
    def _posterior(self, term: Term, device: Device | None) -> Iterator[tuple[Posterior, bool]]:
        """And whether its lower ends hold."""
        seen = self._seen()
        (X, _, weights), own_noise = seen.as_ridge(term)
        limits = (self.n_jobs, self.cache_size, within_cache_size(device, self))
        make = partial(Posterior, term.signal, X, weights, 1.0, False, *limits)
        # A kernel of objects holds the new rows, so it serves one call.
        settings = (repr(self.kernel_), theta_of(self.kernel_).tolist(), weights.tobytes())
        fit = self.alpha_ if seen.objects is None else object()
        with kept_posterior(self, fit, (*settings, device and device.name), make) as posterior:
            yield posterior, own_noise and self.certificate_.status is not Status.NONCONVEX


def _squeezed(by_target: Floats) -> Floats:
    """One target has no axis of its own."""
    return by_target[..., 0] if by_target.shape[-1] == 1 else by_target
