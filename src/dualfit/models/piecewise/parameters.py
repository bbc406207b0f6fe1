"""From the parameters of a linear SVM or a quantile regression to its problems."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualfit.core.arrays import Floats, Indices, Matrix
from dualfit.core.devices import rows_at
from dualfit.core.parameters import require_flag, require_number, require_option
from dualfit.inputs.class_pairs import Classes
from dualfit.inputs.class_rows import class_rows
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.operators.design.protocol import Design

Builder: TypeAlias = Callable[[Design, Floats], PiecewiseProblem]


class AgainstRest(NamedTuple):
    """A classifier's data. `kept` are the rows of positive weight."""

    X: Matrix
    classes: Classes
    kept: Indices

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, sample_weight: Any, reset: bool) -> AgainstRest:
        X, classes = class_rows(model, X, y, sample_weight, reset)
        return cls(X, classes, np.flatnonzero(classes.weights))

    def kept_rows(self, C: float) -> tuple[Matrix, Floats | None]:
        """Their `X`, a copy only if there are others, and their weights, unless `C` is infinite."""
        X = self.X if len(self.kept) == self.X.shape[0] else rows_at(self.X, self.kept)
        return X, None if math.isinf(C) else self.classes.weights[self.kept]

    def own_weights(self, k: int) -> Floats | None:
        """Those of class `k` against the rest, if they are not `classes.weights`.

        As in liblinear, only the class's own factor counts in its problem.
        """
        labels, factors, weights = self.classes.labels, self.classes.factors, self.classes.weights
        if len(factors) == 2 or (factors == 1).all():
            return None
        for j in np.flatnonzero((factors != 1) & (np.arange(len(factors)) != k)):
            weights = weights / np.where(labels == j, factors[j], 1.0)
        return weights

    def signs(self) -> list[Floats]:
        """`y = ±1` of every row in each problem, or 0 for a row whose class was dropped."""
        count, labels = len(self.classes.names), self.classes.labels
        others = np.where(labels < 0, 0.0, -1.0)
        return [np.where(labels == k, 1.0, others) for k in range(1 if count == 2 else 0, count)]


def svc_builder(model: Any) -> Builder:
    require_flag("fit_intercept", model.fit_intercept)
    require_option("penalty", model.penalty, ("l1", "l2"))
    require_option("loss", model.loss, ("hinge", "squared_hinge"))
    if model.multi_class != "ovr":
        raise ValueError(
            f"multi_class must be 'ovr'; got {model.multi_class!r}. For another way to combine "
            "the classes, use SVC(kernel='linear')."
        )
    squared, l1 = model.loss == "squared_hinge", model.penalty == "l1"
    if l1 and not squared:
        raise ValueError("penalty='l1' needs loss='squared_hinge'; got loss='hinge'.")
    C = require_number("C", model.C, above=0, infinite=True)
    return partial(PiecewiseProblem.classifier, C=C, squared=squared, l1=l1)


def svr_builder(model: Any) -> Builder:
    require_option("loss", model.loss, ("epsilon_insensitive", "squared_epsilon_insensitive"))
    return partial(
        PiecewiseProblem.regressor,
        C=require_number("C", model.C, above=0),
        epsilon=require_number("epsilon", model.epsilon, at_least=0),
        squared=model.loss != "epsilon_insensitive",
    )


def quantile_builder(model: Any) -> Builder:
    return partial(
        PiecewiseProblem.quantile,
        tau=require_number("quantile", model.quantile, above=0, below=1),
        alpha=require_number("alpha", model.alpha, at_least=0),
    )


def wants_dual(model: Any) -> bool | None:
    """A linear SVM's `dual`, with `None` for "auto"."""
    require_option("dual", model.dual, (True, False, "auto"))
    require_number("intercept_scaling", model.intercept_scaling, above=0)
    if model.dual == "auto":
        return None
    if model.dual and getattr(model, "penalty", "l2") == "l1":
        raise ValueError("penalty='l1' needs dual=False or 'auto'; got dual=True.")
    return bool(model.dual)
