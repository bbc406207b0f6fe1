"""`predict --interval`, and the report's terms and maps."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pages import Page

import dualfit
from dualfit.report.evidence import Evidence
from dualfit.report.figures.maps import means_and_errors
from dualfit.report.figures.terms import Terms
from dualfit.report.subject import Subject

pytestmark = pytest.mark.slow


@pytest.fixture
def frame(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"hour": rng.uniform(0, 24, 150), "price": rng.uniform(100, 300, 150)})
    rows["shop"], rows["days"] = rng.choice(["north", "<b>", "west"], 150), rng.uniform(1, 5, 150)
    mean = 9 + 3 * np.sin(rows.hour / 4) - rows.price / 100 + (rows.shop == "west")
    rows["y"], rows["count"] = mean + rng.normal(0, 0.3, 150), rng.poisson(mean * rows.days)
    rows.to_csv("t.csv", index=False)
    return pd.read_csv("t.csv")


def written(result):
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


@pytest.mark.parametrize(
    "options",
    [
        "linear-regression",
        "smoothing-spline",
        "additive-regressor",
        "gaussian-process",
        "kernel-ridge --tune",
    ],
)
def test_an_interval_holds_its_share_of_the_rows(run, frame, options):
    assert run(f"train t.csv --target y --use hour --folds 0 -o m --model {options}").code == 0
    found = written(result := run("predict m t.csv --interval 0.8"))
    assert list(found) == ["prediction", "lower", "upper"]
    assert_allclose(found.prediction, (found.lower + found.upper) / 2)
    inside = frame.y.between(found.lower, found.upper).mean()
    assert 0.72 < inside < 0.88
    assert f"the bounds hold {inside:.1%} of 150 true values" in result.err


def test_bounds_of_counts_follow_the_exposure_in_a_file_and_in_a_folder(run, frame):
    options = "--model additive-regressor -p family=poisson --exposure days --ignore y --folds 0"
    assert run(f"train t.csv --target count {options} -o m").code == 0
    X, offset = frame[["hour", "price", "shop"]], np.log(frame.days)
    model = dualfit.AdditiveRegressor("poisson").fit(X, frame["count"], offset=offset)
    expected = np.c_[model.predict(X, offset), *model.predict_interval(X, 0.9, offset)]
    Path("parts").mkdir()
    frame[:70].to_parquet("parts/0.parquet"), frame[70:].to_parquet("parts/1.parquet")
    for data in ("t.csv", "parts"):
        assert_allclose(written(run(f"predict m {data} --interval 0.9")), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "share", "message"),
    [
        ("lasso", 0.9, "the Lasso in m gives no intervals; --interval is for additive-regressor"),
        ("linear-regression", 90, "between 0 and 1"),
        ("linear-regression -p positive=true", 0.9, "after positive=True"),
    ],
)
def test_an_interval_is_refused_with_the_reason(run, frame, model, share, message):
    assert run(f"train t.csv --target y --folds 0 -o m --model {model}").code == 0
    result = run(f"predict m t.csv --interval {share} -o out.csv")
    assert (result.code, message in result.err, Path("out.csv").exists()) == (2, True, False)


def drawn(model, frame):
    subject = Subject.of(model)
    rows = frame[["hour", "price", "shop"]]
    evidence = Evidence(
        subject.encoded(rows), frame.y.to_numpy(), model.predict(rows), frame.index, "", 150, True
    )
    found = {}
    for picture in Terms(subject, evidence).pictures():
        picture.draw(axes := Figure().add_subplot())
        found[picture.title.removeprefix("Term: ")] = axes
    return found


def test_the_terms_are_drawn_in_the_tables_units_with_text_as_one_factor(run, frame):
    sizes, X = {"hour": 15}, frame[["hour", "price", "shop"]]
    options = "--model additive-regressor --ignore days --ignore count --report page.html"
    assert run(f"train t.csv --target y {options} -o m -p", f"basis_size={sizes}").code == 0
    assert any(text.startswith("<b> (") for text in Page("page.html").pictures["Term: shop"])
    model = dualfit.AdditiveRegressor(basis_size=sizes).fit(X, frame.y)
    for each in (dualfit.load("m"), model):
        pictures = drawn(each, frame)
        assert list(pictures) == ["hour", "price", "shop"]
        hours, curve = pictures["hour"].lines[0].get_data()
        assert_allclose([hours[0], hours[-1]], [X.hour.min(), X.hour.max()])
        assert_allclose(curve, model.partial("hour", hours), atol=1e-6)
        dots = frame.y - model.predict(X) + model.partial("hour", X.hour)
        assert_allclose(pictures["hour"].collections[1].get_offsets()[:, 1], dots, atol=1e-6)
        names = [tick.get_text().split()[0] for tick in pictures["shop"].get_yticklabels()]
        levels, std = model.partial("shop", names, return_std=True)
        bars = np.array(pictures["shop"].collections[0].get_segments())[..., 0]
        assert_allclose(bars, np.c_[levels - 1.96 * std, levels + 1.96 * std], atol=1e-6)


def test_a_model_from_python_reads_its_categories_from_a_file(run, frame):
    X = frame[["hour", "shop"]]
    dualfit.save(model := dualfit.AdditiveRegressor().fit(X, frame.y), "m")
    assert_allclose(written(run("predict m t.csv")).prediction, model.predict(X))
    assert run("report m t.csv --target y -o page.html").code == 0
    assert {"Term: hour", "Term: shop"} <= Page("page.html").pictures.keys()


@pytest.mark.parametrize("name", ["gaussian-process", "kernel-ridge", "additive-regressor"])
def test_two_columns_get_maps(run, frame, name):
    options = f"--use hour --use price --model {name} --folds 0 --report page.html"
    assert run(f"train t.csv --target y {options} -o m").code == 0
    pictures = Page("page.html").pictures
    assert {"hour", "price", "y", "200"} <= set(pictures["Map of the mean"])
    assert "Standard error" in pictures["Map of the error"]


def test_a_gaussian_processs_error_is_drawn_without_its_noise(frame):
    X = frame[["hour"]].to_numpy()
    model = dualfit.GaussianProcessRegressor("matern", normalize_y=True).fit(X, frame.y)
    K = model.kernel_(X, X.copy())
    variances = np.diag(K - K @ np.linalg.solve(model.kernel_(X), K)) * frame.y.var(ddof=0)
    assert_allclose(means_and_errors(Subject.of(model), X, True)[1] ** 2, variances, rtol=0.01)
