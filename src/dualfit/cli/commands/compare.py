"""`dualfit compare`"""

from pathlib import Path
from typing import Annotated

from dualfit.cli import options
from dualfit.cli.commands.train import check_paths, concluded
from dualfit.cli.options import DataPath, JsonFlag, option, reads_tables, takes_roles
from dualfit.cli.outcome import collecting_warnings
from dualfit.io.reading import Reading


@reads_tables
@takes_roles
def compare(
    path: DataPath,
    target: options.Target = None,
    output: Annotated[
        Path | None, option("-o", "--output", value="MODEL", text="Save the chosen model here.")
    ] = None,
    report: options.Report = None,
    budget: Annotated[
        float, option("--budget", value="SECONDS", text="Leave out models that would exceed this.")
    ] = 45,
    models: Annotated[
        list[str] | None,
        option("--model", value="NAME", text="Try only these, the simplest first. Repeatable."),
    ] = None,
    folds: Annotated[int, option("--folds", value="N", text="Folds to score on.")] = 5,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    positive: options.Positive = None,
    as_json: JsonFlag = False,
    use: options.Use = None,
    ignore: options.Ignore = None,
    types: options.Types = None,
    *,
    roles: dict[str, str],
    reading: Reading,
) -> None:
    """Tune the models that suit a table, and rank them beside a baseline.

    It chooses the simplest model within a standard error of the best.
    """
    check_paths(path, output, report, None)
    if folds < 2:
        raise ValueError(f"--folds takes 2 or more; got {folds}")
    if not budget > 0:
        raise ValueError(f"--budget takes a number of seconds above 0; got {budget:g}")
    if path.is_dir():
        raise ValueError(
            f"compare needs all rows in one process, so it takes one file and not the folder "
            f"{path}; compare on a sample"
        )

    from dualfit.cli.comparison import run_comparison
    from dualfit.cli.scoring.choice import Aims
    from dualfit.cli.training import Request
    from dualfit.cli.training_data import Columns

    columns = Columns(target, use or [], ignore or [], types or [], roles=roles)
    aims = Aims.parsed(metric, positive, threshold)
    request = Request(path, reading, columns, output, aims, folds, explained=bool(report))
    with collecting_warnings() as messages:
        trained = run_comparison(request, budget, models or [])
        outcome = concluded(trained, request, report, messages)
    raise outcome.finish(as_json)
