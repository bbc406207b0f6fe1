"""Between a fitted estimator and the model that a LIBSVM file holds."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy import sparse

import dualfit
from dualfit.core.arrays import Floats, Indices, Matrix, dense
from dualfit.core.certificate import NO_PROOF
from dualfit.core.parameters import require_integer
from dualfit.inputs import class_pairs
from dualfit.io.files import StrPath
from dualfit.io.libsvm import Rows, read_libsvm, widened
from dualfit.io.libsvm.model import KERNELS, KINDS, LibsvmModel, whole
from dualfit.io.libsvm.model_format import read_model
from dualfit.io.models import is_imported, split_model
from dualfit.kernels import Linear, Precomputed

# A difference below this share of the terms is rounding error.
_ROUNDING = 1e-12


def read_estimator(path: StrPath, n_features: int | None = None) -> Any:
    """It predicts what `svm-predict` does. The file has no C, ν or ε, and no certificate."""
    model = read_model(path)
    if len(model.labels) == 1:
        raise ValueError(f"{path} has only one class, so only dualfit-svm-predict takes it")
    # More classes keep the file's order, because that decides a tied vote.
    if len(model.labels) == 2 and model.labels[0] > model.labels[1]:
        model = model.swapped()
    precomputed = isinstance(model.kernel, Precomputed)
    first_index = 0 if model.serials.any() and not precomputed else 1
    vectors = widened(model.vectors, first_index + 1)[:, first_index:]
    width = max(vectors.shape[1], int(model.serials.max(initial=0)) if precomputed else 0)
    if n_features is not None:
        width = require_integer(f"n_features for {path}", n_features, at_least=width)

    name = next(name for name, kind in KERNELS.items() if kind is type(model.kernel))
    params = {"kernel": name.replace("polynomial", "poly"), **asdict(model.kernel)}  # type: ignore[call-overload]
    estimator = getattr(dualfit, model.kind)(**params)
    count = vectors.shape[0]
    fitted = {
        "kernel_": model.kernel,
        "n_features_in_": width,
        "first_index_": first_index,
        "shape_fit_": (0, width),
        "support_": (model.serials - 1 if precomputed else np.arange(count)).astype(np.int32),
        "support_vectors_": np.empty((0, 0)) if precomputed else widened(vectors, width),
        "n_support_": np.array(model.sizes if len(model.labels) else [count], np.int32),
        "dual_coef_": np.ascontiguousarray(model.dual_coef),
        "intercept_": model.intercept,
        "certificate_": NO_PROOF,
        "fit_status_": 0,
    }
    if isinstance(model.kernel, Linear):
        fitted["coef_"] = _weights(model, fitted["support_vectors_"])
    if model.kind == "OneClassSVM":
        fitted["offset_"] = -model.intercept
    elif len(model.labels):
        estimator.probability = bool(len(model.prob_a))
        fitted |= {"classes_": model.labels.copy(), "class_weight_": np.ones(len(model.labels))}
        fitted |= {"probA_": model.prob_a, "probB_": model.prob_b}
    elif len(model.prob_a):
        fitted["laplace_scale_"] = float(model.prob_a[0])
    vars(estimator).update(fitted)
    return estimator


def from_estimator(saved: Any) -> LibsvmModel:
    """Raises `ValueError` for a model that `svm-predict` would not reproduce."""
    preprocessing, estimator = split_model(saved)
    if preprocessing is not None:
        raise _refusal("preprocessing; fit to scaled data, and save that estimator")
    estimator = getattr(estimator, "best_estimator_", estimator)
    if (kind := type(estimator).__name__) not in KINDS.values():
        raise _refusal(f"a {kind}, only {', '.join(KINDS.values())}")
    if type(kernel := estimator.kernel_) not in KERNELS.values():
        raise _refusal(f"the kernel {type(kernel).__name__}, only {', '.join(KERNELS)}")
    if isinstance(getattr(kernel, "gamma", None), tuple):
        raise _refusal("a gamma for each column; multiply the columns by its roots instead")
    count, width = len(estimator.support_), estimator.n_features_in_
    if isinstance(kernel, Precomputed):
        vectors = widened(estimator.support_[:, None] + 1.0, width + 1)
    else:
        vectors = _indexed(estimator, estimator.support_vectors_.reshape(count, width))
    model = LibsvmModel(kind, kernel, vectors, dense(estimator.dual_coef_), estimator.intercept_)
    if kind.endswith("SVC"):
        if estimator.break_ties and len(estimator.classes_) > 2:
            raise _refusal("break_ties=True: LIBSVM gives a tied vote to the first class")
        model = replace(model, labels=_labels(estimator.classes_), sizes=estimator.n_support_)
        model = replace(model, prob_a=estimator.probA_, prob_b=estimator.probB_)
    elif is_imported(estimator) and hasattr(estimator, "laplace_scale_"):
        model = replace(model, prob_a=np.array([estimator.laplace_scale_]))
    if isinstance(kernel, Linear):
        model = with_weights(model, dense(_indexed(estimator, estimator.coef_)))
    return model.swapped() if model.labels.tolist() == [-1, 1] else model


def read_rows_for(estimator: Any, path: StrPath) -> Rows:
    """A LIBSVM text file, with its indices taken as in the estimator's training file."""
    if isinstance(getattr(estimator, "kernel_", None), Precomputed):
        X, y = read_libsvm(path, first_index=0)
        if X.shape[1] <= (needed := int(estimator.support_.max(initial=0)) + 1):
            raise ValueError(f"{path} must hold kernel values up to index {needed}")
        return X[:, 1:], y
    return read_libsvm(path, first_index=_first_index(estimator))


