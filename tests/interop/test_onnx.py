"""`dualfit export` and skl2onnx's `to_onnx`, run by ONNX Runtime."""

import json
import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from exported_models import NAMES, REFUSED, case, fitted, tables
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType, StringTensorType
from sklearn import impute, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import dualfit
from dualfit.cli import main
from dualfit.interop.onnx.export import onnx_model
from dualfit.models import SPECS

# skl2onnx reads attributes that scikit-learn is retiring.
pytestmark = pytest.mark.filterwarnings("ignore:Attribute `prob[AB]_`:FutureWarning")


def run(proto, rows):
    """By output. `rows` is a matrix, or a frame with a column for each input."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    feed = {}
    for each in session.get_inputs():
        feed[each.name] = rows
        if isinstance(rows, pd.DataFrame):
            column = rows[each.name.removeprefix("input ")]
            feed[each.name] = as_input(column, each.type).reshape(-1, *each.shape[1:])
    return dict(zip((x.name for x in session.get_outputs()), session.run(None, feed), strict=True))


def as_input(column, kind):
    if kind == "tensor(string)":
        return column.astype("string").fillna("").to_numpy(object)
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    return column.to_numpy(np.float64)


def assert_exported(model, X, tolerance=1e-9):
    proto = onnx_model(model)
    onnx.checker.check_model(proto, full_check=True)
    found, expected = run(proto, X), {"prediction": model.predict(X)}
    if hasattr(model, "decision_function"):
        scores = model.decision_function(X).reshape(len(X), -1)
        two = scores.shape[1] == 1 and hasattr(model, "classes_")
        expected["scores"] = np.hstack([-scores, scores]) if two else scores
    if hasattr(model, "predict_proba"):
        expected["probabilities"] = model.predict_proba(X)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name].shape == values.shape
        if values.dtype.kind == "f":
            assert_allclose(found[name], values, rtol=tolerance, atol=tolerance)
        else:
            assert_array_equal(found[name], values)


@pytest.mark.parametrize("name", NAMES)
def test_every_estimator_is_exported(name):
    model, X = case(name)
    assert_exported(model, X, 1e-5 if "preprocessor" in name else 1e-9)


@pytest.mark.parametrize("key", sorted(REFUSED))
def test_the_others_are_refused_by_name(key):
    model, X = fitted(key)
    with pytest.raises(ValueError, match=f"no ONNX graph for {SPECS[key].name}"):
        onnx_model(model)
    with pytest.raises(ValueError, match=SPECS[key].name):
        to_onnx(model, X[:1])


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, np.inf])
def test_the_other_kernels_are_exported(nu):
    kernel = dualfit.kernels.Matern((1.0, 2.0, 3.0, 4.0), nu) + dualfit.kernels.Min()
    assert_exported(*fitted("svr", kernel=kernel))


@pytest.mark.parametrize("options", [{}, {"drop_reference": True, "drop_redundant": True}], ids=str)
@pytest.mark.parametrize("labels", [(False, True), (0.0, 2.0), (7, 3), ("größe", "<b>")], ids=str)
def test_a_table_s_encoding_is_in_the_graph(options, labels):
    train, y, new = tables()
    model = make_pipeline(dualfit.TableEncoder(**options), dualfit.LogisticRegression())
    model.fit(train, np.array(labels)[(y > 4).astype(int)])
    assert_exported(model, pd.concat([train.astype({"floor": float}), new]))
    facts = {each.key: each.value for each in onnx_model(model).metadata_props}
    assert json.loads(facts["classes"]) == sorted(labels)
    assert json.loads(facts["columns"])["size (m²)"] == "number"


@pytest.mark.parametrize(
    "step",
    [
        impute.SimpleImputer(),
        preprocessing.Binarizer(threshold=1.0),
        preprocessing.MaxAbsScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.Normalizer(),
        preprocessing.PolynomialFeatures(),
        preprocessing.RobustScaler(),
    ],
    ids=repr,
)
def test_scikit_learn_s_steps_are_exported(step):
    X = case("ridge")[1]
    assert_exported(make_pipeline(step, dualfit.Ridge()).fit(X, X[:, 0] * X[:, 1]), X, 1e-5)


@pytest.mark.parametrize(
    "step",
    [
        impute.MissingIndicator(features="all"),
        impute.SimpleImputer(add_indicator=True),
        preprocessing.MinMaxScaler(clip=True),
    ],
    ids=repr,
)
def test_a_step_that_skl2onnx_would_not_repeat_is_named(step):
    X = case("ridge")[1]
    with pytest.raises(ValueError, match=type(step).__name__):
        onnx_model(make_pipeline(step, dualfit.Ridge()).fit(X, X[:, 0]))


# skl2onnx's own operators take no other kernels for classes, and it has no labels in columns.
NOT_IN_SKL2ONNX = ("svc-kernel=matern", "svc-kernel=precomputed")


@pytest.mark.parametrize("name", NAMES)
def test_skl2onnx_takes_every_estimator(name):
    model, X = case(name)
    if name.startswith(NOT_IN_SKL2ONNX) or "outputs=-3" in name or "break_ties" in name:
        with pytest.raises(ValueError, match="in skl2onnx; use dualfit export"):
            to_onnx(model, X[:1].astype(np.float32))
        return
    proto = to_onnx(model, X[:1].astype(np.float32))
    found, expected = next(iter(run(proto, X.astype(np.float32)).values())), model.predict(X)
    if expected.dtype.kind == "f":
        assert_allclose(found.reshape(expected.shape), expected, rtol=2e-5, atol=2e-5)
    else:
        assert_array_equal(found.ravel(), expected)


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(dualfit.LogisticRegression(), {"C": [1, 2]}, cv=2),
        CalibratedClassifierCV(dualfit.LinearSVC(), cv=2),
        OneVsRestClassifier(dualfit.LogisticRegression()),
        make_pipeline(preprocessing.StandardScaler(), dualfit.LogisticRegression()),
        dualfit.LogisticRegression(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_skl2onnx_takes_them_inside_other_estimators_and_with_options(model):
    X = case("ridge")[1]
    model.fit(X, np.digitize(X[:, 0], [1, 2]))
    for options in ({"zipmap": False}, *({k: {"zipmap": False}} for k in (id(model), type(model)))):
        found = run(to_onnx(model, X[:1].astype(np.float32), options=options), X.astype(np.float32))
        assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-5)


def by_skl2onnx(model, frame):
    """The predictions of a pipeline that starts with a `TableEncoder`. skl2onnx renames columns."""
    names, types = model[0].feature_names_in_, {True: StringTensorType, False: DoubleTensorType}
    inputs = [(name, types[name in model[0].categories_]([None, 1])) for name in names]
    proto = to_onnx(model, initial_types=inputs)
    renamed = frame[names].set_axis([each.name for each in proto.graph.input], axis=1)
    return next(iter(run(proto, renamed).values())).ravel()


def test_skl2onnx_takes_a_table_encoder():
    train, y, new = tables()
    model = make_pipeline(dualfit.TableEncoder(), dualfit.KernelRidge(kernel="rbf")).fit(train, y)
    assert_allclose(by_skl2onnx(model, new), model.predict(new), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("order", ["dualfit, skl2onnx", "skl2onnx, dualfit"])
def test_the_order_of_the_imports_does_not_matter(order):
    code = (
        f"import numpy, {order}; X = numpy.eye(2)\n"
        "skl2onnx.to_onnx(dualfit.Ridge().fit(X, [0, 1]), X)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def command(*words):
    with pytest.raises(SystemExit) as ended:
        main([str(word) for word in words])
    return ended.value.code


def predicted_both_ways(folder, data, frame, *options):
    """By the exported graph, and by `dualfit predict`."""
    model, graph, out = folder / "m.model", folder / "m.onnx", folder / "out.csv"
    assert command("train", data, "-o", model, *options) == 0
    assert command("export", model, "-o", graph) == 0
    assert command("predict", model, data, "-o", out) == 0
    return run(onnx.load(graph), frame)["prediction"], pd.read_csv(out)["prediction"].to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("key", ["logistic-regression", "svc"])
def test_penguins_from_the_command_line(key, data_dir, tmp_path):
    data = data_dir / "tables" / "penguins.csv"
    options = ("--target", "species", "--model", key, "--folds", 0)
    assert_array_equal(*predicted_both_ways(tmp_path, data, pd.read_csv(data), *options))
    model, frame = dualfit.load(tmp_path / "m.model"), pd.read_csv(data)
    assert_exported(model, frame)
    assert_array_equal(by_skl2onnx(model, frame), model.predict(frame))


@pytest.mark.slow
@pytest.mark.parametrize("key", ["ridge", "svr"])
def test_ames_from_the_command_line(key, data_dir, tmp_path):
    data = data_dir / "tables" / "ames.csv.xz"
    codes = {"MS SubClass": str}  # Such as 020, which `dualfit train` takes for text.
    frame = pd.read_csv(data, dtype=codes, keep_default_na=False, na_values=[""])
    assert {"WD "} <= set(frame["Sale Type"])  # Text goes in as the file has it.
    assert {"NA"} <= set(frame["Alley"])
    options = ("--target", "SalePrice", "--model", key, "--folds", 0)
    found, expected = predicted_both_ways(tmp_path, data, frame, *options)
    assert_allclose(found, expected, rtol=1e-9)
    clean = frame.replace({"WD ": "WD", "NA": None})
    in_float32 = by_skl2onnx(dualfit.load(tmp_path / "m.model"), clean)
    assert_allclose(in_float32, expected, rtol=1e-5)
    print("differ by", *(f"{np.abs(x / expected - 1).max():.1e}" for x in (found, in_float32)))


@pytest.mark.parametrize(
    ("options", "counterpart"),
    [
        ("--model logistic-regression --threshold 0.3", True),
        ("--model logistic-regression --threshold 0.8 --positive a", True),
        ("--model linear-svc --threshold 0.5 --positive a", True),
        ("--model svc -p probability=true --threshold 0.3", False),
        ("--model logistic-regression --offset known --weight years", False),
        ("--model poisson-regressor --offset known --exposure years", False),
    ],
)
def test_both_exports_honour_what_train_saved_or_name_it(options, counterpart, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=99), "known": rng.normal(size=99)})
    frame["years"], y = rng.uniform(1, 3, 99), frame["x"] + rng.normal(size=99)
    y = rng.poisson(np.exp(y / 2)) if "poisson" in options else np.where(y > 0, "b", "a")
    frame.assign(y=y).to_csv(data := tmp_path / "data.csv", index=False)
    words = ["--target", "y", "--folds", 0, *options.split()]
    found, expected = predicted_both_ways(tmp_path, data, frame, *words)
    model = dualfit.load(tmp_path / "m.model")
    assert (model.predict(frame) != expected).any()  # The options matter.
    (assert_allclose if "poisson" in options else assert_array_equal)(found, expected)
    with pytest.raises(ValueError, match=r"--(threshold|offset|exposure) in skl2onnx"):
        by_skl2onnx(model, frame)
    if counterpart:
        plain = pickle.dumps(dualfit.as_sklearn(model), protocol=0)
        assert b"dualfit" not in plain
        assert_array_equal(pickle.loads(plain).predict(frame), expected)
    else:
        with pytest.raises(ValueError, match=r"--(threshold|offset|exposure)"):
            dualfit.as_sklearn(model)


def test_a_refused_export_leaves_no_file(tmp_path, capsys):
    dualfit.save(fitted("smoothing-spline")[0], tmp_path / "m.model")
    assert command("export", tmp_path / "m.model", "-o", tmp_path / "m.onnx") == 2
    assert "SmoothingSpline" in capsys.readouterr().err
    assert not (tmp_path / "m.onnx").exists()


def test_without_onnx_the_message_says_how_to_install_it(tmp_path, capsys, monkeypatch):
    dualfit.save(case("ridge")[0], tmp_path / "m.model")
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert command("export", tmp_path / "m.model", "-o", tmp_path / "m.onnx") == 2
    assert "pip install '.[onnx]'" in capsys.readouterr().err
