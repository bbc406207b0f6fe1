"""Our kernels as scikit-learn takes them: by name, or as its Gaussian process kernels."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from dualfit import kernels
from dualfit.kernels import Kernel

_LIBSVM: dict[type, str] = {
    kernels.Linear: "linear",
    kernels.Polynomial: "poly",
    kernels.Precomputed: "precomputed",
    kernels.RBF: "rbf",
    kernels.Sigmoid: "sigmoid",
}
_PAIRWISE = _LIBSVM | {
    kernels.Chi2: "chi2",
    kernels.Cosine: "cosine",
    kernels.Laplacian: "laplacian",
}


def no_counterpart(what: str, why: str = "") -> ValueError:
    return ValueError(f"scikit-learn has no counterpart of {what}{': ' * bool(why)}{why}.")


def named_kernel(kernel: Any, libsvm: bool = False) -> dict[str, Any] | None:
    """The parameters that choose it in a `KernelRidge`, or in an SVM, if any do."""
    name = (_LIBSVM if libsvm else _PAIRWISE).get(type(kernel))
    if name is None or isinstance(getattr(kernel, "gamma", None), tuple):
        return None
    return {"kernel": name} | asdict(kernel)


def callable_kernel(kernel: Kernel) -> Any:
    """A function of two dense matrices."""
    from sklearn.gaussian_process import kernels as theirs  # Seldom needed.

    if (params := named_kernel(kernel)) and not isinstance(kernel, kernels.Precomputed):
        name, gamma = params.pop("kernel"), params.pop("gamma", 1.0)
        return theirs.PairwiseKernel(gamma, "fixed", name, params or None)
    match kernel if type(kernel).__module__.startswith("dualfit") else None:
        case kernels.RBF(gamma):
            with np.errstate(divide="ignore"):
                return theirs.RBF((2 * np.array(gamma)) ** -0.5, "fixed")
        case kernels.Matern(length_scale=scales, nu=nu):
            return theirs.Matern(np.array(scales)[()], "fixed", nu)
        case kernels.Scaled(factor, part):
            return theirs.ConstantKernel(factor, "fixed") * callable_kernel(part)
        case kernels.Sum(left, right):
            return callable_kernel(left) + callable_kernel(right)
        case kernels.Product(left, right):
            return callable_kernel(left) * callable_kernel(right)
    each = " with a gamma for each column" * isinstance(getattr(kernel, "gamma", None), tuple)
    raise no_counterpart(f"the kernel {type(kernel).__name__}{each}")


def require_dense(kernel: Kernel, is_sparse: bool) -> None:
    if is_sparse:
        raise no_counterpart(f"the kernel {type(kernel).__name__} on sparse rows")
