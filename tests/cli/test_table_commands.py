import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dualfit
from dualfit.cli.scoring.metrics import Scoring
from dualfit.io.models import split_model, training_of
from dualfit.models import SINGLE_TASK, SPECS
from dualfit.report.predictions import Predictions

pytestmark = pytest.mark.slow

NAMES = [name for name in SINGLE_TASK if not name.endswith("-cv")]


@pytest.fixture
def frame(run):
    """Also written to t.csv. `y` and `kind` are two targets of the columns `a`, `b` and `shop`."""
    random = np.random.default_rng(0)
    a, b, shop = random.normal(size=90), random.normal(500, 100, 90), random.integers(0, 3, 90)
    y = 1e4 * (a + b / 100 + shop + random.normal(0, 0.1, 90))
    frame = pd.DataFrame({"id": [f"{k:04}" for k in range(90)], "a": a, "b": b, "y": y}).round(5)
    frame["shop"] = np.array(["north", "None", "south"])[shop]
    frame.to_csv("t.csv", index=False)
    frame.assign(y=np.where(y > 6e4, "high", "low")).to_csv("classes.csv", index=False)
    return frame


def rows_of(result):
    assert result.code == 0, result.err
    return list(csv.reader(io.StringIO(result.out)))


def values_of(result):
    return [float(row[-1]) for row in rows_of(result)[1:]]


@pytest.mark.parametrize("tune", ["", "--tune"])
@pytest.mark.parametrize("name", NAMES)
def test_every_model_learns_a_table_with_its_defaults(run, frame, name, tune):
    data = "classes.csv" if SPECS[name].task == "classification" else "t.csv"
    options = {"smoothing-spline": "--use a", "additive-classifier": "--ignore a"}.get(name, "")
    result = run(f"train {data} --target y --model {name} {tune} {options} -o m --json")
    if tune and name == "one-class-svm":
        assert (result.code, "--tune needs a target" in result.err) == (2, True)
        return
    assert result.code == 0, result.out + result.err
    metrics = result.json["metrics"]
    assert (result.json["model"], metrics["cross_validated"]) == (name, True)
    least = {"smoothing-spline": 0.1, "elastic-net": 0.5, "one-class-svm": 0.3}.get(name, 0.8)
    # A log link bends a straight line, and with every column the classes would be separated.
    least = 0.65 if name.startswith(("gamma", "tweedie", "additive-class")) else least
    assert next(metrics[key] for key in ("r2", "accuracy", "outliers") if key in metrics) > least
    model = dualfit.load("m")
    assert isinstance(model[0], dualfit.TableEncoder)
    untuned = name.startswith(("linear-regression", "additive", "gaussian"))
    assert bool(training_of(model).tuned) == bool(tune and not untuned)
    assert len(rows_of(run(f"predict m {data}"))) == 91
    assert run(f"verify m {data}").code == 0


def test_predictions_and_folds_match_a_pipeline_built_from_scikit_learn(run, frame):
    frame.loc[::7, "b"] = np.nan
    frame.loc[[3, 4], "y"] = np.nan
    frame.to_csv("t.csv", index=False)
    result = run("train t.csv --target y --model ridge -p alpha=5 -o m --json")
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, ["a", "b"]), (OneHotEncoder(), ["shop"]), ("passthrough", ["gap"])
    )
    judge, frame["gap"] = make_pipeline(columns, Ridge(5)), frame.b.isna().astype(float)
    known = frame.dropna(subset="y")
    held_out = cross_val_predict(judge, known, known.y, cv=KFold(5, shuffle=True, random_state=0))
    assert result.json["metrics"]["mae"] == pytest.approx(np.abs(held_out - known.y).mean())
    assert (result.json["rows"], result.json["features"]) == (88, 3)
    notes = "\n".join(result.json["warnings"])
    assert re.search("'id': an identifier.*\n.*2 rows with no 'y'\n.*missing values in 'b'", notes)
    assert_allclose(values_of(run("predict m t.csv")), judge.fit(known, known.y).predict(frame))


def test_tuning_fits_the_encoder_inside_each_fold(run, frame, monkeypatch):
    sizes, fit = [], dualfit.TableEncoder.fit
    monkeypatch.setattr(
        dualfit.TableEncoder, "fit", lambda self, X, y: sizes.append(len(X)) or fit(self, X)
    )
    result = run("train t.csv --target y --model svr --tune -p gamma=0.1 --folds 0 -o m --json")
    assert sorted(sizes) == [72] * 5 + [90]
    assert result.json["params"]["gamma"] == 0.1
    assert "cross_validated" not in result.json["metrics"]


