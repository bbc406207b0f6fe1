"""`dualfit report`, `dualfit inspect` and `dualfit train --report`, as a user runs them."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import Page, as_number
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dualfit
from dualfit.io.registry import ESTIMATORS
from dualfit.models import SINGLE_TASK

pytestmark = pytest.mark.slow

SCRIPT = "<script>document.title='taken'</script>"
IMAGE = '"><img src=x onerror=alert(1)>'
# Broken TeX, Rich's markup and emoji codes, a template, and a label that Matplotlib would hide.
AWKWARD = ["$a_^ \\b$", "[red]x[/red]", "[/no] :smile:", "{{ 7 * 7 }}", "_hidden", "价格"]


def write_data(name, form):
    """The file's name, and the options that train on it."""
    random, model = np.random.default_rng(0), ESTIMATORS.class_of(name)()
    X = random.normal(size=(60, 1 if name == "smoothing-spline" else 3)).round(4)
    noise = 4 if name == "additive-classifier" else 1  # Or its lines would separate the classes.
    y = (3 * X.sum(axis=1) + noise * random.normal(size=60)).round(4)
    if is_classifier(model):
        y = np.digitize(y, [-2, 2])
    elif name.startswith(("poisson", "gamma", "tweedie")):
        y = np.exp(y / 5).round(4)
    if form == "libsvm":
        dump_svmlight_file(X, y, "data", zero_based=False)
        return "data", f"--model {name}"
    table = pd.DataFrame(X).add_prefix("x")
    if X.shape[1] > 1:
        table["colour"] = random.choice(["red", "green"], 60)
    if name == "one-class-svm":
        table.to_csv("data.csv", index=False)
        return "data.csv", f"--model {name}"
    table["y"] = np.array(["low", "mid", "high"])[y] if is_classifier(model) else y
    table.to_csv("data.csv", index=False)
    return "data.csv", f"--model {name} --target y"


def expected_panels(name, form):
    model, family = ESTIMATORS.class_of(name)(), name.removesuffix("-cv")
    if is_classifier(model):
        panels = {"Confusion matrix", "By class", "ROC curve", "Precision and recall"}
    elif is_regressor(model):
        panels = {"Actual against predicted", "Residuals", "Size of the errors", "Largest errors"}
    else:
        return {"Scores"}
    kernel = "kernel" in model.get_params()
    # On a LIBSVM file, a Tweedie regression keeps its default: least squares.
    log_link = family.startswith(("poisson", "gamma", "tweedie" if form == "table" else "-"))
    curves = family.startswith(("additive", "smoothing"))
    wanted = {
        "Margins": "svc" in name,
        "Calibration": log_link or family in ("logistic-regression", "additive-classifier"),
        "Odds ratios": family == "logistic-regression",
        "Rate ratios" if family == "poisson-regressor" else "Ratios": log_link,
        "Fitted curve": family == "smoothing-spline",
        "Regularisation path": family in ("lasso", "elastic-net", "ridge"),
        "Tuning grid" if kernel or family == "logistic-regression" else "Tuning": name != family,
        "Importance of each column" if kernel else "Coefficients": not curves,
        "Term": family.startswith("additive"),
    }
    return panels | {title for title, shown in wanted.items() if shown}


@pytest.mark.parametrize("form", ["table", "libsvm"])
@pytest.mark.parametrize("name", SINGLE_TASK)
def test_every_model_has_a_page_and_a_summary(run, name, form):
    data, options = write_data(name, form)
    options += " -p alpha=0.01" * (name == "quantile-regressor")  # The default leaves no feature.
    trained = run(f"train {data} -o model {options} --folds 2 --json")
    assert trained.code == 0, trained.err
    reported = run(f"report model {data} -o page.html")
    assert reported.code == 0, reported.err
    # The report cross-validates again, and has nothing to add to what training said.
    said = {line.removeprefix("warning: ") for line in reported.err.splitlines()}
    assert said <= set(trained.json["warnings"])

    page = Page("page.html")
    titles = {title.split(":")[0] for title in page.tables | page.pictures}
    assert {title for title in titles if title[:3] != "On "} == expected_panels(name, form)
    assert "Certified optimal" in page.text
    assert all(address.startswith("data:") for address in page.addresses)
    assert "Certified optimal" in run("inspect model").out
    inspected, printed = run("inspect model --json").json, trained.json
    assert set(inspected.pop("warnings")) <= set(printed.pop("warnings"))  # Less the fit's own.
    assert inspected == printed


