"""Support vector regression with any kernel."""

from __future__ import annotations

from typing import Any, Self

from numpy.typing import ArrayLike

from dualfit.core.arrays import Floats
from dualfit.core.devices import chosen_device
from dualfit.core.parameters import keep_parameters
from dualfit.core.spec import public
from dualfit.inputs.kernel_rows import kernel_rows, real_targets
from dualfit.inputs.weights import sample_weights
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import warn_unless_optimal
from dualfit.models.base.mixins import Regressor
from dualfit.models.kernel_svm.estimators.base import IF_STALLED, KernelSVM


class KernelRegressor(Regressor, KernelSVM):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit until the relative duality gap is within `tol`."""
        device, X = chosen_device(self, X), kernel_rows(self, X, reset=True)
        y = real_targets(self, y, X.shape[0])
        self._fit_one_function(X, y, sample_weights(sample_weight, len(y)), device)
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    def predict(self, X: Any) -> Floats:
        """`f + b` at each row."""
        return self._values(self._checked(X))[:, 0]


@public()
@documented()
class SVR(KernelRegressor):
    """Support vector regression, which fits a curve and ignores errors below `epsilon`.

    Minimises `½‖f‖² + Σ Cᵢ max(0, |rᵢ| − epsilon)` over the kernel's functions `f`, where `rᵢ` is a
    row's residual and `Cᵢ` is `C` times its weight. Standardise the columns first.

    Parameters
    ----------
    epsilon : float
        The size of residual that costs nothing, in the units of `y`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_, kernel_, function_
    certificate_, fit_status_, n_iter_, shape_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import SVR
    >>> model = SVR(C=100, epsilon=0.01).fit([[0], [1], [2], [3]], [0, 1, 4, 9])
    >>> print(model.predict([[2]]).round(1), model.certificate_.status)
    [4.] optimal
    """

    _kind = "SVR"

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: ArrayLike = "scale",
        coef0: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())


@public()
@documented()
class NuSVR(KernelRegressor):
    """Support vector regression that chooses for itself the size of error to ignore.

    Standardise the columns first.

    Parameters
    ----------
    nu : float
        Above 0 and at most 1. At most this share of the errors exceed the size that is chosen.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_, kernel_, function_
    certificate_, fit_status_, n_iter_, shape_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import NuSVR
    >>> model = NuSVR(C=100).fit([[0], [1], [2], [3]], [0, 1, 4, 9])
    >>> print(model.predict([[2]]).round(1), model.certificate_.status)
    [4.] optimal
    """

    _kind = "NuSVR"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: ArrayLike = "scale",
        coef0: float = 0.0,
        tol: float = 1e-4,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())
