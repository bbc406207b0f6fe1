"""From an estimator's parameters and data to its `GLMProblem`."""

from __future__ import annotations

import math
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.devices import rows_at, to_host
from dualfit.core.parameters import require_flag, require_number, require_option
from dualfit.inputs.class_pairs import Classes
from dualfit.inputs.class_rows import class_rows
from dualfit.inputs.rows import regression_data
from dualfit.inputs.sharded_rows import regression_shards
from dualfit.models.base.targets import require_target_range
from dualfit.models.elastic_net.parameters import checked_penalty, group_numbers
from dualfit.models.elastic_net.penalty import GroupPenalty, Penalty
from dualfit.models.glm.losses import Binomial, Loss, Multinomial, tweedie_loss
from dualfit.operators.dask import beside, in_step, is_lazy, reduced
from dualfit.operators.dask.collections import first_rows

_FIXED_POWERS = {"PoissonRegressor": 1.0, "GammaRegressor": 2.0}


class GLMData(NamedTuple):
    """Checked rows. `y` holds targets, or the numbers of `classes`."""

    X: Matrix
    y: Any
    weights: Floats
    offset: Floats | None = None
    classes: Classes | None = None

    @classmethod
    def of(
        cls, model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, reset: bool
    ) -> GLMData:
        """The rows of a Dask collection stay in their shards."""
        require_flag("fit_intercept", model.fit_intercept)
        if is_lazy(offset):
            X, y, sample_weight, offset = in_step(X, y, sample_weight, offset)
        if is_classifier(model):
            X, classes = class_rows(model, X, y, sample_weight, reset)
            _require_same_model(getattr(model, "multi_class", "auto"), len(classes.names))
            outputs = () if len(classes.names) == 2 else classes.names.shape
            return cls(
                X, classes.labels, classes.weights, checked_offset(offset, X, outputs), classes
            )
        read = regression_shards if is_lazy(X) else regression_data
        X, y, weights = read(model, X, y, sample_weight, reset, False)
        require_targets(y, weights, tweedie_family(model)[0], type(model).__name__)
        return cls(X, y, weights, checked_offset(offset, X))

    def without_idle_rows(self) -> GLMData:
        """The rows of positive weight. Only if there are others is anything copied."""
        return self if self.weights.min() > 0 else self.take(np.flatnonzero(self.weights))

    def take(self, rows: Any) -> GLMData:
        offset = None if self.offset is None else self.offset[rows]
        return GLMData(
            rows_at(self.X, rows), self.y[rows], self.weights[rows], offset, self.classes
        )

    def loss(self, model: Any) -> Loss:
        if self.classes is not None:
            count = len(self.classes.names)
            return Binomial(2.0 * self.y - 1) if count == 2 else Multinomial(self.y, count)
        power, log_link = tweedie_family(model)
        if not log_link:
            require_target_range(np.array([[abs(self.y).max()]]))
        if (log_link or power) and not self.y.max() > 0 and model.fit_intercept:
            raise ValueError(
                f"y has no positive value, so {type(model).__name__} has no best fit: its "
                "predictions are positive, and would only shrink towards 0."
            )
        return tweedie_loss(self.y, power, log_link)


def _require_same_model(multi_class: Any, classes: int) -> None:
    """scikit-learn 1.7's `multi_class`, which is refused where it would choose another model."""
    require_option("multi_class", multi_class, ("deprecated", "auto", "ovr", "multinomial"))
    if multi_class == "ovr" and classes > 2:
        raise ValueError("For multi_class='ovr', use OneVsRestClassifier(LogisticRegression()).")
    if multi_class == "multinomial" and classes == 2:
        raise ValueError(
            "With two classes, multi_class='multinomial' only halves the ridge penalty. Leave it "
            "out, and double C for the same probabilities."
        )


def tweedie_family(model: Any) -> tuple[float, bool]:
    """The power of a regressor's variance, and whether its link is the logarithm."""
    for kind in type(model).__mro__:
        if kind.__name__ in _FIXED_POWERS:
            return _FIXED_POWERS[kind.__name__], True
    power = require_number("power", model.power)
    require_option("link", model.link, ("auto", "identity", "log"))
    return power, model.link == "log" or (model.link == "auto" and power > 0)


