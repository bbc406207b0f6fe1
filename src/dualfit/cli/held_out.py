"""Predictions of each row by a model, encoder included, that has not seen it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold

from dualfit.cli.data import Data
from dualfit.cli.models import fit, stored_for
from dualfit.core.stopping import StoppingRule
from dualfit.operators.dask.independent_fits import NO_LIMITS, fit_each

FOLDS = 5


def splitter(data: Data, model: Any, folds: int) -> Any:
    """Shuffled, because files are often sorted; seeded, so that a run can be repeated."""
    rows = data.X.shape[0]
    if rows < folds:
        raise ValueError(f"{folds} folds need as many rows, but there are only {rows}")
    stratified = is_classifier(model) and np.bincount(pd.factorize(data.y)[0]).max() >= folds
    return (StratifiedKFold if stratified else KFold)(folds, shuffle=True, random_state=0)


def cross_validated(model: Any, data: Data, folds: int) -> NDArray[Any]:
    pairs = list(splitter(data, model, folds).split(data.X, data.y))
    parts = fit_each(partial(_predicted, model, data), pairs, NO_LIMITS)
    tested = np.concatenate([test for _, test in pairs])
    return np.asarray(np.concatenate(parts)[np.argsort(tested)])


def _predicted(model: Any, data: Data, pair: Any, _: StoppingRule) -> NDArray[Any]:
    (train, test), fold_model = map(data.take, pair), clone(model)
    fit(fold_model, train.X, train.y)
    return np.asarray(fold_model.predict(stored_for(fold_model, test.X)))
