"""The speed map's rows and columns: estimators with their common options, and shapes of data."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize


class Data(NamedTuple):
    """`numbers` are a regression's targets, and `labels` a classifier's."""

    X: Any
    numbers: np.ndarray | None
    labels: np.ndarray | None


def _noisy(X: Any, rng: np.random.Generator, targets: tuple[int, ...] = ()) -> Data:
    """A tenth of the columns, or at least five, explain four fifths of the variance."""
    width = X.shape[1]
    used = np.arange(width) % min(10, max(width // 5, 1)) == 0
    signal = X @ (rng.normal(size=(*targets, width)) * used).T
    y = (signal / signal.std() + 0.5 * rng.normal(size=signal.shape)).astype(X.dtype)
    return Data(X, y, None if targets else (y > np.median(y)).astype(int))


def dense(rows: int, columns: int, dtype: str = "float64", targets: tuple[int, ...] = ()) -> Data:
    rng = np.random.default_rng(0)
    return _noisy(rng.normal(size=(rows, columns)).astype(dtype), rng, targets)


def texts(rows: int, words: int, columns: int, length: int) -> Data:
    """Rows of unit length, with words drawn by Zipf's law and scattered over the columns."""
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(10, words + 10)
    drawn = rng.choice(words, rows * length, p=frequencies / frequencies.sum())
    places = (np.repeat(np.arange(rows), length), rng.permutation(columns)[drawn])
    return _noisy(normalize(sparse.csr_matrix((np.ones(len(drawn)), places), (rows, columns))), rng)


def classes(count: int, each: int) -> Data:
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(count), each))
    X = rng.normal(size=(count, 30))[labels] + rng.normal(size=(len(labels), 30))
    return Data(X, None, labels)


def precomputed(rows: int) -> Data:
    data = dense(rows, 20)
    return data._replace(X=rbf_kernel(data.X))


SHAPES: dict[str, Callable[[], Data]] = {
    "100-rows": partial(dense, 100, 10),
    "1000-rows": partial(dense, 1000, 20),
    "10000-rows": partial(dense, 10_000, 20),
    "wide": partial(dense, 200, 5000),
    "sparse": partial(texts, 2000, 5000, 5000, 40),
    "hashed": partial(texts, 1000, 20_000, 2**20, 20),
    "float32": partial(dense, 3000, 200, "float32"),
    "10-classes": partial(classes, 10, 200),
    "60-classes": partial(classes, 60, 15),
    "200-classes": partial(classes, 200, 6),
    "300-targets": partial(dense, 1000, 50, targets=(300,)),
    "precomputed": partial(precomputed, 3000),
}


class Model(NamedTuple):
    """`module` is the class's in scikit-learn."""

    module: str
    name: str
    options: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v}' for k, v in self.options.items())})"


def _models(module: str, name: str, *variants: dict[str, Any]) -> list[Model]:
    return [Model(module, name, options) for options in ({}, *variants)]


_LINEAR = {"kernel": "linear"}
MODELS = [
    *_models("linear_model", "LinearRegression"),
    *_models("linear_model", "Ridge"),
    *_models("linear_model", "RidgeCV"),
    *_models("linear_model", "Lasso", {"alpha": 0.01}),
    *_models("linear_model", "ElasticNet", {"alpha": 0.01}),
    *_models("linear_model", "LassoCV"),
    *_models("linear_model", "ElasticNetCV"),
    *_models("linear_model", "QuantileRegressor", {"alpha": 0.01}),
    *_models("linear_model", "HuberRegressor"),
    *_models("linear_model", "MultiTaskLasso", {"alpha": 0.01}),
    *_models("linear_model", "MultiTaskElasticNet", {"alpha": 0.01}),
    *_models("linear_model", "MultiTaskLassoCV"),
    *_models("linear_model", "MultiTaskElasticNetCV"),
    *_models("linear_model", "PoissonRegressor", {"alpha": 0.001}),
    *_models("linear_model", "GammaRegressor"),
    *_models("linear_model", "TweedieRegressor", {"power": 1.5}),
    *_models("linear_model", "LogisticRegression", {"l1_ratio": 1, "solver": "saga"}),
    *_models("linear_model", "LogisticRegressionCV"),
    *_models("linear_model", "RidgeClassifier"),
    *_models("linear_model", "RidgeClassifierCV"),
    *_models("svm", "LinearSVR"),
    *_models("svm", "LinearSVC", {"loss": "hinge"}, {"penalty": "l1"}),
    *_models("svm", "SVC", _LINEAR, {"kernel": "poly"}, {"probability": True}),
    *_models("svm", "NuSVC"),
    *_models("svm", "SVR", _LINEAR),
    *_models("svm", "NuSVR"),
    *_models("svm", "OneClassSVM", _LINEAR),
    *_models("kernel_ridge", "KernelRidge", {"kernel": "rbf"}),
    *_models("gaussian_process", "GaussianProcessRegressor", {"alpha": 0.1}),
]
# scikit-learn's takes no sparse rows, and too long or too much memory for the other shapes.
_PROCESS_SHAPES = ("100-rows", "1000-rows", "wide")
_SEVERAL_TARGETS = ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet", "KernelRidge")
_KERNEL_MODELS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "KernelRidge")
_TASK_SEARCHES = ("MultiTaskLassoCV", "MultiTaskElasticNetCV")
_SAGA = "LogisticRegression(l1_ratio=1, solver=saga)"
# scikit-learn takes too long for these.
_LEFT_OUT = {
    "hashed": (
        "LassoCV",
        "ElasticNetCV",
        "QuantileRegressor",
        "LogisticRegressionCV",
        *_TASK_SEARCHES,
        _SAGA,
    ),
    "sparse": ("LassoCV", "ElasticNetCV", *_TASK_SEARCHES),
    "wide": ("ElasticNetCV", "QuantileRegressor", *_TASK_SEARCHES),
    "300-targets": _TASK_SEARCHES,
    "float32": ("QuantileRegressor", "SVR(kernel=linear)"),
}


def problems(shape: str, data: Data) -> Iterator[tuple[Model, dict[str, Any], Any]]:
    """Each model that suits the shape, with its options and its targets."""
    for model in MODELS:
        options, y = model.options, _targets(model.name, data)
        if model.name == "GaussianProcessRegressor" and shape not in _PROCESS_SHAPES:
            continue
        if shape == "precomputed":
            if model.name not in _KERNEL_MODELS or "kernel" in options:
                continue
            options = options | {"kernel": "precomputed"}
        left_out = {model.name, str(model)} & set(_LEFT_OUT.get(shape, ()))
        if y is not None and not left_out:
            yield model, options, y


def _targets(name: str, data: Data) -> Any:
    """`None` if the data has none that suit the estimator."""
    X, y, labels = data
    if name.endswith("SVC") or name.startswith(("Logistic", "RidgeClassifier")):
        return labels
    if y is None or y.ndim == 2:
        return y if name in _SEVERAL_TARGETS or name.startswith("MultiTask") else None
    rng = np.random.default_rng(0)
    if name.startswith("MultiTask"):
        return (y[:, None] * [1, -1, 0.5] + rng.normal(size=(len(y), 3)) / 2).astype(X.dtype)
    if name == "PoissonRegressor":
        return rng.poisson(np.exp(y / 2)).astype(X.dtype)
    return np.exp(y / 2) if name in ("GammaRegressor", "TweedieRegressor") else y
