"""What the linear classifiers share: predictions from the highest score."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dualfit.core.arrays import Floats, Matrix, dense
from dualfit.core.certificate import Certificate
from dualfit.models.base.fitting import require_fitted
from dualfit.models.base.linear.estimator import LinearModel, affine, at_rows
from dualfit.models.base.mixins import Classifier
from dualfit.operators.dask import is_lazy
from dualfit.operators.dask.collections import mapped_rows


class LinearClassifier(Classifier, LinearModel):
    """Scores `X @ coef_.T + intercept_`, with one row of `coef_` for two classes."""

    classes_: NDArray[Any]
    coef_: Matrix
    intercept_: Any
    certificate_: Certificate

    def decision_function(self, X: Any) -> Floats:
        """`βᵀx + b`: positive for the second of two classes, and otherwise a column per class."""
        require_fitted(self)
        scores: Floats = at_rows(self, X, partial(_scores, dense(self.coef_), self.intercept_))
        return scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row of `X`."""
        return self._chosen_classes(self.decision_function(X))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory after an L1 penalty."""
        require_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        require_fitted(self)
        self.coef_ = dense(self.coef_)
        return self

    def _chosen_classes(self, scores: Floats) -> NDArray[Any]:
        return of_scores(partial(_chosen, self.classes_), scores)


def of_scores(function: Callable[[Floats], NDArray[Any]], scores: Any) -> NDArray[Any]:
    """`function(scores)`, which is lazy if they are."""
    if not is_lazy(scores):
        return function(scores)
    like = function(np.empty((0, *scores.shape[1:])))
    if like.ndim > scores.ndim:
        chunks = (scores.chunks[0], like.shape[1:])
        return scores.map_blocks(function, new_axis=1, chunks=chunks, meta=like)  # type: ignore[no-any-return]
    return mapped_rows(function, scores, like)  # type: ignore[no-any-return]


def _scores(coef: Floats, intercept: Any, X: Matrix) -> Floats:
    scores = affine(coef, intercept, X)
    return scores[:, 0] if coef.shape[:-1] == (1,) else scores


def _chosen(classes: NDArray[Any], scores: Floats) -> NDArray[Any]:
    return classes[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]