def test_a_large_kernel_ridge_is_tuned_on_samples_and_fitted_to_all(run, frame, monkeypatch):
    monkeypatch.setitem(vars(SPECS["kernel-ridge"].traits), "tuning_rows", 40)
    line = "train t.csv --target y --model kernel-ridge --tune --folds 0 -o m"
    assert "compared fits to 40 rows each" in run(line).err
    search = dualfit.load("m")[-1]
    assert (search.cv.train_size, len(search.best_estimator_.dual_coef_)) == (40, 90)
    assert "compared fits" not in run(f"{line} -p cv=3").err
    folds = dualfit.load("m")[-1].cv
    assert (folds.n_splits, folds.shuffle) == (3, True)


def test_no_scale_and_a_test_file(run, frame):
    frame[:20].to_csv("test.csv", index=False)
    result = run("train t.csv --target y --model ridge --no-scale --test test.csv -o m")
    encoder, ridge = split_model(dualfit.load("m"))
    assert (encoder.scale_ == 1).all()
    assert ridge.coef_[1] == pytest.approx(100, rel=0.05)
    assert re.search("Scored on +test.csv", result.out)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("classes.csv --target y", "svc"),
        ("t.csv --target y --use a", "smoothing-spline"),
        ("t.csv --target y", "kernel-ridge"),
        ("few.csv --target y", "lasso"),
        ("train", "svc"),
    ],
)
def test_a_model_is_chosen_and_named(run, frame, arguments, name):
    frame[:30].to_csv("few.csv", index=False)
    assert re.search(f"Chosen +{name}, because", run(f"train {arguments} -o m").out)


def test_predict_matches_names_keeps_identifiers_and_copes_with_news(run, frame):
    run("train t.csv --target y --model linear-regression -o m")
    expected = values_of(run("predict m t.csv"))
    new = frame[["shop", "b", "id", "a"]].assign(extra="x").rename(columns=str.upper)
    commonest = new.SHOP.mode()[0] == new.SHOP
    new.assign(SHOP=new.SHOP.mask(commonest, "west")).to_csv("new.csv", index=False)
    result = run("predict m new.csv --keep id")
    assert rows_of(result)[0] == ["ID", "prediction"]
    assert [row[0] for row in rows_of(result)[1:]] == list(frame.id)
    assert values_of(result) == expected
    assert "'shop' has categories that training did not ('west')" in result.err


def test_predict_takes_a_table_for_a_model_from_python(run, frame):
    for X, options in [(frame[["b", "a"]], ""), (frame[["a", "b"]].to_numpy(), "--target y")]:
        model = make_pipeline(StandardScaler(), dualfit.Ridge()).fit(X, frame.y)
        dualfit.save(model, "m")
        frame[["a", "y", "b"]].to_csv("new.csv", index=False)
        assert_allclose(values_of(run(f"predict m new.csv {options}")), model.predict(X))
        assert run("verify m new.csv --target y").code == 0


def test_users_text_is_inert_in_csv_and_on_the_terminal(run, frame):
    labels = np.where(frame.y > 6e4, "=1+1", "@SUM(A1)")
    keep = ["+cmd", "-x", "-3.5", "\t=2", "a\r=b", "plain"] * 15
    table = frame.assign(y=labels).rename(columns={"id": "[red]\x1b[2J"}).assign(**{"=k": keep})
    table.to_csv("t.csv", index=False, quoting=csv.QUOTE_ALL)
    trained = run("train t.csv --target y --ignore =k -o [red]\x1b.model")
    assert r"'[red]\x1b[2J': an identifier" in trained.err
    assert r"[red]\x1b.model" in trained.out
    assert "\x1b" not in trained.out + trained.err
    header, *rows = rows_of(run("predict [red]\x1b.model t.csv --keep =k"))
    assert header == ["'=k", "prediction"]
    assert [row[0] for row in rows[:6]] == ["'+cmd", "'-x", "-3.5", "'=2", "a\n=b", "plain"]
    assert {row[1] for row in rows} == {"'=1+1", "'@SUM(A1)"}


def test_negative_predictions_stay_numbers(run, frame):
    run("train t.csv --target a --model ridge -o m")
    assert min(values_of(run("predict m t.csv"))) < 0


def test_verify_tells_other_data_from_an_altered_model(run, frame):
    run("train t.csv --target y --model svr -o m")
    nudged = frame.assign(b=frame.b + 1e-5 * (frame.index == 3))
    for other in (nudged, frame[1:], frame.drop(columns="b"), frame.drop(columns="y")):
        other.to_csv("other.csv", index=False)
        result = run("verify m other.csv --json")
        assert (result.code, result.json["certificate"]["status"]) == (1, "unverified")
        assert "this is other data" in result.json["warnings"][0]
    frame[::-1].to_csv("other.csv", index=False)
    assert "needs them in their first order" in run("verify m other.csv").err

    model = dualfit.load("m")
    model[0].offset_[0] += 0.5
    dualfit.save(model, "m")
    result = run("verify m t.csv")
    assert (result.code, "the model was altered" in result.err) == (1, True)


