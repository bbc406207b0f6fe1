"""`dualfit train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from dualfit.cli import options
from dualfit.cli.options import DataPath, JsonFlag, Scheduler, option, reads_tables, takes_roles
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.io.files import check_output, without_folders
from dualfit.io.reading import Reading
from dualfit.models import SINGLE_TASK, SPECS

if TYPE_CHECKING:
    from dualfit.cli.training import Request, Trained

_NAMES = ", ".join(key for key in SINGLE_TASK if not SPECS[key].tunes)


@reads_tables
@takes_roles
def train(
    path: DataPath,
    output: Annotated[
        Path, option("-o", "--output", value="MODEL", text="Where to save the model.")
    ],
    target: options.Target = None,
    model_name: Annotated[
        str | None,
        option("--model", value="NAME", text=f"One of: {_NAMES}. By default, one that suits."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        option("-p", "--param", value="NAME=VALUE", text="Set a parameter: -p C=10 -p gamma=0.5."),
    ] = None,
    tune: Annotated[
        bool, option("--tune", text="Choose the penalty and gamma by cross-validation.")
    ] = False,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    positive: options.Positive = None,
    no_scale: Annotated[
        bool, option("--no-scale", text="Do not standardise a table's columns.")
    ] = False,
    test: Annotated[
        Path | None, option("--test", value="DATA", text="Score on this file, not on folds.")
    ] = None,
    folds: Annotated[
        int, option("--folds", value="N", text="Folds to score on; 0 for the training data.")
    ] = 5,
    report: options.Report = None,
    as_json: JsonFlag = False,
    use: options.Use = None,
    ignore: options.Ignore = None,
    types: options.Types = None,
    references: Annotated[
        list[str] | None,
        option(
            "--reference",
            value="COLUMN=CATEGORY",
            text="The category that a column's others are compared with. Repeatable.",
        ),
    ] = None,
    grouped: Annotated[
        bool,
        option("--group-categories", text="Make an L1 penalty keep or drop a text column whole."),
    ] = False,
    scheduler: Scheduler = None,
    *,
    roles: dict[str, str],
    reading: Reading,
) -> None:
    """Fit a model, save it, and show how well it predicts and its certificate."""
    check_paths(path, output, report, test)
    if folds < 0 or folds == 1:
        raise ValueError(f"--folds takes 0, or 2 or more; got {folds}")
    if report and path.is_dir():
        raise ValueError(
            f"--report draws from one file, not the folder {path}; train without it, and then "
            "give `dualfit report` one of the files"
        )

    from dualfit.cli.folders.training import train_on_folder
    from dualfit.cli.scheduler import using_cluster
    from dualfit.cli.scoring.choice import Aims
    from dualfit.cli.training import Request, run_training
    from dualfit.cli.training_data import Columns

    columns = Columns(target, use or [], ignore or [], types or [], references or [], roles)
    request = Request(
        path,
        reading,
        columns,
        output,
        Aims.parsed(metric, positive, threshold),
        folds,
        explained=bool(report),
        model_name=model_name,
        settings=settings or [],
        tune=tune,
        scale=not no_scale,
        grouped=grouped,
        test=test,
    )
    with collecting_warnings() as messages, using_cluster(scheduler):
        trained = (train_on_folder if path.is_dir() else run_training)(request)
        outcome = concluded(trained, request, report, messages)
    raise outcome.finish(as_json)


def check_paths(path: Path, output: Path | None, report: Path | None, test: Path | None) -> None:
    for written in filter(None, [output, report]):
        check_output(written, path, test)
    if output and report and report.resolve() == output.resolve():
        raise ValueError(f"-o and --report both name {output}; choose another name for one")


def concluded(
    trained: "Trained", request: "Request", report: Path | None, messages: list[str]
) -> Outcome:
    """Write the report, if one was asked for."""
    from dualfit.io.models import last_step

    model, data, training, choices, held_out = trained
    if report:
        from dualfit.cli.commands.report import write_report

        warned = [without_folders(message, request.path, request.test) for message in messages]
        write_report(report, model, data, True, [*training.notes, *warned], held_out)
    return Outcome(
        model,
        (training.rows, data.X.shape[1]),
        messages,
        last_step(model).certificate_,
        training.scorecard,
        request.output,
        notes=training.notes,
        choices=choices,
        report=report,
        in_full=True,
    )
