"""The threads of a fit: BLAS's and our own."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

import numpy as np
import pytest
from threadpoolctl import OpenBLASController, threadpool_limits

import dualfit
from dualfit.core import blas_threads
from dualfit.core.blas_threads import blas_limit
from dualfit.core.interruptible import on_another_thread
from dualfit.core.workers import Workers
from dualfit.models.base.linear.basis import Basis


def counts():
    return {library.num_threads for library in blas_threads._libraries().lib_controllers}


class PerThread(threading.local):
    internal_api, num_threads = "mkl", 8

    def set_num_threads(self, count):
        self.num_threads = count


@pytest.fixture
def mkl(monkeypatch):
    libraries = MagicMock(lib_controllers=[PerThread()])
    monkeypatch.setattr(blas_threads, "_libraries", lambda: libraries)


@pytest.fixture
def two_threads():
    with threadpool_limits(2):
        if counts() != {2}:
            pytest.skip("needs a BLAS whose threads can be set")
        yield


def test_a_limit_for_one_thread_reaches_its_helpers_and_no_others(mkl):
    together = threading.Barrier(3, timeout=30)

    def task(_):
        together.wait()
        return counts()

    with Workers(3) as workers, ThreadPoolExecutor(1) as stranger:
        with blas_limit(1):
            assert workers.map(task, range(3)) == [{1}] * 3
            assert on_another_thread(counts) == {1}
            assert stranger.submit(counts).result() == {8}
        assert workers.map(task, range(3)) == [{3}] * 3
    assert counts() == {8}


def test_idle_threads_join_the_tasks_of_a_task():
    together = threading.Barrier(3, timeout=30)

    def outer(count):
        return workers.map(lambda k: (together.wait(), k)[1], range(count))

    with Workers(3) as workers:
        assert workers.map(outer, [3, 0]) == [[0, 1, 2], []]
        assert workers.map(outer, [0, 3], at_most=2) == [[], [0, 1, 2]]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_tasks_within_tasks_keep_their_order_and_numpys_error_state(threads):
    def tree(path):
        if len(path) == 5:
            return [(path, np.geterr()["over"])]
        parts = workers.map(tree, [path + digit for digit in "012"])
        return [leaf for part in parts for leaf in part]

    with Workers(threads) as workers, np.errstate(over="ignore"):
        assert tree("") == [(np.base_repr(k, 3).zfill(5), "ignore") for k in range(3**5)]


@pytest.mark.parametrize("failing", range(0, 64, 9))
def test_the_error_of_an_inner_task_is_the_one_that_the_caller_sees(failing):
    def inner(k):
        if np.sort(np.arange(20_000))[k] == failing:
            raise KeyError(k)

    with pytest.raises(KeyError, match=str(failing)), Workers(4) as workers:
        workers.map(lambda first: workers.map(inner, range(first, first + 8)), range(0, 64, 8))


def test_the_last_of_overlapping_fits_restores_blas():
    # threadpoolctl heeds only the first thread that set a limit, which may be another test's.
    OpenBLASController.clear_controlling_thread(force=True)
    before, first, second = counts(), Workers(1), Workers(1)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__).result()
        assert other.submit(counts).result() <= {1}
        other.submit(second.__exit__).result()
        assert one.submit(counts).result() == other.submit(counts).result() == before


def test_n_jobs_never_raises_the_limit(two_threads):
    with Workers(5):
        assert counts() == {2}


@pytest.mark.parametrize(("n_jobs", "expected"), [(1, {1}), (None, {2})])
@pytest.mark.parametrize("call", ["Ridge.fit", "RidgeCV.fit", "LinearRegression.partial_fit"])
def test_n_jobs_limits_blas_during_a_fit(two_threads, monkeypatch, call, n_jobs, expected):
    seen, factorised = set(), Basis.__init__

    def watched(*args, **options):
        seen.update(counts())
        factorised(*args, **options)

    monkeypatch.setattr(Basis, "__init__", watched)
    name, method = call.split(".")
    X = np.random.default_rng(0).normal(size=(30, 3))
    getattr(getattr(dualfit, name)(n_jobs=n_jobs), method)(X[:, 1:], X[:, 0])
    assert seen == expected
    assert counts() == {2}


def test_a_team_that_is_dropped_ends_its_threads():
    workers = Workers(3)
    assert workers.map(abs, [-1, -2, -3]) == [1, 2, 3]
    threads = workers._threads
    del workers
    for thread in threads:
        thread.join(30)
    assert [thread.is_alive() for thread in threads] == [False, False]


OUTLIVING = """
import threading, dualfit, numpy as np

def train():
    threading.main_thread().join()
    X = np.random.default_rng(0).normal(size=(800, 3))
    model = dualfit.KernelRidge(kernel="rbf", n_jobs=2).fit(X, X[:, 0])
    print(model.certificate_.status, model.score(X, X[:, 0]) > 0.9)

threading.Thread(target=train).start()
"""


@pytest.mark.slow
def test_a_fit_may_outlive_the_main_thread():
    done = subprocess.run([sys.executable, "-c", OUTLIVING], capture_output=True, text=True)
    assert done.stdout.split() == ["optimal", "True"], done.stderr
