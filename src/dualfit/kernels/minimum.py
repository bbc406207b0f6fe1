"""The kernel of the functions with `f(0) = 0` and `‖f‖² = ∫ f′²`."""

from __future__ import annotations

from dataclasses import dataclass

from dualfit.core.arrays import Floats, Matrix, filled, namespace
from dualfit.kernels.base import Kernel, require_not_negative
from dualfit.kernels.distance import summed_terms


@dataclass(frozen=True)
class Min(Kernel):
    """The kernel `min(x, z)`, for input that is not negative. It gives broken lines.

    Several columns add: `Σ min(xₖ, zₖ)`.

    Examples
    --------
    >>> from dualfit.kernels import Min
    >>> Min()([[1, 5]], [[3, 4]]).tolist()
    [[5.0]]
    """

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        self.check_rows(X)
        self.check_rows(Z)
        return summed_terms(X, Z, namespace(X).minimum)

    def diagonal(self, X: Matrix) -> Floats:
        self.check_rows(X)
        return X @ filled(X.shape[1:], 1.0, X)

    def check_rows(self, X: Matrix) -> None:
        require_not_negative("min", X)
