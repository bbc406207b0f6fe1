"""Arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from dualfit.io.reading import Reading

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

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        said = {name: arguments.pop(name) for name in _READING}
        said["delimiter"] = _DELIMITER_NAMES.get(said["delimiter"], said["delimiter"])
        said |= {name: tuple(said[name] or ()) for name in ("missing", "not_missing")}
        command(**arguments, reading=Reading(**said))

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    for name, (kind, metavar, text) in _READING.items():
        option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
        annotation = cast(Any, Annotated)[kind | None, option]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options
