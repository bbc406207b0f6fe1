"""A digest of training data, which depends on the values and not on how a file spelt them.

Model files hold it, so the recipe never changes. Each row gets a 64-bit hash. The digest is
`ORDERED-UNORDERED`: SHA-256 of the rows' hashes as they come, and sorted. It tells files apart; it
is no defence against forgery, which is the certificate's job.
"""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

_Hashes = NDArray[np.uint64]


def fingerprint(X: Any, y: Any) -> str:
    """`X` is a data frame or a CSR matrix without stored zeros, whose width does not count."""
    if sparse.issparse(X):
        entries = _mixed(_mixed(X.indices.astype(np.uint64)) ^ _hashes(X.data))
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(entries, dtype=np.uint64)])
        rows, columns = sums[X.indptr[1:]] - sums[X.indptr[:-1]], []
    else:
        rows, columns = np.zeros(len(X), np.uint64), [column for _, column in X.items()]
    for column in columns if y is None else [*columns, y]:
        rows = _mixed(rows) ^ _hashes(column)
    return "-".join(
        hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:32]
        for hashes in (rows, np.sort(rows))
    )


def same_rows(one: str, other: str) -> bool:
    """Whether two fingerprints are of the same rows, in whatever order."""
    return one.partition("-")[2] == other.partition("-")[2]


def _hashes(column: Any) -> _Hashes:
    if column.dtype.kind == "M":
        return _mixed(np.asarray(column, "M8[us]").view(np.uint64))
    if column.dtype.kind in "fiu":
        values = np.asarray(column, np.float64) + 0.0  # −0 becomes 0.
        return _mixed(np.where(np.isnan(values), np.inf, values).view(np.uint64))
    codes, labels = pd.factorize(column)
    digests = (hashlib.sha256(str(label).casefold().encode()).digest()[:8] for label in labels)
    return np.asarray(np.frombuffer(b"".join([*digests, bytes(8)]), "<u8")[codes])


def _mixed(z: _Hashes) -> _Hashes:
    """The step of the SplitMix64 generator: each bit of `z` changes about half of the result's."""
    z = z + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)
