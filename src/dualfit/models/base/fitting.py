"""How every fit starts and ends: its stopping rule, and a warning unless it is optimal."""

from __future__ import annotations

import warnings
from contextlib import AbstractContextManager
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from dualfit.core.certificate import Certificate, Status
from dualfit.core.parameters import require_flag, require_integer, require_number
from dualfit.core.stopping import StoppingRule

_CURES = {
    Status.MAX_ITER: "Raise max_iter, or leave it at its default for no limit.",
    Status.TIME_LIMIT: "Raise time_limit, or fit again with warm_start=True to go on from here.",
    Status.NONCONVEX: (
        "The kernel is not known to be positive semidefinite, so this is a stationary point and "
        "the dual value bounds nothing. A kernel such as 'rbf' gives a certified fit."
    ),
}


def stopping_rule(estimator: Any) -> AbstractContextManager[StoppingRule]:
    """Check those of the common parameters that `estimator` has, and start its clock."""
    tol = require_number("tol", estimator.tol, at_least=0)
    max_iter = getattr(estimator, "max_iter", None)
    if max_iter is not None:
        max_iter = require_integer("max_iter", max_iter, at_least=-1)
    time_limit = getattr(estimator, "time_limit", None)
    if time_limit is not None:
        time_limit = require_number("time_limit", time_limit, at_least=0, infinite=True)
    n_jobs = getattr(estimator, "n_jobs", None)
    if n_jobs is not None and require_integer("n_jobs", n_jobs) == 0:
        raise ValueError("n_jobs must not be 0: use None or -1 for every core.")
    require_flag("warm_start", getattr(estimator, "warm_start", False))
    return StoppingRule.start(tol, max_iter, time_limit, getattr(estimator, "verbose", False))


def require_fitted(estimator: Any) -> None:
    """`check_is_fitted`, which alone takes longer than predicting one row, only if it may fail."""
    if not estimator.__sklearn_is_fitted__():
        check_is_fitted(estimator)


def random_generator(random_state: Any) -> Any:
    """As in scikit-learn, except that `None` gives the same numbers on every run."""
    try:
        return check_random_state(0 if random_state is None else random_state)
    except (TypeError, ValueError) as error:  # scikit-learn 1.7 raises TypeError for a tuple.
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1 or a RandomState; "
            f"got {random_state!r}."
        ) from error


def warn_unless_optimal(
    name: str,
    certificate: Certificate,
    tol: float,
    if_stalled: str = "Scale X, or raise tol.",
    stacklevel: int = 3,
) -> None:
    """Call from `fit` itself, so that the warning points at the user's line."""
    if certificate.status is not Status.OPTIMAL:
        cure = _CURES.get(certificate.status, f"Float64 cannot do better here. {if_stalled}")
        warnings.warn(
            f"{name} ended with status '{certificate.status}' at a relative gap of "
            f"{certificate.relative_gap:.2g} (tol={tol:g}). {cure}",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
