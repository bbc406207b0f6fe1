"""`dualfit verify`"""

from dualfit.certificate import Status
from dualfit.cli.options import DataPath, JsonFlag, ModelPath
from dualfit.cli.outcome import Outcome, collecting_warnings


def verify(model_path: ModelPath, data: DataPath, as_json: JsonFlag = False) -> None:
    """Recompute a model's certificate from its training data.

    The check ignores the certificate in the model file, and uses none of the solver's code.
    """
    from dualfit import verification
    from dualfit.cli.models import padded, stored_for, using
    from dualfit.io.libsvm import read_libsvm
    from dualfit.io.model_file import load

    model = load(model_path)
    X, y = read_libsvm(data)
    with collecting_warnings() as messages, using(model_path, data):
        rows = stored_for(model, padded(X, model.n_features_in_))
        certificate = verification.verify(model, rows, y)

    if certificate.status is not Status.OPTIMAL:
        ending = model.certificate_.status
        cause = (
            "it was altered, or fitted to other data or with sample weights"
            if ending is Status.OPTIMAL
            else f"its fit ended with the status {ending}"
        )
        messages.append(f"{model_path} is not proven optimal for {data}: {cause}")
    raise Outcome(model, X.shape, messages, certificate).finish(as_json)
