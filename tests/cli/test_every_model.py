"""Each `--model` name trains, saves, predicts and verifies."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

import dualfit
from dualfit.cli.app import app
from dualfit.io.registry import ESTIMATORS
from dualfit.models import SINGLE_TASK

pytestmark = pytest.mark.slow


def write_data(name):
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 1 if name == "smoothing-spline" else 3)).round(6)
    y = (3 * X.sum(axis=1) + random.normal(size=80)).round(6)
    if is_classifier(ESTIMATORS.class_of(name)()):
        y = np.sign(y)
    elif name.startswith(("poisson", "gamma")):
        y = np.exp(y / 5).round(6)
    dump_svmlight_file(X, y, "data", zero_based=False)
    dump_svmlight_file(X, y[::-1], "other", zero_based=False)
    dump_svmlight_file(np.c_[X, np.full(80, 1e-9)], y, "wider", zero_based=False)
    return X, y


def test_the_docs_name_every_model_and_command():
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")
    names = {name.removesuffix("-cv") for name in SINGLE_TASK}
    names |= {command.callback.__name__ for command in app.registered_commands}
    assert [name for name in names if not re.search(f"`{name}[` ]", page)] == []


@pytest.mark.parametrize("name", SINGLE_TASK)
def test_train_predict_and_verify(run, name):
    X, y = write_data(name)
    trained = run(f"train data -o model --model {name} --folds 0 --json")
    assert (trained.code, trained.json["certificate"]["status"]) == (0, "optimal")
    model = dualfit.load("model")
    expected = model.predict(X)
    for data in ("data", "wider"):
        assert run(f"predict model {data} -o out.csv").code == 0
        assert_allclose(np.loadtxt(Path("out.csv"), skiprows=1), expected, atol=1e-9)
    assert run("verify model data").code == 0

    if is_regressor(model):
        judges = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}
        metrics = {key: judge(y, expected) for key, judge in judges.items()}
    elif is_classifier(model):
        metrics = {"accuracy": np.mean(expected == y)}
    else:
        metrics = {"outliers": np.mean(expected == -1)}
    assert {key: trained.json["metrics"][key] for key in metrics} == pytest.approx(metrics)
    if "outliers" not in metrics:
        assert "other data" in run("verify model other").err


def test_a_multi_task_model_is_inspected_but_neither_trained_nor_reported(run):
    X, y = write_data("lasso")
    assert "several targets" in run("train data -o model --model multi-task-lasso").err
    dualfit.save(dualfit.MultiTaskLassoCV(alphas=3).fit(X, np.c_[y, -y]), "model")
    assert run("inspect model").code == 0
    assert "has several" in run("report model data -o page.html").err
