"""The public parameters of an elastic net as a `Penalty`, and its grid of alphas."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.parameters import require_flag, require_grid_size, require_number, require_option
from dualfit.models.elastic_net.penalty import GroupPenalty, Penalty

# The grid's only value where no alpha lets a coefficient in. It is scikit-learn's.
_ANY_ALPHA = 1e-15


def checked_penalty(
    l1_ratio: Any, penalty_factor: Any, positive: Any, width: int, feature_groups: Any = None
) -> Penalty:
    """A dict or a Series must first go through `by_column` or `groups_by_column`."""
    l1_ratio = require_number("l1_ratio", l1_ratio, at_least=0, at_most=1)
    require_flag("positive", positive)
    factors: Floats = np.ones(width)
    if penalty_factor is not None:
        factors = _not_negative("penalty_factor", penalty_factor, infinite=True)
    if len(factors) != width:
        raise ValueError(f"penalty_factor has {len(factors)} entries, but X has {width} columns.")
    labels = group_numbers(feature_groups, width)
    if labels is None or (sizes := np.bincount(labels)).max() == 1:
        return Penalty(l1_ratio, factors, bool(positive))
    if positive:
        raise ValueError("positive=True cannot be combined with feature_groups. Drop one of them.")
    firsts = np.unique(labels, return_index=True)[1][labels]
    for j in np.flatnonzero(factors != factors[firsts])[:1]:
        raise ValueError(
            f"Columns {firsts[j]} and {j} are in one of feature_groups, so they need the same "
            f"penalty_factor; got {factors[firsts[j]]:g} and {factors[j]:g}."
        )
    if l1_ratio == 0:  # Only the L1 part knows of groups.
        return Penalty(l1_ratio, factors)
    return GroupPenalty(l1_ratio, factors, labels=labels, weights=np.sqrt(sizes)[labels])


def group_numbers(feature_groups: Any, width: int) -> Indices | None:
    """Each column's group, numbered as they first appear. `None` or NaN leaves a column alone."""
    if feature_groups is None:
        return None
    mistake = "feature_groups must hold one label, a number or a text, for each column of X"
    plain = isinstance(feature_groups, np.ndarray) and feature_groups.dtype.kind in "iu"
    if plain and feature_groups.shape == (
        width,
    ):  # A loop over wide data takes as long as its fit.
        _, firsts, places = np.unique(feature_groups, return_index=True, return_inverse=True)
        return np.asarray(firsts.argsort().argsort()[places])
    if isinstance(feature_groups, str | Mapping | Set) or not np.iterable(feature_groups):
        raise ValueError(f"{mistake}; got {feature_groups!r}.")
    labels = getattr(feature_groups, "tolist", lambda: list(feature_groups))()
    numbers: dict[Any, int] = {}
    try:
        keys = (object() if _is_missing(label) else label for label in labels)
        found = [numbers.setdefault(key, len(numbers)) for key in keys]
    except (TypeError, ValueError) as error:
        raise ValueError(f"{mistake}, and not lists of columns.") from error
    if len(found) != width:
        raise ValueError(f"feature_groups has {len(found)} labels, but X has {width} columns.")
    return np.array(found, np.intp)


def _is_missing(label: Any) -> bool:
    """`None`, NaN, or pandas' `NA` or `NaT`."""
    if isinstance(label, float | np.floating):
        return math.isnan(label)
    return label is None or type(label).__name__ in ("NAType", "NaTType")


def by_column(
    values: Any,
    source: Any,
    width: int,
    strict: bool = True,
    name: str = "penalty_factor",
    default: Any = 1.0,
) -> Any:
    """A dict or a Series as a list. Its labels are names or positions; others get the `default`.

    The names are those of `source`: a frame, or the fitted preprocessor that made the columns.
    A fold's may make fewer than the labels name, so it is not `strict`.
    """
    if not hasattr(values, "keys"):
        return values
    try:
        names = list(source.get_feature_names_out())
    except AttributeError:
        names = list(getattr(source, "column_names", getattr(source, "columns", [])))
    labels, given = list(values.keys()), [value for _, value in values.items()]
    places = {label: j for known in (range(width), names) for j, label in enumerate(known)}
    unknown = [label for label in labels if label not in places]
    if len(unknown) == width == len(labels) and not isinstance(values, Mapping):
        warnings.warn(
            f"No label of {name} names a column of X, so it is taken in its own order.",
            stacklevel=3,
        )
        return given
    if unknown and strict:
        known = "which are not columns of X" if names else "but the columns of X have no names"
        raise ValueError(f"{name} has the labels {unknown[:10]}, {known}.")
    placed = {places[k]: value for k, value in zip(labels, given, strict=True) if k in places}
    if len(placed) + len(unknown) < len(labels):
        raise ValueError(f"{name} names a column twice.")
    return [placed.get(j, default) for j in range(width)]


def groups_by_column(feature_groups: Any, source: Any, width: int, strict: bool = True) -> Any:
    """As `by_column`, and numbered, for `feature_groups_`. A column left out is in no group."""
    listed = by_column(feature_groups, source, width, strict, "feature_groups", None)
    return group_numbers(listed, width)


def stated_factors(model: Any) -> Any:
    """A fitted model's, in the order of its columns."""
    return _stated(model, "penalty_factor")


def stated_groups(model: Any) -> Any:
    """Likewise."""
    return _stated(model, "feature_groups")


def _stated(model: Any, name: str) -> Any:
    given = getattr(model, name, None)
    return getattr(model, f"{name}_", given) if hasattr(given, "keys") else given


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
