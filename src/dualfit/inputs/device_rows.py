"""The checks of an `X` that lies on a GPU, made without copying it to the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import Matrix, spans
from dualfit.core.devices import Device


def stand_in(device: Device, X: Any) -> Matrix:
    """Zeros in the shape of `X` that take no memory, for scikit-learn's checks of shapes."""
    with device.active():
        X = device.put(X)
    if not device.xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
        raise ValueError(f"X must hold real numbers, but its type is {X.dtype}.")
    return np.broadcast_to(0.0, X.shape)


def device_rows(device: Device, X: Any) -> Matrix:
    """`X` as finite floats."""
    with device.active() as xp:
        X = device.put(X)
        X = X if X.dtype == xp.float32 else device.floats(X)
        for rows in spans(X.shape[0], max(device.block_values // X.shape[1], 1)):
            if not xp.all(xp.isfinite(X[rows, :])):
                block = device.get(X[rows, :])
                i, j = np.argwhere(~np.isfinite(block))[0]
                raise not_finite(rows.start + i, j, block[i, j])
    return X


def not_finite(row: int, column: int, value: float) -> ValueError:
    found = "NaN" if np.isnan(value) else value
    return ValueError(f"X must be finite, but X[{row}, {column}] is {found}. Impute or drop it.")
