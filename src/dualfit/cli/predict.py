"""`dualfit predict`"""

import csv
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from dualfit.cli.options import DataPath, JsonFlag, ModelPath, check_output
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.io.files import replacing


def predict(
    model_path: ModelPath,
    data: DataPath,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="OUT.csv", help="Write the predictions here, not to stdout."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Predict each row, and score against the file's labels."""
    if output:
        check_output(output, model_path, data)

    from dualfit.cli.metrics import score
    from dualfit.cli.models import predictions, using
    from dualfit.io.libsvm import read_libsvm
    from dualfit.io.model_file import load

    model = load(model_path)
    X, y = read_libsvm(data)
    with collecting_warnings() as messages, using(model_path, data):
        predicted = predictions(model, X, data)
        metrics = score(model, y, predicted, data)

    if output:
        with replacing(output) as file:
            file.write(_as_csv(predicted.tolist()).encode())
    elif not as_json:
        sys.stdout.write(_as_csv(predicted.tolist()))
        sys.stdout.flush()

    outcome = Outcome(model, X.shape, messages, None, metrics, str(data), output)
    raise outcome.finish(as_json, stdout_taken=output is None)


def _as_csv(predicted: Iterable[object]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["prediction"])
    writer.writerows([int(p) if isinstance(p, float) and p.is_integer() else p] for p in predicted)
    return text.getvalue()
