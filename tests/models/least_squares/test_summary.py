import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from linear_oracle import plain_data
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.stats.outliers_influence import OLSInfluence

from dualfit import LinearRegression, TableEncoder
from dualfit.models.least_squares.inference import covariance

pytestmark = pytest.mark.filterwarnings("error")

GROUPS = np.arange(60) * 7 % 11
RTOL = 1e-9


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in ("nonrobust", "HC0", "HC1", "HC2", "HC3")),
        ("cluster", {"groups": GROUPS}),
        ("HAC", {"maxlags": 2}),
        ("HAC", {"maxlags": 10}),
    ],
)
def test_agrees_with_statsmodels(monkeypatch, kind, options, intercept, weighted):
    monkeypatch.setattr(covariance, "BLOCK_VALUES", 28)  # Lags and clusters cross the blocks.
    X, y, w = plain_data(0, 60, 4)
    A, w = sm.add_constant(X) if intercept else X, w if weighted else np.ones(60)
    theirs = sm.WLS(y, A, w).fit(cov_type=kind, cov_kwds=options)
    model = LinearRegression(fit_intercept=intercept).fit(X, y, w)
    ours = model.summary(sparse.csr_array(X), y, w, kind, level=0.9, **options)

    columns = theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int(0.1)
    assert_allclose(ours.table, np.column_stack(columns), RTOL)
    assert_allclose(ours.covariance, theirs.cov_params(), RTOL)
    names = {"r_squared": "rsquared", "adjusted_r_squared": "rsquared_adj", "n_rows": "nobs"}
    names |= {"f_statistic": "fvalue", "f_p_value": "f_pvalue", "log_likelihood": "llf"}
    names |= {"residuals": "resid"} | {n: n for n in ("aic", "bic", "df_model", "df_resid")}
    for name, their_name in names.items():
        assert_allclose(getattr(ours, name), getattr(theirs, their_name), RTOL, err_msg=name)
    expected = theirs.get_prediction(A[:9], weights=w[:9]).summary_frame(0.1)
    assert_allclose(ours.intervals(X[:9], w[:9]), expected, RTOL)
    influence = OLSInfluence(sm.OLS(np.sqrt(w) * y, np.sqrt(w)[:, None] * A).fit())
    assert_allclose(ours.leverage, influence.hat_matrix_diag, RTOL)
    assert_allclose(ours.cooks_distance, influence.cooks_distance[0], RTOL)


def test_terms_that_the_data_do_not_decide_have_no_errors():
    X, y, _ = plain_data(1, 60, 2)
    X = np.column_stack([X, np.eye(3)[np.arange(60) % 3]])
    ours = LinearRegression().fit(X, y).summary(X, y)
    theirs = sm.OLS(y, X).fit()
    assert ours.table["std_err"].isna().tolist() == [True, False, False, True, True, True]
    assert_allclose(ours.table["std_err"][1:3], theirs.bse[:2], RTOL)
    assert_allclose(ours.f_statistic, theirs.fvalue, RTOL)
    assert_allclose(ours.intervals(X), theirs.get_prediction(X).summary_frame(), RTOL)
    assert ours.intervals([[0, 0, 1, 1, 0]])["std_err"].isna().all()
    assert ours.aliased == ("x4",)
    assert "4 of 6 terms have no standard error" in str(ours)


@pytest.mark.slow
def test_the_cures_that_it_names_give_every_term_of_ames_an_error(data_dir):
    table = pd.read_csv(data_dir / "tables" / "ames.csv.xz").drop(columns=["Order", "PID"])
    y = table.pop("SalePrice")

    def summary(X):
        return LinearRegression().fit(X, y).summary(X, y)

    X = TableEncoder().set_output(transform="pandas").fit_transform(table)
    first, options = summary(X), {"drop_reference": True, "drop_redundant": True}
    assert "301 of 331 terms have no standard error" in str(first)
    assert "TableEncoder(drop_reference=True, drop_redundant=True)" in str(first)
    for cured in (
        X.drop(columns=list(first.aliased)),
        TableEncoder(**options).fit_transform(table),
    ):
        again = summary(cured)
        assert again.table.notna().all(axis=None)
        assert_allclose(again.residuals, first.residuals, atol=1e-5)


def test_rows_of_weight_zero_take_no_part():
    X, y, w = plain_data(2, 60)
    w[GROUPS == 3] = 0
    model, used = LinearRegression().fit(X, y, w), w > 0
    ours = model.summary(X, y, w, "cluster", GROUPS.astype(str))
    without = model.summary(X[used], y[used], w[used], "cluster", GROUPS[used])
    assert_allclose(ours.table, without.table)
    assert np.isnan(ours.leverage).tolist() == (~used).tolist()


