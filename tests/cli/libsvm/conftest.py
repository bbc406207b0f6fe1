import shlex
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel

from dualfit.cli import libsvm


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def ours(capsys, monkeypatch, tmp_path):
    """`ours("train -c 2 data")` runs dualfit-svm-train in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        tool, *words = shlex.split(line)
        with pytest.raises(SystemExit) as ending:
            libsvm.run(tool, words)
        result = Result(ending.value.code, *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run


@pytest.fixture
def real(ours):
    """The same for LIBSVM's own tools."""
    if shutil.which("svm-train") is None:
        pytest.skip("LIBSVM's tools are not installed: Debian has them in libsvm-tools")

    def run(line):
        done = subprocess.run(shlex.split(f"svm-{line}"), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return Result(0, done.stdout, done.stderr)

    return run


@pytest.fixture
def problem(ours):
    """Writes the files `train` and `test`, and returns their rows and the training targets.

    Classes first appear in the order of `labels`, and overlap enough for votes to tie.
    """

    def write(labels=None, precomputed=False, rows=120):
        random = np.random.default_rng(len(labels or ()))
        X = (random.normal(size=(rows + 300, 5)) * (random.random((rows + 300, 5)) < 0.8)).round(3)
        y = (np.sin(X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=len(X))).round(3)
        if labels:
            noise = 0.7 * random.normal(size=(len(X), len(labels)))
            y = np.array(labels)[(X[:, : len(labels)] + noise).argmax(axis=1)]
            y[: len(labels)] = labels
        stored = X
        if precomputed:
            X = rbf_kernel(X, X[:rows], gamma=0.1).round(12)
            stored = np.column_stack([np.arange(1, len(X) + 1), X])
        dump_svmlight_file(stored[:rows], y[:rows], "train", zero_based=precomputed)
        dump_svmlight_file(stored[rows:], y[rows:], "test", zero_based=precomputed)
        return X[:rows], y[:rows], X[rows:]

    return write
