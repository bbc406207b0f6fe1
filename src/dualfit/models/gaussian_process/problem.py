"""A Gaussian process's observations, and the kernel ridge regression that gives its mean.

With the noise `σ²` of each row, the mean minimises `Σ w (y − f(x))²/σ² + ‖f‖²`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.gaussian_process.kernels import Kernel as TheirKernel
from sklearn.utils.validation import validate_data

from dualfit.core.arrays import EPS, Floats, dense
from dualfit.core.devices import to_host
from dualfit.core.parameters import require_number
from dualfit.inputs.kernel_rows import real_targets
from dualfit.inputs.rows import RegressionData, checked_rows
from dualfit.inputs.weights import sample_weights
from dualfit.models.base.targets import centred, require_target_range
from dualfit.models.gaussian_process.covariance import Term, covariance


class Observations(NamedTuple):
    """The rows `used` of the training data, which have a positive weight.

    `Y` has a column for each target. If the rows are `objects`, `X` holds their places.
    """

    X: Floats
    Y: Floats
    weights: Floats
    alpha: Floats
    used: NDArray[np.intp]
    objects: NDArray[Any] | None

    @classmethod
    def of(cls, X: NDArray[Any], y: Floats, weights: Floats, alpha: Any) -> Observations:
        used, objects = np.flatnonzero(weights), None if is_numeric(X) else X
        rows = np.asarray(X[used] if objects is None else used[:, None], np.float64, order="C")
        Y, alphas = y.reshape(len(y), -1), row_alphas(alpha, len(y))
        return cls(rows, Y[used], weights[used], alphas[used], used, objects)

    def covariance(self, kernel: Any) -> Term:
        term = covariance(kernel, self.X.shape[1], self.objects)
        term.signal.check_rows(self.X)
        return term

    def as_ridge(self, term: Term) -> tuple[RegressionData, bool]:
        """For `alpha=1`; and whether it has every row's own noise.

        A noise too small to change `k(x, x)` in float64 is raised until it just does.
        """
        noise = self.alpha + term.noise(self.X)
        raised = np.maximum(noise, EPS * np.abs(term.signal.diagonal(self.X)))
        with np.errstate(all="ignore"):
            weights = self.weights / raised
        if not np.isfinite(weights).all():
            raise not_definite("The kernel")
        return RegressionData(self.X, self.Y, weights), bool((raised == noise).all())


def not_definite(kernel: str) -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        f"{kernel} does not give a positive definite matrix without noise. Raise alpha, or add a "
        "WhiteKernel."
    )


def is_numeric(X: NDArray[Any]) -> bool:
    return X.ndim == 2 and X.dtype.kind in "biuf"


def process_rows(model: Any, X: Any, reset: bool = False) -> NDArray[Any]:
    """A dense float64 matrix; or any objects, for a kernel that takes them."""
    kernel, X = getattr(model, "kernel_", model.kernel) if not reset else model.kernel, to_host(X)
    if isinstance(kernel, TheirKernel) and not kernel.requires_vector_input:
        rows: NDArray[Any] = validate_data(model, X, reset=reset, ensure_2d=False, dtype=None)
        if not is_numeric(rows):
            if reset:  # Model files ask for it.
                model.n_features_in_ = rows[0].size if rows.ndim > 1 else 1
            return rows
    return dense(checked_rows(model, X, reset)).astype(np.float64, copy=False)


def process_data(model: Any, X: Any, y: Any, sample_weight: Any, reset: bool) -> RegressionData:
    X = process_rows(model, X, reset)
    y = real_targets(model, y, len(X))
    weights = sample_weights(sample_weight, len(y))
    require_target_range(y[weights > 0].reshape(-1, y[0].size))
    return RegressionData(X, y, weights)


def row_alphas(alpha: Any, rows: int) -> Floats:
    values = np.ravel(np.asarray(alpha, object)).tolist()
    if len(values) not in (1, rows) or np.ndim(alpha) > 1:
        raise ValueError(
            f"alpha must be a number or one for each of the {rows} rows; it has shape "
            f"{np.shape(alpha)}."
        )
    return np.resize([require_number("alpha", value, at_least=0) for value in values], rows)


def target_units(data: RegressionData, normalize: bool) -> tuple[Floats, Floats]:
    """What each target is less, and is then divided by. A constant is divided by 1."""
    _, y, weights = data.without_idle_rows()
    means, deviations = np.zeros(y[0].size), np.ones(y[0].size)
    for k, column in enumerate(y.reshape(len(y), -1).T if normalize else ()):
        errors, means[k] = centred(column, weights)
        deviation = np.sqrt(np.average(errors * errors, weights=weights))
        deviations[k] = deviation if deviation > 10 * EPS * abs(means[k]) else 1.0
    return means, deviations
