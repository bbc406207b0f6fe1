"""`dualfit train`"""

from pathlib import Path
from typing import Annotated

import typer

from dualfit.cli.options import DataPath, JsonFlag, check_output
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.cli.params import build_model
from dualfit.io.registry import ESTIMATORS


def train(
    data: DataPath,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL", help="Where to save the model.")
    ],
    model_name: Annotated[
        str,
        typer.Option(
            "--model", metavar="NAME", help=f"One of: {', '.join(ESTIMATORS.class_names)}."
        ),
    ] = "svc",
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "-p", "--param", metavar="NAME=VALUE", help="Set a parameter: -p C=10 -p gamma=0.05."
        ),
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option("--test", metavar="DATA", help="Score on this file, not the training data."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a model, save it, and show its certificate."""
    check_output(output, data, test)

    from dualfit.cli.metrics import score
    from dualfit.cli.models import fit, predictions
    from dualfit.io.libsvm import read_libsvm
    from dualfit.io.model_file import save

    model = build_model(model_name, settings or [])
    X, y = read_libsvm(data)
    X_test, y_test = read_libsvm(test) if test else (X, y)

    with collecting_warnings() as messages:
        try:
            fit(model, X, y)
        except ValueError as error:
            raise ValueError(f"cannot fit {model_name} to {data}: {error}") from error
        save(model, output)  # before scoring, whose failure must not cost the fit
        metrics = score(model, y_test, predictions(model, X_test, test or data), test or data)

    scored_on = str(test or "the training data")
    outcome = Outcome(model, X.shape, messages, model.certificate_, metrics, scored_on, output)
    raise outcome.finish(as_json)
