"""LIBSVM's text format: a row per line, as `label index:value index:value ... # comment`.

Blocks of lines are parsed by NumPy's C reader, so there is nothing to compile. A block that fails
is halved until the line at fault is found: the rules exist once, and good files pay nothing for
the quality of the messages.
"""

from __future__ import annotations

import math
import reprlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dualfit.io.files import STREAM_ERRORS, StrPath, open_text

# Solvers keep a few float64 values per column, so more columns than this would exhaust memory.
MAX_COLUMNS = 100_000_000

# Characters parsed at once: enough to amortise the calls, few enough to stay in the CPU's cache.
_BLOCK_SIZE = 1 << 17
# Entries to turn into text at once, which bounds the memory that their strings take.
ENTRIES_AT_ONCE = 1 << 18

_LABEL = np.dtype([("label", np.float64)])
_ENTRY = np.dtype([("index", np.float64), ("value", np.float64)])

Rows = tuple[sparse.csr_matrix, NDArray[np.float64]]


class Layout(NamedTuple):
    """A line starts with `labels` numbers, and column 0 has the index `first_index`.

    With `ended`, a program wrote the lines, so a last one without its break is suspect.
    """

    labels: int = 1
    first_index: int = 1
    columns: int = MAX_COLUMNS
    ended: bool = False


def read_libsvm(path: StrPath, n_features: int | None = None, *, first_index: int = 1) -> Rows:
    """Read a LIBSVM text file, plain or compressed (.gz, .bz2, .xz).

    Returns a float64 CSR matrix and the labels. The matrix has `n_features` columns, by default
    up to the largest index in the file, and column 0 has the index `first_index`. Bad content
    raises a `ValueError` that names the file and line.
    """
    layout = Layout(1, first_index, MAX_COLUMNS if n_features is None else n_features)
    with open_text(path) as file:
        X, y = read_rows(file, path, layout)
    if not len(y):
        raise ValueError(f"{path} holds no rows of data")
    return (X if n_features is None else widened(X, n_features)), y


def read_rows(file: IO[str], path: StrPath, layout: Layout, first: int = 1) -> Rows:
    """The rest of `file`, whose next line has the number `first`. The labels come as one run."""
    blocks = []
    for at, lines in _blocks(file, path, first):
        blocks.append(_parse_block(lines, layout, path, at))
        if layout.ended:
            warn_if_cut(lines, path, at)
    blocks = blocks or [_parse([], layout)]
    X = sparse.vstack([X for X, _ in blocks], format="csr")
    X.resize(X.shape[0], X.indices.max(initial=-1) + 1)
    X.eliminate_zeros()  # only now, because files state their width with a last entry like 123:0
    return X, np.concatenate([y for _, y in blocks])


def widened(X: Any, width: int) -> sparse.csr_matrix:
    """`X` with zero columns appended, if it has fewer than `width`."""
    X = sparse.csr_matrix(X)
    shape = (X.shape[0], max(X.shape[1], width))
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=shape)


def format_rows(
    heads: Iterable[str], X: sparse.csr_matrix, spell: Callable[[float], str], first_index: int
) -> str:
    """A line per row: its head, then its stored entries. As in LIBSVM, a space ends each word."""
    indices = _spelt(X.indices + first_index, "{}:".format)
    words = (indices + _spelt(X.data, lambda value: spell(value) + " ")).tolist()
    rows = ("".join(words[start:end]) for start, end in pairwise(X.indptr.tolist()))
    return "".join(f"{head} {row}\n" for head, row in zip(heads, rows, strict=True))


def warn_if_cut(lines: list[str], path: StrPath, first: int = 1) -> None:
    """A number that is cut short is still a number, so only the missing line break shows it.

    That is no proof: editors and scripts drop the last break of whole files, which LIBSVM reads.
    """
    if lines[-1].strip() and not lines[-1].endswith("\n"):
        warnings.warn(
            f"{path}, line {first + len(lines) - 1}: the file ends inside this line, so it may be "
            "cut off; if it is whole, add a line break",
            stacklevel=1,
        )


def number_or_nan(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


def _spelt(values: NDArray[Any], spell: Callable[[Any], str]) -> NDArray[np.object_]:
    """Each distinct value is spelt once, and most data sets have few."""
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([spell(value) for value in distinct.tolist()], object)[places]


def _blocks(file: IO[str], path: StrPath, first: int) -> Iterator[tuple[int, list[str]]]:
    """Blocks of lines, each with the number of its first."""
    try:
        while lines := file.readlines(_BLOCK_SIZE):
            yield first, lines
            first += len(lines)
    except STREAM_ERRORS as error:
        raise ValueError(
            f"{path} is cut off or damaged at or after line {first}: {error}"
        ) from error


def _parse_block(lines: list[str], layout: Layout, path: StrPath, first: int) -> Rows:
    try:
        return _parse(lines, layout)
    except ValueError as error:
        fault = error
    if len(lines) > 1:
        half = len(lines) // 2
        _parse_block(lines[:half], layout, path, first)
        _parse_block(lines[half:], layout, path, first + half)
    raise ValueError(f"{path}, line {first}: {fault}")


def _parse(lines: list[str], layout: Layout) -> Rows:
    leading, first_index, width, _ = layout
    labels: list[str] = []
    fields: list[str] = []
    row_ends = [0]
    for line in lines:
        if words := line.partition("#")[0].split():
            labels += words[:leading]
            fields += words[leading:]
            row_ends.append(len(fields))

    start = "a numeric label" if leading == 1 else f"{leading} numbers"
    if len(labels) != leading * (len(row_ends) - 1):
        raise ValueError(f"expected {start}, found {len(labels)}")
    y = _convert(labels, _LABEL, f"{start}, then index:value pairs")["label"]
    entries = _convert(fields, _ENTRY, "two numbers as index:value")
    index, value = entries["index"], entries["value"]
    _refuse(labels, ~np.isfinite(y), "labels must be finite")
    _refuse(fields, ~np.isfinite(value), "values must be finite, not NaN or infinity")
    _refuse(fields, index != np.floor(index), "indices must be whole numbers")
    others = " (dualfit-svm-train takes zero-based and precomputed-kernel files)" * first_index
    index = index - first_index
    _refuse(fields, index < 0, f"indices start at {first_index}{others}")
    _refuse(fields, index >= width, f"the index exceeds the limit of {width:,} columns")

    shape = (len(row_ends) - 1, width)
    X = sparse.csr_matrix((value.copy(), index.astype(np.int64), row_ends), shape=shape)
    X.sort_indices()
    if not X.has_canonical_format:
        twice = X.indices[np.argmin(np.diff(X.indices))] + first_index
        raise ValueError(f"index {twice} appears twice")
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
