"""Two Dask workers against one, each a process of one thread on this machine."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from joblib import parallel_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

import dualfit
from benchmarks.datasets import fashion_mnist, svc_set
from benchmarks.options import Options
from benchmarks.report import Table, progress
from benchmarks.suites import kernel_ridge
from benchmarks.timing import timed

FOLDS = KFold(5, shuffle=True, random_state=0)
# Enough for every worker to have loaded the compiled code, that of split products too.
WARM_UP_ROWS = {"search": 1500, "fit": 14_000}


class Case(NamedTuple):
    model: Any
    X: Any
    y: np.ndarray


def _search(own: bool, rows: int, shape: tuple[int, int]) -> Case:
    X, y, _, gamma = svc_set("letter")
    Cs, gammas = np.geomspace(0.3, 100, shape[0]), gamma * np.geomspace(1 / 8, 2, shape[1])
    if own:
        search = dualfit.SVCCV(Cs=Cs, gammas=gammas, cv=FOLDS, n_jobs=1)
    else:
        search = GridSearchCV(dualfit.SVC(n_jobs=1), {"C": Cs, "gamma": gammas}, cv=FOLDS)
    return Case(search, X[:rows], y[:rows])


def _ridge(name: str) -> Case:
    data = kernel_ridge.SETS[name]()
    model = dualfit.KernelRidge(kernel_ridge.ALPHA, kernel="rbf", gamma=data.gamma, cache_size=1000)
    return Case(model, data.X, data.y)


def _image_ridge(rows: int) -> Case:
    """A product of 784 columns takes seconds, beside which the scheduler's delays are small."""
    images, classes = fashion_mnist()
    model = dualfit.KernelRidge(1.0, kernel="rbf", gamma=0.02, cache_size=1000)
    return Case(model, images[:rows] / 255, np.where(classes[:rows] == 6, 1.0, -1.0))


SETS = {
    "cluster-svccv": lambda: _search(True, 8000, (6, 12)),
    "cluster-gridsearchcv-5000": lambda: _search(False, 5000, (6, 4)),
    "cluster-gridsearchcv-13000": lambda: _search(False, 13_000, (3, 3)),
    "cluster-ridge-kin40k": lambda: _ridge("kin40k"),
    "cluster-ridge-fashion": lambda: _image_ridge(20_000),
}


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    rows = []
    for name, case in options.load(SETS):
        (one, first), (two, second) = (measure(case, workers) for workers in (1, 2))
        progress(f"{name}: {one:.2f} s on one worker, {two:.2f} s on two")
        proofs = [getattr(m, "best_estimator_", m).certificate_ for m in (first, second)]
        apart = abs(proofs[0].primal / proofs[1].primal - 1)
        times = [f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}×"]
        rows.append([name, *times, f"{apart:.0e}", " and ".join(p.status for p in proofs)])
    header = ["Set", "One worker (s)", "Two (s)", "One / two", "Primal values differ by", "Status"]
    yield Table("Workers of one thread", header, rows)


def measure(case: Case, workers: int) -> tuple[float, Any]:
    from distributed import LocalCluster

    model, X, y = case
    few = slice(WARM_UP_ROWS["search" if hasattr(model, "cv") else "fit"])
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        cluster.get_client(),
        parallel_config(backend="dask"),
    ):
        clone(model).fit(X[few], y[few])
        return timed(lambda: clone(model).fit(X, y))
