"""Kernels that are functions of `xᵀz`."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from dualfit.core.arrays import Floats, Matrix, inner_products, namespace, squared_norms
from dualfit.core.parameters import require_integer, require_number
from dualfit.kernels.base import Kernel


class _OfInnerProduct(Kernel):
    @abstractmethod
    def _of(self, products: Floats) -> Floats: ...

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        return self._of(inner_products(X, Z))

    def diagonal(self, X: Matrix) -> Floats:
        return self._of(squared_norms(X))


@dataclass(frozen=True)
class Linear(_OfInnerProduct):
    """The dot product `xᵀz`, which gives a linear model.

    Examples
    --------
    >>> from dualfit.kernels import Linear
    >>> Linear()([[1, 2]], [[3, 4]]).tolist()
    [[11.0]]
    """

    def _of(self, products: Floats) -> Floats:
        return products


@dataclass(frozen=True)
class Polynomial(_OfInnerProduct):
    """The polynomial kernel, `(gamma·xᵀz + coef0)^degree`.

    Parameters
    ----------
    degree : float, default=3
        The degree of the model's polynomials.
    gamma : float, default=1.0
        The factor on the dot product.
    coef0 : float, default=1.0
        The weight of the lower powers. 0 leaves only the highest.

    Examples
    --------
    >>> from dualfit.kernels import Polynomial
    >>> Polynomial(degree=2)([[1, 2]], [[3, 4]]).tolist()
    [[144.0]]
    """

    degree: int = 3
    gamma: float = 1.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        require_integer("degree", self.degree, at_least=0)
        require_number("gamma", self.gamma, at_least=0)
        require_number("coef0", self.coef0)

    @property
    def is_psd(self) -> bool:
        return bool(self.coef0 >= 0 or self.degree == 0)

    def _of(self, products: Floats) -> Floats:
        return (float(self.gamma) * products + float(self.coef0)) ** int(self.degree)


@dataclass(frozen=True)
class Sigmoid(_OfInnerProduct):
    """The sigmoid kernel, `tanh(gamma·xᵀz + coef0)`.

    It is not positive semidefinite, so a fit with it has no proof of optimality.

    Parameters
    ----------
    gamma : float, default=1.0
        The factor on the dot product.
    coef0 : float, default=0.0
        The constant added to it.

    Examples
    --------
    >>> from dualfit.kernels import Sigmoid
    >>> Sigmoid(gamma=0.1)([[1, 2]], [[3, 4]]).round(2).tolist()
    [[0.8]]
    """

    gamma: float = 1.0
    coef0: float = 0.0

    def __post_init__(self) -> None:
        require_number("gamma", self.gamma, at_least=0)
        require_number("coef0", self.coef0)

    @property
    def is_psd(self) -> bool:
        return False

    def _of(self, products: Floats) -> Floats:
        return namespace(products).tanh(float(self.gamma) * products + float(self.coef0))


@dataclass(frozen=True)
class Cosine(Kernel):
    """The cosine of the angle between two rows, `xᵀz / ‖x‖‖z‖`, and 0 where either row is 0.

    Examples
    --------
    >>> from dualfit.kernels import Cosine
    >>> Cosine()([[1, 0]], [[3, 4]]).round(2).tolist()
    [[0.6]]
    """

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        xp = namespace(X)
        lengths = xp.sqrt(squared_norms(X))[:, None] * xp.sqrt(squared_norms(Z))
        return inner_products(X, Z) / xp.where(lengths > 0, lengths, 1.0)

    def diagonal(self, X: Matrix) -> Floats:
        norms = squared_norms(X)
        return norms / namespace(X).where(norms > 0, norms, 1.0)
