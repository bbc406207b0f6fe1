"""The closed lists of classes that a model file, or `--model`, may name.

Saved files hold these keys, so a key is never changed or removed. Classes are given by their
public names, which lets the command line list them without importing scikit-learn.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from dualfit.models import SPECS


@dataclass(frozen=True)
class Registry:
    noun: str
    module: str
    class_names: dict[str, str]

    def class_of(self, name: str) -> type[Any]:
        if name not in self.class_names:
            known = ", ".join(self.class_names)
            raise ValueError(f"unknown {self.noun} {name!r}: this version of dualfit has {known}")
        found: type[Any] = getattr(import_module(self.module), self.class_names[name])
        return found

    def name_of(self, value: object) -> str | None:
        """The key of exactly this class: a subclass may behave differently, so it has none."""
        for name, class_name in self.class_names.items():
            if type(value).__name__ == class_name and type(value) is self.class_of(name):
                return name
        return None


ESTIMATORS = Registry("model", "dualfit", {key: spec.name for key, spec in SPECS.items()})

KERNELS = Registry(
    "kernel",
    "dualfit.kernels",
    {
        "chi2": "Chi2",
        "cosine": "Cosine",
        "laplacian": "Laplacian",
        "linear": "Linear",
        "matern": "Matern",
        "min": "Min",
        "polynomial": "Polynomial",
        "precomputed": "Precomputed",
        "product": "Product",
        "rbf": "RBF",
        "scaled": "Scaled",
        "sigmoid": "Sigmoid",
        "sum": "Sum",
    },
)

SKLEARN_KERNELS = Registry(
    "kernel",
    "sklearn.gaussian_process.kernels",
    {
        "constant": "ConstantKernel",
        "dot-product": "DotProduct",
        "exp-sine-squared": "ExpSineSquared",
        "exponentiation": "Exponentiation",
        "matern": "Matern",
        "pairwise": "PairwiseKernel",
        "product": "Product",
        "rational-quadratic": "RationalQuadratic",
        "rbf": "RBF",
        "sum": "Sum",
        "white": "WhiteKernel",
    },
)

# What may come before the estimator in a pipeline, or be a tuned estimator's preprocessor.
STEPS = (
    Registry("step", "dualfit", {"table-encoder": "TableEncoder"}),
    Registry(
        "step",
        "sklearn.preprocessing",
        {
            "binarizer": "Binarizer",
            "max-abs-scaler": "MaxAbsScaler",
            "min-max-scaler": "MinMaxScaler",
            "normalizer": "Normalizer",
            "polynomial-features": "PolynomialFeatures",
            "robust-scaler": "RobustScaler",
            "standard-scaler": "StandardScaler",
        },
    ),
    Registry(
        "step",
        "sklearn.impute",
        {"missing-indicator": "MissingIndicator", "simple-imputer": "SimpleImputer"},
    ),
)

SPLITTERS = Registry(
    "splitter",
    "sklearn.model_selection",
    {
        "group-k-fold": "GroupKFold",
        "k-fold": "KFold",
        "leave-one-out": "LeaveOneOut",
        "shuffle-split": "ShuffleSplit",
        "stratified-k-fold": "StratifiedKFold",
        "stratified-shuffle-split": "StratifiedShuffleSplit",
        "time-series-split": "TimeSeriesSplit",
    },
)

SPARSE_MATRICES = Registry(
    "sparse layout",
    "scipy.sparse",
    {name: name for name in ("csc_array", "csc_matrix", "csr_array", "csr_matrix")},
)
