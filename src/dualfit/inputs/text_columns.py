"""The error for a column of text, given to a model that takes only numbers."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np


@contextmanager
def naming_text_columns(X: Any, dates: bool = False) -> Iterator[None]:
    """If converting `X` fails and it holds text, say where, and what to do.

    A string that spells a number is no text, nor with `dates` one that spells a date.
    """
    try:
        yield
    except (TypeError, ValueError) as error:
        # At `predict`, a column that does not belong is the first thing to mend.
        if "feature names" not in str(error) and (found := _first_text(X, dates)):
            name, text = found
            raise ValueError(
                f"Column {name!r} of X holds text, such as {reprlib.repr(text)}, but the model "
                "needs numbers. Encode it first, as in "
                "make_pipeline(dualfit.TableEncoder(), model)."
            ) from error
        raise


def _first_text(X: Any, dates: bool) -> tuple[Any, str] | None:
    with suppress(TypeError, ValueError):  # It is no table at all.
        for name, column in _columns(X):
            values = np.asarray(column)
            for value in values.tolist() if values.dtype.kind in "OUT" else ():
                if isinstance(value, str) and _is_text(value, dates):
                    return name, value
    return None


def _columns(X: Any) -> Any:
    if hasattr(X, "iloc") and X.ndim == 2:
        return X.items()
    if hasattr(X, "columns"):  # polars or pyarrow
        return ((name, X[name]) for name in getattr(X, "column_names", X.columns))
    rows = np.asarray(X)
    return enumerate(rows.T if rows.ndim == 2 else ())


def _is_text(value: str, dates: bool) -> bool:
    for parse in (float, np.datetime64) if dates else (float,):
        with suppress(ValueError):
            parse(value)
            return False
    return True
