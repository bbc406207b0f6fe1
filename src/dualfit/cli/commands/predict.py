"""`dualfit predict`"""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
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
from dualfit.io.training import Scorecard
from dualfit.report.wording import share, showable_lines

# A spreadsheet takes a cell that starts like this for a formula, unless it is a negative number.
_FORMULA = re.compile(r"\t|\s*[-+=@]")
_NEGATIVE = re.compile(r"-(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

_HEADINGS = {"probabilities": "probability", "scores": "score"}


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
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    scores: Annotated[
        bool, typer.Option("--scores", help="Add each class's score, which ranks the rows.")
    ] = False,
    interval: Annotated[
        float | None,
        typer.Option(
            "--interval",
            metavar="SHARE",
            help="Add bounds that hold this share of new observations, such as 0.9.",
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
    tables = ["probabilities"] * probabilities + ["scores"] * scores
    with using(model_path):
        _require_tables(model, model_path, tables)
        if interval is not None:
            _require_interval(model, model_path, interval)
    predicted = _of_folder if path.is_dir() else _of_file
    with (
        collecting_warnings() as messages,
        using_cluster(scheduler),
        _writer(output, as_json) as write,
    ):
        asked = (reading, target, keep or [], output, tables, interval)
        shape, card, notes = predicted(_Request(model, model_path, path, *asked), write)

    outcome = Outcome(model, shape, messages, None, card, output, notes)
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
    # The fields of `Predictions` to write, which have a column for each class.
    tables: list[str]
    coverage: float | None


_Write = Callable[[str], object]
_Found = tuple[tuple[int, int], Scorecard, list[str]]


def _require_tables(model: Any, model_path: Path, tables: list[str]) -> None:
    from dualfit.io.models import last_step

    estimator = last_step(model)
    name = f"{model_path} holds a {type(estimator).__name__}"
    if tables and len(getattr(estimator, "classes_", ())) < 2:
        raise ValueError(f"--{tables[0]} adds a column for each class, but {name}, which has none")
    if tables and getattr(estimator, "multilabel_", False):
        raise ValueError(f"--{tables[0]} is for one class to a row, but {name} of several labels")
    if "probabilities" in tables and not hasattr(estimator, "predict_proba"):
        own = "with -p probability=true or " * hasattr(estimator, "probability")
        raise ValueError(
            f"{name} without probabilities; use --scores, or train {own}with --model "
            "logistic-regression"
        )


def _require_interval(model: Any, model_path: Path, coverage: float) -> None:
    from dualfit.io.models import last_step
    from dualfit.io.registry import ESTIMATORS

    if not 0 < coverage < 1:
        raise ValueError(f"--interval is a share between 0 and 1, such as 0.9; got {coverage:g}")
    if hasattr(estimator := last_step(model), "predict_interval"):
        return
    plain = (key for key in ESTIMATORS.class_names if not key.endswith("-cv"))
    able = [key for key in plain if hasattr(ESTIMATORS.class_of(key), "predict_interval")]
    raise ValueError(
        f"the {type(estimator).__name__} in {model_path} gives no intervals; --interval is for "
        f"{', '.join(able)}. For other regressors, the manual's page on prediction intervals shows "
        "conformal ones"
    )


def _interval_notes(rows: Any, known: Any) -> list[str]:
    """`known` are those of the `rows` that have true values, or a sample of them."""
    import numpy as np

    if rows.lower is None:
        return []
    notes = []
    if np.isnan(rows.lower).any():
        notes.append("a row has no bounds if it breaks a relation that all training rows keep")
    if known.y is not None and len(known) and known.lower.size == len(known):
        inside = (known.lower.ravel() <= known.y) & (known.y <= known.upper.ravel())
        notes.append(f"the bounds hold {share(inside.mean())} of {len(known):,} true values")
    return notes


def _of_file(request: _Request, write: _Write) -> _Found:
    from dualfit.cli.data import read_for
    from dualfit.cli.models import predictions, using
    from dualfit.cli.scoring.baseline import scorecard
    from dualfit.cli.scoring.metrics import Scoring, warn_of_unknown_labels

    model, model_path, path, reading, target, keep, _, tables, coverage = request
    with using(model_path):
        data = read_for(model, path, reading, target=target, keep=keep, every_row=True)
    with using(model_path, path):
        rows = predictions(model, data, bool(tables) or None, coverage)
        known = rows if data.y is None else rows.take(data.labelled)
        warn_of_unknown_labels(known, path)
        card = scorecard(Scoring.of(model), known, str(path))
    write(_as_csv(tables, data.kept, rows))
    return data.X.shape, card, data.notes + _interval_notes(rows, known)


def _of_folder(request: _Request, write: _Write) -> _Found:
    from dualfit.cli.folders.rows import FolderRows, totals
    from dualfit.cli.models import using
    from dualfit.cli.scoring.metrics import Scoring
    from dualfit.io.tables.formats.folder import pieces_of

    model, model_path, path, reading, target, keep, output, tables, coverage = request
    pieces = pieces_of(path)
    if output:
        check_output(output, *{piece.path for piece in pieces})
    with using(model_path):
        rows = FolderRows.of(model, path, reading, target)
        rows = replace(rows, keep=keep, every_row=True, coverage=coverage)
        found = totals(rows.scored(pieces, partial(_as_csv, tables), bool(tables) or None), write)
        card = found.scorecard(Scoring.of(model), str(path))
    if target and not found.labelled:
        raise ValueError(f"{path} has no column {target!r} with values to compare with")
    return found.shape, card, found.notes + _interval_notes(found.sample, found.sample)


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


def _as_csv(tables: list[str], kept: Mapping[str, list[str]], rows: Any) -> str:
    """A model with several targets has a numbered column for each."""
    own, outputs = list[str](), list[Any]()
    for name, values in {
        "prediction": rows.values,
        "lower": rows.lower,
        "upper": rows.upper,
    }.items():
        if values is not None:
            each = values.reshape(len(rows), -1).T.tolist()
            own += [f"{name} {k + 1}" if len(each) > 1 else name for k in range(len(each))]
            outputs += each
    for table in tables:
        classes = (
            _cell(name) if isinstance(name, float) else name for name in rows.classes.tolist()
        )
        own += [f"{_HEADINGS[table]} {name}" for name in classes]
        outputs += getattr(rows, table).T.tolist()
    names = [f"{name} (input)" if name in own else name for name in kept]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, names + own))
    writer.writerows(zip(*(map(_cell, c) for c in [*kept.values(), *outputs]), strict=True))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, str):
        text = value.replace("\r\n", "\n").replace("\r", "\n")  # Only \n gets a cell quoted.
        return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text
    return value
