"""The kernel matrix between a graph's rows and a model's."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from dualfit import kernels
from dualfit.core.arrays import Floats
from dualfit.interop.onnx.graph import Tensor, no_onnx

_TINY = np.finfo(float).tiny
# For each ν, the polynomial in z that multiplies exp(−z), with its highest power first.
_MATERN = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1 / 3, 1.0, 1.0]}


def kernel_matrix(kernel: Any, X: Tensor, Z: Floats) -> Tensor:
    match kernel if type(kernel).__module__.startswith("dualfit") else None:
        case kernels.Linear():
            return X @ Z.T
        case kernels.Polynomial(degree, gamma, coef0):
            return (X @ (gamma * Z.T) + coef0).apply("Pow", float(degree))
        case kernels.Sigmoid(gamma, coef0):
            return (X @ (gamma * Z.T) + coef0).apply("Tanh")
        case kernels.Cosine():
            lengths = np.maximum(np.linalg.norm(Z, axis=1), _TINY)
            own = ((X * X) @ np.ones((Z.shape[1], 1))).apply("Sqrt").apply("Max", _TINY)
            return (X / own) @ (Z.T / lengths)
        case kernels.RBF(gamma):
            return (-_squares(X, Z, np.sqrt(gamma))).apply("Exp")
        case kernels.Matern(length_scale=scales, nu=math.inf):
            return (-_squares(X, Z, math.sqrt(0.5) / np.array(scales))).apply("Exp")
        case kernels.Matern(length_scale=scales, nu=nu) if nu in _MATERN:
            z = _squares(X, Z, math.sqrt(2 * nu) / np.array(scales)).apply("Sqrt")
            factor: Any = reduce(lambda total, c: z * total + c, list[Any](_MATERN[nu]))
            return (-z).apply("Exp") * factor
        case kernels.Matern(nu=nu):
            raise no_onnx(f"the kernel Matern with nu={nu:g}, only 0.5, 1.5, 2.5 and inf")
        case kernels.Laplacian(gamma):
            return (-_summed(X, Z, lambda x, z: (x - z).apply("Abs"), gamma)).apply("Exp")
        case kernels.Chi2(gamma):
            return (-_summed(X, Z, _chi_squared, gamma)).apply("Exp")
        case kernels.Min():
            return _summed(X, Z, lambda x, z: x.apply("Min", z), 1.0)
        case kernels.Scaled(scale, part):
            return kernel_matrix(part, X, Z) * scale
        case kernels.Sum(left, right):
            return kernel_matrix(left, X, Z) + kernel_matrix(right, X, Z)
        case kernels.Product(left, right):
            return kernel_matrix(left, X, Z) * kernel_matrix(right, X, Z)
    own_code = isinstance(kernel, kernels.Custom)
    raise no_onnx("a kernel that is a function" if own_code else f"the kernel {kernel!r}")


def _squares(X: Tensor, Z: Floats, factors: Any) -> Tensor:
    """Squared distances of the columns times `factors`. Centring keeps their digits."""
    centre = Z.mean(axis=0) if len(Z) else 0.0
    X, Z = (X - centre) * factors, (Z - centre) * factors
    squares = X @ (-2 * Z.T) + (X * X) @ np.ones((Z.shape[1], 1)) + (Z * Z).sum(axis=1)
    return squares.apply("Max", 0.0)


def _summed(X: Tensor, Z: Floats, term: Callable[[Tensor, Floats], Tensor], gamma: Any) -> Tensor:
    """A column at a time, so that no tensor has three axes."""
    weights = np.broadcast_to(gamma, Z.shape[1])
    return reduce(add, (term(X.take([k]), z) * weights[k] for k, z in enumerate(Z.T)))


def _chi_squared(x: Tensor, z: Floats) -> Tensor:
    difference = x - z
    return difference * difference / (x + z).apply("Max", _TINY)
