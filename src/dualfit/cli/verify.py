"""`dualfit verify`"""

from typing import TYPE_CHECKING, Any

from dualfit.certificate import NO_PROOF, Certificate, Status
from dualfit.cli.options import DataPath, JsonFlag, ModelPath, OtherTarget, reads_tables
from dualfit.cli.outcome import Outcome, collecting_warnings
from dualfit.io.reading import Reading

if TYPE_CHECKING:
    from dualfit.cli.data import Data


@reads_tables
def verify(
    model_path: ModelPath,
    path: DataPath,
    target: OtherTarget = None,
    as_json: JsonFlag = False,
    *,
    reading: Reading,
) -> None:
    """Recompute a model's certificate from its training data.

    The check ignores the certificate in the model file, and uses none of the solver's code.
    """
    from dualfit.cli.data import read_for
    from dualfit.cli.models import using
    from dualfit.io.model_file import load
    from dualfit.io.tables.table import MissingColumnsError

    model = load(model_path)
    cause: str | None
    with collecting_warnings() as messages:
        try:
            with using(model_path):
                data = read_for(model, path, reading, target=target)
        except MissingColumnsError as error:
            shape, certificate, cause = None, NO_PROOF, f"this is other data: {error}"
        else:
            with using(model_path):
                shape, (certificate, cause) = data.X.shape, recheck(model, data)
    if cause:
        messages.append(f"{model_path} is not proven optimal for {path}: {cause}")
    with using(model_path):
        raise Outcome(model, shape, messages, certificate).finish(as_json)


def recheck(model: Any, data: "Data") -> tuple[Certificate, str | None]:
    """A fresh certificate, and the reason if it is not `optimal`."""
    from dualfit import verification
    from dualfit.cli.data import is_training_data
    from dualfit.cli.models import MODEL_FAULTS, as_input
    from dualfit.io.models import last_step, training_of

    training, estimator = training_of(model), last_step(model)
    if training and not is_training_data(model, data, any_order=True):
        return NO_PROOF, _other_data(training, data)
    if not training and data.y is None and hasattr(estimator, "score"):
        raise ValueError(f"the model does not name its target; give --target for {data.path}")
    try:
        certificate, detail = verification.verify(model, as_input(model, data.X), data.y), ""
    except (*MODEL_FAULTS, ValueError) as error:
        certificate, detail = NO_PROOF, f" ({error})"
    if certificate.status is Status.OPTIMAL:
        return certificate, None
    if not training and estimator.certificate_.status is Status.UNVERIFIED:
        cause = "it never had a certificate"
    elif not training:
        cause = "it was altered, or fitted to other data or with sample weights"
    elif is_training_data(model, data):
        cause = "this is its training data, so the model was altered"
    else:
        return certificate, "these are its training rows, but it needs them in their first order"
    if not detail and (ending := estimator.certificate_.status) is not Status.OPTIMAL:
        cause = f"its fit ended with the status {ending}"
    return certificate, cause + detail


def _other_data(training: Any, data: "Data") -> str:
    rows = data.X.shape[0]
    if data.y is None and training.target:
        difference = f"it has no usable column {training.target!r}"
    elif rows != training.rows:
        difference = f"it has {rows:,}"
    else:
        difference = "it has as many, but some values differ"
    return (
        f"this is other data. The model was trained on {training.rows:,} rows of "
        f"{training.source}; {difference}"
    )
