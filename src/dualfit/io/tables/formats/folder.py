"""A folder of Parquet files, as pieces that are each a small table."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from dualfit.core.arrays import spans
from dualfit.core.extras import optional
from dualfit.io.reading import Reading
from dualfit.io.tables.formats.parquet import PARQUET, blaming_parquet, frame_grid
from dualfit.io.tables.grid import listed, quoted
from dualfit.io.tables.kinds import Gaps
from dualfit.io.tables.table import Table

# A piece takes about 200 MB while it is read and encoded.
_PIECE_CELLS = 1 << 22
_BATCH_ROWS = 1 << 14
# What pandas and Dask call a row index without a name, and Hive a missing key.
_INDEX, _NO_KEY = re.compile(r"__(index_level_\d+|null_dask_index)__"), "__HIVE_DEFAULT_PARTITION__"
# Table formats that keep the files of deleted rows, by the log that says which files count.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


@dataclass(frozen=True)
class Piece:
    """Some rows of one file. `path` is for messages, and `place` holds in any working folder.

    `keys` are the columns that subfolders such as `year=2024` stand for.
    """

    path: Path
    place: Path
    rows: slice
    keys: dict[str, str]

    def table(self, reading: Reading) -> Table:
        with _opened(self.place, self.path) as file:
            frame = self._arrow(file).to_pandas(ignore_metadata=True, types_mapper=_nullable)
            for name, value in self.keys.items():
                frame[name] = value
            grid = frame_grid(self.path, frame, self.rows.start)
        return Table(grid, reading, Gaps(reading.missing))

    def _arrow(self, file: Any) -> Any:
        """In batches, because one row group can be larger than a worker's memory."""
        sizes = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
        edges, (start, stop) = np.cumsum([0, *sizes]), (self.rows.start, self.rows.stop)
        groups = np.flatnonzero((edges[:-1] < stop) & (edges[1:] > start)).tolist()
        at, batches = int(edges[groups[0]]), []
        for batch in file.iter_batches(_BATCH_ROWS, groups, use_threads=False):
            if at + len(batch) > start:
                batches.append(batch[max(start - at, 0) : stop - at])
            if (at := at + len(batch)) >= stop:
                break
        whole = optional("pyarrow", "parquet", "A folder").Table.from_batches(batches)
        return whole.select([k for k, name in enumerate(whole.column_names) if _is_data(name)])


def pieces_of(folder: Path) -> list[Piece]:
    """In the order of the files' names, with part 9 before part 10. Only their footers are read."""
    pieces: list[Piece] = []
    columns: dict[frozenset[str], Path] = {}
    for path in _files(folder):
        with _opened(path, path) as file:
            rows, names = file.metadata.num_rows, list(filter(_is_data, file.schema_arrow.names))
        keys = {name: value for name, value in _keys(path, folder) if name not in names}
        if rows:
            columns.setdefault(frozenset([*names, *keys]), path)
            size = max(_PIECE_CELLS // max(len(names), 1), 1)
            pieces += [Piece(path, path.absolute(), span, keys) for span in spans(rows, size)]
    if len(columns) > 1:
        (these, one), (those, other), *_ = columns.items()
        raise ValueError(
            f"{one} and {other} must have the same columns, but only one of them has "
            f"{listed(map(quoted, sorted(these ^ those)))}"
        )
    if not pieces:
        raise ValueError(f"{folder} holds no rows of data")
    return pieces


def _files(folder: Path) -> list[Path]:
    """Without those that writers hide, such as `_SUCCESS` and whatever is in `_temporary`."""
    for log, kind in _LOGS.items():
        if any(folder.rglob(log)) or any(any(up.glob(log)) for up in folder.resolve().parents):
            raise ValueError(
                f"{folder} holds files of a table in {kind} format, which keeps deleted rows; "
                "export its current rows as plain Parquet"
            )
    found = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PARQUET
        and not path.is_dir()
        and not any(part[0] in "._" and "=" not in part for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise ValueError(f"{folder} is a folder, but holds no files that end in .parquet or .pq")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), str(path)))


def _keys(path: Path, folder: Path) -> Iterator[tuple[str, str]]:
    for part in path.relative_to(folder).parent.parts:
        name, equals, value = part.partition("=")
        if equals:
            yield unquote(name), "" if value == _NO_KEY else unquote(value)


def _nullable(arrow_type: Any) -> Any:
    """pandas would round whole numbers to floats to make room for a null."""
    return pd.ArrowDtype(arrow_type) if str(arrow_type) in ("int64", "uint64") else None


def _is_data(name: str) -> bool:
    return not _INDEX.fullmatch(name)


@contextmanager
def _opened(place: Path, path: Path) -> Iterator[Any]:
    parquet = optional("pyarrow.parquet", "parquet", f"Reading {path}")
    with place.open("rb") as file, blaming_parquet(path):
        yield parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
