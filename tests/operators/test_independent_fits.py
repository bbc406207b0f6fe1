"""Folds, grid points and class pairs on other processes give what one process gives."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import dualfit as df
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import memory_budget, thread_count
from dualfit.operators.dask import independent_fits as independent
from dualfit.operators.dask.cluster import outside_backend
from dualfit.operators.dask.independent_fits import fit_each

pytestmark = pytest.mark.slow

CLASSES = make_classification(200, 6, n_informative=4, n_classes=4, flip_y=0.1, random_state=0)
TARGETS = make_friedman1(120, noise=1, random_state=0)
RULE = StoppingRule(1e-6)


@pytest.fixture
def dask(client):
    return lambda: parallel_config(backend="dask")


def tasks_run(client, fit):
    """The names of the tasks that the workers ran for `fit`."""
    from distributed import get_task_stream

    with get_task_stream(client) as stream, parallel_config(backend="dask"):
        fit()
    return [task["key"].partition("-")[0] for task in stream.data]


SEARCHES = [
    (df.SVCCV(Cs=2, gammas=3, cv=3), CLASSES, 3),
    (df.SVCCV(Cs=2, gammas=2, cv=2, scoring=lambda m, X, y: m.score(X, y)), CLASSES, 2),
    (df.SVRCV(Cs=2, gammas=2, cv=3, preprocessor=StandardScaler()), TARGETS, 6),
    (df.KernelRidgeCV(alphas=3, gammas=2, cv=3), TARGETS, 2),
    (df.LassoCV(alphas=5, cv=3), TARGETS, 3),
    (df.ElasticNetCV(l1_ratio=[0.3, 1], alphas=4, cv=2, preprocessor=StandardScaler()), TARGETS, 2),
    (df.RidgeCV(cv=4), TARGETS, 4),
    (df.RidgeCV(preprocessor=StandardScaler()), [part[:12] for part in TARGETS], 12),
]


@pytest.mark.parametrize(("search", "data", "tasks"), SEARCHES)
def test_a_search_on_a_cluster_chooses_as_it_does_at_home(client, search, data, tasks):
    X, y = data
    weights = np.arange(len(y)) % 2 + 1.0 if not callable(search.scoring) else None
    home, away = clone(search).fit(X, y, weights), clone(search)
    ran = tasks_run(client, lambda: away.fit(X, y, weights))
    pairs = 6 * (data is CLASSES)  # The final fit's.
    assert ran.count("independent_fit") == tasks + pairs
    assert ran.count("Parcel") == 1 + bool(pairs)
    assert away.best_params_ == home.best_params_
    assert away.best_score_ == pytest.approx(home.best_score_, rel=1e-10)
    if hasattr(home, "best_estimator_"):
        assert_allclose(*(m.cv_results_["mean_test_score"] for m in (away, home)), rtol=1e-10)
    assert_array_equal(away.predict(X), home.predict(X))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_class_pairs_on_a_cluster_give_the_same_model(dask, storage):
    X, y = storage(CLASSES[0]), CLASSES[1]
    home = df.SVC(probability=True).fit(X, y)
    with dask():
        away = df.SVC(probability=True).fit(X, y)
    assert away.certificate_ == home.certificate_
    assert_array_equal(away.predict_proba(X), home.predict_proba(X))


def test_folds_from_a_generator_need_not_travel(dask):
    with dask():
        away = df.LassoCV(alphas=4, cv=KFold(3).split(TARGETS[0])).fit(*TARGETS)
    assert_allclose(away.mse_path_, df.LassoCV(alphas=4, cv=3).fit(*TARGETS).mse_path_)


def test_the_proof_that_a_pair_is_not_separable_comes_back(dask):
    model = df.SVC(C=np.inf, kernel="linear")
    with pytest.raises(df.NotSeparableError) as home:
        model.fit(*CLASSES)
    with dask(), pytest.raises(df.NotSeparableError) as away:
        model.fit(*CLASSES)
    assert away.value.witness.shape == home.value.witness.shape
    labels = CLASSES[1][away.value.witness > 0]
    means = [away.value.witness * (CLASSES[1] == k) @ CLASSES[0] for k in np.unique(labels)]
    assert_allclose(*means, atol=1e-6)


def test_limits_and_warnings_hold_on_workers(dask):
    def noisy(X):
        warnings.warn(f"{len(X)} rows", RuntimeWarning, stacklevel=1)
        return X

    with dask():
        with pytest.warns(ConvergenceWarning, match="time_limit"):
            model = df.SVC(time_limit=0).fit(*CLASSES)
        assert {part.status for part in model.certificate_.parts} == {"time_limit"}
        with pytest.warns(ConvergenceWarning) as caught:
            df.LassoCV(cv=3, max_iter=0).fit(*TARGETS)
        assert "A fold of LassoCV" in str(caught[0].message)
        with pytest.warns(RuntimeWarning) as caught:
            df.RidgeCV(cv=3, preprocessor=FunctionTransformer(noisy)).fit(*TARGETS)
    assert {str(warning.message) for warning in caught} == {"120 rows", "80 rows", "40 rows"}


def test_a_deadline_is_the_same_on_another_clock(monkeypatch):
    def left(task, rule):
        return rule.deadline - independent.time.monotonic()

    job = independent._Job(left, StoppingRule(0, deadline=independent.time.time() + 1000), {})
    monkeypatch.setattr(independent.time, "monotonic", lambda: -5e6)
    assert job(None, 0.5)[0] == pytest.approx(500, rel=0.1)


def test_tasks_that_overlap_keep_their_own_warnings():
    together, before = threading.Barrier(2), warnings.showwarning

    def fit(task, rule):
        together.wait()
        warnings.warn(task, stacklevel=1)
        together.wait()

    job = independent._Job(fit, RULE, {})
    with ThreadPoolExecutor(2) as pool:
        found = [list(map(str, warned)) for _, warned in pool.map(job, "ab", [1, 1])]
    assert found == [["a"], ["b"]]
    assert warnings.showwarning is before


def test_a_worker_keeps_to_its_threads_and_memory_and_sends_nothing_on(client):
    def look():
        from distributed import get_worker

        with parallel_config(backend="dask"):  # As joblib does around each task.
            share = memory_budget(None) / get_worker().memory_manager.memory_limit
            return [thread_count(n) for n in (None, -1, 3)], outside_backend(), share <= 0.25

    assert client.submit(look).result() == ([1, 1, 3], None, True)


def test_grid_search_cv_runs_each_fit_whole_on_a_worker(client):
    search = GridSearchCV(df.SVC(), {"C": [0.1, 10]}, cv=2, refit=False, error_score="raise")
    home = clone(search).fit(*CLASSES)
    ran = tasks_run(client, lambda: search.fit(*CLASSES))
    assert ran
    assert "independent_fit" not in ran
    assert_array_equal(*(m.cv_results_["mean_test_score"] for m in (search, home)))


@pytest.mark.parametrize(
    ("options", "leaves"),
    [
        ({}, False),
        ({"n_jobs": 2}, False),
        ({"backend": "threading", "n_jobs": 2}, False),
        ({"backend": "loky"}, False),
        ({"backend": "loky", "n_jobs": 2}, True),
    ],
)
def test_only_a_chosen_backend_takes_fits_away(options, leaves):
    with parallel_config(**options):
        found = fit_each(lambda task, rule: (task, os.getpid()), range(3), RULE)
    assert [(task, pid != os.getpid()) for task, pid in found] == [(k, leaves) for k in range(3)]


def test_dask_is_never_imported_unless_asked_for(tmp_path):
    (tmp_path / "data").write_text("".join(f"{k % 3} 1:{k % 3 + k / 50}\n" for k in range(30)))
    program = """
import sys
from dualfit.cli import main
try:
    main("train data -o model --model svc --tune".split())
except SystemExit as ending:
    loaded = {"dask", "distributed"} & set(sys.modules)
    sys.exit(ending.code or " ".join(loaded) or 0)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
