"""The public parameters of ridge regression as penalties."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.parameters import require_number


def penalty_list(name: str, value: Any, above: float | None = None) -> Floats:
    """A number, or a flat list of them, as an array."""
    items = np.array(value, object)
    if items.ndim > 1 or not items.size:
        raise ValueError(f"{name} must be a number or a flat list of numbers; got {value!r}.")
    places = [f"{name}[{k}]" for k in range(items.size)] if items.ndim else [name]
    pairs = zip(places, items.flat, strict=True)
    least = 0 if above is None else None
    return np.array([require_number(*pair, at_least=least, above=above) for pair in pairs])


def alpha_for_each(alpha: Any, targets: int) -> Floats:
    alphas = penalty_list("alpha", alpha)
    if len(alphas) not in (1, targets):
        raise ValueError(f"alpha has {len(alphas)} entries, but y has {targets} targets.")
    return alphas.repeat(targets // len(alphas))
