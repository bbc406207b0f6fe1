"""`dualfit demo`"""

from dataclasses import replace

from dualfit.cli.outcome import Outcome, collecting_warnings

_INTRODUCTION = """\
Training a kernel SVM to read handwritten digits of 8 x 8 pixels.
Data: E. Alpaydin and C. Kaynak (1998), UCI Machine Learning Repository, via scikit-learn.
In a checkout, the first fit also compiles the solver.
"""
_CONCLUSION = """
This model's objective is the primal value, and no model's is below the dual value.
For your own data: dualfit train DATA -o MODEL"""


def demo() -> None:
    """Train on handwritten digits, with nothing to download."""
    print(_INTRODUCTION, flush=True)

    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from dualfit import SVC
    from dualfit.cli.models import fit
    from dualfit.cli.scoring.baseline import scorecard
    from dualfit.cli.scoring.metrics import Scoring
    from dualfit.report.predictions import Predictions

    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    scored_on = f"{len(y_test)} held-out images"
    model = SVC(C=10)
    with collecting_warnings() as messages:
        fit(model, X, y)
        rows = replace(Predictions.of(model, X_test, ranked=False), y=y_test)
        card = scorecard(Scoring.of(model), rows, scored_on)

    outcome = Outcome(model, X.shape, messages, model.certificate_, card)
    ending = outcome.finish(as_json=False)
    print(_CONCLUSION)
    raise ending
