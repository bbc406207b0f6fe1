"""Predictions of each row by a model, encoder included, that has not seen it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from dualfit.cli.data import Data
from dualfit.cli.models import fit, predictions, unfitted_like
from dualfit.cli.scoring.folds import description, folds_of
from dualfit.core.stopping import StoppingRule
from dualfit.operators.dask.independent_fits import NO_LIMITS, fit_each
from dualfit.report.predictions import Predictions
from dualfit.selection.folds import Fold


class HeldOut(NamedTuple):
    """Predictions of rows of `data`. `models` made them, one for each fold, if they were kept."""

    rows: Predictions
    description: str
    data: Data
    models: list[Any]


def cross_validated(model: Any, data: Data, count: int, keep: bool = False) -> HeldOut:
    """By models with the parameters of this fitted one."""
    folds = folds_of(data, is_classifier(model), count)
    return in_folds(partial(fitted_clone, unfitted_like(model)), data, folds, keep)


def in_folds(
    fitted: Callable[[Data], Any], data: Data, folds: list[Fold], keep: bool = False
) -> HeldOut:
    parts = fit_each(partial(_predicted, fitted, data, keep), list(enumerate(folds)), NO_LIMITS)
    classes = None if parts[0][0].classes is None else np.unique(np.asarray(data.y))
    rows = Predictions.joined([part.among(classes) for part, _ in parts])
    models = [model for _, model in parts if keep]
    return HeldOut(rows.take(np.argsort(rows.rows)), description(data, len(folds)), data, models)


def fitted_clone(model: Any, data: Data) -> Any:
    fit(model := clone(model), data.X, data.y, in_fold=True, **data.fit_options)
    return model


def _predicted(
    fitted: Callable[[Data], Any], data: Data, keep: bool, fold: tuple[int, Fold], _: StoppingRule
) -> tuple[Predictions, Any]:
    number, (train, test) = fold
    model = fitted(replace(data.take(train), notes=[]))
    rows = predictions(model, data.take(test))
    return replace(rows, rows=test, folds=np.full(len(test), number)), model if keep else None
