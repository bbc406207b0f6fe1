"""`dualfit predict`"""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from dualfit.cli.options import (
    DataPath,
    JsonFlag,
    ModelPath,
    OtherTarget,
    Scheduler,
    reads_tables,
)
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.io.files import check_output, replacing
from dualfit.io.reading import Reading
from dualfit.report.wording import showable_lines

# A spreadsheet takes a cell that starts like this for a formula, unless it is a negative number.
_FORMULA = re.compile(r"\t|\s*[-+=@]")
_NEGATIVE = re.compile(r"-(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


@reads_tables
def predict(
    model_path: ModelPath,
    path: DataPath,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="OUT.csv", help="Write the predictions here, not to stdout."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            "--keep", metavar="COLUMN", help="Copy a column, such as an identifier. Repeatable."
        ),
    ] = None,
    target: OtherTarget = None,
    as_json: JsonFlag = False,
    scheduler: Scheduler = None,
    *,
    reading: Reading,
) -> None:
    """Predict each row, and score against the file's true values if it has them."""
    if output:
        check_output(output, model_path, path)

    from dualfit.cli.models import using
    from dualfit.cli.scheduler import using_cluster
    from dualfit.io.model_file import load

    model = load(model_path)
    predicted = _of_folder if path.is_dir() else _of_file
    with (
        collecting_warnings() as messages,
        using_cluster(scheduler),
        _writer(output, as_json) as write,
    ):
        shape, metrics, notes = predicted(
            _Request(model, model_path, path, reading, target, keep or [], output), write
        )

    outcome = Outcome(model, shape, messages, None, metrics, str(path), output, notes)
    with using(model_path):
        raise outcome.finish(as_json, stdout_taken=output is None)


class _Request(NamedTuple):
    model: Any
    model_path: Path
    path: Path
    reading: Reading
    target: str | None
    keep: list[str]
    output: Path | None


_Write = Callable[[str], object]
_Found = tuple[tuple[int, int], dict[str, float], list[str]]


def _of_file(request: _Request, write: _Write) -> _Found:
    from dualfit.cli.data import read_for
    from dualfit.cli.metrics import score
    from dualfit.cli.models import predictions, using

    model, model_path, path, reading, target, keep, _ = request
    with using(model_path):
        data = read_for(model, path, reading, target=target, keep=keep, every_row=True)
    with using(model_path, path):
        predicted, known = predictions(model, data.X, path), data.labelled
        if data.y is None:
            metrics = score(model, None, predicted, path)
        else:
            metrics = score(model, data.y[known], predicted[known], path)
    write(_as_csv(data.kept, predicted))
    return data.X.shape, metrics, data.notes


def _of_folder(request: _Request, write: _Write) -> _Found:
    from dualfit.cli.folders.rows import FolderRows, totals
    from dualfit.cli.models import using
    from dualfit.io.tables.formats.folder import pieces_of

    model, model_path, path, reading, target, keep, output = request
    pieces = pieces_of(path)
    if output:
        check_output(output, *{piece.path for piece in pieces})
    with using(model_path):
        rows = replace(FolderRows.of(model, path, reading, target), keep=keep)
        shape, metrics, notes, labelled = totals(rows.scored(pieces, _as_csv), write)
    if target and not labelled:
        raise ValueError(f"{path} has no column {target!r} with values to compare with")
    return shape, metrics, notes


@contextmanager
def _writer(output: Path | None, as_json: bool) -> Iterator[_Write]:
    if output:
        with replacing(output) as file:
            yield lambda text: file.write(text.encode())
    elif as_json:
        yield len
    else:
        yield lambda text: sys.stdout.write(showable_lines(text) if sys.stdout.isatty() else text)
        sys.stdout.flush()


def _as_csv(kept: Mapping[str, list[str]], predicted: Any) -> str:
    """A model with several targets has a numbered column for each."""
    outputs = predicted.reshape(len(predicted), -1).T.tolist()
    numbered = [f"prediction {k}" for k in range(1, len(outputs) + 1)]
    names = [f"{name} (input)" if name == "prediction" else name for name in kept]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, names + (numbered if len(outputs) > 1 else ["prediction"])))
    writer.writerows(zip(*(map(_cell, c) for c in [*kept.values(), *outputs]), strict=True))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, str):
        text = value.replace("\r\n", "\n").replace("\r", "\n")  # Only \n gets a cell quoted.
        return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text
    return value
