"""A model and a folder's rows, which are read piece by piece wherever the work is done."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dualfit.cli.data import Data, read_columns
from dualfit.cli.metrics import pooled_scores, score
from dualfit.cli.models import as_input, predictions
from dualfit.core.arrays import dense, spans
from dualfit.core.extras import optional
from dualfit.io.column_summary import Spread
from dualfit.io.models import split_model, training_of
from dualfit.io.reading import Reading
from dualfit.io.tables.formats.folder import Piece
from dualfit.io.tables.grid import counted, quoted
from dualfit.models import SPECS
from dualfit.operators.dask.independent_fits import NO_LIMITS, fit_each

# The models that leave their rows on the workers.
SHARDED = [key for key, spec in SPECS.items() if spec.shards]
# The client holds the predictions of this many pieces at a time.
_PIECES_AT_ONCE = 256
_MOST_NOTES = 10


class Scored(NamedTuple):
    """One piece. `text` is its predictions as CSV, if they were asked for."""

    shape: tuple[int, int]
    metrics: dict[str, float]
    targets: Spread
    notes: list[str]
    text: str


@dataclass
class FolderRows:
    """`model` need not be fitted beyond its encoder and its classes."""

    model: Any
    path: Path
    reading: Reading
    target: str | None
    conventions: dict[str, str]
    keep: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, model: Any, path: Path, reading: Reading, target: str | None) -> FolderRows:
        """With the target and the conventions that the model remembers."""
        if (training := training_of(model)) is None:
            return cls(model, path, reading, target, {})
        return cls(model, path, reading, target or training.target, training.conventions)

    def read(self, piece: Piece) -> Data:
        table = piece.table(self.reading)
        return read_columns(self.model, piece.path, table, self.target, self.keep, self.conventions)

    def scored(self, pieces: list[Piece], as_csv: Any = None) -> Iterator[Scored]:
        """`as_csv(kept, predicted)` makes each piece's text."""
        for span in spans(len(pieces), _PIECES_AT_ONCE):
            yield from fit_each(partial(self._scored, as_csv), pieces[span], NO_LIMITS)

    def _scored(self, as_csv: Any, piece: Piece, _: object) -> Scored:
        data = self.read(piece)
        predicted, known = predictions(self.model, data.X, piece.path), data.labelled
        if data.y is None:
            metrics, y = score(self.model, None, predicted, self.path), np.empty(0)
        else:
            metrics = score(self.model, y := data.y[known], predicted[known], self.path)
        targets = Spread.of(y) if y.dtype.kind == "f" else Spread(len(y), 0.0, 0.0)
        text = as_csv(data.kept, predicted) if as_csv else ""
        return Scored(data.X.shape, metrics, targets, placed(data.notes, piece), text)

    def sizes(self, pieces: list[Piece]) -> list[int]:
        """How many rows of each piece have a target."""
        return fit_each(lambda piece, _: int(self.read(piece).labelled.sum()), pieces, NO_LIMITS)

    def arrays(self, pieces: list[Piece], sizes: list[int], width: int) -> tuple[Any, Any]:
        """Lazy Dask arrays of the encoded rows that have a target, and of the targets."""
        dask, array = (optional(name, "dask", "A folder") for name in ("dask", "dask.array"))
        dtype = getattr(split_model(self.model)[1], "classes_", np.empty(0)).dtype
        rows, X, y = dask.delayed(self, traverse=False), [], []
        for piece, size in zip(pieces, sizes, strict=True):
            if size:
                both = dask.delayed(read_piece)(rows, dask.delayed(piece, traverse=False), dtype)
                X.append(array.from_delayed(both[0], (size, width), np.float64))
                y.append(array.from_delayed(both[1], (size,), dtype))
        return array.concatenate(X), array.concatenate(y)


def read_piece(rows: FolderRows, piece: Piece, dtype: Any) -> tuple[Any, Any]:
    """Dask's dashboard shows this name."""
    data, encoder = rows.read(piece), split_model(rows.model)[0]
    data = data.having(data.labelled, rows.target)
    X = as_input(rows.model, data.X)
    X = dense(X if encoder is None else encoder.transform(X))
    y = np.asarray(data.y)
    if dtype.kind != "O" and not np.array_equal(y, y.astype(dtype)):
        raise ValueError(f"{piece.path}: {quoted(rows.target)} holds labels that the model lacks")
    return X, y.astype(dtype)


class Totals(NamedTuple):
    shape: tuple[int, int]
    metrics: dict[str, float]
    notes: list[str]
    labelled: int


def totals(parts: Iterator[Scored], write: Callable[[str], object] = len) -> Totals:
    """Over all pieces, whose texts go to `write` under one header."""
    kept: list[Scored] = []
    for part in parts:
        write(part.text.partition("\n")[2] if kept else part.text)
        kept.append(part._replace(text=""))
    targets = Spread.pooled(part.targets for part in kept)
    # A model that needs no target is scored on every row of a piece that has none.
    sizes = [part.targets.size or part.shape[0] * bool(part.metrics) for part in kept]
    return Totals(
        (sum(part.shape[0] for part in kept), kept[0].shape[1]),
        pooled_scores([part.metrics for part in kept], sizes, targets.deviation),
        abridged([note for part in kept for note in part.notes]),
        targets.size,
    )


def placed(notes: list[str], piece: Piece) -> list[str]:
    where = f"{piece.path}, rows {piece.rows.start + 1:,} to {piece.rows.stop:,}"
    return [note if note.startswith(str(piece.path)) else f"{where}: {note}" for note in notes]


def abridged(notes: list[str]) -> list[str]:
    more = len(notes) - _MOST_NOTES
    return notes[:_MOST_NOTES] + [f"and {counted(more, 'more note')} like these"] * (more > 0)
