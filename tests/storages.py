"""The ways to hold one matrix, by name."""

import numpy as np
import pandas as pd
from scipy import sparse


def csc_with_long_indices(X):
    X = sparse.csc_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


DENSE = {
    "dense": np.array,
    "fortran": np.asfortranarray,
    "float32": np.float32,
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
}
SPARSE = {
    "csr": sparse.csr_array,
    "csr-matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "csc-matrix": sparse.csc_matrix,
    "csc-int64": csc_with_long_indices,
}
