"""Each estimator that scikit-learn also has, on 500 rows, where overhead decides."""

import timeit
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import kernel_ridge, linear_model, svm
from sklearn.base import is_classifier

import dualfit
from benchmarks.contestants import OURS
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table

ROWS, COLUMNS, REPEATS = 500, 20, 15
PEERS = {
    linear_model: "LinearRegression Ridge Lasso ElasticNet QuantileRegressor RidgeCV LassoCV "
    "ElasticNetCV",
    svm: "LinearSVC LinearSVR SVC NuSVC SVR NuSVR OneClassSVM",
    kernel_ridge: "KernelRidge",
}
# Where a default would leave nothing to fit, or no kernel.
PARAMS = {
    "Lasso": {"alpha": 0.05},
    "ElasticNet": {"alpha": 0.05},
    "QuantileRegressor": {"alpha": 0.01},
    "KernelRidge": {"kernel": "rbf"},
}
SETS = {
    f"small-{name}": partial(getattr, module, name)
    for module, names in PEERS.items()
    for name in names.split()
}


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    rng = np.random.default_rng(0)
    X = rng.standard_normal((ROWS, COLUMNS))
    y = X[:, :5].sum(axis=1) + rng.standard_normal(ROWS)
    times = {}
    for _, peer in options.load(SETS):
        name = peer.__name__
        models = {OURS: getattr(dualfit, name), "sklearn": peer}
        target = y > 0 if is_classifier(peer()) else y
        fits = {
            k: partial(kind(**PARAMS.get(name, {})).fit, X, target) for k, kind in models.items()
        }
        with warnings.catch_warnings(action="ignore"):  # liblinear stops short of its tolerance.
            times[name] = {
                k: min(timeit.repeat(f, number=1, repeat=REPEATS)) for k, f in fits.items()
            }
        progress(f"{name}: {times[name]}, {fits[OURS]().certificate_.status}")
    milliseconds = {name: {k: 1000 * t for k, t in pair.items()} for name, pair in times.items()}
    table = speed_table(f"A fit on {ROWS} × {COLUMNS}", milliseconds)
    yield table._replace(header=[name.replace("(s)", "(ms)") for name in table.header])
