"""Checks of single arguments, whose messages name the argument and what it must be."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np

from dualfit.core.memory import require_memory

_OPTION = str | bool | np.bool_ | None


def require_number(
    name: str,
    value: object,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    infinite: bool = False,
) -> float:
    """`value` as a float within the limits given. It may be infinite only with `infinite`."""
    try:
        number = float(value) if isinstance(value, Real) else math.nan
    except OverflowError:  # An integer may exceed every float.
        number = math.nan
    if (
        (math.isfinite(number) or (infinite and math.isinf(number)))
        and (at_least is None or number >= at_least)
        and (above is None or number > above)
        and (at_most is None or number <= at_most)
        and (below is None or number < below)
    ):
        return number
    limits = {"of at least": at_least, "above": above, "at most": at_most, "below": below}
    within = " and".join(
        f" {word} {limit:g}" for word, limit in limits.items() if limit is not None
    )
    kind = "a number" if infinite else "a finite number"
    raise ValueError(f"{name} must be {kind}{within}; got {value!r}.")


def require_integer(name: str, value: object, *, at_least: int | None = None) -> int:
    if isinstance(value, Integral) and (at_least is None or int(value) >= at_least):
        return int(value)
    within = "" if at_least is None else f" of at least {at_least}"
    raise ValueError(f"{name} must be an integer{within}; got {value!r}.")


def require_grid_size(name: str, value: object) -> int:
    """A number of candidates, each of which will keep a certificate or scores of about 1 kB."""
    count = require_integer(name, value, at_least=1)
    require_memory(1000 * count, f"A grid of {count:,} values", f"Lower {name}.")
    return count


def require_option(name: str, value: object, options: Sequence[str | bool | None]) -> None:
    if not (isinstance(value, _OPTION) and value in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def require_flag(name: str, value: object) -> None:
    require_option(name, value, (True, False))


def keep_parameters(model: object, arguments: dict[str, object]) -> None:
    """Store a constructor's `locals()` unchanged, as scikit-learn's `clone` requires."""
    vars(model).update({name: value for name, value in arguments.items() if name != "self"})
