"""The list of commands."""

from typing import Annotated

import typer

from dualfit import __version__
from dualfit.cli.commands.compare import compare
from dualfit.cli.commands.demo import demo
from dualfit.cli.commands.export import export
from dualfit.cli.commands.inspect import inspect
from dualfit.cli.commands.predict import predict
from dualfit.cli.commands.report import report
from dualfit.cli.commands.train import train
from dualfit.cli.commands.verify import verify

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, compare, train, predict, verify, inspect, report, export):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dualfit {__version__}")
        raise typer.Exit


@app.callback()
def dualfit(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fit models that come with a proof of how close to optimal they are.

    Exit status: 0 done, 1 not certified, 2 bad input or usage.
    """
