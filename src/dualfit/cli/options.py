"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from dualfit.io.files import check_writable

DataPath = Annotated[
    Path, typer.Argument(metavar="DATA", help="A LIBSVM text file: plain, .gz, .bz2 or .xz.")
]
ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file from `dualfit train`.")
]
JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print one JSON object, and nothing else, on stdout.")
]


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy data."""
    check_writable(output)
    if output.is_file() and any(output.samefile(path) for path in inputs if path):
        raise ValueError(f"cannot write {output}: it is also an input; choose another name for -o")
