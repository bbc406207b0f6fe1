"""Fits under Ctrl-C, threads, forks and a read-only install."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from svm_oracle import generated

import dualfit
from dualfit import SVC

pytestmark = pytest.mark.slow

X, Y = generated(0, rows=3000)[:2]

# Random labels and a large C: left alone, this takes many minutes.
ENDLESS = """
import numpy as np, threading, dualfit
rng = np.random.default_rng(0)
X, y = rng.normal(size=(200_000, 8)), rng.integers({classes}, size=200_000)
dualfit.SVC().fit(X[:3000], y[:3000])
threading.Timer(0.5, print, ["fitting"], {{"flush": True}}).start()
try:
    dualfit.SVC(C=1000).fit(X, y)
except KeyboardInterrupt:
    print(dualfit.SVC().fit(X[:100], y[:100]).certificate_.status)
"""


def coefficients(_=None):
    return SVC().fit(X, Y).dual_coef_


@pytest.mark.parametrize("classes", [2, 4])
def test_ctrl_c_ends_a_fit_and_leaves_the_process_usable(classes):
    command = [sys.executable, "-c", ENDLESS.format(classes=classes)]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            assert child.stdout.readline() == "fitting\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "optimal\n"
        finally:
            child.kill()


def test_fits_in_threads_agree_and_leave_no_thread_behind():
    expected, before = coefficients(), set(threading.enumerate())
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(coefficients, range(3)):
            assert_array_equal(found, expected)
    assert set(threading.enumerate()) <= before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_works_after_a_fork():
    expected = coefficients()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(coefficients).get(timeout=120), expected)


def test_grid_search_in_worker_processes():
    searches = [GridSearchCV(SVC(), {"C": [0.1, 3]}, cv=2, n_jobs=n).fit(X, Y) for n in (1, 2)]
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in searches))


def test_an_install_where_no_cache_can_be_written(tmp_path):
    copy = tmp_path / "dualfit"
    shutil.copytree(Path(dualfit.__file__).parent, copy, ignore=lambda *_: ["__pycache__"])
    # Permissions do not stop root, but a file where a folder should be stops everyone.
    for package in copy.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    blocked = str(copy / "__pycache__" / "cache")
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    script = "import dualfit as d; print(d.__file__, d.SVC().fit([[0], [1]], [0, 1]).fit_status_)"
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | folders, text=True
    )
    assert output.split() == [str(copy / "__init__.py"), "0"]
    assert not list(tmp_path.rglob("*.gz"))
