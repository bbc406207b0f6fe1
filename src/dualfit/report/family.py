"""What a model's predictions mean: its distribution, its link, and whether it has a penalty."""

from __future__ import annotations

import math
from typing import Any

from sklearn.base import is_classifier

from dualfit.io.registry import ESTIMATORS
from dualfit.models import SPECS

# By the first word of a model's key, or by its `family`.
_POWERS = {"poisson": 1.0, "gamma": 2.0}


def tweedie_power(estimator: Any) -> float | None:
    """The power of the deviance that a regression minimises, unless that is the squared error."""
    name = getattr(estimator, "family", None) or ESTIMATORS.name_of(estimator) or ""
    power = getattr(estimator, "power", _POWERS.get(str(name).partition("-")[0]))
    return float(power) if isinstance(power, int | float) and power else None


def has_log_link(estimator: Any) -> bool:
    """Whether its columns multiply the mean, or the odds, instead of adding to it."""
    if is_classifier(estimator):
        return True
    link = getattr(estimator, "link", "auto")
    return link == "log" or (link == "auto" and (tweedie_power(estimator) or 0) > 0)


def has_ratios(estimator: Any) -> bool:
    key = ESTIMATORS.name_of(estimator)
    return key is not None and "ratios" in SPECS[key].panels and has_log_link(estimator)


def is_unpenalised(estimator: Any) -> bool:
    """For a generalised linear model."""
    params = estimator.get_params(deep=False)
    off = {"alpha": 0, "C": math.inf, "penalty": None}
    return any(params[k] is v or params[k] == v for k, v in off.items() if k in params)
