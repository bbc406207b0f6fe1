"""A kernel SVM's expansion, in the attributes that scikit-learn hands to LIBSVM."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from dualfit.core.arrays import dense
from dualfit.interop.counterparts.kernels import (
    callable_kernel,
    named_kernel,
    no_counterpart,
    require_dense,
)
from dualfit.io.libsvm.estimators import with_weights
from dualfit.io.libsvm.model import LibsvmModel
from dualfit.kernels import Custom, Linear, Precomputed
from dualfit.kernels.user_rows import unwrapped


def svm_parameters(kernel: Any) -> dict[str, Any]:
    if type(kernel) is Custom:
        return {"kernel": kernel.function}
    return named_kernel(kernel, libsvm=True) or {"kernel": callable_kernel(kernel)}


def svm_state(svm: Any, exact: bool) -> dict[str, Any]:
    """With `exact`, a linear kernel gets the vectors that make it predict as `coef_` does."""
    kernel, classes = svm.kernel_, getattr(svm, "classes_", ())
    if len(classes) == 1:
        raise no_counterpart(f"an {type(svm).__name__} of one class")
    vectors, a, sizes = svm.support_vectors_, dense(svm.dual_coef_), svm.n_support_
    support, shape, is_sparse = svm.support_, svm.shape_fit_, sparse.issparse(vectors)
    if exact and isinstance(kernel, Linear):
        parts = (kernel, sparse.csr_matrix(vectors), a, svm.intercept_, np.arange(len(classes)))
        found = with_weights(LibsvmModel(svm._kind, *parts, sizes), dense(svm.coef_))
        grown = found.sizes if len(classes) else np.array([found.vectors.shape[0]])
        # An added vector is no training row, and is the last of its class.
        support = np.insert(support, np.repeat(np.cumsum(sizes), grown - sizes), -1)
        vectors, a, sizes = found.vectors, found.dual_coef, grown
    state: dict[str, Any] = {}
    if isinstance(kernel, Precomputed):
        shape, vectors, is_sparse = (svm.n_features_in_,) * 2, np.empty((0, 0)), False
    elif named_kernel(kernel, libsvm=True) is None:
        require_dense(kernel, is_sparse and not isinstance(kernel, Custom))
        # scikit-learn calls the kernel on its training rows, of which only these matter.
        state["_BaseLibSVM__Xfit"], support = unwrapped(vectors), np.arange(len(support))
        shape, vectors, is_sparse = (len(support), *shape[1:]), np.empty((0, 0)), False
    stored = _every_entry if is_sparse else _array
    sign = -1 if len(classes) == 2 else 1
    return state | {
        "support_": support.astype(np.int32),
        "support_vectors_": _int32(sparse.csr_matrix(vectors)) if is_sparse else _array(vectors),
        "dual_coef_": stored(a),
        "intercept_": _array(svm.intercept_),
        "shape_fit_": tuple(shape),
        "_dual_coef_": stored(sign * a),
        "_intercept_": sign * _array(svm.intercept_),
        "_n_support": np.resize(sizes, max(len(classes), 2)).astype(np.int32),
        "_probA": _array(getattr(svm, "probA_", ())),
        "_probB": _array(getattr(svm, "probB_", ())),
        "_effective_probability": bool(len(getattr(svm, "probA_", ()))),
        "_gamma": (named_kernel(kernel) or {}).get("gamma", 0.0),
        "_sparse": is_sparse,
    }


def _array(values: Any) -> Any:
    return np.ascontiguousarray(dense(values), np.float64)


def _every_entry(a: Any) -> Any:
    """LIBSVM reads the stored values as a full table, so the zeros are stored too."""
    matrix = sparse.csr_matrix(np.ones(a.shape))
    matrix.data = _array(a).ravel()
    return matrix


def _int32(matrix: Any) -> Any:
    matrix = matrix.sorted_indices().astype(np.float64)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix
