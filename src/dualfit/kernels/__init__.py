"""Kernels as plain data with their formulas in NumPy. `k(X, Z)` is the matrix of `k(xᵢ, zⱼ)`."""

from dualfit.kernels.algebra import Product, Scaled, Sum
from dualfit.kernels.base import Custom, Kernel, Precomputed
from dualfit.kernels.distance import RBF, Chi2, Laplacian
from dualfit.kernels.inner_product import Cosine, Linear, Polynomial, Sigmoid
from dualfit.kernels.matern import Matern
from dualfit.kernels.minimum import Min

__all__ = [
    "RBF",
    "Chi2",
    "Cosine",
    "Custom",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Min",
    "Polynomial",
    "Precomputed",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
]
