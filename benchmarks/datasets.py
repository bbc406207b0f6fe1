"""Finds and reads the public data sets. No file is read with dualfit's own code."""

import gzip
import lzma
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

Matrix = np.ndarray | sparse.csr_matrix
Labelled = tuple[Matrix, np.ndarray]


class MissingError(Exception):
    """A data set or a peer is not installed. The message says how to get it."""


def data_file(name: str) -> Path:
    """The file ``name`` under ``DUALFIT_DATA``, by default ``../shared/data``."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    path = Path(os.environ.get("DUALFIT_DATA", default)) / name
    if not path.is_file():
        raise MissingError(f"{path} not found; set DUALFIT_DATA to the folder that holds {name}")
    return path


def libsvm(name: str) -> tuple[sparse.csr_matrix, np.ndarray]:
    """A LIBSVM text file, plain or xz-compressed, as CSR with 32-bit indices."""
    path = data_file(f"libsvm/{name}")
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
        X, y = load_svmlight_file(file, zero_based=False)
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape), y


def fashion_mnist() -> tuple[np.ndarray, np.ndarray]:
    """The 60,000 training images as rows of bytes, and their classes."""
    folder = Path(os.environ.get("DUALFIT_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))

    def read(name: str, header_bytes: int) -> np.ndarray:
        if not (folder / name).is_file():
            raise MissingError(
                f"{folder / name} not found; install Debian's dataset-fashion-mnist, "
                "or set DUALFIT_FASHION_MNIST to the folder that holds it"
            )
        with gzip.open(folder / name) as file:
            return np.frombuffer(file.read(), np.uint8, offset=header_bytes)

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 28 * 28)
    return images, read("train-labels-idx1-ubyte.gz", 8)


def standardise(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def letters() -> Labelled:
    """Standardised columns, and the letter of each row."""
    path = data_file("tables/letter_recognition.csv.xz")
    cells = np.loadtxt(path, dtype=str, delimiter=",", quotechar='"')
    is_target = cells[0] == "letter"
    X = cells[1:, ~is_target].astype(np.float64, order="C")
    return standardise(X), cells[1:, is_target].ravel()


def _letter() -> Labelled:
    X, names = letters()
    return X, np.where(names <= "M", 1.0, -1.0)


def _shirts() -> Labelled:
    images, classes = fashion_mnist()
    keep = np.isin(classes, (0, 6))
    return images[keep] / 255.0, np.where(classes[keep] == 0, 1.0, -1.0)


def _cod_rna() -> Labelled:
    X, y = libsvm("cod-rna.xz")
    return standardise(X.toarray()), y


class SVCSet(NamedTuple):
    """A two-class RBF problem: float64 rows, CSR if most entries are 0, and labels of ±1."""

    X: Matrix
    y: np.ndarray
    C: float
    gamma: float


SVC_SETS: dict[str, Callable[[], SVCSet]] = {
    "letter": lambda: SVCSet(*_letter(), C=10.0, gamma=0.2),
    "fashion": lambda: SVCSet(*_shirts(), C=10.0, gamma=0.02),
    "a9a": lambda: SVCSet(*libsvm("a9a.xz"), C=1.0, gamma=0.05),
    "w8a": lambda: SVCSet(*libsvm("w8a.xz"), C=8.0, gamma=0.05),
    "ijcnn1": lambda: SVCSet(*dense_libsvm("ijcnn1.xz"), C=32.0, gamma=2.0),
    "cod-rna": lambda: SVCSet(*_cod_rna(), C=8.0, gamma=0.125),
}


def svc_set(name: str) -> SVCSet:
    """One of ``SVC_SETS``: ``X, y, C, gamma = svc_set("a9a")``."""
    return SVC_SETS[name]()


def two_classes(name: str) -> Labelled:
    return svc_set(name)[:2]


def news20_halves() -> Labelled:
    """The first ten groups against the rest."""
    X, groups = libsvm("news20_tfidf.xz")
    return X, np.where(groups <= 10, 1.0, -1.0)


def table(name: str, target: str) -> tuple[np.ndarray, np.ndarray]:
    """A CSV file of numbers, as its other columns and its target."""
    path = data_file(f"tables/{name}")
    with lzma.open(path, "rt") as file:
        is_target = np.array(file.readline().strip().split(",")) == target
        cells = np.loadtxt(file, delimiter=",")
    return np.ascontiguousarray(cells[:, ~is_target]), cells[:, is_target].ravel()


def dense_libsvm(name: str) -> tuple[np.ndarray, np.ndarray]:
    X, y = libsvm(name)
    return X.toarray(), y
