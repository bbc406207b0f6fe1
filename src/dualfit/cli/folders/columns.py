"""One pass over a folder: which columns are worth learning from, and what they hold."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dualfit.cli.data import Data, filled_note, weighing
from dualfit.cli.folders.rows import abridged, placed
from dualfit.cli.model_choice import MAX_CLASSES
from dualfit.cli.roles import read_roles
from dualfit.cli.scoring.choice import class_sizes
from dualfit.cli.training_data import (
    Columns,
    left_out_notes,
    read_asked,
    require_features,
    require_few_categories,
    target_values,
)
from dualfit.io.column_summary import ColumnSummary, stand_in
from dualfit.io.labels import places
from dualfit.io.reading import Reading
from dualfit.io.table_encoder import MAX_CATEGORIES
from dualfit.io.tables.formats.folder import Piece
from dualfit.io.tables.grid import counted, quoted
from dualfit.io.tables.roles import DISTINCT_SHARE, why_useless
from dualfit.operators.dask.independent_fits import NO_LIMITS, fit_each


class FolderSummary(NamedTuple):
    """`data` is a stand-in: its `X` has the columns' kinds, and its `y` the distinct targets.

    `sizes` counts each piece's rows that have a target. Only those are summarised.
    """

    data: Data
    columns: dict[str, ColumnSummary]
    target: ColumnSummary
    sizes: list[int]
    class_sizes: Any


class _Seen(NamedTuple):
    """One piece. `chosen` columns are kept whatever they hold.

    `distinct` is the weight of each of the target's values, or of its first few.
    """

    columns: dict[str, ColumnSummary]
    target: str
    distinct: Any
    identifiers: set[str]
    chosen: set[str]
    left_out: dict[str, str]
    notes: list[str]
    conventions: dict[str, str]


def summarised(path: Path, pieces: list[Piece], reading: Reading, asked: Columns) -> FolderSummary:
    seen = fit_each(partial(_seen, path, reading, asked), pieces, NO_LIMITS)
    target = seen[0].target
    sizes = [part.columns[target].filled for part in seen]
    if not any(sizes):
        raise ValueError(f"{path} has no values in the column {quoted(target)}")
    columns = {name: _pooled(name, pieces, seen) for name in seen[0].columns}
    y = columns.pop(target)
    # A count shows only in the piece where it starts, and a short piece shows little.
    typical = next(part for part, n in zip(seen, sizes, strict=True) if 2 * n >= max(sizes))
    left_out = dict(typical.left_out)
    for name in [name for name in columns if name not in typical.chosen]:
        if reason := _why_useless(columns[name], name in typical.identifiers):
            left_out[name] = reason
            del columns[name]
    require_features(path, columns, left_out)
    for name, column in columns.items():
        require_few_categories(path, name, len(column.labels))

    classes = pd.concat([part.distinct for part in seen])
    if y.kind == "text":  # Pieces may spell a class differently.
        classes.index = np.array(list(y.labels), object)[places(classes.index, list(y.labels))]
    classes = class_sizes(classes.index, classes.to_numpy())
    distinct = classes.index.to_numpy(object if y.kind == "text" else float)
    notes = abridged([note for part in seen for note in part.notes]) + left_out_notes(left_out)
    if y.gaps:
        lacking = f"with no {quoted(target)}{weighing(asked.roles)}"
        notes.append(f"{path}: left out {counted(y.gaps, 'row')} {lacking}")
    notes += filled_note(pd.Series({name: column.gaps for name, column in columns.items()}))
    data = Data(path, stand_in(columns), distinct, target, notes, roles=asked.roles)
    data.left_out, data.conventions = left_out, _conventions(path, seen)
    return FolderSummary(data, columns, y, sizes, classes)


def _seen(path: Path, reading: Reading, asked: Columns, piece: Piece, _: object) -> _Seen:
    table = piece.table(reading)
    features, (target, y), chosen, left_out = read_asked(path, table, asked, supervised=True)
    values = target_values(path, target, y)
    roles = read_roles(table, asked.roles, ~pd.isna(values))
    known = (rows := Data(path, None, values, **roles)).labelled
    weights, y = None if rows.weights is None else rows.weights[known], pd.Series(y).where(known)
    features = {name: column[known] for name, column in features.items()}
    alone = len(features) == 1
    return _Seen(
        {name: ColumnSummary.of(c) for name, c in (features | {target: y}).items()},
        target,
        class_sizes(values[known], weights).iloc[: MAX_CLASSES + 1],
        {name for name, c in features.items() if why_useless(name, c, alone) == "an identifier"},
        chosen,
        left_out,
        placed(table.notes, piece),
        table.conventions,
    )


def _pooled(name: str, pieces: list[Piece], seen: list[_Seen]) -> ColumnSummary:
    parts = [part.columns[name] for part in seen]
    kinds = {part.kind: p.path for part, p in zip(parts, pieces, strict=True) if part.filled}
    if len(kinds) > 1:
        where = " but ".join(f"of the kind {kind} in {path}" for kind, path in kinds.items())
        raise ValueError(
            f"column {quoted(name)} is {where}; say which with --type {quoted(f'{name}=text')}, "
            f"or give --ignore {quoted(name)}"
        )
    return ColumnSummary.pooled(parts)


def _why_useless(column: ColumnSummary, looks_like_identifier: bool) -> str | None:
    if not column.filled:
        return "empty"
    if not column.gaps and len(column.labels) <= 1 and not column.spread.deviation:
        return "the same in every row"
    many = len(column.labels) >= min(DISTINCT_SHARE * column.filled, MAX_CATEGORIES + 1)
    return "an identifier" if looks_like_identifier and (many or column.kind != "text") else None


def _conventions(path: Path, seen: list[_Seen]) -> dict[str, str]:
    agreed: dict[str, str] = {}
    for option, value in (item for part in seen for item in part.conventions.items()):
        if agreed.setdefault(option, value) != value:
            raise ValueError(
                f"the files in {path} disagree on --{option}: some need {quoted(value)}, and "
                f"others {quoted(agreed[option])}"
            )
    return agreed
