"""A loaded model, taken apart into what a report needs."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_outlier_detector, is_regressor
from sklearn.utils import get_tags

from dualfit.core.arrays import Indices, Matrix, dense
from dualfit.io.models import split_model, training_of
from dualfit.io.registry import ESTIMATORS
from dualfit.io.training import Training
from dualfit.models.spline.inputs import positions
from dualfit.report.columns import Columns


@dataclass(frozen=True)
class Subject:
    """`model` may be a search, and `kind` is its key. `fitted` predicts from `encoded` rows."""

    kind: str
    model: Any
    fitted: Any
    encoder: Any
    columns: Columns
    training: Training | None

    @classmethod
    def of(cls, saved: Any) -> Subject:
        encoder, model = split_model(saved)
        kind = ESTIMATORS.name_of(model)
        if kind is None or not hasattr(model, "certificate_"):
            raise ValueError(f"a report needs a fitted dualfit model; got {type(model).__name__}")
        fitted = copy.copy(getattr(model, "best_estimator_", model))
        vars(fitted).pop("feature_names_in_", None)
        if hasattr(fitted, "epoch_"):
            fitted.epoch_ = None
        return cls(kind, model, fitted, encoder, Columns.of(encoder, model), training_of(saved))

    def encoded(self, X: Any) -> Matrix:
        """The user's rows as a matrix of floats."""
        if self.encoder is not None:
            X = self.encoder.transform(X)
        elif hasattr(self.model, "epoch_"):
            X = positions(self.model, X)[:, None]
        if sparse.issparse(X) and get_tags(self.fitted).input_tags.sparse:
            return sparse.csr_matrix(X, dtype=np.float64)
        return np.asarray(dense(X), np.float64)

    def checked_targets(self, y: Any, rows: Indices) -> NDArray[Any]:
        """Those of these rows. A model that has no targets gets zeros."""
        if self.is_regression and len(self.model.certificate_.parts) > 1:
            raise ValueError("a report shows one target, but this model has several")
        if is_outlier_detector(self.fitted):
            return np.zeros(len(rows))
        if y is None:
            column = f"the column {self.target!r}" if self.target else "true values"
            raise ValueError(f"a report needs {column} to compare with; name one with --target")
        return np.asarray(np.asarray(y)[rows])

    @property
    def input_width(self) -> int:
        """The number of columns before encoding."""
        return int((self.model if self.encoder is None else self.encoder).n_features_in_)

    @property
    def family(self) -> str:
        """`kind`, whether tuned or not."""
        return self.kind.removesuffix("-cv")

    @property
    def target(self) -> str | None:
        return self.training.target if self.training else None

    @property
    def target_name(self) -> str:
        return self.target or "target"

    @property
    def is_regression(self) -> bool:
        return bool(is_regressor(self.fitted))
