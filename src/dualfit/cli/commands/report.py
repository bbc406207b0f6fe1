"""`dualfit report`"""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dualfit.cli.options import DataPath, ModelPath, OtherTarget, reads_tables
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.io.files import check_output, replacing, without_folders
from dualfit.io.reading import Reading
from dualfit.io.training import OWN_ROWS, Scorecard

if TYPE_CHECKING:
    from dualfit.cli.data import Data
    from dualfit.cli.scoring.held_out import HeldOut
    from dualfit.report.evidence import Tested


@reads_tables
def report(
    model_path: ModelPath,
    data_path: DataPath,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.html", help="Where to write the page.")
    ],
    target: OtherTarget = None,
    *,
    reading: Reading,
) -> None:
    """Explain a model on one HTML page, with pictures drawn from DATA."""
    check_output(output, model_path, data_path)
    if data_path.is_dir():
        raise ValueError(f"a report draws from one file, not the folder {data_path}; name one")

    from dualfit.cli.data import is_training_data, read_for
    from dualfit.cli.models import using
    from dualfit.io.model_file import load
    from dualfit.io.models import last_step

    model = load(model_path)
    with collecting_warnings() as messages:
        with using(model_path):
            data = read_for(model, data_path, reading, target=target)
        with using(model_path, data_path):
            training = is_training_data(model, data, any_order=True)
            # The model's own notes say as much about its training data.
            notes = [] if training else data.notes
            held_out = _folds_again(model, data) if training else None
            warned = write_report(output, model, data, training, notes, held_out)

    certificate = last_step(model).certificate_
    outcome = Outcome(
        model, data.X.shape, messages + warned, certificate, written=output, notes=notes
    )
    with using(model_path):
        raise outcome.finish(as_json=False)


def write_report(
    output: Path,
    model: Any,
    data: "Data",
    training: bool | None,
    notes: Sequence[str] = (),
    held_out: "HeldOut | None" = None,
) -> list[str]:
    """`training` is whether `data` gave this model. Returns the warnings that open the page."""
    from dualfit.cli.models import predictions
    from dualfit.cli.scoring.baseline import judged
    from dualfit.cli.scoring.held_out import HeldOut
    from dualfit.cli.scoring.metrics import Scoring
    from dualfit.report.evidence import Evidence, sampled
    from dualfit.report.page import page
    from dualfit.report.subject import Subject

    subject, scoring, total = Subject.of(model), Scoring.of(model), data.X.shape[0]
    sample = data.take(rows := sampled(total))
    y = subject.checked_targets(data.y, rows)
    kept = subject.training.scorecard if subject.training else Scorecard()
    with collecting_warnings() as messages:
        own = replace(predictions(model, sample), rows=rows)
        evidence = Evidence(
            _encoded(subject, model, sample.X), y, own.values, rows, data.path.name, total, training
        )
        evidence = replace(evidence, weights=sample.weights, offset=sample.offset)
        cards = [kept] * bool(kept.metrics)
        if not training:
            cards.append(judged(scoring, own, evidence.description, data.path))
        elif (
            held_out and not kept.baseline
        ):  # The model is older than baselines, or has no metrics.
            cards = [judged(scoring, held_out.rows, held_out.description, data.path)]
        elif not cards:
            cards = [judged(scoring, own, OWN_ROWS, data.path)]
    for message in messages:
        warnings.warn(message, stacklevel=1)
    drawn = held_out or HeldOut(own, evidence.description, sample, [model])
    tested = _tested(drawn, scoring, seen=False if held_out else training)
    remarks = [without_folders(remark, data.path) for remark in (*notes, *messages)]
    text = page(subject, evidence, tested, [card for card in cards if card.metrics], remarks)
    with replacing(output) as file:
        file.write(text.encode())
    return [warning for card in cards for warning in card.warnings]


def _folds_again(model: Any, data: "Data") -> "HeldOut | None":
    """A model file keeps no predictions, so its training rows are cross-validated afresh."""
    from dualfit.cli.model_choice import suited
    from dualfit.cli.training import in_own_folds, with_threshold
    from dualfit.io.models import last_step

    if data.roles != model.training_.roles:  # The folds need a column that this file lacks.
        return None
    if getattr(last_step(model), "device", None):  # A fitted model must need no GPU.
        last_step(model := deepcopy(model)).set_params(device=None)
    held_out = in_own_folds(model, suited(data, last_step(model), "the model"), keep=True)
    return held_out and with_threshold(model, held_out)


def _tested(held_out: "HeldOut", scoring: Any, seen: bool | None) -> "Tested":
    from dualfit.report.evidence import Tested, Trial
    from dualfit.report.subject import Subject
    from dualfit.report.wording import METRICS

    rows, description, data, models = held_out
    # A shuffled column shows in the ranking before it changes a rare class's few predictions.
    ranks = rows.scores is not None and scoring.metric != "accuracy"
    metric = "roc_auc" if ranks else "accuracy" if rows.classes is not None else scoring.metric

    def trials() -> list[Trial]:
        found = []
        parts = [(data.take(fold.rows), fold) for _, fold in rows.by_fold] or [(data, rows)]
        for model, (own, said) in zip(models, parts, strict=False):
            subject = Subject.of(model)
            found.append(Trial(subject, _encoded(subject, model, own.X), said))
        return found

    def loss(said: Any) -> float:
        return float(-METRICS[metric].sign * scoring.value(metric, said))

    return Tested(rows, description, seen, scoring.positive, metric, loss, trials)


def _encoded(subject: Any, model: Any, X: Any) -> Any:
    """A LIBSVM file's columns beyond the model's are left out."""
    from dualfit.cli.models import as_input

    return subject.encoded(
        as_input(model, X if hasattr(X, "iloc") else X[:, : subject.input_width])
    )
