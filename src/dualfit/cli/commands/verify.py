"""`dualfit verify`"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dualfit.cli.options import DataPath, JsonFlag, ModelPath, OtherTarget, Scheduler, reads_tables
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.core.certificate import NO_PROOF, Certificate, Status
from dualfit.io.reading import Reading

if TYPE_CHECKING:
    from dualfit.cli.data import Data


@reads_tables
def verify(
    model_path: ModelPath,
    path: DataPath,
    target: OtherTarget = None,
    as_json: JsonFlag = False,
    scheduler: Scheduler = None,
    *,
    reading: Reading,
) -> None:
    """Recompute a model's certificate from its training data.

    The check ignores the certificate in the model file, and uses none of the solver's code.
    """
    from dualfit.cli.data import read_for
    from dualfit.cli.models import using
    from dualfit.cli.scheduler import using_cluster
    from dualfit.io.model_file import load
    from dualfit.io.tables.table import MissingColumnsError

    model = load(model_path)
    cause: str | None
    with collecting_warnings() as messages, using_cluster(scheduler), using(model_path):
        try:
            if path.is_dir():
                shape, (certificate, cause) = _recheck_folder(model, path, reading, target)
            else:
                data = read_for(model, path, reading, target=target)
                shape, (certificate, cause) = data.X.shape, recheck(model, data)
        except MissingColumnsError as error:
            shape, certificate, cause = None, NO_PROOF, f"this is other data: {error}"
    if cause:
        messages.append(f"{model_path} is not proven optimal for {path}: {cause}")
    with using(model_path):
        raise Outcome(model, shape, messages, certificate).finish(as_json)


def recheck(model: Any, data: "Data") -> tuple[Certificate, str | None]:
    """A fresh certificate, and the reason if it is not `optimal`."""
    from dualfit.cli.data import is_training_data
    from dualfit.cli.models import as_input
    from dualfit.io.models import last_step, training_of

    training, rows = training_of(model), data.X.shape[0]
    same = is_training_data(model, data, any_order=True)
    if training and (same is False or rows != training.rows):
        return NO_PROOF, _other_data(training, rows, data.y is None)
    if not training and data.y is None and hasattr(last_step(model), "score"):
        raise ValueError(f"the model does not name its target; give --target for {data.path}")
    certificate, cause = _verdict(
        model, model, lambda: (as_input(model, data.X), data.y, data.fit_options), same
    )
    if cause and same and not is_training_data(model, data):
        cause = "these are its training rows, but it needs them in their first order"
    return certificate, cause


def _recheck_folder(
    model: Any, path: Path, reading: Reading, target: str | None
) -> tuple[tuple[int, int], tuple[Certificate, str | None]]:
    from dualfit.cli.folders.rows import SHARDED, FolderRows
    from dualfit.io.models import first_step, split_model, training_of
    from dualfit.io.registry import ESTIMATORS
    from dualfit.io.tables.formats.folder import pieces_of

    estimator, training = split_model(model)[1], training_of(model)
    if ESTIMATORS.name_of(estimator) not in SHARDED:
        raise ValueError(
            f"verifying a {type(estimator).__name__} needs all rows in one process, so it takes "
            f"one file and not the folder {path}; a folder can verify {', '.join(SHARDED)}"
        )
    rows, pieces = FolderRows.of(model, path, reading, target), pieces_of(path)
    sizes = rows.sizes(pieces)
    shape = sum(sizes), first_step(model).n_features_in_
    if training and shape[0] != training.rows:
        return shape, (NO_PROOF, _other_data(training, shape[0], not shape[0]))
    if not shape[0]:
        raise ValueError(f"the model does not name its target; give --target for {path}")
    arrays = rows.arrays(pieces, sizes, estimator.n_features_in_)
    return shape, _verdict(model, estimator, lambda: arrays, None)


def _verdict(
    model: Any, checked: Any, data: Callable[[], tuple[Any, Any, Any]], same: bool | None
) -> tuple[Certificate, str | None]:
    """`checked` is the part of `model` that takes `data`. `same` is what the fingerprint says."""
    from dualfit.cli.models import MODEL_FAULTS
    from dualfit.io.models import last_step, training_of
    from dualfit.models.base import verify as verification

    try:
        X, y, options = data()
        certificate, detail = verification.verify(checked, X, y, **options), ""
    except (*MODEL_FAULTS, ValueError) as error:
        certificate, detail = NO_PROOF, f" ({error})"
    if certificate.status is Status.OPTIMAL:
        return certificate, None
    ending = last_step(model).certificate_.status
    if not detail and ending is not Status.OPTIMAL:
        cause = f"its fit ended with the status {ending}"
    elif same:
        cause = "this is its training data, so the model was altered"
    elif training_of(model):
        cause = "it was altered, or fitted to other rows or to these in another order"
    elif ending is Status.UNVERIFIED:
        cause = "it never had a certificate"
    else:
        cause = "it was altered, or fitted to other data or with sample weights"
    return certificate, cause + detail


def _other_data(training: Any, rows: int, lacks_target: bool) -> str:
    if lacks_target and training.target:
        difference = f"it has no usable column {training.target!r}"
    elif rows != training.rows:
        difference = f"it has {rows:,}"
    else:
        difference = "it has as many, but some values differ"
    return (
        f"this is other data. The model was trained on {training.rows:,} rows of "
        f"{training.source}; {difference}"
    )