def require_targets(y: Floats, weights: Floats, power: float, name: str) -> None:
    """Those of positive weight are in the range of Tweedie's distribution."""
    if power <= 0 or y.min() > 0:
        return
    bad = ((y <= 0) if power >= 2 else (y < 0)) & (weights > 0)
    for row, value in _first(bad, y):
        wanted = "positive" if power >= 2 else "0 or more"
        cure = " For amounts that may be 0, use TweedieRegressor(power=1.5)." if value == 0 else ""
        raise ValueError(
            f"Some value(s) of y are out of the valid range of the loss: {name} needs targets "
            f"that are {wanted}, but y[{row}] is {value:g}.{cure}"
        )


def checked_offset(offset: Any, X: Any, outputs: tuple[int, ...] = ()) -> Floats | None:
    """A finite number for each row of `X`, or for each row and class. It lies where `X` does."""
    if offset is None:
        return None
    shape = (X.shape[0], *outputs)
    try:
        values: Floats = beside(X, to_host(offset), "offset", partial(np.array, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise ValueError(f"offset must hold a number for each row of X: {error}") from error
    if values.shape == (*shape, 1):
        values = values[:, 0]
    if values.shape != shape:
        each = f" and each of {outputs[0]} classes" if outputs else ""
        raise ValueError(
            f"offset has shape {values.shape}, but needs a number for each of "
            f"{shape[0]} rows{each}."
        )
    for row, value in _first(~np.isfinite(values), values):
        raise ValueError(
            f"offset must be finite, but offset[{row}] is {value:g}. If it is the logarithm of an "
            "exposure, leave out the rows whose exposure is 0."
        )
    return values


def _first(bad: Any, values: Any) -> list[tuple[int, float]]:
    """The row and the value of the first `bad` entry, if there is one."""
    starts = 0 if isinstance(bad, np.ndarray) else first_rows(bad)
    return reduced(list.__add__, _first_within, bad, values, starts)[:1]


def _first_within(bad: Any, values: Any, start: int) -> list[tuple[int, float]]:
    return [(start + int(place[0]), float(values[tuple(place)])) for place in np.argwhere(bad)[:1]]


def logistic_strength(model: Any, warn: bool = False) -> tuple[float, float]:
    """`C` and `l1_ratio` as they count. If `penalty` is given, it decides."""
    require_option("penalty", model.penalty, ("deprecated", "l1", "l2", "elasticnet", None))
    C, ratio = require_number("C", model.C, above=0, infinite=True), model.l1_ratio
    if ratio is None and model.penalty == "elasticnet":
        raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
    ratio = 0.0 if ratio is None else require_number("l1_ratio", ratio, at_least=0, at_most=1)
    used = {"l1": 1.0, "l2": 0.0, None: 0.0}.get(model.penalty, ratio)
    ignored = [f"l1_ratio={ratio:g}"] if ratio not in (0, used) else []
    ignored += [f"C={C:g}"] if model.penalty is None and C not in (1, math.inf) else []
    if warn and ignored:
        warnings.warn(f"penalty={model.penalty!r} ignores {' and '.join(ignored)}.", stacklevel=3)
    return math.inf if model.penalty is None else C, used


def glm_penalty(l1_ratio: Any, factors: Any, groups: Any, width: int, loss: Loss) -> Penalty:
    """With several classes, even a group of one column holds a coefficient for each."""
    penalty = checked_penalty(l1_ratio, factors, False, width, groups)
    if groups is None or not (loss.outputs and penalty.l1_ratio) or type(penalty) is GroupPenalty:
        return penalty
    labels = group_numbers(groups, width)
    assert labels is not None
    return GroupPenalty(penalty.l1_ratio, penalty.factors, labels=labels, weights=np.ones(width))


def alpha_of(C: float, weights: Floats) -> float:
    """The strength of the penalty beside the mean loss, where `C` multiplies the summed loss."""
    alpha = 1 / C / float(weights.sum())
    if math.isinf(alpha):
        raise ValueError(f"C={C:g} times the sum of the weights is too small for float64.")
    return alpha
