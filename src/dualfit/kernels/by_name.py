"""From scikit-learn's `kernel`, `gamma`, `degree` and `coef0` to a `Kernel`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dualfit import kernels
from dualfit.core.arrays import Floats, Matrix, dot, spans, squared_norms
from dualfit.core.parameters import require_integer, require_number, require_option
from dualfit.kernels import Kernel
from dualfit.kernels.per_column import PerColumn, checked_scales

# Each is given a function that returns gamma, since "scale" costs a pass over the data.
_BY_NAME: dict[str, Callable[[Callable[[], Any], int, float], Kernel]] = {
    "linear": lambda *_: kernels.Linear(),
    "poly": lambda gamma, degree, coef0: kernels.Polynomial(degree, gamma(), coef0),
    "polynomial": lambda gamma, degree, coef0: kernels.Polynomial(degree, gamma(), coef0),
    "rbf": lambda gamma, *_: kernels.RBF(gamma()),
    "laplacian": lambda gamma, *_: kernels.Laplacian(gamma()),
    "sigmoid": lambda gamma, _, coef0: kernels.Sigmoid(gamma(), coef0),
    "cosine": lambda *_: kernels.Cosine(),
    "chi2": lambda gamma, *_: kernels.Chi2(gamma()),
    "matern": lambda gamma, *_: kernels.Matern(_length_scale(gamma())),
    "min": lambda *_: kernels.Min(),
    "precomputed": lambda *_: kernels.Precomputed(),
}
_ONE_GAMMA = ("poly", "polynomial", "sigmoid")


def chosen_kernel(
    kernel: Any, gamma: Any, degree: Any, coef0: Any, X: Matrix, weights: Floats
) -> Kernel:
    """A callable is given two matrices. `gamma` may be "scale" or "auto", as for an SVM."""
    if isinstance(gamma, str):
        require_option("gamma", gamma, ("scale", "auto"))
    else:
        gamma = checked_scales("gamma", gamma, at_least=0)
    degree, coef0 = require_integer("degree", degree, at_least=0), require_number("coef0", coef0)
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return kernels.Custom(kernel)
    require_option("kernel", kernel, tuple(_BY_NAME))
    if kernel == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(
            f"A precomputed kernel must be a square matrix, but X is {X.shape[0]} x {X.shape[1]}."
        )

    def number() -> PerColumn:
        if isinstance(gamma, tuple):
            if kernel in _ONE_GAMMA:
                raise ValueError(
                    f"gamma must be one number for kernel={kernel!r}: only 'rbf', 'laplacian', "
                    "'matern' and 'chi2' take one for each column."
                )
            return gamma
        if gamma == "scale":
            # Reordering or repeating rows changes the last digits, and must not change the fit.
            variance = float(f"{_variance(X, weights):.11e}")
            return 1.0 / (X.shape[1] * variance) if variance > 0 else 1.0
        return float(1.0 / X.shape[1] if gamma == "auto" else gamma)

    return _BY_NAME[kernel](number, degree, coef0)


def ridge_kernel(model: Any, X: Matrix, weights: Floats) -> Kernel:
    """By `KernelRidge`'s conventions: `gamma` may be `None`, and a callable is given two rows."""
    kernel, gamma, degree, params = model.kernel, model.gamma, model.degree, model.kernel_params
    if not isinstance(params, Mapping | None):
        raise ValueError(f"kernel_params must be a dict or None; got {params!r}.")
    if callable(kernel) and not isinstance(kernel, Kernel):
        kernel = _RowByRow(kernel, dict(params or {}))
    if gamma is None:
        gamma = 1.0 if kernel == "chi2" else "auto"
    if isinstance(degree, float) and degree.is_integer():
        degree = int(degree)
    return chosen_kernel(kernel, gamma, degree, model.coef0, X, weights)


@dataclass(frozen=True)
class _RowByRow:
    function: Callable[..., Any]
    params: dict[str, Any]

    def __call__(self, X: Matrix, Z: Matrix) -> Any:
        from sklearn.metrics import pairwise_kernels  # slow to import

        return pairwise_kernels(X, Z, metric=self.function, **self.params)


def _length_scale(gamma: PerColumn) -> PerColumn:
    """That of the RBF kernel with this `gamma`, which is the limit of the Matérn kernels."""
    gamma = checked_scales("gamma", gamma, above=0)
    if isinstance(gamma, tuple):
        return tuple((2 * each) ** -0.5 for each in gamma)
    return float((2 * gamma) ** -0.5)


def _variance(X: Matrix, weights: Floats) -> float:
    """Of all entries together, with each row counted by its weight."""
    normalized = weights / (weights.sum() * X.shape[1])
    # Measured from one of the entries, the variance of constant data is exactly 0.
    origin = float(X[np.argmax(weights), 0])
    if sparse.issparse(X):
        stored = np.diff(X.indptr)
        values = np.append(X.data, 0.0) - origin
        normalized = np.append(np.repeat(normalized, stored), dot(normalized, X.shape[1] - stored))
        return dot(normalized, (values - dot(normalized, values)) ** 2)
    parts = list(spans(len(X), 2**18 // X.shape[1] + 1))
    mean = origin + sum(dot(normalized[s], (X[s] - origin).sum(axis=1)) for s in parts)
    return sum(dot(normalized[s], squared_norms(X[s] - mean)) for s in parts)
