"""The columns that an estimator sees, and what they were in the user's data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from dualfit.core.arrays import DAY, Floats, Mask, Matrix
from dualfit.io.table_encoder import TableEncoder
from dualfit.report.wording import label

_EPOCH = np.datetime64(0, "us")


@dataclass(frozen=True)
class EncodedColumns:
    """An encoded value is `(raw − offset) / scale`, where a raw date is days since 1970.

    `own_units` is false after preprocessing that is not of this form: then raw means encoded.
    """

    names: NDArray[Any] | None
    offsets: Floats
    scales: Floats
    dates: Mask
    sources: NDArray[Any] | None = None
    own_units: bool = True
    # The categories that have no indicator, as "column=category".
    references: tuple[str, ...] = ()

    @classmethod
    def of(cls, encoder: Any, estimator: Any) -> EncodedColumns:
        if isinstance(encoder, TableEncoder):
            names, dates = encoder.get_feature_names_out(), encoder.output_kinds_ == "date"
            dropped = encoder.categories_.items() if encoder.drop_reference else ()
            references = tuple(label(f"{name}={each[0]}") for name, each in dropped if each)
            sources = encoder.output_sources_
            return cls(names, encoder.offset_, encoder.scale_, dates, sources, True, references)
        width = estimator.n_features_in_
        offsets, scales, dates = (np.broadcast_to(value, width) for value in (0.0, 1.0, False))
        if encoder is not None and not isinstance(encoder, StandardScaler):
            named = hasattr(encoder, "get_feature_names_out")
            made = encoder.get_feature_names_out() if named else None
            return cls(made, offsets, scales, dates, own_units=False)
        if encoder is not None:
            offsets = encoder.mean_ if encoder.with_mean else offsets
            scales = encoder.scale_ if encoder.with_std else scales
        elif getattr(estimator, "epoch_", None) is not None:
            offsets, dates = np.array([(estimator.epoch_ - _EPOCH) / DAY]), np.array([True])
        reader = estimator if encoder is None else encoder
        return cls(getattr(reader, "feature_names_in_", None), offsets, scales, dates)

    def __len__(self) -> int:
        return len(self.scales)

    def name(self, j: int) -> str:
        """Columns without names count from 1, as in a LIBSVM file."""
        return f"feature {j + 1}" if self.names is None else label(self.names[j])

    def source(self, j: int) -> str:
        """The user's column that this one was made from."""
        return self.name(j) if self.sources is None else label(self.sources[j])

    def per(self, j: int) -> str:
        return " per day" if self.dates[j] else ""

    def nonzero_rows(self, X: Matrix) -> NDArray[Any]:
        """For each column of the encoded rows, how many have a raw value other than 0."""
        if sparse.issparse(X) and not self.offsets.any():  # It may be very wide.
            return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
        zeros = (0.0 - self.offsets) / self.scales
        if not sparse.issparse(X):
            return np.asarray(np.count_nonzero(zeros != X, axis=0))
        stored = np.bincount(X.indices, minlength=len(zeros))
        others = np.bincount(X.indices[X.data != zeros[X.indices]], minlength=len(zeros))
        return np.asarray(others + (X.shape[0] - stored) * (zeros != 0))

    def decoded(self, j: int, values: Floats) -> NDArray[Any]:
        raw = values * self.scales[j] + self.offsets[j]
        if self.dates[j]:
            return np.asarray(_EPOCH + (raw * 86_400e6).round().astype("m8[us]"))
        return np.asarray(raw)
