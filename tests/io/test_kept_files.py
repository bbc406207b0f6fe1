"""Model files from earlier releases still open. Never regenerate one: users hold files like it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from dualfit import Status, load, save, verify
from dualfit.io.registry import ESTIMATORS

SAMPLES = Path(__file__).parent / "samples"
KEPT = SAMPLES / "format-1"
EXPECTED = json.loads((KEPT / "expected.json").read_text())
TABLE = pd.read_csv(KEPT / "data.csv")


def assert_predicts_as_kept(model, X, expected):
    for method in expected.keys() - {"columns", "target"}:
        wanted = np.array(expected[method])
        found = getattr(model, method)(X[: len(wanted)])
        if wanted.dtype.kind == "f":
            assert_allclose(found, wanted, rtol=1e-5, atol=1e-5, err_msg=method)
        else:
            assert found.tolist() == wanted.tolist()


def test_every_estimator_has_a_kept_file():
    assert ESTIMATORS.class_names.keys() <= EXPECTED.keys()
    assert {path.stem for path in KEPT.glob("*.zip")} == EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_a_kept_file_predicts_verifies_saves_and_fits_again(name, tmp_path):
    expected, model = EXPECTED[name], load(KEPT / f"{name}.zip")
    X, y = TABLE[expected["columns"]], np.array(TABLE[expected["target"]].to_numpy().tolist())
    X = X if name == "command-line" else X.to_numpy()
    assert_predicts_as_kept(model, X, expected)
    assert verify(model, X, y).status is Status.OPTIMAL
    save(model, tmp_path / "again")
    assert_predicts_as_kept(load(tmp_path / "again"), X, expected)
    assert verify(clone(model).fit(X, y), X, y).status is Status.OPTIMAL


def test_the_first_kept_file_still_opens():
    expected = json.loads((SAMPLES / "svc-format-1.json").read_text())
    model = load(SAMPLES / "svc-format-1.zip")
    assert model.predict(expected["X"]).tolist() == expected["predict"]
    assert_allclose(model.decision_function(expected["X"]), expected["decision"], atol=1e-5)
    assert verify(model, expected["X"], expected["y"]).status is Status.OPTIMAL
