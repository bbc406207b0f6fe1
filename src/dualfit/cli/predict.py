"""`dualfit predict`"""

import csv
import io
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from dualfit.cli.options import (
    DataPath,
    JsonFlag,
    ModelPath,
    OtherTarget,
    reads_tables,
)
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.cli.terminal import printable
from dualfit.io.files import check_output, replacing
from dualfit.io.reading import Reading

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
    *,
    reading: Reading,
) -> None:
    """Predict each row, and score against the file's true values if it has them."""
    if output:
        check_output(output, model_path, path)

    from dualfit.cli.data import read_for
    from dualfit.cli.metrics import score
    from dualfit.cli.models import predictions, using
    from dualfit.io.model_file import load

    model = load(model_path)
    with collecting_warnings() as messages:
        with using(model_path):
            data = read_for(model, path, reading, target=target, keep=keep, every_row=True)
        with using(model_path, path):
            predicted, known = predictions(model, data.X, path), data.labelled
            if data.y is None:
                metrics = score(model, None, predicted, path)
            else:
                metrics = score(model, data.y[known], predicted[known], path)

    text = _as_csv(data.kept, predicted)
    if output:
        with replacing(output) as file:
            file.write(text.encode())
    elif not as_json:
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
        sys.stdout.flush()

    outcome = Outcome(model, data.X.shape, messages, None, metrics, str(path), output, data.notes)
    with using(model_path):
        raise outcome.finish(as_json, stdout_taken=output is None)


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
