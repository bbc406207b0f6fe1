"""`dualfit demo`"""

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
    from dualfit.cli.metrics import score
    from dualfit.cli.models import fit

    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    scored_on = f"{len(y_test)} held-out images"
    model = SVC(C=10)
    with collecting_warnings() as messages:
        fit(model, X, y)
        metrics = score(model, y_test, model.predict(X_test), scored_on)

    outcome = Outcome(model, X.shape, messages, model.certificate_, metrics, scored_on)
    ending = outcome.finish(as_json=False)
    print(_CONCLUSION)
    raise ending
