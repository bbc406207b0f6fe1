"""dualfit's solvers behind scikit-learn's classes, with no change of code.

`python -m dualfit.accel script.py` runs a script so, and `%load_ext dualfit.accel` a notebook.
"""

from __future__ import annotations

from typing import Any


def patch_sklearn(verbose: bool = False) -> None:
    """From now on, dualfit fits the estimators that both libraries have.

    The classes stay scikit-learn's, so it does not matter what was imported or created before, and
    a fitted model pickles and predicts without dualfit. A fit that dualfit would refuse goes to
    scikit-learn. The patch also holds in joblib's workers.

    Parameters
    ----------
    verbose : bool, default=False
        Whether to say on standard error where each fit went, and why.

    Examples
    --------
    >>> import dualfit
    >>> from sklearn.linear_model import Lasso
    >>> dualfit.patch_sklearn()
    >>> print(Lasso(alpha=0.1).fit([[0], [1], [2]], [1, 3, 5]).certificate_.status)
    optimal
    >>> dualfit.unpatch_sklearn()
    """
    from dualfit.accel.patch import PATCH

    PATCH.apply(bool(verbose))


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Models that were fitted meanwhile keep their predictions.

    Examples
    --------
    >>> import dualfit
    >>> from sklearn.linear_model import Lasso
    >>> dualfit.patch_sklearn()
    >>> dualfit.unpatch_sklearn()
    >>> hasattr(Lasso().fit([[0], [1], [2]], [1, 3, 5]), "certificate_")
    False
    """
    from dualfit.accel.patch import PATCH

    PATCH.undo()


def load_ipython_extension(shell: Any) -> None:
    patch_sklearn()


def unload_ipython_extension(shell: Any) -> None:
    unpatch_sklearn()
