import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import preprocessing
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline

from dualfit import SVRCV, LassoCV, Ridge, Status, TableEncoder, load, save, verify
from dualfit.io.fingerprint import fingerprint, same_rows
from dualfit.io.models import split_model
from dualfit.io.registry import SPLITTERS, STEPS

X = np.random.default_rng(0).normal(size=(40, 3))
y = X @ [1.0, 2.0, 0.0] + X[:, 0] ** 2
HOLES = np.where(X > 1.5, np.nan, X)
FRAME = pd.DataFrame({"a": HOLES[:, 0], "b": X[:, 1], "c": np.where(X[:, 2] > 0, "up", "down")})


def round_trip(model, rows, path):
    save(model.fit(rows, y), path)
    loaded = load(path)
    assert_array_equal(loaded.predict(rows), model.predict(rows))
    assert verify(loaded, rows, y).status is Status.OPTIMAL
    return loaded


@pytest.mark.parametrize(
    "step", [r.class_of(name)() for r in STEPS for name in r.class_names], ids=repr
)
def test_every_listed_step(tmp_path, step):
    rows = HOLES if type(step).__module__.startswith("sklearn.impute") else X
    round_trip(make_pipeline(step, Ridge()), rows, tmp_path / "m")


def test_nested_and_skipped_steps(tmp_path):
    inner = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.PolynomialFeatures(2))
    model = Pipeline([("inner", inner), ("none", "passthrough"), ("ridge", Ridge())])
    encoder, estimator = split_model(round_trip(model, HOLES, tmp_path / "m"))
    assert_array_equal(estimator.predict(encoder.transform(HOLES)), model.predict(HOLES))


@pytest.mark.parametrize("search", [LassoCV(alphas=5), SVRCV(Cs=2, gammas=2)], ids=repr)
def test_a_tuned_model_with_its_preprocessor_and_folds(tmp_path, search):
    search.set_params(preprocessor=TableEncoder(), cv=KFold(3, shuffle=True, random_state=1))
    loaded = round_trip(search, FRAME, tmp_path / "m")
    encoder, estimator = split_model(loaded)
    assert_array_equal(estimator.predict(encoder.transform(FRAME)), loaded.predict(FRAME))
    assert verify(estimator, encoder.transform(FRAME), y).status is Status.OPTIMAL


@pytest.mark.parametrize("name", SPLITTERS.class_names)
def test_every_listed_splitter(tmp_path, name):
    model = LassoCV(alphas=2).fit(X, y).set_params(cv=SPLITTERS.class_of(name)())
    save(model, tmp_path / "m")
    assert repr(load(tmp_path / "m").cv) == repr(model.cv)


def test_a_callable_in_a_step_is_refused(tmp_path):
    model = make_pipeline(SimpleImputer(strategy=np.mean), Ridge()).fit(HOLES, y)
    with pytest.raises(ValueError, match=r"\['simpleimputer'\]\.strategy: it is a callable"):
        save(model, tmp_path / "m")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda steps: steps[0][1].update(name="pickle"), "unknown step 'pickle'"),
        (lambda steps: steps[0][1]["attributes"].update(transform=1), "'transform' is not"),
        (lambda steps: steps.insert(0, ["first", 3]), "no estimator"),
        (lambda steps: steps.pop(), "holds no estimator"),
        (lambda steps: steps.clear(), "holds no estimator"),
    ],
)
def test_a_pipeline_outside_the_format_is_refused(tmp_path, edit, message):
    save(make_pipeline(TableEncoder(), Ridge()).fit(FRAME, y), tmp_path / "m")
    with ZipFile(tmp_path / "m") as old, ZipFile(tmp_path / "edited", "w") as new:
        manifest = json.loads(old.read("model.json"))
        edit(manifest["model"]["steps"])
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "model.json" else old.read(name))
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "edited")


@pytest.mark.parametrize("store", [pd.DataFrame, sparse.csr_matrix])
def test_a_fingerprint_sees_each_value_and_its_place(store):
    own = fingerprint(store(X), y)
    backwards = fingerprint(store(X[::-1]), y[::-1])
    assert same_rows(own, backwards)
    assert own != backwards
    nudged = X.copy()
    nudged[7, 1] = np.nextafter(X[7, 1], 9)
    for rows, targets in [(nudged, y), (X[:, ::-1], y), (X, y[::-1]), (X[1:], y[1:])]:
        assert not same_rows(own, fingerprint(store(rows), targets))