def test_verify_knows_another_libsvm_file(run, model_path):
    result = run("verify model test")
    assert (result.code, "this is other data" in result.err) == (1, True)


def test_a_model_that_is_fitted_again_forgets_its_training_file(run, frame):
    run("train t.csv --target y --model ridge -o m")
    model = dualfit.load("m")
    assert training_of(model).left_out == {"id": "an identifier"}
    assert training_of(model.fit(frame[:50], frame.y[:50])) is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train t.csv -o new", "--target: 'id', 'a', 'b', 'y', 'shop'"),
        ("train t.csv --target shpo -o new", "no column 'shpo'; did you mean 'shop'"),
        ("train t.csv --target shop --model ridge -o new", "predicts numbers.*--model svc"),
        ("train t.csv --target y --model svc -o new", "predicts classes.*with fractions"),
        ("train t.csv --target y --model smoothing-spline -o new", "--use COLUMN"),
        ("train t.csv --target y --type a=colour -o new", "COLUMN=KIND"),
        ("train t.csv --target y --type shop=number -o new", "line 2: .* is not a number"),
        ("train t.csv --target y --use y -o new", "--use names the target"),
        ("train t.csv --target y --dates ydm -o new", "--dates takes"),
        ("train t.csv --target y --test few.csv -o new", "few.csv has no columns 'b', 'shop'"),
        ("train few.csv --target y --ignore a -o new", "no columns to learn from"),
        ("predict m few.csv", "few.csv has no columns 'b', 'shop'"),
        ("predict m t.csv --keep key", "no column 'key'"),
        ("train many.csv --target y -o new", "10,001 categories.*--ignore 'code'"),
        ("train many.csv --target code -o new", "10,001 different values, above the limit"),
        ("train t.csv --target y --ignore y -o new", "--ignore names the target"),
        ("train t.csv --target y --header-row 0 -o new", "--header-row counts from 1"),
        ("train t.csv --target y --header-row 99 -o new", "no rows of data from --header-row 99"),
        ("train t.csv --target y --model linear-svr --tune -p C=ten -o new", "C must be.*'ten'"),
        ("train t.csv --target y --model svr-cv -p preprocessor=x -o new", "no parameter 'prep"),
        ("train wide -o new", "line 1: .*exceeds the limit"),
    ],
)
def test_one_message_names_the_cure(run, frame, line, message):
    run("train t.csv --target y --model ridge --folds 0 -o m")
    frame[["a", "y"]].to_csv("few.csv", index=False)
    Path("many.csv").write_text("code,y\n" + "".join(f"c{k // 2},{k % 2}\n" for k in range(20_002)))
    Path("wide").write_text(f"1 {10**12}:1\n")
    result = run(line)
    assert (result.code, result.out, Path("new").exists()) == (2, "", False)
    assert re.fullmatch(f"error: .*{message}.*\n", result.err)


def test_ames_keeps_none_and_loses_its_identifiers(run, data_dir):
    path = data_dir / "tables" / "ames.csv.xz"
    assert run("train --target SalePrice --model ridge --folds 0 -o m", path).code == 0
    model = dualfit.load("m")
    assert "Mas Vnr Type=None" in model[0].get_feature_names_out()
    assert list(training_of(model).left_out) == ["Order", "PID"]


@pytest.mark.parametrize(
    ("file", "options", "metric", "least"),
    [
        ("penguins.csv", "--target species --model svc", "accuracy", 0.97),
        ("co2.csv", "--target co2 --model smoothing-spline", "r2", 0.999),
    ],
)
def test_public_tables_tune_and_verify(run, data_dir, file, options, metric, least):
    result = run(f"train {options} --tune -o m --json", data_dir / "tables" / file)
    assert (result.code, result.json["metrics"][metric] > least) == (0, True)
    assert run("verify m", data_dir / "tables" / file).code == 0


def test_long_class_codes_keep_every_digit(run):
    codes = [str(2**53 + k // 10) for k in range(30)]
    pd.DataFrame({"x": np.arange(30) / 3 + np.arange(30) // 10 * 9, "y": codes}).to_csv(
        "t.csv", index=False
    )
    refused = run("train t.csv --target y -o m")
    assert (refused.code, "--type 'y=text'" in refused.err) == (2, True)
    run("train t.csv --target y --type y=text -o m")
    assert [row[0] for row in rows_of(run("predict m t.csv"))[1:]] == codes


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_metrics_hold_in_any_unit(unit):
    y, predicted = np.array([1.0, 2, 6]), np.array([2.0, 2, 4])
    found = Scoring.of(dualfit.Ridge()).metrics(Predictions(predicted * unit, y=y * unit))
    assert_allclose(list(found.values()), [(5 / 3) ** 0.5 * unit, unit, 9 / 14])
