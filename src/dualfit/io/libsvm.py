"""LIBSVM's text format: a row per line, as `label index:value index:value ... # comment`.

Blocks of lines are parsed by NumPy's C reader, so there is nothing to compile. A block that fails
is halved until the line at fault is found: the rules exist once, and good files pay nothing for
the quality of the messages.
"""

from __future__ import annotations

import reprlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dualfit.io.files import STREAM_ERRORS, StrPath, open_text

# Solvers keep a few float64 values per column, so more columns than this would exhaust memory.
MAX_COLUMNS = 100_000_000

# Characters parsed at once: enough to amortise the calls, few enough to stay in the CPU's cache.
_BLOCK_SIZE = 1 << 17

_LABEL = np.dtype([("label", np.float64)])
_ENTRY = np.dtype([("index", np.float64), ("value", np.float64)])

Rows = tuple[sparse.csr_matrix, NDArray[np.float64]]


def read_libsvm(path: StrPath, n_features: int | None = None) -> Rows:
    """Read a LIBSVM text file, plain or compressed (.gz, .bz2, .xz).

    Returns a float64 CSR matrix and the labels. The matrix has `n_features` columns, by default
    the largest index in the file. Bad content raises a `ValueError` that names the file and line.
    """
    max_index = MAX_COLUMNS if n_features is None else n_features
    blocks = [_parse_block(lines, max_index, path, first) for first, lines in _blocks(path)]
    if not any(len(y) for _, y in blocks):
        raise ValueError(f"{path} holds no rows of data")
    X = sparse.vstack([X for X, _ in blocks], format="csr")
    if n_features is None:
        X.resize(X.shape[0], X.indices.max(initial=-1) + 1)
    X.eliminate_zeros()  # only now, because files state their width with a last entry like 123:0
    return X, np.concatenate([y for _, y in blocks])


def _blocks(path: StrPath) -> Iterator[tuple[int, list[str]]]:
    """Blocks of lines, each with the number of its first."""
    first = 1
    with open_text(path) as file:
        try:
            while lines := file.readlines(_BLOCK_SIZE):
                yield first, lines
                first += len(lines)
        except STREAM_ERRORS as error:
            raise ValueError(
                f"{path} is cut off or damaged at or after line {first}: {error}"
            ) from error


def _parse_block(lines: list[str], max_index: int, path: StrPath, first: int) -> Rows:
    try:
        return _parse(lines, max_index)
    except ValueError as error:
        fault = error
    if len(lines) > 1:
        half = len(lines) // 2
        _parse_block(lines[:half], max_index, path, first)
        _parse_block(lines[half:], max_index, path, first + half)
    raise ValueError(f"{path}, line {first}: {fault}")


def _parse(lines: list[str], max_index: int) -> Rows:
    labels: list[str] = []
    fields: list[str] = []
    row_ends = [0]
    for line in lines:
        if words := line.partition("#")[0].split():
            labels.append(words[0])
            fields += words[1:]
            row_ends.append(len(fields))

    y = _convert(labels, _LABEL, "a numeric label, then index:value pairs")["label"]
    entries = _convert(fields, _ENTRY, "two numbers as index:value")
    index, value = entries["index"], entries["value"]
    _refuse(labels, ~np.isfinite(y), "labels must be finite")
    _refuse(fields, ~np.isfinite(value), "values must be finite, not NaN or infinity")
    _refuse(fields, index != np.floor(index), "indices must be whole numbers")
    _refuse(
        fields,
        index < 1,
        "indices start at 1 (zero-based and precomputed-kernel files are not supported)",
    )
    _refuse(fields, index > max_index, f"the index exceeds the limit of {max_index:,} columns")

    columns = index.astype(np.int64) - 1
    X = sparse.csr_matrix((value.copy(), columns, row_ends), shape=(len(y), max_index))
    X.sort_indices()
    if not X.has_canonical_format:
        raise ValueError(f"index {X.indices[np.argmin(np.diff(X.indices))] + 1} appears twice")
    return X, y


def _convert(words: list[str], dtype: np.dtype[np.void], expected: str) -> NDArray[np.void]:
    """A record per word, whose parts are separated by colons."""
    if not words:
        return np.empty(0, dtype)
    try:
        return np.loadtxt(words, dtype, comments=None, delimiter=":", ndmin=1)
    except ValueError:
        if len(words) == 1:
            raise ValueError(f"expected {expected}, found {reprlib.repr(words[0])}") from None
    half = len(words) // 2
    return np.concatenate(
        [_convert(part, dtype, expected) for part in (words[:half], words[half:])]
    )


def _refuse(words: list[str], wrong: NDArray[np.bool_], rule: str) -> None:
    if wrong.any():
        raise ValueError(f"found {reprlib.repr(words[wrong.argmax()])}, but {rule}")