def test_names_and_printing():
    X, y, _ = plain_data(3, width=2)
    X = pd.DataFrame(X, range(100, 140), ["age", "<b>"])
    model = LinearRegression().fit(X, y)
    summary = pickle.loads(pickle.dumps(model.summary(X, y)))
    assert summary.table.index.tolist() == ["intercept", "age", "<b>"]
    assert summary.table.columns.tolist() == ["coef", "std_err", "t", "p", "lower", "upper"]
    assert summary.intervals(X).index.equals(X.index)
    assert f"{model.coef_[0]:.6g}" in str(summary)
    assert "&lt;b&gt;" in summary._repr_html_()
    X["<b>"] = X["age"]
    assert "<b>)" not in LinearRegression().fit(X, y).summary(X, y)._repr_html_()


def test_degenerate_fits():
    X = np.arange(6.0)[:, None]
    for y in (2 * X[:, 0], np.ones(6)):
        assert "R²" in str(summary := LinearRegression().fit(X, y).summary(X, y))
        assert summary.sigma == 0
    summary = LinearRegression().fit(0 * X, X[:, 0]).summary(0 * X, X[:, 0])
    assert summary.table["std_err"].iloc[0] == pytest.approx(X.std(ddof=1) / 6**0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC4"}, "cov_type must be"),
        ({"cov_type": "cluster"}, "groups must be given"),
        ({"groups": GROUPS}, "only with it"),
        ({"cov_type": "cluster", "groups": GROUPS[1:]}, "groups has shape"),
        ({"cov_type": "cluster", "groups": 0 * GROUPS}, "two labels"),
        ({"cov_type": "cluster", "groups": [*GROUPS[1:], None]}, r"groups\[59\] is missing"),
        ({"maxlags": 2}, "maxlags applies"),
        ({"level": 95}, "level must be"),
        ({"sample_weight": GROUPS}, "was fitted to"),
    ],
)
def test_bad_arguments(options, message):
    X, y, _ = plain_data(4, 60)
    with pytest.raises(ValueError, match=message):
        LinearRegression().fit(X, y).summary(X, y, **options)


def test_fits_without_a_summary():
    X, y, _ = plain_data(5)
    for model, data, message in [
        (LinearRegression(positive=True), (X, y), "positive=False"),
        (LinearRegression(), (X, np.column_stack([y, y])), "one target"),
        (LinearRegression(), (X[:6], y[:6]), "no residual"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*data).summary(*data)


def with_lone_rows(seed, scale=1.0):
    """Rows 0 and 1 are the only members of their categories. They come back shuffled."""
    X, y, w = plain_data(seed, 40, 2)
    X[:, 1] = X[:, 0] + scale * X[:, 1]
    order = np.random.default_rng(seed).permutation(40)
    return np.c_[X, np.eye(40, 2)][order], y[order], w[order], order < 2


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
@pytest.mark.parametrize("scale", [1.0, 1e-3, 1e-6])
@pytest.mark.parametrize("seed", range(3))
def test_leverage_one_undefines_only_what_moves_with_the_row(monkeypatch, kind, scale, seed):
    monkeypatch.setattr(covariance, "BLOCK_VALUES", 28)
    X, y, w, lone = with_lone_rows(seed, scale)
    ours = LinearRegression().fit(X, y, w).summary(X, y, w, kind)
    rest = sm.WLS(y[~lone], sm.add_constant(X[~lone, :2]), w[~lone]).fit(cov_type=kind)

    assert_allclose(ours.table["std_err"], [*rest.bse, np.nan, np.nan], RTOL / scale)
    assert np.array_equal(ours.covariance.isna(), np.diag([0, 0, 0, 1, 1]))
    assert np.isnan(ours.f_statistic)
    assert np.array_equal(ours.leverage == 1, lone)
    assert np.array_equal(np.isnan(ours.cooks_distance), lone)
    assert np.array_equal(ours.intervals(X)["std_err"].isna(), lone)
    assert "Leverage is 1 at rows {}, {} ".format(*np.flatnonzero(lone)) in repr(ours)
    assert f"{kind} is 0/0" in repr(ours)
    assert "aliased" not in repr(ours)


@pytest.mark.parametrize("kind", ["nonrobust", "HC0", "HC1"])
def test_leverage_one_leaves_the_other_errors_defined(kind):
    X, y, _, lone = with_lone_rows(0)
    ours = LinearRegression().fit(X, y).summary(X, y, cov_type=kind)
    theirs = sm.OLS(y, sm.add_constant(X)).fit(cov_type=kind)
    assert_allclose(ours.table["std_err"], theirs.bse, RTOL)
    assert np.array_equal(np.isnan(ours.cooks_distance), lone)
    assert "no Cook's distance" in repr(ours)
    assert "0/0" not in repr(ours)


def test_leverage_just_below_one_keeps_its_values():
    X, y, _ = plain_data(0, 40, 1)
    X[0] = 1e6
    ours = LinearRegression().fit(X, y).summary(X, y, cov_type="HC3")
    assert 0 < 1 - ours.leverage[0] < 1e-9
    A = sm.add_constant(X)
    left_out = [sm.OLS(np.delete(y, i), np.delete(A, i, 0)).fit().params for i in range(40)]
    jackknife = np.linalg.norm(left_out - ours.table["coef"].to_numpy(), axis=0)
    assert_allclose(ours.table["std_err"], jackknife, 1e-7)
    assert np.isfinite(ours.cooks_distance).all()
