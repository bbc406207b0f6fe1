"""Model files: a zip of `model.json` and `.npy` arrays. Loading runs no code from the file."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from dualfit import __version__
from dualfit.core.parameters import require_option
from dualfit.io.encoding import Decoder, Encoder
from dualfit.io.files import CONTENT_ERRORS, StrPath, replacing
from dualfit.io.libsvm.estimators import from_estimator, read_estimator
from dualfit.io.libsvm.model_format import is_libsvm_model, write_model
from dualfit.io.models import last_step
from dualfit.io.registry import ESTIMATORS
from dualfit.io.shapes import check_shapes

FORMAT = "dualfit-model"
FORMAT_VERSION = 1

# A small zip can unpack to fill any memory. Parsed JSON grows further, so it has its own limit.
MAX_BYTES = 4 << 30
MAX_MANIFEST_BYTES = 64 << 20

_MANIFEST = "model.json"


def save(model: Any, path: StrPath, *, format: str = "dualfit") -> None:
    """Write a fitted model to a file, with its certificate.

    After any failure, an older file at `path` is intact.

    Parameters
    ----------
    model : estimator
        A fitted dualfit estimator, or a pipeline that ends in one.
    path : str or path-like
        The file to write.
    format : {"dualfit", "libsvm"}, default="dualfit"
        "libsvm" writes a kernel SVM for LIBSVM's `svm-predict` instead, without a certificate.

    Raises
    ------
    ValueError
        If the format cannot hold the model, such as one with a callable kernel.

    Examples
    --------
    >>> import dualfit
    >>> dualfit.save(dualfit.Ridge().fit([[0], [1], [2]], [1, 3, 5]), "ridge.dualfit")
    """
    require_option("format", format, ("dualfit", "libsvm"))
    last = last_step(model)
    if ESTIMATORS.name_of(last) is None:
        raise ValueError(
            f"cannot save a {type(last).__module__}.{type(last).__qualname__}: save(model, path) "
            f"takes one of dualfit's own estimators ({', '.join(ESTIMATORS.class_names.values())}),"
            " or a pipeline that ends in one"
        )
    check_is_fitted(last, "certificate_")  # A Gaussian process also predicts without a fit.
    if format == "libsvm":
        write_model(from_estimator(model), path)
        return
    encoder = Encoder()
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "dualfit_version": __version__,
        "model": encoder.encode(model, type(model).__name__),
    }
    with replacing(path) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(manifest, indent=1, allow_nan=False).encode())
        for name, array in encoder.arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: StrPath, *, max_bytes: int = MAX_BYTES, n_features: int | None = None) -> Any:
    """Read a model that `save` wrote, or an SVM in LIBSVM's format.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    max_bytes : int, default=4294967296
        The most that the file may unpack to: by default, 4 GiB.
    n_features : int, optional
        A LIBSVM model ends at the last column that its vectors use, unless this gives more.

    Returns
    -------
    model : estimator
        The fitted estimator or pipeline.

    Raises
    ------
    ValueError
        If the file is damaged, has arrays that disagree in shape, is no model file, has a newer
        format, or unpacks to more than `max_bytes`.

    Examples
    --------
    >>> import dualfit
    >>> dualfit.save(dualfit.Ridge(alpha=0.5).fit([[0], [1], [2]], [1, 3, 5]), "ridge.dualfit")
    >>> dualfit.load("ridge.dualfit").predict([[3]]).round(2).tolist()
    [6.2]
    """
    if is_libsvm_model(path):
        return read_estimator(path, n_features)
    if n_features is not None:
        raise ValueError(f"n_features is for LIBSVM's model files, and {path} is not one")
    with Path(path).open("rb") as file:
        try:
            with ZipFile(file) as archive:
                _check_size(archive, max_bytes)
                return _read_model(archive)
        except _RefusalError as error:
            raise ValueError(f"{path} {error}") from None
        except (*CONTENT_ERRORS, MemoryError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged or is not a dualfit model: {cause}") from error


class _RefusalError(Exception):
    """The file is not known to be damaged, but it cannot be loaded. Completes "PATH ..."."""


def _check_size(archive: ZipFile, max_bytes: int) -> None:
    # zipfile unpacks no more than a member's declared size, but only with these two methods.
    if any(info.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for info in archive.infolist()):
        raise ValueError("its members must be stored or deflated")
    size = sum(info.file_size for info in archive.infolist())
    if size > max_bytes:
        raise _RefusalError(
            f"unpacks to {size:,} bytes, above the limit of {max_bytes:,}; "
            "if you trust it, open it with dualfit.load(path, max_bytes=...)"
        )


def _read_model(archive: ZipFile) -> Any:
    manifest = _read_manifest(archive)
    names = {name for name in archive.namelist() if name.endswith(".npy")}
    model = Decoder({name: _read_array(archive, name) for name in names}).decode(manifest["model"])
    if ESTIMATORS.name_of(last_step(model)) is None:
        raise ValueError("it holds no estimator")
    check_shapes(model)
    return model


def _read_manifest(archive: ZipFile) -> Any:
    if _MANIFEST not in archive.namelist():
        raise KeyError(_MANIFEST)
    if archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise _RefusalError(f"has a {_MANIFEST} above the limit of {MAX_MANIFEST_BYTES:,} bytes")
    with archive.open(_MANIFEST) as member:
        manifest = json.loads(member.read(MAX_MANIFEST_BYTES))
    if manifest["format"] != FORMAT:
        raise ValueError(f"its format is {manifest['format']!r}")
    if manifest["format_version"] > FORMAT_VERSION:
        raise _RefusalError(
            f"has format version {manifest['format_version']}, but dualfit {__version__} reads "
            f"up to version {FORMAT_VERSION}: upgrade dualfit"
        )
    return manifest


def _read_array(archive: ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        array: NDArray[Any] = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # zipfile compares the checksum only on reaching the end
            raise ValueError(f"{name} is longer than its header says")
    return array
