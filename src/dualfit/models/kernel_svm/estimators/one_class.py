"""The one-class support vector machine."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from dualfit.core.arrays import Floats, Indices
from dualfit.core.devices import chosen_device
from dualfit.core.parameters import keep_parameters
from dualfit.core.spec import public
from dualfit.inputs.kernel_rows import kernel_rows
from dualfit.inputs.weights import sample_weights
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import warn_unless_optimal
from dualfit.models.kernel_svm.estimators.base import KernelSVM


@public()
@documented()
class OneClassSVM(OutlierMixin, KernelSVM):  # type: ignore[misc]
    """Outlier detection by a region that holds most of the training rows.

    The region is `f ≥ ρ`. The fit minimises `½‖f‖² − νWρ + Σ wᵢ max(0, ρ − f(xᵢ))` over `ρ` and the
    kernel's functions `f`, where `ν` is `nu` and `W` the sum of the weights `w`.

    Parameters
    ----------
    nu : float
        Above 0 and at most 1. The region leaves out at most this share of the training rows.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        The level `ρ`. `decision_function` is `score_samples` less this.
    support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_, kernel_, function_
    certificate_, fit_status_, n_iter_, shape_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import OneClassSVM
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> OneClassSVM(nu=0.1, gamma=0.1).fit(X).predict([[0, 0], [6, 6]]).tolist()
    [1, -1]
    """

    _kind = "OneClassSVM"

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: ArrayLike = "scale",
        coef0: float = 0.0,
        tol: float = 1e-4,
        nu: float = 0.5,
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the region, until the relative duality gap is within `tol`.

        Parameters
        ----------
        y : None
            Ignored.
        """
        device, X = chosen_device(self, X), kernel_rows(self, X, reset=True)
        weights = sample_weights(sample_weight, X.shape[0])
        self._fit_one_function(X, np.zeros(X.shape[0]), weights, device)
        self.offset_ = -self.intercept_
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol)
        return self

    def decision_function(self, X: Any) -> Floats:
        """`f − ρ`: positive inside the region, and negative outside."""
        return self._values(self._checked(X))[:, 0]

    def score_samples(self, X: Any) -> Floats:
        """`f`, which is low for unusual rows."""
        return np.asarray(self.decision_function(X) + self.offset_)

    def predict(self, X: Any) -> Indices:
        """1 inside the region, and −1 outside."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
