"""A loaded model, taken apart into what a report needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import get_tags

from dualfit.core.arrays import Indices, Matrix, dense
from dualfit.core.spec import ModelSpec, Panel
from dualfit.io.models import split_model, training_of
from dualfit.io.registry import ESTIMATORS
from dualfit.io.training import Training
from dualfit.kernels import Linear
from dualfit.models import SINGLE_TASK, SPECS
from dualfit.models.additive.columns import coded_rows
from dualfit.models.spline.inputs import positions
from dualfit.report.columns import EncodedColumns


@dataclass(frozen=True)
class Subject:
    """`model` may be a search, which `spec` describes. `fitted` predicts from `encoded` rows."""

    spec: ModelSpec
    model: Any
    fitted: Any
    encoder: Any
    columns: EncodedColumns
    training: Training | None

    @classmethod
    def of(cls, saved: Any) -> Subject:
        encoder, model = split_model(saved)
        kind = ESTIMATORS.name_of(model)
        if kind is None or not hasattr(model, "certificate_"):
            raise ValueError(f"a report needs a fitted dualfit model; got {type(model).__name__}")
        # `copy` would pickle its state, and so fetch a value for each row from a cluster.
        fitted = object.__new__(type(chosen := getattr(model, "best_estimator_", model)))
        vars(fitted).update(vars(chosen))
        vars(fitted).pop("feature_names_in_", None)
        if SPECS[kind].traits.one_column:  # Its dates are encoded as days.
            fitted.epoch_ = None
        if "terms" in SPECS[kind].panels:  # Its categories are encoded by their places.
            fitted.categories_ = [
                None if each is None else np.arange(len(each)).astype(str)
                for each in model.categories_
            ]
        return cls(
            SPECS[kind],
            model,
            fitted,
            encoder,
            EncodedColumns.of(encoder, model),
            training_of(saved),
        )

    def encoded(self, X: Any) -> Matrix:
        """The user's rows as a matrix of floats."""
        if self.encoder is not None:
            X = self.encoder.transform(X)
        elif self.spec.traits.one_column:
            X = positions(self.model, X)[:, None]
        if "factor" in getattr(self.model, "terms_", ()):
            X = coded_rows(self.model, X)
        if sparse.issparse(X) and get_tags(self.fitted).input_tags.sparse:
            return sparse.csr_matrix(X, dtype=np.float64)
        return np.asarray(dense(X), np.float64)

    def checked_targets(self, y: Any, rows: Indices) -> NDArray[Any]:
        """Those of these rows. A model that has no targets gets zeros."""
        if self.spec.key not in SINGLE_TASK or (
            self.is_regression and len(self.model.certificate_.parts) > 1
        ):
            raise ValueError("a report shows one target, but this model has several")
        if self.spec.task == "outliers":
            return np.zeros(len(rows))
        if y is None:
            column = f"the column {self.target!r}" if self.target else "true values"
            raise ValueError(f"a report needs {column} to compare with; name one with --target")
        return np.asarray(np.asarray(y)[rows])

    @property
    def input_width(self) -> int:
        """The number of columns before encoding."""
        return int((self.model if self.encoder is None else self.encoder).n_features_in_)

    def shows(self, panel: Panel) -> bool:
        if panel == "coefficients" and self.shows("kernel"):
            return panel in self.spec.panels and isinstance(self.fitted.kernel_, Linear)
        return panel in self.spec.panels

    @property
    def is_classification(self) -> bool:
        return self.spec.task == "classification"

    @property
    def target(self) -> str | None:
        return self.training.target if self.training else None

    @property
    def target_name(self) -> str:
        return self.target or "target"

    @property
    def is_regression(self) -> bool:
        return self.spec.task == "regression"
