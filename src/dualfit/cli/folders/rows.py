"""A model and a folder's rows, which are read piece by piece wherever the work is done."""

from __future__ import annotations

import csv
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dualfit.cli.data import Data, read_columns
from dualfit.cli.models import as_input, predictions
from dualfit.cli.roles import OFFSETS
from dualfit.cli.scoring.baseline import judged, scorecard
from dualfit.cli.scoring.metrics import Scoring, pooled_metrics, warn_of_unknown_labels
from dualfit.core.arrays import dense, spans
from dualfit.core.extras import optional
from dualfit.io.column_summary import Spread
from dualfit.io.models import split_model, training_of
from dualfit.io.reading import Reading
from dualfit.io.tables.formats.folder import Piece
from dualfit.io.tables.grid import counted, quoted
from dualfit.io.training import Scorecard
from dualfit.models import SPECS
from dualfit.operators.dask.independent_fits import NO_LIMITS, fit_each
from dualfit.report.predictions import Predictions

# The models that leave their rows on the workers.
SHARDED = [key for key, spec in SPECS.items() if spec.shards]
# The client holds the predictions of this many pieces at a time.
_PIECES_AT_ONCE = 256
_MOST_NOTES = 10
# Metrics that are no mean over rows, and the baseline, come from a sample of about this many.
_SAMPLED_ROWS = 200_000


class Scored(NamedTuple):
    """One piece. `text` is its predictions as CSV, if they were asked for.

    The size of `targets` is their weight. `sample` holds some of the `scored` rows.
    """

    shape: tuple[int, int]
    metrics: dict[str, float]
    targets: Spread
    scored: int
    sample: Predictions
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
    roles: dict[str, str] = field(default_factory=dict)
    keep: list[str] = field(default_factory=list)
    every_row: bool = False
    coverage: float | None = None

    @classmethod
    def of(cls, model: Any, path: Path, reading: Reading, target: str | None) -> FolderRows:
        """With the columns and the conventions that the model remembers."""
        if (kept := training_of(model)) is None:
            return cls(model, path, reading, target, {})
        return cls(model, path, reading, target or kept.target, kept.conventions, kept.roles)

    def read(self, piece: Piece) -> Data:
        asked = self.target, self.keep, self.conventions, self.roles, self.every_row
        return read_columns(self.model, piece.path, piece.table(self.reading), *asked)

    def scored(
        self, pieces: list[Piece], as_csv: Any = None, ranked: bool | None = None
    ) -> Iterator[Scored]:
        """`as_csv(kept, predictions)` makes each piece's text."""
        share = _SAMPLED_ROWS / max(sum(each.rows.stop - each.rows.start for each in pieces), 1)
        work, numbered = partial(self._scored, as_csv, ranked, share), list(enumerate(pieces))
        for span in spans(len(pieces), _PIECES_AT_ONCE):
            yield from fit_each(work, numbered[span], NO_LIMITS)

    def _scored(
        self, as_csv: Any, ranked: bool | None, share: float, task: tuple[int, Piece], _: object
    ) -> Scored:
        (number, piece), scoring = task, Scoring.of(self.model)
        data = self.read(piece)
        rows = predictions(self.model, data, ranked, self.coverage)
        known = rows.take(data.labelled | (data.y is None and scoring.task == "outliers"))
        warn_of_unknown_labels(known, self.path)
        weights = np.ones(len(known)) if known.weights is None else known.weights
        known = replace(known, weights=weights)  # Only some pieces may have usable ones.
        targets = Spread(weights.sum(), 0.0, 0.0)
        if scoring.task == "regression" and len(known):
            targets = Spread.of(known.y, weights)._replace(size=targets.size)
        metrics = scoring.metrics(replace(known, scores=None)) if len(known) else {}
        sample = known.take(np.random.default_rng(number).random(len(known)) < share)
        text, notes = as_csv(data.kept, rows) if as_csv else "", placed(data.notes, piece)
        return Scored(data.X.shape, metrics, targets, len(known), sample, notes, text)

    def sizes(self, pieces: list[Piece]) -> list[int]:
        """How many rows of each piece have a target."""
        return fit_each(lambda piece, _: int(self.read(piece).labelled.sum()), pieces, NO_LIMITS)

    def arrays(self, pieces: list[Piece], sizes: list[int], width: int) -> tuple[Any, Any, Any]:
        """Lazy Dask arrays of the encoded rows that have a target: `X`, `y` and `fit`'s options."""
        dask, array = (optional(name, "dask", "A folder") for name in ("dask", "dask.array"))
        dtype = getattr(split_model(self.model)[1], "classes_", np.empty(0)).dtype
        names = ["X", "y"] + ["sample_weight"] * ("weight" in self.roles)
        names += ["offset"] * any(role in self.roles for role in OFFSETS)
        rows, parts = dask.delayed(self, traverse=False), dict[str, list[Any]]()
        for piece, size in zip(pieces, sizes, strict=True):
            read = dask.delayed(read_piece)(rows, dask.delayed(piece, traverse=False), dtype)
            for name in names if size else ():
                shape, kind = (size, width)[: 1 + (name == "X")], dtype if name == "y" else float
                parts.setdefault(name, []).append(array.from_delayed(read[name], shape, kind))
        whole = {name: array.concatenate(each) for name, each in parts.items()}
        return whole.pop("X"), whole.pop("y"), whole


