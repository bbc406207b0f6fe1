"""What the pictures and tables say, against numbers worked out another way."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pages import Page, as_number
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import dualfit
from dualfit.cli.commands.report import write_report
from dualfit.cli.data import Data
from dualfit.report import evidence as evidence_module
from dualfit.report.evidence import Evidence
from dualfit.report.figures import path as path_module
from dualfit.report.figures.curve import curve_pictures
from dualfit.report.figures.margins import margins
from dualfit.report.figures.path import path_pictures
from dualfit.report.figures.tuning import tuning_pictures
from dualfit.report.subject import Subject

pytestmark = pytest.mark.slow


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def page_of(tmp_path):
    def page_of(model, X, y):
        path = tmp_path / "page.html"
        write_report(path, model.fit(X, y), Data(tmp_path / "rows", X, y), True)
        assert path.stat().st_size < 1_000_000
        return Page(path)

    return page_of


def drawn(pictures, model, X, y):
    """The first picture, and the axes that it draws."""
    subject = Subject.of(model.fit(X, y))
    rows = Evidence(subject.encoded(X), y, model.predict(X), np.arange(len(y)), "", len(y), True)
    picture, axes = next(pictures(subject, rows)), Figure(layout="constrained").add_subplot()
    picture.draw(axes)
    return picture, axes


def upper_edge(axes):
    band = pd.DataFrame(axes.collections[-1].get_paths()[0].vertices)
    return band.groupby(0)[1].max().to_numpy()


def test_a_line_has_the_band_of_statsmodels(random):
    x = random.uniform(10, 20, (25, 1))
    y = 3 * x[:, 0] + random.normal(size=25)
    _, axes = drawn(curve_pictures, dualfit.LinearRegression(), x, y)
    grid = sm.add_constant(axes.lines[0].get_xdata())
    expected = sm.OLS(y, sm.add_constant(x)).fit().get_prediction(grid).conf_int()
    assert_allclose(upper_edge(axes), expected[:, 1])


def test_a_spline_is_drawn_over_its_dates_with_its_band(random):
    dates = np.datetime64("2020-03-01") + np.arange(0, 400, 4)
    y = np.sin(np.arange(100) / 10) + 0.1 * random.normal(size=100)
    model = dualfit.SmoothingSpline()
    _, axes = drawn(curve_pictures, model, dates, y)
    at, values = axes.lines[0].get_data()
    mean, error = model.predict(at, return_std=True)
    assert (at[0], at[-1]) == (dates[0], dates[-1])
    assert_allclose(values, mean, atol=1e-8)
    assert_allclose(upper_edge(axes), mean + 1.959964 * error, atol=1e-6)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "Ridge"])
def test_the_path_is_that_of_scikit_learn(random, name):
    X = random.normal(5, [1, 3, 0.5], (50, 3))
    y = X @ [1.0, 2.0, -6.0] + random.normal(size=50)
    model = getattr(dualfit, name)(alpha=0.1)
    _, axes = drawn(path_pictures, model, X, y)
    *lines, own = axes.lines
    order = np.argsort(-np.abs(model.coef_ * X.std(axis=0)))
    assert own.get_xdata()[0] == 0.1
    for k in (0, 10, -1):
        peer = getattr(linear_model, name)(alpha=lines[0].get_xdata()[k], tol=1e-10).fit(X, y)
        effects = [line.get_ydata()[k] for line in lines]
        assert_allclose(effects, (peer.coef_ * X.std(axis=0))[order], atol=0.02)


def test_a_path_that_is_too_slow_is_left_out(random, page_of, monkeypatch):
    monkeypatch.setattr(path_module, "_SECONDS", 0.0)
    X = random.normal(size=(30, 3))
    assert "Regularisation path" not in page_of(dualfit.Lasso(0.1), X, X[:, 0]).pictures


@pytest.mark.parametrize("ratios", [0.5, [0.2, 0.9]])
def test_the_tuning_curve_is_least_at_the_choice(random, ratios):
    X = random.normal(size=(60, 20))
    y = 2 * X[:, 0] + random.normal(size=60)
    for model in (
        dualfit.ElasticNetCV(l1_ratio=ratios, alphas=15),
        dualfit.RidgeCV(np.geomspace(0.01, 1000, 15)),
    ):
        picture, axes = drawn(tuning_pictures, model, X, y)
        alphas, errors = axes.lines[0].get_data()
        assert alphas[errors.argmin()] == model.alpha_ == axes.lines[1].get_xdata()[0]
        assert errors.min() ** 2 == pytest.approx(-model.best_score_)
        assert "edge" not in picture.caption


def test_the_grid_puts_each_score_in_its_cell(random):
    X = random.normal(size=(90, 2))
    y = np.hypot(*X.T) > 1.1
    Cs, gammas = [1e-3, 1e-2, 10.0], [1e-3, 1.0]
    model = dualfit.SVCCV(Cs=Cs[::-1], gammas=gammas, cv=3)
    picture, axes = drawn(tuning_pictures, model, X, y)
    cells = {text.get_position(): text.get_text() for text in axes.texts}
    results = model.cv_results_
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        assert cells[gammas.index(params["gamma"]), Cs.index(params["C"])] == f"{100 * score:.1f}"
    assert model.best_params_ == {"C": 10, "gamma": 1}
    assert tuple(axes.patches[0].get_center()) == (1, 2)
    assert "edge of the range of C:" in picture.caption


def test_the_confusion_matrix_is_that_of_scikit_learn(random, page_of):
    y = random.choice(["a", "b", "c"], 200, p=[0.5, 0.3, 0.2])
    X = random.normal(size=(200, 2)) + np.c_[y == "a", y == "c"]
    model = dualfit.SVC()
    page = page_of(model, X, y)
    counts = [int(text) for text in page.pictures["Confusion matrix"] if text.isdigit()]
    assert counts == confusion_matrix(y, model.predict(X)).ravel().tolist()
    precision, recall, _, sizes = precision_recall_fscore_support(y, model.predict(X))
    shown = [[as_number(cell) for cell in row[1:]] for row in page.tables["By class"][1:]]
    assert_allclose(shown, np.c_[sizes, 100 * recall, 100 * precision], atol=0.051)
    assert "Decision regions" in page.pictures


@pytest.mark.parametrize("count", [2, 4])
def test_margins_are_one_less_the_slack_of_the_worst_problem(random, count, monkeypatch):
    monkeypatch.setattr(evidence_module, "_BLOCK_VALUES", 50)
    y = random.integers(count, size=120)
    X = random.normal(size=(120, count)) + 2 * np.eye(count)[y]
    linear = dualfit.LinearSVC().fit(X, y)
    slack = np.atleast_2d(linear.slack_).max(axis=0)
    assert_allclose(np.maximum(1 - margins(Subject.of(linear), X, y), 0), slack, atol=1e-9)

    expected = np.full(120, np.inf)
    for i, j in zip(*np.triu_indices(count, 1), strict=True):
        rows = np.isin(y, [i, j])
        values = svm.SVC(gamma=0.3, tol=1e-8).fit(X[rows], y[rows]).decision_function(X[rows])
        expected[rows] = np.minimum(expected[rows], np.where(y[rows] == j, values, -values))
    subject = Subject.of(dualfit.SVC(gamma=0.3, tol=1e-9).fit(X, y))
    assert_allclose(margins(subject, X, y), expected, atol=1e-3)


@pytest.mark.parametrize("model", [dualfit.SVC(kernel="linear"), dualfit.LinearSVC()])
@pytest.mark.parametrize("count", [2, 3])
def test_coefficients_are_positive_for_the_class_named_first(random, page_of, model, count):
    y = np.arange(90) % count
    X = 0.1 * random.normal(size=(90, count)) + np.eye(count)[y]
    page = page_of(model, X, y)
    titles = [title for title in page.tables if title.startswith("Coefficients")]
    assert len(titles) == (1 if count == 2 else 3)
    for title in titles:
        assert as_number(page.column(title)[f"feature {int(title.split()[1]) + 1}"]) > 0.3


def test_a_kernel_model_relies_on_the_column_that_matters(random, page_of):
    X = random.normal(size=(300, 3))
    page = page_of(dualfit.KernelRidge(0.01, kernel="rbf"), X, X[:, 1] ** 2)
    (first, most), *others = page.column("Importance of each column").items()
    assert first == "feature 2"
    assert all(as_number(rise) < as_number(most) / 3 for _, rise in others)


def test_many_rows_are_sampled_and_the_page_says_so(random, page_of):
    X = random.normal(size=(200_000, 2))
    y = X @ [1.0, 2.0] + random.standard_t(3, 200_000)
    model = dualfit.LinearRegression()
    page = page_of(model, X, y)
    assert "a sample of 50,000 of the 200,000 training rows" in page.text
    for row, error in page.column("Largest errors", 3).items():
        i = int(as_number(row)) - 1
        assert as_number(error) == pytest.approx(y[i] - model.predict(X[[i]])[0], rel=1e-3)


def test_many_columns_and_classes_give_a_small_page(random, page_of):
    y = np.arange(400) % 50
    noise = sparse.random_array((400, 50_000), density=1e-4, random_state=random)
    page = page_of(dualfit.LinearSVC(), sparse.hstack([np.eye(50)[y], noise], "csr"), y)
    assert "(others)" in page.pictures["Confusion matrix"]
    assert "(10 of 50)" in page.text
    assert sum(map(len, page.tables.values())) < 120


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "scale"),
    [
        (dualfit.Lasso(1e9), 1.0),
        (dualfit.Lasso(0.0), 1.0),
        (dualfit.Ridge(0.0), 1e-12),
        (dualfit.LassoCV(alphas=[0.1]), 1.0),
        (dualfit.LassoCV(), 0.0),
        (dualfit.LinearRegression(), 1e100),
        (dualfit.SmoothingSpline(alpha=0), 1.0),
        (dualfit.SVR(epsilon=100), 1.0),
        (dualfit.SVRCV(kernel="linear", Cs=2), 1.0),
        (dualfit.SVRCV(kernel=2.0 * dualfit.kernels.RBF(1.0)), 1.0),
    ],
)
def test_degenerate_fits_still_get_a_page(page_of, model, scale):
    x = np.arange(12.0)[:, None]
    page = page_of(model, x, scale * (3 + 2 * x[:, 0]))
    assert {"Fitted curve", "Residuals"} <= set(page.pictures)
    assert " nan" not in page.text
