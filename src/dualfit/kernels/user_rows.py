"""A frame or a list on its way to the user's own kernel, which gets parts of it in its own type."""

from __future__ import annotations

from typing import Any

import numpy as np


class UserRows:
    """Indexed as an array of one object for each row."""

    dtype, ndim = np.dtype(object), 1

    def __init__(self, rows: Any) -> None:
        self.rows, self.shape, self.size = rows, (len(rows),), len(rows)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, wanted: Any) -> UserRows:
        from sklearn.utils import _safe_indexing

        return UserRows(_safe_indexing(self.rows, np.arange(len(self))[wanted]))


def unwrapped(X: Any) -> Any:
    return X.rows if isinstance(X, UserRows) else X