def read_piece(rows: FolderRows, piece: Piece, dtype: Any) -> dict[str, Any]:
    """Dask's dashboard shows this name."""
    data, encoder = rows.read(piece), split_model(rows.model)[0]
    data = data.having(data.labelled, rows.target)
    X = as_input(rows.model, data.X)
    X = dense(X if encoder is None else encoder.transform(X))
    y = np.asarray(data.y)
    if dtype.kind != "O" and not np.array_equal(y, y.astype(dtype)):
        raise ValueError(f"{piece.path}: {quoted(rows.target)} holds labels that the model lacks")
    return {"X": X, "y": y.astype(dtype)} | data.fit_options


class Totals(NamedTuple):
    """`metrics` are those that could be pooled over all rows."""

    shape: tuple[int, int]
    metrics: dict[str, float]
    sample: Predictions
    notes: list[str]
    labelled: int

    def scorecard(self, scoring: Scoring, scored_on: str) -> Scorecard:
        return self._exact(scorecard(scoring, self.sample, scored_on))

    def judged(self, scoring: Scoring, scored_on: str) -> Scorecard:
        with warnings.catch_warnings(action="ignore"):  # The pieces told of unknown labels.
            return self._exact(judged(scoring, self.sample, scored_on, scored_on))

    def _exact(self, card: Scorecard) -> Scorecard:
        return replace(card, metrics=card.metrics | self.metrics)


def totals(parts: Iterator[Scored], write: Callable[[str], object] = len) -> Totals:
    """Over all pieces, whose texts go to `write` under one header."""
    kept: list[Scored] = []
    for part in parts:
        write(_without_header(part.text) if kept else part.text)
        kept.append(part._replace(text=""))
    targets = [part.targets for part in kept]
    metrics = pooled_metrics(
        [part.metrics for part in kept],
        [each.size for each in targets],
        Spread.pooled(targets).deviation,
    )
    sample = Predictions.joined([p.sample for p in kept if p.scored] or [kept[0].sample])
    notes = abridged([note for part in kept for note in part.notes])
    if len(sample) < (scored := sum(part.scored for part in kept)) and sample.y is not None:
        notes.append(
            f"the baseline, and metrics that are no mean over rows, are from a sample of "
            f"{len(sample):,} of the {scored:,} rows"
        )
    shape = sum(part.shape[0] for part in kept), kept[0].shape[1]
    return Totals(shape, metrics, sample, notes, scored * (sample.y is not None))


def _without_header(text: str) -> str:
    """A name may hold a line break."""
    next(csv.reader(lines := io.StringIO(text)), None)
    return lines.read()


def placed(notes: list[str], piece: Piece) -> list[str]:
    where = f"{piece.path}, rows {piece.rows.start + 1:,} to {piece.rows.stop:,}"
    return [note if note.startswith(str(piece.path)) else f"{where}: {note}" for note in notes]


def abridged(notes: list[str]) -> list[str]:
    more = len(notes) - _MOST_NOTES
    return notes[:_MOST_NOTES] + [f"and {counted(more, 'more note')} like these"] * (more > 0)
