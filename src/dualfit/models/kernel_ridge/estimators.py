"""`KernelRidge`"""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from dualfit.core.arrays import Floats
from dualfit.core.blas_threads import blas_limit
from dualfit.core.certificate import Certificate, Status
from dualfit.core.devices import chosen_device, device_of, to_host, within_cache_size
from dualfit.core.parameters import keep_parameters, require_flag, require_number
from dualfit.core.spec import public
from dualfit.core.workers import Workers, memory_budget
from dualfit.inputs.rows import RegressionData, checked_rows
from dualfit.kernels import Precomputed
from dualfit.kernels.by_name import ridge_kernel
from dualfit.kernels.rkhs import KernelFunction, expansion
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.intervals import normal_quantile
from dualfit.models.base.mixins import KernelEstimator, Regressor
from dualfit.models.kernel_ridge.pooled_rows import Pooled, float64_rows, ridge_data, target_alphas
from dualfit.models.kernel_ridge.posterior import Posterior, forget_posterior, kept_posterior
from dualfit.models.kernel_ridge.trainer import RidgeTrainer

IF_STALLED = "Standardise the columns of X, or raise alpha, cache_size or tol."


@public()
@documented()
class KernelRidge(Regressor, KernelEstimator):
    """Ridge regression with a kernel: a smooth curve or surface, with error bars.

    Minimises `Σ w (y − f(x) − b)² + alpha ‖f‖²` over the kernel's functions `f`, where `w` is a
    row's weight. It does not need to store the kernel matrix.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,)
        The strength of the penalty, at least 0; or one for each target.
    kernel : str, Kernel or callable
        A name such as "rbf" or "poly", an object from `dualfit.kernels`, "precomputed", or a
        function of two rows.
    gamma : float or array-like
        The coefficient of a kernel given by name: a larger value lets the model bend more. By
        default, `1 / n_features`. A distance kernel such as "rbf" also takes one for each column.
    degree : float
        The degree of the "poly" kernel.
    coef0 : float
        The constant in the "poly" and "sigmoid" kernels.
    kernel_params : dict
        Keyword arguments for a kernel that is a function.
    max_iter : int
        The most conjugate gradient steps. By default there is no limit.
    warm_start : bool
        Whether to start from the last fit's `dual_coef_`, if it has the right shape.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Each training row's coefficient `aᵢ` in `f = Σ aᵢ k(·, xᵢ)`.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept `b`; 0 without `fit_intercept`.
    X_fit_ : ndarray or sparse matrix
        The training rows, or the precomputed matrix.
    kernel_ : Kernel
        The kernel as an object.
    function_ : KernelFunction
        The fitted function `f`, if there is one target.
    sample_weight_ : ndarray of shape (n_samples,)
        The weight of each training row.
    variance_scale_ : float or ndarray of shape (n_targets,)
        The scale of the error bars: the `s` of the Gaussian process with covariance `s·k` and noise
        `s·alpha` that makes the targets likeliest.
    n_iter_ : int
        The conjugate gradient steps taken; a direct solve takes one.
    certificate_ : Certificate
        The proof of how close to optimal the fit is, with a part for each target.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import KernelRidge
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> model = KernelRidge(alpha=0.01, kernel="rbf").fit(X, np.sin(X[:, 0]))
    >>> print(model.predict([[1.5]]).round(1), model.certificate_.status)
    [1.] optimal
    """

    device: str | None = None  # For pickles older than the parameter.

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: ArrayLike | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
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
        """Fit one target, or each column of `y`."""
        require_flag("fit_intercept", self.fit_intercept)
        if self.cache_size is not None:
            require_number("cache_size", self.cache_size, above=0)
        forget_posterior(self)
        with (
            stopping_rule(self) as rule,
            Workers(self.n_jobs, chosen_device(self, X)) as workers,
            blas_limit(1),
        ):
            data = ridge_data(self, X, y, sample_weight, reset=True)
            alphas = target_alphas(self.alpha, data.y[0].size)
            kernel = ridge_kernel(self, data.X, data.weights)
            earlier = getattr(self, "dual_coef_", np.empty(0))
            start = earlier if self.warm_start and earlier.shape == data.y.shape else None
            pooled, budget = Pooled(data), memory_budget(self.cache_size)
            trainer = RidgeTrainer(kernel, data.X, pooled, workers, budget)
            dual_coef, intercepts, certificate, steps = trainer.train(
                alphas, bool(self.fit_intercept), rule, start
            )
        # A precomputed matrix is never read again, and is too large to copy.
        rows = data.X if isinstance(kernel, Precomputed) else data.X.copy()
        self.kernel_ = kernel
        self.X_fit_ = sparse.csr_matrix(rows) if sparse.issparse(rows) else rows
        self.dual_coef_ = dual_coef.reshape(data.y.shape)
        self.intercept_ = float(intercepts[0]) if data.y.ndim == 1 else intercepts
        self.certificate_, self.n_iter_ = certificate, steps
        self.sample_weight_ = data.weights
        scales = _variance_scales(data, dual_coef, certificate, alphas, bool(self.fit_intercept))
        self.variance_scale_ = float(scales[0]) if data.y.ndim == 1 else scales
        warn_unless_optimal("KernelRidge", self.certificate_, rule.tol, IF_STALLED)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """One value for each row of `X`, or one for each row and target.

        With `return_std`, also the standard error of each, without the noise of a new observation.
        It is the upper end of `std_bounds`.
        """
        if return_std:
            return self.predict(X), self.std_bounds(X)[1]
        check_is_fitted(self)
        X, centres = float64_rows(checked_rows(self, X)), float64_rows(self.X_fit_)
        if centres.shape != (len(self.dual_coef_), X.shape[1]):
            raise ValueError("The model was altered: X_fit_ does not match dual_coef_ and X.")
        self.kernel_.check_rows(X)
        values = expansion(self.kernel_, centres, self.dual_coef_, X, self.n_jobs)
        return np.asarray(values + self.intercept_)

    def std_bounds(self, X: Any) -> tuple[Floats, Floats]:
        """Proven bounds on the standard error of each prediction.

        The variances lie within 1% of each other, or as close as rounding allows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        lower, upper : ndarray
            In the shape of the predictions.
        """
        self._require_variances()
        device = within_cache_size(device_of(X), self)
        X, centres = float64_rows(checked_rows(self, to_host(X))), float64_rows(self.X_fit_)
        self.kernel_.check_rows(X)
        alphas, intercept = self._alphas(), bool(self.fit_intercept)
        bounds = np.empty((2, X.shape[0], len(alphas)))
        for alpha in np.unique(alphas).tolist():
            problem = (self.kernel_, centres, self.sample_weight_, alpha, intercept)
            make = partial(Posterior, *problem, self.n_jobs, self.cache_size, device)
            settings = (alpha, intercept, device and device.name)
            with kept_posterior(self, self.dual_coef_, settings, make) as posterior:
                bounds[..., alphas == alpha] = np.array(posterior.variance_bounds(X))[..., None]
            del posterior
        bounds = np.sqrt(bounds) * np.sqrt(self.variance_scale_)
        lower, upper = bounds.reshape(2, -1, *self.dual_coef_.shape[1:])
        return lower, upper

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """The range in which a new observation of weight 1 falls, with its noise.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        coverage : float, default=0.9
            The share of new observations that the range should hold.

        Returns
        -------
        lower, upper : ndarray
            In the shape of the predictions.
        """
        quantile = normal_quantile(coverage)
        mean, std = self.predict(X, return_std=True)
        reach = quantile * np.hypot(std, np.sqrt(self.variance_scale_ * self._alphas()))
        return mean - reach, mean + reach

    def _alphas(self) -> Floats:
        return np.array(target_alphas(self.alpha, self.dual_coef_[0].size))

    def _require_variances(self) -> None:
        check_is_fitted(self)
        if not hasattr(self, "variance_scale_"):
            raise ValueError(
                "This model was saved by dualfit 0.1.0, which did not keep the weights and the "
                "scale that its errors need. Fit it again."
            )
        if isinstance(self.kernel_, Precomputed):
            raise ValueError("A precomputed kernel gives no errors: they need k(x, x) of new rows.")
        if self.certificate_.status is Status.NONCONVEX:
            raise ValueError("There is no variance: the kernel is not positive semidefinite.")
        if not np.isfinite(self.variance_scale_).all():
            raise ValueError(
                "The errors have no scale: y is too large to square, or there is an intercept "
                "and the weights sum to 1 or less. A weight of 1 stands for one observation."
            )

    @property
    def function_(self) -> KernelFunction:
        """The fitted function `f`, without the intercept, if there is one target."""
        check_is_fitted(self)
        return KernelFunction.of_model(self.kernel_, self.X_fit_, self.dual_coef_.T)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dual_coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel in ("precomputed", Precomputed())
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags


def _variance_scales(
    data: RegressionData, a: Floats, proof: Certificate, alphas: list[float], fit_intercept: bool
) -> Floats:
    """`P/(α·n)` for each target. As α goes to 0, `P/α` becomes `aᵀy`."""
    primal = np.array([part.primal for part in proof.parts or (proof,)])
    count = data.weights.sum() - fit_intercept
    with np.errstate(all="ignore"):
        limit = np.einsum("ij,ij->j", a, data.y.reshape(a.shape))
        totals = np.where(np.array(alphas) > 0, primal / alphas, limit)
        return np.asarray(np.maximum(totals, 0.0) / (count if count > 0 else np.nan))
