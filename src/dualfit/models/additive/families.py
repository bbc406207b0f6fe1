"""What an additive model needs of its distribution, beyond the loss."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin

from dualfit.core.arrays import Floats
from dualfit.core.parameters import require_option

# Above this shape, a gamma distribution's likelihood is the normal one to eight digits.
_NEARLY_NORMAL = 1e7


class Family(NamedTuple):
    """`bend(η)` is `ℓ‴/ℓ″`, or `None` where that is 0. `power` is Tweedie's."""

    name: str
    power: float
    bend: Callable[[Floats], Any] | None
    has_scale: bool

    def profile(self, loss: float, rows: float, free: int) -> tuple[float, float, float]:
        """The part of REML's criterion that has the scale `1/ν`, its slope by `loss`, and the
        slope of the logarithm of that slope.

        It is the least `ν·loss + free·log(ν)/2`, less the log likelihood of a perfect fit.
        """
        if not self.has_scale:
            return loss, 1.0, 0.0
        nu = (rows - free) / (2 * loss)
        if self.name == "gaussian" or nu > _NEARLY_NORMAL:
            return (rows - free) / 2 * (1 - math.log(nu)), nu, -1 / loss
        for _ in range(50):  # Newton's method in 1/ν, where the equation is nearly linear.
            excess = rows * (math.log(nu) - special.digamma(nu)) - free / (2 * nu) - loss
            slope = rows * (nu * nu * special.zeta(2, nu) - nu) - free / 2
            nu = 1 / (1 / nu - excess / slope)
            if abs(excess) <= 1e-7 * loss:
                break
        perfect = nu * math.log(nu) - nu - math.lgamma(nu) + math.log(2 * math.pi) / 2
        return nu * loss - rows * perfect + free * math.log(nu) / 2, nu, -nu / slope


BINOMIAL = Family("binomial", math.nan, lambda eta: -np.tanh(eta / 2), False)
REGRESSIONS = {
    "gaussian": Family("gaussian", 0.0, None, True),
    "poisson": Family("poisson", 1.0, lambda _: 1.0, False),
    "gamma": Family("gamma", 2.0, lambda _: -1.0, True),
}


def family_of(model: Any) -> Family:
    if isinstance(model, ClassifierMixin):  # Its tags would ask for the family.
        return BINOMIAL
    require_option("family", model.family, list(REGRESSIONS))
    return REGRESSIONS[model.family]