def test_a_model_without_features_says_so(run):
    data, options = write_data("lasso", "libsvm")
    assert run(f"train {data} -o model {options} -p alpha=1e6 --report page.html").code == 0
    assert "The model uses 0 of" in Page("page.html").text


def write_houses():
    random = np.random.default_rng(1)
    days, area = random.integers(0, 900, 80), random.uniform(500, 3000, 80).round(1)
    garden = random.random(80) < 0.3
    price = 20_000 + 150 * area + 12 * days + 7000 * garden
    pd.DataFrame(
        {
            "area": area,
            "sold": np.datetime64("1970-01-01") + days,
            "garden": np.where(garden, "large", "small"),
            "price": price,
        }
    ).to_csv("houses.csv", index=False)
    return "houses.csv --target price -o model"


def test_coefficients_are_in_the_units_of_the_data(run):
    assert run(f"train {write_houses()} --model linear-regression --report page.html").code == 0
    page, out = Page("page.html"), " ".join(run("inspect model").out.split())
    expected = {"area": "+150", "sold": "+12 per day", "garden=large": "+7,000"}
    assert page.column("Coefficients") == expected
    assert next(iter(page.column("Coefficients"))) == "area"
    for text in (page.text, out):
        assert "The intercept is +20,000." in text
        assert "Least squares for price" in text
        assert all(f"{name} {value}" in text for name, value in expected.items())


def test_both_commands_write_the_same_page(run):
    assert run(f"train {write_houses()} --model ridge --tune --report first.html").code == 0
    assert run("report model houses.csv -o second.html").code == 0
    assert Path("first.html").read_bytes() == Path("second.html").read_bytes()


def test_the_page_says_which_rows_each_metric_is_from(run):
    kept = run(f"train {write_houses()} --model lasso -p alpha=900 --report own.html --json").json
    pd.read_csv("houses.csv")[:25].to_csv("later.csv", index=False)
    later = run("predict model later.csv --json").json
    assert run("report model later.csv -o other.html").code == 0

    own, other = Page("own.html"), Page("other.html")
    assert "Drawn from held-out rows, cross-validated in 5 folds" in own.text
    assert "Drawn from the 25 rows in later.csv" in other.text
    assert "has seen these rows" not in own.text + other.text
    assert "Regularisation path" not in other.pictures
    headings = ["On held-out rows, cross-validated in 5 folds", "On the 25 rows in later.csv"]
    for heading, record in zip(headings, [kept, later], strict=True):
        name, shown, *_, baseline = other.tables[heading][1]
        assert name.startswith("RMSE")
        assert as_number(shown) == pytest.approx(record["metrics"]["rmse"], rel=1e-3)
        assert as_number(baseline) == pytest.approx(record["baseline"]["rmse"], rel=1e-3)


def test_the_training_rows_flatter_no_metric_and_no_folder_is_named(run):
    rows = [f"{k % 2 + k / 100},{'ab'[k % 2]}" for k in range(30)]
    path = Path("easy.csv").resolve()
    path.write_text("\n".join(["x,y", *rows, "0.5,"]))
    assert run("train --target y --model svc --tune -o m --report p.html", path).code == 0
    text = Page("p.html").text
    assert text.count("Accuracy rows given the right class 100") == 1
    assert "easy.csv: left out 1 row" in text
    assert str(path.parent) not in text


