"""Fits give back what they take, and work that cannot fit in memory is refused before it starts."""

import json
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import dualfit
from dualfit.core import memory
from dualfit.core.arrays import dense
from dualfit.kernels import RBF

pytestmark = pytest.mark.slow

GIB = 2**30


def test_a_thousand_fits_leak_no_memory_threads_or_files():
    script = Path(__file__).with_name("many_fits.py")
    grown = json.loads(subprocess.check_output([sys.executable, script]))
    assert max(grown["python threads"], grown["threads"], grown["files"]) <= 0, grown
    assert grown["objects"] < 1000
    assert grown["bytes"] < 8 * 2**20


def scattered(rows, columns):
    """Sparse rows of one entry each, and targets that all differ."""
    places = np.arange(rows)
    X = sparse.csr_array((np.ones(rows), (places, places * (columns // rows))), (rows, columns))
    return X, places


def summary_of_wide_data():
    X, y = scattered(20, 50_000)
    dualfit.LinearRegression().fit(X, y).summary(X, y)


TOO_LARGE = {
    "qr": lambda: dualfit.LinearRegression(solver="qr").fit(*scattered(50_000, 50_000)),
    "ridge by qr": lambda: dualfit.Ridge(solver="qr").fit(*scattered(50_000, 50_000)),
    "partial_fit": lambda: dualfit.LinearRegression().partial_fit(*scattered(50_000, 50_000)),
    "summary": summary_of_wide_data,
    "leave one out": lambda: dualfit.RidgeCV().fit(*scattered(50_000, 60_000)),
    "columns": lambda: dualfit.Lasso().fit(*scattered(10, 2**31 - 1)),
    "columns of an SVM": lambda: dualfit.LinearSVC().fit(*scattered(2, 10**8)),
    "columns of a kernel": lambda: dualfit.SVR().fit(*scattered(10, 2**31 - 1)),
    "targets": lambda: dualfit.Ridge().fit(scattered(5, 10**6)[0], np.ones((5, 10_000))),
    "pairs": lambda: dualfit.SVC().fit(*scattered(20_000, 20_000)),
    "pairs in a search": lambda: dualfit.SVCCV().fit(
        scattered(50_000, 50_000)[0], np.arange(50_000) // 5
    ),
    "classes": lambda: dualfit.LinearSVC().fit(*scattered(50_000, 50_000)),
    "alphas": lambda: dualfit.LassoCV(alphas=10**9).fit(*scattered(10, 10)),
    "path": lambda: dualfit.lasso_path(*scattered(10, 10), n_alphas=10**9),
    "gammas": lambda: dualfit.SVRCV(gammas=10**9).fit(*scattered(10, 10)),
    "kernel matrix": lambda: RBF()(np.zeros(100_000)),
    "spectrum": lambda: dualfit.RKHS("rbf").check_psd(np.zeros(20_000)),
    "dense copy": lambda: dense(scattered(100_000, 100_000)[0]),
}


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("name", TOO_LARGE)
def test_work_too_large_for_memory_is_refused_with_its_size(name, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 4 * GIB)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"but 4\.0 GiB is available\. \w") as refusal:
            TOO_LARGE[name]()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert isinstance(refusal.value, ValueError)
    assert float(re.search(r"at least (\S+) GiB", str(refusal.value))[1].replace(",", "")) > 4
    assert peak < GIB / 8


def test_the_size_named_is_one_that_the_work_does_take(monkeypatch):
    dualfit.RidgeCV().fit(*scattered(300, 300))  # Imports and compiling take memory too.
    X, y = scattered(1500, 1500)
    tracemalloc.start()
    try:
        dualfit.RidgeCV().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(memory, "available_memory", lambda: peak)
    dualfit.RidgeCV().fit(X, y)
    monkeypatch.setattr(memory, "available_memory", lambda: peak // 3)  # The size is a lower bound.
    with pytest.raises(MemoryError):
        dualfit.RidgeCV().fit(X, y)
