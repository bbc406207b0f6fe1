"""A spline's one column of numbers or dates, and the problem that its rows make."""

from __future__ import annotations

import datetime
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import column_or_1d, validate_data

from dualfit.core.arrays import DAY, Floats, dense
from dualfit.inputs.text_columns import naming_text_columns
from dualfit.inputs.weights import sample_weights
from dualfit.models.spline.problem import SplineProblem


def positions(model: Any, x: Any, reset: bool = False) -> Floats:
    """`x` as floats, none below the model's origin. Dates become days since `model.epoch_`.

    With `reset`, the model records the column's name, its epoch (the first date, or `None` for
    numbers) and its origin as a float.
    """
    with naming_text_columns(x, dates=True):
        values = _column("x", x)
    if getattr(x, "ndim", 1) == 2:
        validate_data(model, x, reset=reset, skip_check_array=True)
    elif reset:
        validate_data(model, values[:, None], skip_check_array=True)
    if reset:
        model.epoch_ = np.array(values.min()) if values.dtype.kind == "M" else None
        model.origin_ = None
        if model.origin is not None:
            origin = _column("origin", [model.origin])
            model.origin_ = _as_floats("origin", origin, model.epoch_).item()
    floats = _as_floats("x", values, model.epoch_)
    if model.origin_ is not None and (floats < model.origin_).any():
        i = int(np.argmax(floats < model.origin_))
        raise ValueError(f"x[{i}] is {values[i]}, which is below origin={model.origin}.")
    return floats


def spline_problem(
    model: Any, x: Floats, y: Any, sample_weight: Any, alpha: float
) -> SplineProblem:
    if y is None:
        raise ValueError("SmoothingSpline requires y to be passed, but the target y is None.")
    y = _finite("y", column_or_1d(y, dtype=np.float64, warn=True))
    if len(y) != len(x):
        raise ValueError(f"x has {len(x)} values, but y has {len(y)}.")
    weights = sample_weights(sample_weight, len(y))
    problem = SplineProblem.from_rows(x, y, weights, int(model.order), alpha, model.origin_)
    if len(problem.knots) < problem.order and not problem.pinned:
        raise ValueError(
            "order=2 needs at least 2 distinct values of x with positive weight, to fix the slope; "
            "there is 1 sample of x. Use order=1, or give an origin."
        )
    return problem


def _column(name: str, x: Any) -> NDArray[Any]:
    """A flat array of float64 or datetime64, all finite. Durations become days."""
    values: Any = x if sparse.issparse(x) else np.asarray(x)
    if values.shape[1:] not in ((), (1,)) or 0 in values.shape:
        raise ValueError(
            f"{name} must be flat or one column, and not empty; it has shape {values.shape}."
        )
    values = dense(values).reshape(-1)
    try:
        if values.dtype.kind in "OSUT":
            values = _parsed(values)
        if values.dtype.kind == "m":
            values = values / DAY
        if values.dtype.kind == "M":
            # Years and months have no fixed length in days.
            values = values.astype(np.result_type(values.dtype, "M8[D]"))
        else:
            values = values.astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers or dates: {error}") from error
    return _finite(name, values)


def _parsed(values: NDArray[Any]) -> NDArray[Any]:
    """Numbers, durations, dates or ISO 8601 text, from Python objects. Zoned times become UTC."""
    if isinstance(values[0], datetime.timedelta | np.timedelta64):
        return values.astype("m8[us]")
    if not isinstance(values[0], datetime.date | np.datetime64):
        try:
            return values.astype(np.float64)
        except ValueError:
            pass
    missing: Any = None  # NumPy does not know pandas' NaT, which differs from itself.
    values = np.where(values == values, values, missing)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "no explicit representation of timezones")
        return values.astype("M8[us]")


def _finite(name: str, values: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(values).all():
        i = int(np.argmin(np.isfinite(values)))
        found = str(values[i]).replace("nan", "NaN")
        raise ValueError(f"{name} must be finite, but {name}[{i}] is {found}. Drop that row.")
    return values


def _as_floats(name: str, values: NDArray[Any], epoch: NDArray[Any] | None) -> Floats:
    if (values.dtype.kind == "M") != (epoch is not None):
        wanted = "numbers" if epoch is None else "dates"
        raise ValueError(f"{name} must be given in {wanted}, like the x that the spline is fit to.")
    return values if epoch is None else np.asarray((values - epoch) / DAY)