def test_an_unfinished_fit_is_not_called_certified(run):
    assert run("train train -o model -p max_iter=1 --report page.html").code == 1
    inspected = run("inspect model")
    assert (inspected.code, run("report model test -o other.html").code) == (1, 1)
    for text in (Page("page.html").text, Page("other.html").text, inspected.out):
        assert "Not certified: the fit ran out of iterations" in text
        assert "Certified optimal" not in text


@pytest.mark.parametrize("rows", ["1 1:1\n-1 2:-1\n", "1 1:1 9:2\n-1 2:-1\n7 1:1\n", "5 1:1\n"])
@pytest.mark.parametrize("name", ["svc", "linear-svc", "svr", "lasso"])
def test_a_libsvm_file_may_have_other_columns_and_labels(run, name, rows):
    assert run(f"train train -o model --model {name} --folds 0").code == 0
    Path("odd").write_text(rows)
    assert run("report model odd -o page.html").code == 0
    text = Page("page.html").text
    assert ("9 columns" in text) == ("9:" in rows)
    if accuracy := run("predict model odd --json").json.get("metrics", {}).get("accuracy"):
        assert f"{accuracy:.2%}" == next(
            table[1][1] for title, table in Page("page.html").tables.items() if "in odd" in title
        )


def test_models_saved_from_python(run):
    write_houses()
    table = pd.read_csv("houses.csv").assign(price=lambda t: 5 - 2 * t.area)[["area", "price"]]
    table.to_csv("two.csv", index=False)
    for model in (
        dualfit.LinearRegression(),
        make_pipeline(StandardScaler(), dualfit.LinearRegression()),
    ):
        dualfit.save(model.fit(table[["area"]], table.price), "model")
        result = run("report model two.csv -o page.html --target price")
        assert (result.code, result.err) == (0, "")
        assert Page("page.html").column("Coefficients") == {"area": "−2"}
        assert "The intercept is +5." in run("inspect model").out
        assert run("inspect model --json").json["model"] == "linear-regression"


def test_several_targets_are_inspected_but_get_no_page(run):
    X = np.random.default_rng(0).normal(size=(30, 4))
    dualfit.save(dualfit.Ridge().fit(X, X[:, :2]), "model")
    assert "Coefficients: target 2" in run("inspect model").out
    result = run("report model train -o page.html")
    assert (result.code, "several" in result.err) == (2, True)


def test_bad_input_leaves_an_older_page_alone(run):
    assert run(f"train {write_houses()} --model ridge").code == 0
    pd.read_csv("houses.csv").drop(columns="price").to_csv("unpriced.csv", index=False)
    Path("page.html").write_text("older")
    for line, message in [
        ("report model unpriced.csv -o page.html", "needs the column 'price'"),
        ("report model houses.csv -o houses.csv", "also an input"),
        ("report model houses.csv -o nowhere/page.html", "no folder"),
        ("report houses.csv houses.csv -o page.html", "houses.csv"),
        ("inspect houses.csv", "houses.csv"),
    ]:
        result = run(line)
        assert (result.code, result.out, message in result.err) == (2, "", True), result.err
    assert Path("page.html").read_text() == "older"


def write_awkward(labels):
    """Every header, category and class is text that some layer might take for its own."""
    random = np.random.default_rng(2)
    table = pd.DataFrame(random.normal(size=(120, 6)).round(3), columns=AWKWARD)
    table[IMAGE] = random.choice([SCRIPT, "\x1b[2Jwipe", "w" * 300], 120)
    y = table[AWKWARD] @ np.arange(15, 9, -1) + 9 * (table[IMAGE] == SCRIPT)
    table[SCRIPT] = np.array(AWKWARD)[pd.qcut(y, 6, labels=False)] if labels else y
    table.to_csv("<b>.csv", index=False)
    return "train <b>.csv -o model --report page.html --folds 0"


