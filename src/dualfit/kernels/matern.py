"""The Matérn kernels: Rasmussen and Williams, "Gaussian Processes for Machine Learning", 4.2.1."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dualfit.core.arrays import Floats, Matrix, filled, namespace
from dualfit.core.parameters import require_number
from dualfit.kernels.base import Kernel
from dualfit.kernels.distance import summed_over_columns
from dualfit.kernels.per_column import PerColumn, checked_scales, require_width

# Each unit of nu costs a pass over the matrix, and this is already within 0.1% of the limit.
_LARGEST_NU = 1000
# exp(−z) is 0 in float64 from here on.
_FAR = 800.0


@dataclass(frozen=True)
class Matern(Kernel):
    """The Matérn kernel, whose smoothness you choose.

    It is `2^(1−ν) s^ν K_ν(s) / Γ(ν)` at `s = √(2ν) ‖x − z‖ / length_scale`.

    Parameters
    ----------
    length_scale : float or array-like of shape (n_features,), default=1.0
        The distance over which rows stay alike: a number, or one for each column.
    nu : float, default=1.5
        The smoothness: 0.5 is `exp(−s)`, 1.5 is `(1 + s) exp(−s)`, and infinity is the RBF.

    Examples
    --------
    >>> from dualfit.kernels import Matern
    >>> Matern(length_scale=5, nu=0.5)([[0, 0]], [[3, 4]]).round(3).tolist()
    [[0.368]]
    """

    length_scale: PerColumn = 1.0
    nu: float = 1.5

    def __post_init__(self) -> None:
        scales = checked_scales("length_scale", self.length_scale, above=0)
        object.__setattr__(self, "length_scale", scales)
        if _LARGEST_NU < require_number("nu", self.nu, above=0, infinite=True) < math.inf:
            raise ValueError(f"nu must be at most {_LARGEST_NU}, or infinite; got {self.nu!r}.")

    def check_rows(self, X: Matrix) -> None:
        require_width("length_scale", self.length_scale, X)

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        self.check_rows(X)
        xp, scales = namespace(X), self.length_scale
        shortest = min(scales) if isinstance(scales, tuple) else float(scales)
        weights = (shortest / np.array(scales)) ** 2 if isinstance(scales, tuple) else None
        distances = xp.sqrt(summed_over_columns(X, Z, "sqeuclidean", weights)) / shortest
        if math.isinf(self.nu):
            return xp.exp(-0.5 * distances**2)
        z = xp.minimum(math.sqrt(2 * self.nu) * distances, _FAR)
        steps = math.ceil(self.nu) - 1
        nu = float(self.nu) - steps
        if steps == 0:
            return _profile(nu, z)
        # K_ν overflows for a large ν. Its recurrence, in terms of the kernel, only adds.
        lower, upper = _profile(nu, z), _profile(nu + 1, z)
        for step in range(1, steps):
            lower, upper = upper, upper + z * z * lower / (4 * (nu + step) * (nu + step - 1))
        return upper

    def diagonal(self, X: Matrix) -> Floats:
        return filled(X.shape[:1], 1.0, X)


def _profile(nu: float, z: Floats) -> Floats:
    """The kernel for `ν ≤ 2`."""
    if nu in (0.5, 1.5):
        return namespace(z).exp(-z) * (1 if nu == 0.5 else 1 + z)
    from scipy.special import kv  # slow to import, and seldom needed

    with np.errstate(all="ignore"):
        values = 2 ** (1 - nu) / math.gamma(nu) * z**nu * kv(nu, z)
    return np.where(np.isfinite(values), values, 1.0)
