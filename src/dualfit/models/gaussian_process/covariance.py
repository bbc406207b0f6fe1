"""A kernel of scikit-learn's as a tree of terms, each a signal and a noise.

The signal is `kernel(X, Z)`, as one of our kernels. The noise is what `kernel(X)` adds to the
diagonal, as a `WhiteKernel` does. A term also contracts its derivatives with a tile of weights,
from the root to the leaves as in reverse-mode differentiation, so no derivative is ever stored.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import kv
from sklearn.gaussian_process import kernels as theirs

from dualfit.core.arrays import EPS, Floats, Matrix, dot, squared_norms
from dualfit.core.parameters import require_number
from dualfit.kernels import Custom, Kernel, Matern, Polynomial, Scaled
from dualfit.kernels.distance import summed_over_columns

# Expanding (x − z)² loses digits with the square of the distance from 0, in length scales.
_EXPANDED_WITHIN = 32.0
# From this many columns a matrix product is several times faster than differences.
_WIDE = 100
_ONE, _ZERO = Polynomial(0), Polynomial(1, 0.0, 0.0)


class Tile(NamedTuple):
    """`values` may be one number for all. `contract(W)` is `Σ W∘∂values/∂θ` for each free `θ`."""

    values: Any
    contract: Callable[[Floats], Any]


class Term(ABC):
    signal: Kernel

    @abstractmethod
    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        """The signal between two sets of rows. If `noisy`, they are one, and the noise is added."""

    def noise(self, X: Floats) -> Floats:
        return np.zeros(len(X))


def covariance(kernel: Any, width: int, objects: NDArray[Any] | None = None) -> Term:
    """For rows of `width` columns. With `objects`, a row is the place of one among them."""
    kind = type(kernel)  # A subclass may have changed the formula.
    if isinstance(kernel, Kernel):
        return _Fixed(kernel)
    if kind in (theirs.Sum, theirs.Product):
        parts = (covariance(part, width, objects) for part in (kernel.k1, kernel.k2))
        return (_Sum if kind is theirs.Sum else _Product)(*parts)
    if kind in _LEAVES:
        return _LEAVES[kind](kernel, width)
    return _Other(kernel, objects)


def _squared_distances(A: Floats, B: Floats) -> Floats:
    """Of wide rows by a matrix product, except for the pairs where that would cancel."""
    if A.shape[1] < _WIDE:
        return summed_over_columns(A, B, "sqeuclidean")
    norms = squared_norms(A)[:, None] + squared_norms(B)
    squares = norms - 2 * (A @ B.T)
    close = ~(squares > norms / 16)
    for i in np.flatnonzero(close.any(axis=1)):
        squares[i, close[i]] = squared_norms(B[close[i]] - A[i])
    return np.asarray(squares)


class _Fixed(Term):
    """Our own kernels have no bounds, so nothing of them is fitted."""

    def __init__(self, kernel: Kernel) -> None:
        self.signal = kernel

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        return Tile(self.signal.matrix(A, B), lambda _: [])


class _Sum(Term):
    def __init__(self, left: Term, right: Term) -> None:
        self._parts, one, other = (left, right), left.signal, right.signal
        self.signal = other if one is _ZERO else one if other is _ZERO else one + other

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        left, right = (part.tile(A, B, noisy) for part in self._parts)
        nothing = np.isscalar(right.values) and not right.values  # As from white noise.
        values = left.values if nothing else left.values + right.values
        return Tile(values, lambda W: [*left.contract(W), *right.contract(W)])

    def noise(self, X: Floats) -> Floats:
        return self._parts[0].noise(X) + self._parts[1].noise(X)


class _Product(Term):
    def __init__(self, left: Term, right: Term) -> None:
        self._parts = left, right
        match left.signal, right.signal:
            case (one, other) if one is _ZERO or other is _ZERO:
                self.signal = _ZERO
            case (Scaled(factor, Polynomial(0)), other) | (other, Scaled(factor, Polynomial(0))):
                self.signal = factor * other
            case (one, other):
                self.signal = one * other

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        left, right = (part.tile(A, B, noisy) for part in self._parts)
        return Tile(
            left.values * right.values,
            lambda W: [*left.contract(W * right.values), *right.contract(W * left.values)],
        )

    def noise(self, X: Floats) -> Floats:
        (a, m), (b, n) = ((part.signal.diagonal(X), part.noise(X)) for part in self._parts)
        return a * n + m * (b + n)


class _Leaf(Term):
    def __init__(self, kernel: Any, width: int) -> None:
        self._kernel, self._width = kernel, width
        self.signal = self._signal()

    @cached_property
    def _free(self) -> list[bool]:
        """For each hyperparameter, in the order of `theta`, whether it is fitted."""
        return [not each.fixed for each in self._kernel.hyperparameters]

    @abstractmethod
    def _signal(self) -> Kernel: ...

    def _number(self, name: str, **limits: Any) -> float:
        value = np.asarray(given := getattr(self._kernel, name), object)
        return require_number(name, value.item() if value.size == 1 else given, **limits)

    def _tile(self, values: Any, *slopes: Callable[[Floats], Any]) -> Tile:
        free = [slope for slope, is_free in zip(slopes, self._free, strict=True) if is_free]
        return Tile(values, lambda W: [each for slope in free for each in np.ravel(slope(W))])


class _Constant(_Leaf):
    def _signal(self) -> Kernel:
        self._value = self._number("constant_value", at_least=0)
        return self._value * _ONE if self._value else _ZERO

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        return self._tile(self._value, lambda W: self._value * W.sum())


class _White(_Leaf):
    def _signal(self) -> Kernel:
        self._level = self._number("noise_level", at_least=0)
        return _ZERO

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        if not noisy:
            return self._tile(0.0, lambda _: 0.0)
        return self._tile(np.diag(self.noise(A)), lambda W: self._level * W.trace())

    def noise(self, X: Floats) -> Floats:
        return np.full(len(X), self._level)


class _DotProduct(_Leaf):
    def _signal(self) -> Kernel:
        self._square = self._number("sigma_0") ** 2
        return Polynomial(1, 1.0, self._square)

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        return self._tile(self.signal.matrix(A, B), lambda W: 2 * self._square * W.sum())


class _Matern(_Leaf):
    """Also the RBF kernel, whose `ν` is infinite. In length scales, the derivative by the logarithm
    of one is `(xₖ − zₖ)²` times the slope `−k′(r)/r`."""

    def _signal(self) -> Kernel:
        self._scales = np.squeeze(self._kernel.length_scale)
        self._nu = getattr(self._kernel, "nu", math.inf)
        return Matern(self._scales.tolist(), self._nu)

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        self.signal.check_rows(A)
        A, B = (A - (centre := A[len(A) // 2])) / self._scales, (B - centre) / self._scales
        squares = cache(lambda: _squared_distances(A, B))
        if math.isinf(self._nu):  # With fewer passes than the general formula.
            values = -0.5 * squares()
            np.exp(values, out=values)
        else:
            values = Matern(1.0, self._nu).matrix(A, B)

        def contract(W: Floats) -> Any:
            W = W * self._slopes(A, B, values, squares)
            if not self._scales.ndim:
                return dot(W, squares())
            sums = W.sum(axis=1) @ (A * A) + W.sum(axis=0) @ (B * B) - 2 * (A * (W @ B)).sum(axis=0)
            # A rough kernel's slope has no bound near 0.
            for k in np.flatnonzero((np.abs(A).max(axis=0) > _EXPANDED_WITHIN) | (self._nu <= 1)):
                sums[k] = dot(W, (A[:, k, None] - B[:, k]) ** 2)
            return sums

        return self._tile(values, contract)

    def _slopes(
        self, A: Floats, B: Floats, values: Floats, distances: Callable[[], Floats]
    ) -> Floats:
        if math.isinf(nu := self._nu):
            return values
        if nu > 1:
            return nu / (nu - 1) * Matern(math.sqrt(1 - 1 / nu), nu - 1).matrix(A, B)
        squares = distances()
        z = np.sqrt(2 * nu * np.where(squares > 0, squares, 1.0))
        if nu == 0.5:
            return np.asarray(np.where(squares > 0, values / z, 0.0))
        slopes = nu * 2 ** (2 - nu) / math.gamma(nu) * z ** (nu - 1) * kv(1 - nu, z)
        return np.asarray(np.where(squares > 0, slopes, 0.0))


@dataclass(frozen=True)
class _Correlation(Custom):
    """A function that is known to be positive semidefinite, and 1 on the diagonal."""

    is_psd = True  # type: ignore[assignment]

    def diagonal(self, X: Matrix) -> Floats:
        return np.ones(X.shape[0])


class _RationalQuadratic(_Leaf):
    def _signal(self) -> Kernel:
        self._alpha, self._scale = (self._number(k, above=0) for k in ("alpha", "length_scale"))
        return _Correlation(lambda A, B: self.tile(A, B).values)

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        alpha = self._alpha
        t = summed_over_columns(A, B, "sqeuclidean") / (2 * alpha * self._scale**2)
        logs = np.log1p(t)
        values = np.exp(-alpha * logs)
        return self._tile(
            values,
            lambda W: alpha * dot(W * values, t / (1 + t) - logs),
            lambda W: 2 * alpha * dot(W * values, t / (1 + t)),
        )


class _Periodic(_Leaf):
    """Beyond one column it need not be positive semidefinite."""

    def _signal(self) -> Kernel:
        self._rate = 2 / self._number("length_scale", above=0) ** 2
        self._period = self._number("periodicity", above=0)
        return (_Correlation if self._width == 1 else Custom)(lambda A, B: self.tile(A, B).values)

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        turns = np.sqrt(summed_over_columns(A, B, "sqeuclidean")) / self._period
        angles = math.pi * (turns - np.rint(turns))
        exponent = self._rate * np.sin(angles) ** 2
        values = np.exp(-exponent)
        return self._tile(
            values,
            lambda W: 2 * dot(W * values, exponent),
            lambda W: math.pi * self._rate * dot(W * values, turns * np.sin(2 * angles)),
        )


class _Other(Term):
    """Any other kernel of scikit-learn's kind, through its own methods."""

    def __init__(self, kernel: Any, objects: NDArray[Any] | None) -> None:
        if not isinstance(kernel, theirs.Kernel) or isinstance(kernel, theirs.CompoundKernel):
            raise ValueError(
                f"A part of kernel must be a kernel of scikit-learn's; got {kernel!r}."
            )
        self._kernel, self._objects = kernel, objects
        self.signal = Custom(lambda A, B: kernel(self._rows(A), self._rows(B)))

    def _rows(self, X: Floats) -> Any:
        return X if self._objects is None else self._objects[X[:, 0].astype(np.intp)]

    def tile(self, A: Floats, B: Floats, noisy: bool = False) -> Tile:
        def contract(W: Floats) -> Any:
            if not self._kernel.n_dims:
                return []
            # It gives derivatives only between a set of rows and itself.
            both = A if noisy else np.vstack([A, B])
            slopes = self._kernel(self._rows(both), eval_gradient=True)[1]
            return np.einsum("ij,ijk->k", W, slopes[: len(A), -len(B) :])

        return Tile(self._kernel(self._rows(A)) if noisy else self.signal.matrix(A, B), contract)

    def noise(self, X: Floats) -> Floats:
        signal = self.signal.diagonal(X)
        noise = self._kernel.diag(self._rows(X)) - signal
        return np.asarray(np.where(noise > 16 * EPS * np.abs(signal), noise, 0.0))


_LEAVES: dict[type, Callable[[Any, int], Term]] = {
    theirs.ConstantKernel: _Constant,
    theirs.DotProduct: _DotProduct,
    theirs.ExpSineSquared: _Periodic,
    theirs.Matern: _Matern,
    theirs.RBF: _Matern,
    theirs.RationalQuadratic: _RationalQuadratic,
    theirs.WhiteKernel: _White,
}
