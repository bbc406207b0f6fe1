"""LIBSVM's model file: lines of `name value...`, the line `SV`, and a support vector per line."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Iterator
from dataclasses import asdict, fields
from typing import IO, Any

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, spans
from dualfit.io.files import StrPath, open_plain, replacing
from dualfit.io.libsvm import (
    ENTRIES_AT_ONCE,
    MAX_COLUMNS,
    Layout,
    format_rows,
    number_or_nan,
    read_rows,
)
from dualfit.io.libsvm.model import KERNELS, KINDS, LibsvmModel, file_sign, whole
from dualfit.kernels import Kernel, Precomputed

# The last is from LIBSVM 3.31 on, and is not used.
_NAMES = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "nr_sv", "prob_density_marks"),
)


def is_libsvm_model(path: StrPath) -> bool:
    with open_plain(path) as file:
        return any(word in _NAMES for word in file.read(256).split()[:1])


def read_model(path: StrPath) -> LibsvmModel:
    """Bad content raises a `ValueError` that names the file and the cause."""
    with open_plain(path) as file:
        header = _Header(file, path)
        kind, kernel = KINDS[header.word("svm_type", KINDS)], _kernel(header)
        total = int(header.integers("total_sv", 1, least=0)[0])
        parts: dict[str, Any] = {}
        count, outputs = 0, 1
        if kind.endswith("SVC"):
            count = int(header.integers("nr_class", 1, least=1)[0])
            outputs, parts = count * (count - 1) // 2, _classes(header, count, total)
        elif kind.endswith("SVR") and "probA" in header.words:
            parts["prob_a"] = header.numbers("probA", 1)
        rho, lines = header.numbers("rho", outputs), count - 1 if count else 1
        layout = Layout(lines, 0, ended=True)
        vectors, coefficients = read_rows(file, path, layout, header.length + 1)
    if vectors.shape[0] != total:
        raise header.fault(f"total_sv is {total:,}, but {vectors.shape[0]:,} vectors follow")
    sign = file_sign(count)
    dual_coef = sign * coefficients.reshape(total, lines).T
    model = LibsvmModel(kind, kernel, vectors, dual_coef, -sign * rho, **parts)
    numbered = whole(model.serials, 1) & (model.serials <= MAX_COLUMNS)
    if isinstance(kernel, Precomputed) and not numbered.all():
        raise header.fault("each vector of a precomputed kernel must be 0:N, with N from 1 up")
    return model


def write_model(model: LibsvmModel, path: StrPath) -> None:
    """Every number is written with the digits that it takes to read it back exactly."""
    sign = file_sign(len(model.labels))
    vectors, coefficients = _stating_width(model.vectors), sign * model.dual_coef.T
    per_row = vectors.nnz // max(vectors.shape[0], 1) + coefficients.shape[1]
    with replacing(path) as file:
        file.write("".join(f"{line}\n" for line in _header_lines(model)).encode())
        for span in spans(vectors.shape[0], ENTRIES_AT_ONCE // (per_row + 1) + 1):
            heads = (" ".join(map(_exact, row)) for row in coefficients[span].tolist())
            file.write(format_rows(heads, vectors[span], _exact, first_index=0).encode())


class _Header:
    """The words after each name, up to the line `SV`."""

    def __init__(self, file: IO[str], path: StrPath) -> None:
        self._path, self.length = path, 0
        self.words: dict[str, list[str]] = {}
        while line := file.readline():
            self.length += 1
            match line.split():
                case ["SV"]:
                    return
                case [name, *words] if name in _NAMES and name not in self.words:
                    self.words[name] = words
                case [name, *_]:
                    found = reprlib.repr(name)
                    raise self.fault(f"{found} on line {self.length} is unknown or repeated")
        raise self.fault("it has no line SV")

    def fault(self, cause: str) -> ValueError:
        return ValueError(f"{self._path} is damaged or is not a LIBSVM model: {cause}")

    def word(self, name: str, choices: Collection[str]) -> str:
        if (word := self._after(name, 1)[0]) not in choices:
            raise self.fault(f"{name} is {reprlib.repr(word)}, not one of {', '.join(choices)}")
        return word

    def numbers(self, name: str, count: int) -> Floats:
        words = self._after(name, count)
        numbers = np.array([number_or_nan(word) for word in words])
        if not (finite := np.isfinite(numbers)).all():
            raise self.fault(f"{name} has {reprlib.repr(words[finite.argmin()])} for a number")
        return numbers

    def integers(self, name: str, count: int, least: int = -(2**31)) -> Indices:
        numbers = self.numbers(name, count)
        if not (fits := whole(numbers, least)).all():
            raise self.fault(f"{name} cannot be {numbers[fits.argmin()]:g}")
        return numbers.astype(int)

    def _after(self, name: str, count: int) -> list[str]:
        if name not in self.words:
            raise self.fault(f"it has no line {name}")
        if (found := len(self.words[name])) != count:
            raise self.fault(f"{name} has {found:,} values, but needs {count:,}")
        return self.words[name]


def _kernel(header: _Header) -> Kernel:
    kind: Any = KERNELS[header.word("kernel_type", KERNELS)]
    params = {
        name: (header.integers if name == "degree" else header.numbers)(name, 1).item()
        for name in (field.name for field in fields(kind))
    }
    try:
        kernel: Kernel = kind(**params)
    except ValueError as error:
        raise header.fault(str(error)) from None
    return kernel


def _classes(header: _Header, count: int, total: int) -> dict[str, Any]:
    labels, sizes = header.integers("label", count), header.integers("nr_sv", count, least=0)
    if len(set(labels)) < count:
        raise header.fault("a label appears twice")
    if sizes.sum() != total:
        raise header.fault(f"nr_sv adds up to {sizes.sum():,}, but total_sv is {total:,}")
    parts: dict[str, Any] = {"labels": labels, "sizes": sizes}
    if header.words.keys() & {"probA", "probB"}:
        pairs = count * (count - 1) // 2
        parts["prob_a"], parts["prob_b"] = (header.numbers(n, pairs) for n in ("probA", "probB"))
    return parts


def _header_lines(model: LibsvmModel) -> Iterator[str]:
    kernel: Any = model.kernel
    yield f"svm_type {next(name for name, kind in KINDS.items() if kind == model.kind)}"
    yield f"kernel_type {next(name for name, kind in KERNELS.items() if kind is type(kernel))}"
    yield from (f"{name} {_exact(value)}" for name, value in asdict(kernel).items())
    yield f"nr_class {len(model.labels) or 2}"
    yield f"total_sv {model.vectors.shape[0]}"
    yield " ".join(["rho", *map(_exact, -file_sign(len(model.labels)) * model.intercept)])
    lists = {"label": model.labels, "probA": model.prob_a, "probB": model.prob_b}
    for name, values in (lists | {"nr_sv": model.sizes}).items():
        if len(values):
            yield " ".join([name, *map(_exact, values)])
    yield "SV"


def _stating_width(vectors: sparse.csr_matrix) -> sparse.csr_matrix:
    """The format has no place for the width, so an entry like `123:0` in the last row keeps it."""
    last = vectors.shape[1] - 1
    if last < 1 or not vectors.shape[0] or last in vectors.indices:
        return vectors
    ends = np.append(vectors.indptr[:-1], vectors.nnz + 1)
    entries = (np.append(vectors.data, 0.0), np.append(vectors.indices, last), ends)
    return sparse.csr_matrix(entries, shape=vectors.shape)


def _exact(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")