def _first_index(estimator: Any) -> int:
    return int(estimator.first_index_) if is_imported(estimator) else 1


def _refusal(what: str) -> ValueError:
    return ValueError(f"LIBSVM's format cannot hold {what}")


def _labels(classes: Any) -> Indices:
    for label in classes.tolist():
        if isinstance(label, str) or not whole(np.array(label, float)):
            raise _refusal(f"the class {label!r}, only whole numbers of up to 32 bits")
    return np.asarray(classes, int)


def _indexed(estimator: Any, rows: Matrix) -> sparse.csr_matrix:
    """With each column at its index in the file."""
    shift, rows = _first_index(estimator), sparse.csr_matrix(rows).sorted_indices()
    shape = (rows.shape[0], rows.shape[1] + shift)
    return sparse.csr_matrix((rows.data, rows.indices + shift, rows.indptr), shape=shape)


def _weights(model: LibsvmModel, vectors: Matrix) -> Floats:
    """`Σ aᵢxᵢ` for each intercept."""
    return model.expand(lambda run, a: vectors[run].T @ a).T


def with_weights(model: LibsvmModel, coef: Floats) -> LibsvmModel:
    """A linear fit predicts with `coef`, which its multipliers give only to within its gap.

    The difference becomes one more vector for each pair, so that the file predicts the same.
    """
    missing = coef - _weights(model, model.vectors)
    terms = _weights(replace(model, dual_coef=np.abs(model.dual_coef)), abs(model.vectors))
    sizes = model.sizes if len(model.labels) else [model.vectors.shape[0]]
    owners, table = [np.repeat(np.arange(len(sizes)), sizes)], [model.dual_coef]
    needed = np.abs(missing).max(axis=1) > _ROUNDING * terms.max(axis=1)
    for index in np.flatnonzero(needed):
        first, second = sorted(class_pairs.pairs(max(len(sizes), 2))[index])
        owners.append(np.array([first]))
        table.append(np.eye(len(model.dual_coef))[:, [second - 1]])
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    vectors = sparse.vstack([model.vectors, sparse.csr_matrix(missing[needed])], format="csr")
    sizes = np.bincount(owner, minlength=len(sizes))[: len(model.labels)]
    return replace(model, vectors=vectors[order], dual_coef=np.hstack(table)[:, order], sizes=sizes)
