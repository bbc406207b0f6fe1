"""`dualfit inspect`"""

from dataclasses import replace

import typer

from dualfit.cli.exit_status import ExitStatus
from dualfit.cli.options import JsonFlag, ModelPath
from dualfit.cli.outcome import Outcome
from dualfit.core.certificate import Status


def inspect(model_path: ModelPath, as_json: JsonFlag = False) -> None:
    """Show a model's settings, metrics, certificate and coefficients.

    All of it comes from the model file. To check the certificate, use `dualfit verify`.
    """
    from rich.console import Console

    from dualfit.cli.models import using
    from dualfit.io.model_file import load
    from dualfit.report.subject import Subject
    from dualfit.report.terminal import summary

    model = load(model_path)
    with using(model_path, alone=True):
        subject = Subject.of(model)
        certificate, kept = subject.model.certificate_, subject.training
        if as_json:
            outcome = Outcome(model, None, [], certificate, in_full=True)
            if kept:
                shape = kept.rows, subject.input_width
                outcome = replace(outcome, shape=shape, notes=kept.notes, card=kept.scorecard)
            raise outcome.finish(as_json)
        Console(highlight=False).print(summary(subject))
    proven = certificate.status is Status.OPTIMAL
    raise typer.Exit(ExitStatus.DONE if proven else ExitStatus.NOT_CERTIFIED)
