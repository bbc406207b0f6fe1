"""`dualfit-svm-scale`"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from dualfit.cli.exit_status import ExitStatus
from dualfit.cli.libsvm.arguments import Arguments, warn
from dualfit.core.arrays import Floats, dense, spans
from dualfit.io.files import StrPath, check_output
from dualfit.io.libsvm import ENTRIES_AT_ONCE, format_rows, read_libsvm, widened
from dualfit.io.libsvm.ranges import Ranges, Stretch, read_ranges, write_ranges

USAGE = """\
Usage: dualfit-svm-scale [options] DATA

Stretches each column of a LIBSVM file to a range, and prints the result.

  -l LOWER        what a column's least value becomes (-1)
  -u UPPER        what its greatest value becomes (1)
  -y LOWER UPPER  stretch the labels too
  -s RANGES       save the columns' ranges to this file
  -r RANGES       use the ranges and limits saved in this file, as a test set needs
"""
_ARITY = {"-l": 1, "-u": 1, "-y": 2, "-s": 1, "-r": 1}


def main(words: Sequence[str]) -> ExitStatus:
    given = Arguments(words, USAGE, _ARITY, files=range(1, 2))
    path, saved, restored = Path(given.files[0]), given.text("-s"), given.text("-r")
    x_limits = _ascending("-l and -u", given.number("-l", -1.0), given.number("-u", 1.0))
    y_limits = _ascending("-y", given.number("-y", 0.0), given.number("-y", 1.0, place=1))
    if saved is not None and restored is not None:
        raise ValueError("-s and -r do not go together: save ranges, or use saved ones")
    if saved is not None:
        check_output(Path(saved), path)

    X, y = read_libsvm(path)
    labels = Stretch(y.min(), y.max(), *y_limits) if "-y" in given else None
    ranges = _measured(X, x_limits, labels)
    if restored is not None:
        own, ranges = ranges, read_ranges(restored)
        ranges = replace(ranges, y=ranges.y or labels)
        if len(unseen := np.setdiff1d(own.columns, ranges.columns) + 1):
            warn(
                f"{restored} has no range for {len(unseen):,} of the indices in {path}, such as "
                f"{unseen[0]}; they are left out"
            )
    X = widened(X, ranges.columns.max(initial=0) + 1)
    written = _print_scaled(X, y, ranges, restored or path)
    if saved is not None:
        write_ranges(ranges, saved)
    if written > X.nnz:
        warn(
            f"scaling turned {X.nnz:,} non-zero values into {written:,}. If the data is sparse "
            "and not negative, -l 0 keeps it sparse."
        )
    return ExitStatus.DONE


def _ascending(options: str, lower: float, upper: float) -> tuple[float, float]:
    if not lower < upper:
        raise ValueError(
            f"{options} must give a lower limit below the upper; got {lower:g} and {upper:g}"
        )
    return lower, upper


def _measured(X: sparse.csr_matrix, limits: tuple[float, float], y: Stretch | None) -> Ranges:
    """An index that a row leaves out counts as a 0."""
    X = widened(X, 1).tocsc()
    least, greatest = dense(X.min(axis=0)).ravel(), dense(X.max(axis=0)).ravel()
    columns = np.flatnonzero(least < greatest)
    return Ranges(columns, Stretch(least, greatest, *limits).at(columns), y)


def _print_scaled(X: sparse.csr_matrix, y: Floats, ranges: Ranges, source: StrPath) -> int:
    """Returns the number of values. Only columns whose 0 moves are made dense, rows at a time."""
    moves = ranges.x(np.zeros(len(ranges.columns))) != 0
    filled, kept = np.flatnonzero(moves), np.flatnonzero(~moves)
    left, right = X[:, ranges.columns[filled]], X[:, ranges.columns[kept]]
    columns, written = ranges.columns[np.concatenate([filled, kept])], 0
    y = y if ranges.y is None else ranges.y(y)
    for span in spans(len(y), ENTRIES_AT_ONCE // (len(filled) + X.nnz // len(y) + 1) + 1):
        stays_sparse = right[span]
        stays_sparse.data = ranges.x.at(kept[stays_sparse.indices])(stays_sparse.data)
        made_dense = sparse.csr_matrix(ranges.x.at(filled)(dense(left[span])))
        both = sparse.hstack([made_dense, stays_sparse], format="csr")
        rows = sparse.csr_matrix(
            (both.data, columns[both.indices], both.indptr), shape=(both.shape[0], X.shape[1])
        )
        rows.eliminate_zeros()
        if not (np.isfinite(rows.data).all() and np.isfinite(y).all()):
            raise ValueError(
                f"a scaled value is not finite: its range in {source} is empty or too wide"
            )
        heads = map("{:.17g}".format, y[span].tolist())
        sys.stdout.write(format_rows(heads, rows.sorted_indices(), "{:g}".format, first_index=1))
        written += rows.nnz
    return written