def test_headers_and_categories_stay_text(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    line = write_awkward(labels=False)
    assert run(f"{line} --model lasso -p alpha=0.01 --target", SCRIPT).code == 0
    page, out = Page("page.html"), run("inspect model").out
    assert not page.tags & {"script", "b"}
    assert all(address.startswith("data:") for address in page.addresses)
    assert set(AWKWARD) <= set(page.pictures["Regularisation path"])
    for text in (page.text, out):
        assert all(name in text for name in [*AWKWARD, f"{IMAGE}={SCRIPT}", "<b>.csv"])
        assert f"Lasso for {SCRIPT}" in text


def test_classes_stay_text(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    line = write_awkward(labels=True)
    trained = run(f"{line} --model linear-svc --target", SCRIPT)
    assert (trained.code, "warning" in trained.err) == (0, False)
    page, out = Page("page.html"), run("inspect model").out
    for texts in (page.pictures["Confusion matrix"], page.pictures["Margins"], page.text, out):
        assert all(name in texts for name in AWKWARD)
    for text in (page.text, out):
        assert "\\x1b[2Jwipe" in text
        assert "\x1b" not in text


def test_a_page_in_a_real_browser(run):
    names = ("chromium", "chromium-browser", "google-chrome")
    program = os.environ.get("DUALFIT_BROWSER") or next(filter(None, map(shutil.which, names)), "")
    if not program:
        pytest.skip("no Chromium on PATH: install it, or set DUALFIT_BROWSER to its program")
    from playwright.sync_api import sync_playwright

    assert run(f"{write_awkward(labels=False)} --model lasso --tune --target", SCRIPT).code == 0
    address, events = Path("page.html").resolve().as_uri(), []
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program, args=quiet).new_page()
        for kind in ("console", "dialog", "pageerror"):
            tab.on(kind, lambda event: events.append(event))
        tab.on("request", lambda request: request.url == address or events.append(request.url))
        for width, columns in ((1280, 2), (360, 1)):
            tab.set_viewport_size({"width": width, "height": 800})
            tab.goto(address)
            assert tab.title() == tab.inner_text("h1") == f"Lasso for {SCRIPT}"
            assert "Certified optimal" in tab.inner_text("#certificate")
            assert tab.evaluate("document.documentElement.scrollWidth") == width
            spilt = "cards => cards.filter(card => card.scrollWidth > card.clientWidth).length"
            assert tab.eval_on_selector_all(".card", spilt) == 0
            images = tab.evaluate("[...document.images].map(i => [i.naturalWidth, i.width, i.x])")
            assert len(images) == 5
            assert all(natural > 0 and shown > 300 for natural, shown, _ in images)
            assert len({left for _, _, left in images}) == columns
            assert tab.locator(".bar i").first.bounding_box()["width"] > 20
    assert events == []


def test_pages_and_models_do_not_name_the_users_folders(run):
    Path("private").mkdir()
    rows = "A title\nx,y\n" + "".join(f"{k / 3},{'ab'[k > 14]}\n" for k in range(30))
    Path("private/old.csv").write_text(rows)
    Path("private/new.csv").write_text(rows + "4.5,c\n")
    run("train private/old.csv --target y --test private/new.csv -o m --report one.html")
    run("report m private/new.csv -o two.html")
    for text in (Path("one.html").read_text(), Path("two.html").read_text(), run("inspect m").out):
        assert "new.csv" in text
        assert "private" not in text


@pytest.mark.parametrize(
    "options", ["--target y --use day --model ridge", "--target kind --ignore y"]
)
def test_dates_at_the_ends_of_the_calendar_can_be_drawn(run, options):
    days = ["0001-01-01", *(f"{2000 + k}-03-01" for k in range(28)), "9999-12-31"]
    y = np.arange(30) / 7
    table = pd.DataFrame({"day": days, "x": np.sin(y), "y": y, "kind": np.where(y > 2, "a", "b")})
    table.to_csv("t.csv", index=False)
    result = run(f"train t.csv {options} -o m --report page.html")
    assert result.code == 0, result.err
    picture = "Fitted curve" if "ridge" in options else "Decision regions"
    assert picture in Path("page.html").read_text()
