"""Parquet files, whose columns of numbers and dates keep their types."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualfit.core.extras import optional
from dualfit.io.tables.grid import TEXT, Grid, memory_limit, require_room
from dualfit.io.tables.header import tidy
from dualfit.io.tables.typed import as_text, blaming

PARQUET = (".parquet", ".pq")


def parquet_grid(path: Path) -> Grid:
    parquet = optional("pyarrow.parquet", "parquet", f"Reading {path}")
    with path.open("rb") as file, blaming_parquet(path):
        size = parquet.read_metadata(file)
        require_room(str(path), size.num_rows * size.num_columns, memory_limit())
        frame = pd.read_parquet(file, dtype_backend="numpy_nullable")
        if any(frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        return frame_grid(path, frame)


def blaming_parquet(path: Path) -> AbstractContextManager[None]:
    from pyarrow import ArrowException

    return blaming(path, "is damaged or is not a Parquet file", ArrowException)


def frame_grid(path: Path, frame: Any, rows_above: int = 0) -> Grid:
    """Rows of a Parquet file. Their text is decoded only now, which can show it to be damaged."""
    if frame.empty:
        raise ValueError(f"{path} holds no rows of data")
    names = [tidy(str(name)) for name in frame.columns]
    columns = [_typed(column) for _, column in frame.items()]
    lines = rows_above + np.arange(1, len(frame) + 1)
    durations = {k for k, dtype in enumerate(frame.dtypes) if dtype.kind == "m"}
    return Grid(str(path), "row", None, names, columns, lines, durations=durations)


def _typed(column: Any) -> NDArray[Any]:
    if column.dtype.kind == "M":
        return np.asarray(pd.to_datetime(column, utc=True).dt.tz_localize(None), "M8[us]")
    if column.dtype.kind in "iu" and not column.hasnans:
        return np.asarray(column.to_numpy())
    if column.dtype.kind in "fiu":
        floats: NDArray[Any] = column.to_numpy(np.float64, na_value=np.nan)
        if column.dtype.kind == "f" or not (np.abs(floats) >= 2**53).any():
            return floats
    values = column.astype(object).where(column.notna(), None)
    if column.dtype.kind in "iu" or pd.api.types.infer_dtype(values) == "decimal":
        return np.asarray(values)
    return np.strings.strip(np.array([as_text(value) for value in values], TEXT))
