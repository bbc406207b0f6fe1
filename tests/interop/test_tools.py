"""mlflow with a store on disk, skops, shap and the example container, as in docs/tools.md."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from exported_models import case, tables
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import dualfit
from dualfit.interop.onnx.export import onnx_model

pytestmark = pytest.mark.slow
OURS = ["dualfit.Certificate", "dualfit.Status"]


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.chdir(tmp_path)
    import mlflow

    mlflow.set_experiment("tests")
    return mlflow


def test_mlflow_logs_and_loads(mlflow):
    model, X = case("ridge")
    dualfit.patch_sklearn()
    try:
        accelerated = Ridge().fit(X, X[:, 0])
    finally:
        dualfit.unpatch_sklearn()
    train, y, new = tables()
    of_table = make_pipeline(dualfit.TableEncoder(), dualfit.Ridge()).fit(train, y)
    for logged, rows, options in (
        (dualfit.as_sklearn(model), X, {}),
        (accelerated, X, {}),
        (of_table, new, {"skops_trusted_types": [*OURS, "dualfit.Ridge", "dualfit.TableEncoder"]}),
    ):
        with mlflow.start_run():
            # Without a list, mlflow would find the requirements in a process of its own.
            info = mlflow.sklearn.log_model(logged, name="m", pip_requirements=[], **options)
        loaded = mlflow.pyfunc.load_model(info.model_uri)
        assert_array_equal(loaded.predict(rows), logged.predict(rows))


@pytest.mark.parametrize("name", ["lasso-cv", "linear-regression", "logistic-regression", "svc"])
def test_skops_trusts_the_counterpart_and_keeps_our_certificate(name):
    from skops import io

    model, X = case(name)
    assert_allclose(io.loads(io.dumps(dualfit.as_sklearn(model))).score(X, model.predict(X)), 1)
    data = io.dumps(model)
    types = io.get_untrusted_types(data=data)
    assert {each.partition(".")[0] for each in types} == {"dualfit"}
    loaded = io.loads(data, trusted=types)
    assert loaded.certificate_ == model.certificate_
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_shap_explains_linear_and_kernel_models():
    import shap

    model, X = case("lasso")
    assert_allclose(shap.Explainer(model, X)(X).values, (X - X.mean(axis=0)) * model.coef_)
    model, X = case("svr")
    explainer = shap.KernelExplainer(model.predict, X[:10])
    values = explainer.shap_values(X[10:12], silent=True)
    assert_allclose(values.sum(axis=1) + explainer.expected_value, model.predict(X[10:12]))
    assert np.ptp(values) > 0


def test_the_container_s_command_predicts_without_dualfit(tmp_path):
    folder = Path(__file__).parents[2] / "examples" / "container"
    lines = dict(line.split(" ", 1) for line in (folder / "Dockerfile").read_text().splitlines())
    train, y, _ = tables()
    train = train.drop(columns="paid")
    model = make_pipeline(dualfit.TableEncoder(), dualfit.SVR()).fit(train, y)
    script, graph, _ = lines["COPY"].split()
    shutil.copy(folder / script, tmp_path)
    (tmp_path / graph).write_bytes(onnx_model(model).SerializeToString())
    (tmp_path / "dualfit.py").write_text("raise ImportError")
    run = subprocess.run(
        [sys.executable, "-X", "utf8", *json.loads(lines["ENTRYPOINT"])[1:]],
        cwd=tmp_path,
        input=train.to_csv(index=False).encode(),
        capture_output=True,
        check=True,
    )
    assert_allclose(json.loads(run.stdout), model.predict(train))
