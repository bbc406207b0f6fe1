"""The folds of a cross-validation, and the preprocessor that is fitted inside each of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import has_fit_parameter

from dualfit.core.arrays import Floats, Indices
from dualfit.core.devices import to_host


class Fold(NamedTuple):
    train: Indices
    test: Indices


class Sample(NamedTuple):
    """Rows as the user gave them: `X` may be a data frame that only a preprocessor can read."""

    X: Any
    y: NDArray[Any]
    weights: Floats

    def take(self, rows: Indices) -> Sample:
        """Consecutive rows of an array, such as an unshuffled fold's, are a view."""
        if isinstance(self.X, np.ndarray) and len(rows) and np.all(np.diff(rows) == 1):
            X = self.X[rows[0] : rows[-1] + 1]
        else:
            X = _safe_indexing(self.X, rows)
        return Sample(X, self.y[rows], self.weights[rows])


def split(cv: Any, sample: Sample, groups: Any = None, classifier: bool = False) -> list[Fold]:
    """The folds that scikit-learn's `cv` stands for, without their rows of weight 0.

    A fold that is left with nothing to fit or nothing to score is dropped.
    """
    X, y, groups = indexable(sample.X, sample.y, to_host(groups))
    try:
        pairs = list(check_cv(cv, y, classifier=classifier).split(X, y, groups))
    except (TypeError, ValueError) as error:
        raise ValueError(f"cv={cv!r} cannot split the data: {error}") from error
    every, folds = np.arange(len(y)), []
    for number, pair in enumerate(pairs):
        try:
            train, test = (every[np.asarray(rows)] if len(rows) else every[:0] for rows in pair)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"fold {number} of cv is no pair of rows of X: {error}") from error
        fold = Fold(train[sample.weights[train] > 0], test[sample.weights[test] > 0])
        if len(fold.train) and len(fold.test):
            folds.append(fold)
    if not folds:
        raise ValueError("cv gives no fold with both training and test rows of positive weight.")
    return folds


def is_partition(folds: list[Fold], weights: Floats) -> bool:
    """Whether each row of positive weight is tested in one fold and trains all the others."""
    rows = np.flatnonzero(weights)
    groupings = [[fold.test for fold in folds], *folds]
    return all(np.array_equal(np.sort(np.concatenate(parts)), rows) for parts in groupings)


def fitted_preprocessor(preprocessor: Any, sample: Sample) -> tuple[Any, Sample]:
    """A fitted clone, which has seen no row of weight 0, and the other rows transformed by it."""
    if not sample.weights.all():
        sample = sample.take(np.flatnonzero(sample.weights))
    if preprocessor is None:
        return None, sample
    if not (hasattr(preprocessor, "fit") and hasattr(preprocessor, "transform")):
        raise ValueError(
            f"preprocessor must be None or have fit and transform; got {preprocessor!r}."
        )
    fitted = clone(preprocessor)
    weighted = has_fit_parameter(fitted, "sample_weight") and np.any(sample.weights != 1)
    options = {"sample_weight": sample.weights} if weighted else {}
    # A step with copy=False would write into the user's data. `fit_transform` is not `fit` and
    # then `transform` for a target encoder, but only the latter lets `verify` repeat it.
    fitted.fit(_copied(sample.X), sample.y, **options)
    return fitted, sample._replace(X=transformed(fitted, sample.X))


def transformed(preprocessor: Any, X: Any) -> Any:
    return X if preprocessor is None else preprocessor.transform(_copied(to_host(X)))


def prepared(fold: Fold, sample: Sample, preprocessor: Any = None) -> tuple[Sample, Sample]:
    """The fold's training and test rows, through a preprocessor that saw only the first."""
    fitted, train = fitted_preprocessor(preprocessor, sample.take(fold.train))
    test = sample.take(fold.test)
    return train, test._replace(X=transformed(fitted, test.X))


def detached(search: Any) -> Any:
    """A search's settings, for work on its folds in another process. `cv` may not pickle."""
    return type(search)(**search.get_params(deep=False) | {"cv": None})


def _copied(X: Any) -> Any:
    return X.copy() if hasattr(X, "copy") else X
