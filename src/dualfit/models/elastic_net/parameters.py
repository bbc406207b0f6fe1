"""The public parameters of an elastic net as a `Penalty`, and its grid of alphas."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.parameters import require_flag, require_grid_size, require_number, require_option
from dualfit.models.elastic_net.penalty import Penalty

# The grid's only value where no alpha lets a coefficient in. It is scikit-learn's.
_ANY_ALPHA = 1e-15


def checked_penalty(l1_ratio: Any, penalty_factor: Any, positive: Any, width: int) -> Penalty:
    l1_ratio = require_number("l1_ratio", l1_ratio, at_least=0, at_most=1)
    require_flag("positive", positive)
    if penalty_factor is None:
        return Penalty(l1_ratio, np.ones(width), bool(positive))
    factors = _not_negative("penalty_factor", penalty_factor, infinite=True)
    if len(factors) != width:
        raise ValueError(f"penalty_factor has {len(factors)} entries, but X has {width} columns.")
    return Penalty(l1_ratio, factors, bool(positive))


def by_column(penalty_factor: Any, source: Any, width: int, strict: bool = True) -> Any:
    """A dict or a Series as a list. Its labels are names or positions; other columns get 1.

    The names are those of `source`: a frame, or the fitted preprocessor that made the columns.
    A fold's may make fewer than the labels name, so it is not `strict`.
    """
    if not hasattr(penalty_factor, "keys"):
        return penalty_factor
    try:
        names = list(source.get_feature_names_out())
    except AttributeError:
        names = list(getattr(source, "column_names", getattr(source, "columns", [])))
    labels, given = list(penalty_factor.keys()), [value for _, value in penalty_factor.items()]
    places = {name: j for known in (range(width), names) for j, name in enumerate(known)}
    unknown = [label for label in labels if label not in places]
    if len(unknown) == width == len(labels) and not isinstance(penalty_factor, Mapping):
        warnings.warn(
            "No label of penalty_factor names a column of X, so it is taken in its own order.",
            stacklevel=3,
        )
        return given
    if unknown and strict:
        known = "which are not columns of X" if names else "but the columns of X have no names"
        raise ValueError(f"penalty_factor has the labels {unknown[:10]}, {known}.")
    factors = {places[k]: value for k, value in zip(labels, given, strict=True) if k in places}
    if len(factors) + len(unknown) < len(labels):
        raise ValueError("penalty_factor names a column twice.")
    return [factors.get(j, 1.0) for j in range(width)]


def stated_factors(model: Any) -> Any:
    """A fitted model's, in the order of its columns."""
    given = getattr(model, "penalty_factor", None)
    return getattr(model, "penalty_factor_", given) if hasattr(given, "keys") else given


def require_solver_options(precompute: Any, copy_X: Any, selection: Any) -> None:
    """These have no effect, but a value that scikit-learn would refuse is a mistake."""
    if np.ndim(precompute) == 0:
        require_option("precompute", precompute, (True, False, "auto"))
    require_flag("copy_X", copy_X)
    require_option("selection", selection, ("cyclic", "random"))


def given_alphas(alphas: Any) -> Floats | None:
    """The user's alphas from largest to smallest, or `None` if `alphas` is only their number."""
    if isinstance(alphas, Integral):
        require_grid_size("alphas", alphas)
        return None
    return np.sort(_not_negative("alphas", alphas, infinite=False))[::-1].copy()


def alpha_grid(entry: float, l1_ratio: float, eps: Any, count: int) -> Floats:
    """Evenly spaced in the logarithm, down from where `αρ` is `entry` to `eps` times that."""
    eps = require_number("eps", eps, above=0, at_most=1)
    if l1_ratio == 0:
        raise ValueError(
            "With l1_ratio=0 no alpha makes every coefficient 0, so there is no natural grid. "
            "Pass a list of alphas, or use RidgeCV."
        )
    if not entry > 0:
        return np.full(count, _ANY_ALPHA)
    return np.asarray(entry / l1_ratio * np.geomspace(1.0, eps, count))


def _not_negative(name: str, values: Any, infinite: bool) -> Floats:
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if numbers.ndim != 1 or not len(numbers):
        raise ValueError(f"{name} must be a flat list of at least one number; got {values!r}.")
    for place in np.flatnonzero(~((numbers >= 0) & (np.isfinite(numbers) | infinite)))[:1]:
        require_number(f"{name}[{place}]", float(numbers[place]), at_least=0, infinite=infinite)
    return numbers
