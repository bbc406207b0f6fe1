"""`dualfit report`"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from dualfit.cli.options import DataPath, ModelPath, OtherTarget, reads_tables
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.io.files import check_output, replacing, without_folders
from dualfit.io.reading import Reading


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
            write_report(output, model, data.X, data.y, data_path, training, notes)

    certificate = last_step(model).certificate_
    outcome = Outcome(model, data.X.shape, messages, certificate, written=output, notes=notes)
    with using(model_path):
        raise outcome.finish(as_json=False)


def write_report(
    output: Path,
    model: Any,
    X: Any,
    y: Any,
    source: Path,
    training: bool | None,
    notes: Sequence[str] = (),
) -> None:
    """`X` and `y` are as read from `source`. `training` is whether they gave this model."""
    from scipy import sparse

    from dualfit.cli.metrics import score
    from dualfit.cli.models import as_input, predictions
    from dualfit.report.evidence import Evidence, in_blocks, sampled
    from dualfit.report.page import page
    from dualfit.report.subject import Subject

    subject = Subject.of(model)
    with collecting_warnings() as messages:
        rows = sampled(X.shape[0])
        sample = X.iloc[rows] if hasattr(X, "iloc") else X[rows]
        y = subject.checked_targets(y, rows)
        predicted = in_blocks(
            subject.fitted, len(rows), lambda block: predictions(model, sample[block], source)
        ).ravel()
        metrics = score(subject.fitted, y, predicted, source)
    for message in messages:
        warnings.warn(message, stacklevel=1)
    known = as_input(model, sample[:, : subject.input_width] if sparse.issparse(X) else sample)
    evidence = Evidence(
        subject.encoded(known), y, predicted, rows, source.name, X.shape[0], training
    )
    remarks = [without_folders(remark, source) for remark in (*notes, *messages)]
    text = page(subject, evidence, metrics, remarks)
    with replacing(output) as file:
        file.write(text.encode())
