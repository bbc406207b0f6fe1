import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from dualfit.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs a command line in a scratch folder that holds the files `train` and `test`."""
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(160, 4))
    y = np.where(X[:, 0] + X[:, 1] > 0, 1, -1)
    dump_svmlight_file(X[:120], y[:120], "train", zero_based=False)
    dump_svmlight_file(X[120:], y[120:], "test", zero_based=False)

    def run(line, *more):
        with pytest.raises(SystemExit) as ending:
            main([*line.split(), *map(str, more)])
        return Result(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def model_path(run):
    assert run("train train -o model").code == 0
    return Path("model")
