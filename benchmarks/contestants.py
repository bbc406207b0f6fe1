"""The libraries that compete, and the settings in which they may be handed a problem."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.datasets import Matrix, MissingError

OURS = "dualfit"


class Library(NamedTuple):
    module: str
    package: str


LIBRARIES = {
    OURS: Library("dualfit", "dualfit"),
    "sklearn": Library("sklearn", "scikit-learn"),
    "intelex": Library("sklearnex", "scikit-learn-intelex"),
    "scipy": Library("scipy", "scipy"),
    "celer": Library("celer", "celer"),
    "skglm": Library("skglm", "skglm"),
    "glmnet": Library("glmnet", "glmnet"),
    "adelie": Library("adelie", "adelie"),
    "libsvm": Library("libsvm", "libsvm-tools"),
    "liblinear": Library("liblinear", "liblinear-official"),
    "mgcv": Library("mgcv", "mgcv"),
    "pygam": Library("pygam", "pygam"),
    "glum": Library("glum", "glum"),
}


class Settings(NamedTuple):
    """What changes a kernel solver's speed but not its problem."""

    storage: str
    dtype: str
    cache_size: int

    def __str__(self) -> str:
        return f"{self.storage}, {self.dtype}, {self.cache_size} MB"

    def convert(self, X: Matrix) -> Matrix:
        if self.storage == "sparse":
            return sparse.csr_matrix(X, dtype=self.dtype)
        return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, dtype=self.dtype)


def require(contestant: str) -> None:
    module, package = LIBRARIES[contestant]
    if find_spec(module) is None:
        raise MissingError(f"not installed; run `pip install {package}`")


def estimator_class(contestant: str, submodule: str, name: str) -> Any:
    """The contestant's twin of ``sklearn.<submodule>.<name>``."""
    module = LIBRARIES[contestant].module
    return getattr(import_module(module if contestant == OURS else f"{module}.{submodule}"), name)


@contextmanager
def own_code_only(contestant: str) -> Iterator[None]:
    """Fail unless intelex logs that it ran its own code: it hands calls to scikit-learn quietly."""
    if contestant != "intelex":
        yield
        return
    messages: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    logger = logging.getLogger("sklearnex")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
        logger.setLevel(level)
    if not messages or not all("running accelerated version" in text for text in messages):
        raise RuntimeError(f"scikit-learn-intelex did not run its own code; it logged {messages}")
