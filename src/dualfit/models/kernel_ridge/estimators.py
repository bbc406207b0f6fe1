"""`KernelRidge`"""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from dualfit.core.arrays import Floats
from dualfit.core.blas_threads import blas_limit
from dualfit.core.devices import chosen_device
from dualfit.core.parameters import keep_parameters, require_flag, require_number
from dualfit.core.spec import public
from dualfit.core.workers import Workers, memory_budget
from dualfit.inputs.rows import checked_rows
from dualfit.kernels import Precomputed
from dualfit.kernels.by_name import ridge_kernel
from dualfit.kernels.rkhs import KernelFunction, expansion
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.mixins import KernelEstimator, Regressor
from dualfit.models.kernel_ridge.pooled_rows import Pooled, float64_rows, ridge_data, target_alphas
from dualfit.models.kernel_ridge.trainer import RidgeTrainer

IF_STALLED = "Standardise the columns of X, or raise alpha, cache_size or tol."


@public()
class KernelRidge(Regressor, KernelEstimator):
    """Minimises `Σ w (y − f(x) − b)² + alpha ‖f‖²` without storing the kernel matrix.

    Parameters
    ----------
    alpha : the penalty, at least 0; or one for each target.
    kernel : a `dualfit.kernels` object, a name, "precomputed", or a function of two rows.
    gamma, degree, coef0 : for a kernel given by name. `gamma=None` is 1 over the number of columns.
    kernel_params : keyword arguments for a kernel that is a function.
    fit_intercept : whether there is an unpenalised `b`.
    tol : the relative duality gap to reach.
    max_iter, time_limit : limits on conjugate gradient steps and on seconds; by default none.
    cache_size : the memory budget in MB; by default up to a quarter of the memory available.
    warm_start : start from the last fit's `dual_coef_`, if it has the right shape.
    verbose : show a progress bar with the gap.
    n_jobs : the number of threads; by default every core.
    device : "cuda" fits on a GPU, and "cpu" does not; by default the fit runs where `X` lies.

    Attributes
    ----------
    dual_coef_ : the `a` of `f = Σ aᵢ k(·, xᵢ)`, in the shape of `y`.
    intercept_ : `b`, a number or one for each target; 0 without `fit_intercept`.
    X_fit_ : the training rows, or the precomputed matrix.
    kernel_ : the kernel as an object.
    function_ : `f` as a `KernelFunction`, if there is one target.
    n_iter_ : the conjugate gradient steps taken; a direct solve takes one.
    certificate_ : the proof of how close to optimal the model is, with a part for each target.
    """

    device: str | None = None  # For pickles older than the parameter.

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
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
        """`y` is a vector, or a matrix with a column for each target."""
        require_flag("fit_intercept", self.fit_intercept)
        if self.cache_size is not None:
            require_number("cache_size", self.cache_size, above=0)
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
        warn_unless_optimal("KernelRidge", self.certificate_, rule.tol, IF_STALLED)
        return self

    def predict(self, X: Any) -> Floats:
        """One value for each row of `X`, or one for each row and target."""
        check_is_fitted(self)
        X, centres = float64_rows(checked_rows(self, X)), float64_rows(self.X_fit_)
        if centres.shape != (len(self.dual_coef_), X.shape[1]):
            raise ValueError("The model was altered: X_fit_ does not match dual_coef_ and X.")
        self.kernel_.check_rows(X)
        values = expansion(self.kernel_, centres, self.dual_coef_, X, self.n_jobs)
        return np.asarray(values + self.intercept_)

    @property
    def function_(self) -> KernelFunction:
        check_is_fitted(self)
        return KernelFunction.of_model(self.kernel_, self.X_fit_, self.dual_coef_.T)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dual_coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel in ("precomputed", Precomputed())
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags
