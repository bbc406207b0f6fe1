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
class SVR(KernelRegressor):
    """Regression that ignores errors below `epsilon`: minimises `½‖f‖² + Σ Cᵢ (|rᵢ| − ε)₊`.

    It takes the parameters of scikit-learn's `SVR` and has its attributes. `kernel`, `tol`,
    `cache_size`, `time_limit`, `warm_start`, `n_jobs`, `device`, `certificate_`, `kernel_` and
    `function_` are as in `SVC`.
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
class NuSVR(KernelRegressor):
    """`SVR` that chooses its own ε, which at most a fraction `nu` of the errors exceed."""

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
