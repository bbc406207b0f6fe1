"""`dualfit train`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from dualfit.cli.options import DataPath, JsonFlag, Scheduler, reads_tables
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.io.files import check_output, without_folders
from dualfit.io.reading import Reading
from dualfit.models import SINGLE_TASK, SPECS

_NAMES = ", ".join(key for key in SINGLE_TASK if not SPECS[key].tunes)


def _option(*names: str, value: str | None = None, text: str) -> Any:
    return typer.Option(*names, metavar=value, help=text)


@reads_tables
def train(
    path: DataPath,
    output: Annotated[
        Path, _option("-o", "--output", value="MODEL", text="Where to save the model.")
    ],
    target: Annotated[
        str | None, _option("--target", value="COLUMN", text="The table's column to predict.")
    ] = None,
    model_name: Annotated[
        str | None,
        _option("--model", value="NAME", text=f"One of: {_NAMES}. By default, one that suits."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        _option("-p", "--param", value="NAME=VALUE", text="Set a parameter: -p C=10 -p gamma=0.5."),
    ] = None,
    tune: Annotated[
        bool, _option("--tune", text="Choose the penalty and gamma by cross-validation.")
    ] = False,
    no_scale: Annotated[
        bool, _option("--no-scale", text="Do not standardise a table's columns.")
    ] = False,
    test: Annotated[
        Path | None, _option("--test", value="DATA", text="Score on this file, not on folds.")
    ] = None,
    folds: Annotated[
        int, _option("--folds", value="N", text="Folds to score on; 0 for the training data.")
    ] = 5,
    report: Annotated[
        Path | None,
        _option("--report", value="FILE.html", text="Also write a page that explains the model."),
    ] = None,
    as_json: JsonFlag = False,
    use: Annotated[
        list[str] | None,
        _option("--use", value="COLUMN", text="Learn from this column only. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        _option("--ignore", value="COLUMN", text="Leave this column out. Repeatable."),
    ] = None,
    types: Annotated[
        list[str] | None,
        _option("--type", value="COLUMN=KIND", text="Read as number, date or text. Repeatable."),
    ] = None,
    scheduler: Scheduler = None,
    *,
    reading: Reading,
) -> None:
    """Fit a model, save it, and show its certificate."""
    for written in filter(None, [output, report]):
        check_output(written, path, test)
    if report and report.resolve() == output.resolve():
        raise ValueError(f"-o and --report both name {output}; choose another name for one")
    if folds < 0 or folds == 1:
        raise ValueError(f"--folds takes 0, or 2 or more; got {folds}")
    if report and path.is_dir():
        raise ValueError(
            f"--report draws from one file, not the folder {path}; train without it, and then "
            "give `dualfit report` one of the files"
        )

    from dualfit.cli.folders.training import train_on_folder
    from dualfit.cli.scheduler import using_cluster
    from dualfit.cli.training import Request, run_training
    from dualfit.cli.training_data import Columns
    from dualfit.io.models import last_step

    columns = Columns(target, use or [], ignore or [], types or [])
    request = Request(path, reading, columns, model_name, settings or [], tune, not no_scale)
    with collecting_warnings() as messages, using_cluster(scheduler):
        if path.is_dir():
            model, data, training, choices = train_on_folder(request, output, test)
        else:
            model, data, training, choices = run_training(request, output, test, folds)
        if report:
            from dualfit.cli.commands.report import write_report

            warned = [without_folders(message, path, test) for message in messages]
            write_report(report, model, data.X, data.y, path, True, [*training.notes, *warned])

    raise Outcome(
        model,
        (training.rows, data.X.shape[1]),
        messages,
        last_step(model).certificate_,
        training.metrics,
        training.scored_on,
        output,
        notes=training.notes,
        choices=choices,
        cross_validated=training.cross_validated,
        report=report,
    ).finish(as_json)
