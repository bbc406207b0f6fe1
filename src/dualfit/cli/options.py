"""Arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from dualfit.io.reading import Reading
from dualfit.report.wording import TUNABLE

DataPath = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help=(
            "A table (.csv, .tsv, .xlsx, .parquet), a folder of Parquet files, or a LIBSVM file; "
            "text may be .gz, .bz2, .xz."
        ),
    ),
]
ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file from `dualfit train`.")
]
JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print one JSON object, and nothing else, on stdout.")
]
OtherTarget = Annotated[
    str | None,
    typer.Option(
        "--target", metavar="COLUMN", help="The column of true values, if not the model's own."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at ADDRESS."),
]


def option(*names: str, value: str | None = None, text: str) -> Any:
    return typer.Option(*names, metavar=value, help=text)


Target = Annotated[
    str | None, option("--target", value="COLUMN", text="The table's column to predict.")
]
Report = Annotated[
    Path | None,
    option("--report", value="FILE.html", text="Also write a page that explains the model."),
]
Use = Annotated[
    list[str] | None,
    option("--use", value="COLUMN", text="Learn from this column only. Repeatable."),
]
Ignore = Annotated[
    list[str] | None, option("--ignore", value="COLUMN", text="Leave this column out. Repeatable.")
]
Types = Annotated[
    list[str] | None,
    option(
        "--type",
        value="COLUMN=KIND",
        text="Read as number, date or text, which makes categories of numbers. Repeatable.",
    ),
]
Metric = Annotated[
    str | None,
    option("--metric", value="NAME", text=f"What to tune and judge by: {', '.join(TUNABLE)}."),
]
Threshold = Annotated[
    str | None,
    option(
        "--threshold",
        value="NUMBER|GOAL",
        text=(
            "Predict the positive class from this probability or score, or choose that for a goal: "
            "f1, balanced_accuracy, accuracy, recall=0.8, precision=0.9."
        ),
    ),
]
Positive = Annotated[
    str | None, option("--positive", value="CLASS", text="Of two classes, the one to find.")
]

_ROLES = {
    "weight": "How much each row counts: 2 is the row twice.",
    "offset": "A column that is added to the linear predictor, with no coefficient.",
    "exposure": "Each row's time at risk. Its logarithm is the offset.",
    "group": "Keep rows with the same value, such as one customer's, in the same fold.",
    "time": "Score each fold by a model of earlier rows only.",
}
# For each field of `Reading`: its type on the command line, its metavar and its help.
_READING: dict[str, tuple[Any, str, str]] = {
    "encoding": (str, "NAME", "The text's encoding, such as cp1252, if not UTF-8."),
    "delimiter": (str, "CHAR", "What separates cells, such as ';' or tab."),
    "quotechar": (str, "CHAR", "What encloses cells, or none if quotation marks are data."),
    "decimal": (str, "MARK", "The decimal mark, . or , where 1,234 could be either."),
    "dates": (str, "ORDER", "dmy, mdy or ymd, where 01/02/2024 could be either."),
    "sheet": (str, "NAME", "The workbook's sheet."),
    "header_row": (int, "N", "The line or row that names the columns."),
    "missing": (list[str], "TEXT", "Another spelling of a missing value. Repeatable."),
    "not_missing": (list[str], "TEXT", "A category, such as NA, that looks missing. Repeatable."),
}
_DELIMITER_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of its parameter `reading`."""

    def reading(said: dict[str, Any]) -> Reading:
        said["delimiter"] = _DELIMITER_NAMES.get(said["delimiter"], said["delimiter"])
        said |= {name: tuple(said[name] or ()) for name in ("missing", "not_missing")}
        return Reading(**said)

    return _with_options(command, "reading", _READING, reading)


def takes_roles(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--weight` and the like. Its parameter `roles` gets those that were given."""
    options = {name: (str, "COLUMN", text) for name, text in _ROLES.items()}
    return _with_options(
        command, "roles", options, lambda said: {k: v for k, v in said.items() if v is not None}
    )


def _with_options(
    command: Callable[..., None],
    parameter: str,
    options: dict[str, tuple[Any, str, str]],
    gathered: Callable[[dict[str, Any]], Any],
) -> Callable[..., None]:
    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        said = {name: arguments.pop(name) for name in options}
        command(**arguments, **{parameter: gathered(said)})

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != parameter]
    for name, (kind, metavar, text) in options.items():
        flag = option(f"--{name.replace('_', '-')}", value=metavar, text=text)
        annotation = cast(Any, Annotated)[kind | None, flag]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options
