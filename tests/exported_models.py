"""Fitted models of every spec, and a table with every kind of column, for the exports' tests."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

import dualfit
from dualfit import kernels
from dualfit.models import SPECS

METHODS = ("predict", "decision_function", "predict_proba", "score_samples")
# These have neither a counterpart in scikit-learn nor an ONNX graph. Every other spec has both.
REFUSED = {"additive-classifier", "additive-regressor", "smoothing-spline"}
SMALL = {"alpha": 0.05, "cv": 2, "alphas": [0.01, 0.1], "Cs": [0.5, 2.0], "gammas": [0.1, 0.3]}
MIXED = 2 * kernels.RBF((0.1, 0.5, 0.0, 1.0)) + kernels.Laplacian(0.3) * kernels.Polynomial(2, 0.1)
# `outputs` is the number of classes or targets, and `stored` makes the training rows.
VARIANTS = [
    *((key, {}) for key in SPECS if key not in REFUSED),
    *(
        (key, {"outputs": 4})
        for key, spec in SPECS.items()
        if spec.task == "classification" and key not in REFUSED
    ),
    ("gaussian-process", {"kernel": "matern", "normalize_y": True, "outputs": 2}),
    ("gaussian-process", {"kernel": kernels.RBF(0.2), "weights": True}),
    ("kernel-ridge", {"kernel": "rbf", "fit_intercept": True}),
    ("kernel-ridge", {"kernel": "rbf", "stored": sparse.csr_array}),
    ("kernel-ridge", {"kernel": "matern", "fit_intercept": True, "outputs": 2}),
    ("kernel-ridge", {"kernel": MIXED}),
    *(("kernel-ridge", {"kernel": name}) for name in ("chi2", "cosine", "precomputed")),
    ("kernel-ridge-cv", {"fit_intercept": True, "preprocessor": StandardScaler()}),
    ("lasso-cv", {"preprocessor": StandardScaler()}),
    ("logistic-regression-cv", {"preprocessor": StandardScaler()}),
    ("ridge", {"outputs": 2}),
    ("ridge-classifier", {"outputs": -3}),
    *(("svc", {"probability": True, "outputs": count}) for count in (2, 4)),
    *(("svc", {"kernel": name, "outputs": 3}) for name in ("poly", "matern", "precomputed")),
    ("svc", {"kernel": "sigmoid", "gamma": 0.01}),
    ("svc", {"kernel": "linear", "outputs": 3, "max_iter": 1}),
    ("svc", {"kernel": "linear", "stored": sparse.csr_array}),
    ("svc", {"stored": sparse.csr_array, "outputs": 4, "break_ties": True}),
    ("svr", {"kernel": "linear", "max_iter": 1}),
    ("svr", {"gamma": [0.1, 0.2, 0.3, 0.4]}),
    ("svr", {"epsilon": 100.0}),
    ("tweedie-regressor", {"power": 1.5}),
    ("tweedie-regressor-cv", {"power": 1.5, "preprocessor": StandardScaler()}),
]
NAMES = [
    "-".join([key, *(f"{k}={getattr(v, '__name__', v)}"[:22] for k, v in options.items())])
    for key, options in VARIANTS
]


def fitted(key, outputs=0, stored=np.asarray, weights=False, **params):
    """A model, and new rows that float32 holds exactly. Below 0, `outputs` counts labels."""
    spec, rng = SPECS[key], np.random.default_rng(0)
    model = getattr(dualfit, spec.name)()
    model.set_params(**{k: SMALL[k] for k in SMALL.keys() & model.get_params().keys()} | params)
    X = rng.uniform(0, 3, (110, 1 if spec.traits.one_column else 4)).astype(np.float32)
    X = X.astype(np.float64)
    Y = (X - 1.5) @ rng.normal(size=(X.shape[1], 4)) + 0.5 * rng.normal(size=(110, 4))
    if outputs < 0:
        y = (Y[:, :-outputs] > 0).astype(int)
    elif spec.task == "classification":
        y = np.array(["b", "a", "d", "c"])[Y[:, 0].argsort().argsort() * (outputs or 2) // 110]
    else:
        several = outputs or not get_tags(model).target_tags.single_output
        y = np.exp((Y[:, : outputs or 2] if several else Y[:, 0]) / 3)
    if params.get("kernel") == "precomputed":
        X = kernels.RBF(0.3)(X, X[:70])
    extra = {"sample_weight": rng.integers(0, 3, 70)} if weights else {}
    with warnings.catch_warnings(action="ignore"):  # Some fits are cut short on purpose.
        return model.fit(stored(X[:70]), y[:70], **extra), X[70:]


@cache
def case(name):
    key, options = VARIANTS[NAMES.index(name)]
    return fitted(key, **options)


def tables():
    """Training rows, their target, and new rows with other spellings, gaps and unseen labels."""
    rng, count = np.random.default_rng(0), 80

    def drawn(*values):
        return [values[k] for k in rng.integers(len(values), size=count)]

    train = pd.DataFrame(
        {
            "colour": drawn("Red", "green", "=1+1", "größe", None),
            "size (m²)": np.where(rng.random(count) < 0.2, np.nan, rng.normal(50, 9, count)),
            "gene": drawn("AA", "Aa", "aa", "Other"),
            "prediction": rng.integers(0, 9, count),
            "member": drawn("yes", "no"),
            "since": pd.to_datetime(drawn("2020-01-05", "2021-07-01", "2023-03-09", None)),
            "floor": pd.Categorical(drawn(1, 2, 3)),
            "paid": drawn(True, False),
        }
    )
    train["twice"] = 2.0 * train["prediction"]
    new = train[:12].assign(
        colour=["RED", "Green", "blue", None, "=1+1", "GRÖSSE"] * 2,
        gene=["AA", "aA", "aa", "OTHER", "Aa", None] * 2,
        member=["True", "0", "YES", "maybe"] * 3,
        floor=[1.0, 2.0, np.nan, 7.0] * 3,
        prediction=[np.nan, 3.0] * 6,
    )
    y = train["prediction"] + 3.0 * (train["gene"] == "Aa") + rng.normal(size=count)
    return train, y, new
