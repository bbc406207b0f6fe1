"""Kernels made of kernels. Each is positive semidefinite if its parts are (for products, Schur)."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.parameters import require_number
from dualfit.kernels.base import Custom, Kernel, Precomputed


@dataclass(frozen=True)
class Scaled(Kernel):
    """A kernel times a number, which is what `factor * kernel` gives.

    Parameters
    ----------
    factor : float
        The number.
    kernel : Kernel
        The kernel.

    Examples
    --------
    >>> from dualfit.kernels import Linear, Scaled
    >>> Scaled(0.5, Linear())([[2]], [[3]]).tolist()
    [[3.0]]
    """

    factor: float
    kernel: Kernel

    def __post_init__(self) -> None:
        require_number("A kernel's factor", self.factor, above=0)
        _require_formula(self.kernel)

    @property
    def is_psd(self) -> bool | None:
        return self.kernel.is_psd

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        return float(self.factor) * self.kernel.matrix(X, Z)

    def diagonal(self, X: Matrix) -> Floats:
        return float(self.factor) * self.kernel.diagonal(X)

    def check_rows(self, X: Matrix) -> None:
        self.kernel.check_rows(X)


@dataclass(frozen=True)
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        _require_formula(self.left)
        _require_formula(self.right)

    @abstractmethod
    def _combine(self, left: Floats, right: Floats) -> Floats: ...

    @property
    def is_psd(self) -> bool | None:
        verdicts = (self.left.is_psd, self.right.is_psd)
        return False if False in verdicts else None if None in verdicts else True

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        return self._combine(self.left.matrix(X, Z), self.right.matrix(X, Z))

    def diagonal(self, X: Matrix) -> Floats:
        return self._combine(self.left.diagonal(X), self.right.diagonal(X))

    def check_rows(self, X: Matrix) -> None:
        self.left.check_rows(X)
        self.right.check_rows(X)


@dataclass(frozen=True)
class Sum(_Pair):
    """The sum of two kernels, which is what `left + right` gives.

    Parameters
    ----------
    left, right : Kernel
        The two terms.

    Examples
    --------
    >>> from dualfit.kernels import Linear, Min, Sum
    >>> Sum(Linear(), Min())([[2]], [[3]]).tolist()
    [[8.0]]
    """

    def _combine(self, left: Floats, right: Floats) -> Floats:
        return left + right


@dataclass(frozen=True)
class Product(_Pair):
    """The product of two kernels, which is what `left * right` gives.

    Parameters
    ----------
    left, right : Kernel
        The two factors.

    Examples
    --------
    >>> from dualfit.kernels import Linear, Min, Product
    >>> Product(Linear(), Min())([[2]], [[3]]).tolist()
    [[12.0]]
    """

    def _combine(self, left: Floats, right: Floats) -> Floats:
        return left * right


def calls_user(kernel: Kernel) -> bool:
    """Whether any part is a user's function, which may not be safe to call from two threads."""
    parts = (part for part in vars(kernel).values() if isinstance(part, Kernel))
    return isinstance(kernel, Custom) or any(map(calls_user, parts))


def _require_formula(part: object) -> None:
    if not isinstance(part, Kernel) or isinstance(part, Precomputed):
        raise ValueError(
            f"Only kernels with a formula can be combined; got {part!r}. For precomputed kernels, "
            "combine the matrices."
        )
