import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from statsmodels.genmod import families
from statsmodels.genmod.families.links import Identity, Log

from dualfit import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    TweedieRegressor,
)
from dualfit.models.least_squares.inference import covariance

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning"),
    pytest.mark.filterwarnings("ignore:.*'nonconvex'"),
    pytest.mark.filterwarnings("ignore:Keyword arguments have been passed to the optimizer"),
]

ROWS, RTOL = 120, 1e-7
GROUPS = np.arange(ROWS) * 7 % 11
KINDS = {
    "nonrobust": {},
    "HC0": {},
    "HC1": {},
    "cluster": {"groups": GROUPS},
    "HAC": {"maxlags": 3},
}
FAMILIES = {
    "logistic": (lambda: LogisticRegression(C=np.inf), families.Binomial),
    "poisson": (lambda: PoissonRegressor(alpha=0), families.Poisson),
    "gamma": (lambda: GammaRegressor(alpha=0), lambda: families.Gamma(Log())),
    "tweedie": (lambda: TweedieRegressor(power=1.4, alpha=0), lambda: families.Tweedie(Log(), 1.4)),
    "normal": (lambda: TweedieRegressor(alpha=0), families.Gaussian),
    "log-normal": (lambda: TweedieRegressor(link="log", alpha=0), lambda: families.Gaussian(Log())),
    "cubic": (lambda: TweedieRegressor(power=3, alpha=0), lambda: families.InverseGaussian(Log())),
}


def data(name):
    rng = np.random.default_rng(0)
    X, w, offset = rng.normal(size=(ROWS, 3)), rng.uniform(0.5, 3, ROWS), rng.normal(0, 0.3, ROWS)
    mean = np.exp(X @ [0.4, -0.3, 0] + 0.3 + offset)
    y = rng.gamma(5, mean / 5)
    if name == "logistic":
        y = (rng.random(ROWS) < mean / (1 + mean)).astype(int)
    elif name in ("poisson", "tweedie"):
        y = rng.poisson(mean) * (1 if name == "poisson" else rng.gamma(3, 1 / 3, ROWS))
    elif name == "classes":
        y = (X + rng.gumbel(size=(ROWS, 3))).argmax(axis=1)
    return X * [1, 100, 0.01] + [0, 50, 0], y, w, offset


def assert_same_table(ours, theirs, factor=1.0):
    """statsmodels' HC1 is HC0 for these models, so the test applies the `factor` itself."""
    values, V = np.ravel(theirs.params, "F"), np.asarray(theirs.cov_params()) * factor
    errors = np.sqrt(V.diagonal())
    ends = np.column_stack(stats.norm.interval(0.9, values, errors))
    z = values / errors
    expected = np.c_[values, errors, z, 2 * stats.norm.sf(abs(z)), ends]
    if "ratio" in ours.table:
        expected = np.c_[expected, np.exp(values), np.exp(ends)]
    assert_allclose(ours.table, expected, RTOL)
    assert_allclose(
        ours.covariance / np.outer(errors, errors), V / np.outer(errors, errors), 0, RTOL
    )


@pytest.mark.parametrize("extras", ["plain", "weights and offset", "no intercept"])
@pytest.mark.parametrize("name", FAMILIES)
def test_agrees_with_statsmodels(monkeypatch, name, extras):
    monkeypatch.setattr(covariance, "BLOCK_VALUES", 100)  # Lags and clusters cross the blocks.
    X, y, w, offset = data(name)
    w, offset = (None, None) if extras == "plain" else (w, offset)
    model, family = (make() for make in FAMILIES[name])
    model.set_params(fit_intercept=extras != "no intercept").fit(X, y, w, offset)
    A = sm.add_constant(X) if model.fit_intercept else X
    peer = sm.GLM(y, A, family, offset=offset, var_weights=w)
    exactly = {"tol": 1e-13, "tol_criterion": "params", "maxiter": 200}
    start = peer.fit(**exactly).params
    for kind, options in KINDS.items():
        theirs = peer.fit(start, cov_type=kind, cov_kwds=options, **exactly)
        ours = model.summary(sparse.csr_array(X), y, w, offset, kind, level=0.9, **options)
        assert_same_table(ours, theirs, ROWS / theirs.df_resid if kind == "HC1" else 1.0)
    assert ("ratio" in ours.table) == (name != "normal")
    assert (ours.n_rows, ours.df_resid, ours.df_model) == (ROWS, theirs.df_resid, 3)
    found = [ours.deviance, ours.dispersion, ours.pearson_dispersion]
    assert_allclose(
        found, [theirs.deviance, theirs.scale, theirs.pearson_chi2 / ours.df_resid], RTOL
    )
    null = family.fitted(offset) if extras == "no intercept" else None
    if model.fit_intercept:
        null = sm.GLM(y, A[:, :1], family, offset=offset, var_weights=w).fit(**exactly).mu
    assert_allclose(ours.null_deviance, family.deviance(y, null, peer.var_weights), RTOL)
    if name != "cubic":
        found = [ours.log_likelihood, ours.aic, ours.bic]
        assert_allclose(found, [theirs.llf, theirs.aic, theirs.bic_llf], RTOL)


def test_the_identity_link_with_a_power():
    X, y, w, _ = data("gamma")
    model = TweedieRegressor(power=2, link="identity", alpha=0).fit(X, y + 3, w)
    peer = sm.GLM(y + 3, sm.add_constant(X), families.Gamma(Identity()), var_weights=w)
    for kind in ("nonrobust", "HC0"):
        theirs = peer.fit(cov_type=kind, tol=1e-13, tol_criterion="params")
        assert_same_table(model.summary(X, y + 3, w, None, kind, level=0.9), theirs)


@pytest.mark.parametrize("kind", KINDS)
def test_several_classes_agree_with_statsmodels(monkeypatch, kind):
    monkeypatch.setattr(covariance, "BLOCK_VALUES", 100)
    X, y, _, _ = data("classes")
    peer = sm.MNLogit(y, sm.add_constant(X))
    theirs = peer.fit(cov_type=kind, cov_kwds=KINDS[kind], tol=1e-12, disp=False)
    y = np.array(list("abc"))[y]
    ours = (
        LogisticRegression(C=np.inf)
        .fit(X, y)
        .summary(X, y, None, None, kind, level=0.9, **KINDS[kind])
    )
    assert_same_table(ours, theirs, ROWS / theirs.df_resid if kind == "HC1" else 1.0)
    assert ours.table.index[[0, -1]].tolist() == [("b", "intercept"), ("c", "x2")]
    assert_allclose([ours.aic, ours.bic, ours.df_model], [theirs.aic, theirs.bic, 6], RTOL)
    assert_allclose(ours.null_deviance, -2 * theirs.llnull, RTOL)
    assert "compared with the first, 'a'" in str(ours)


def test_several_classes_with_weights_and_an_offset():
    """A whole weight is that many rows, and an offset in a column's span moves its coefficient."""
    X, y, w, _ = data("classes")
    w, offset = w.astype(int), np.outer(X[:, 0], [0, 0.5, -1])
    ours = LogisticRegression(C=np.inf).fit(X, y, w, offset).summary(X, y, w, offset)
    theirs = sm.MNLogit(y.repeat(w), sm.add_constant(X.repeat(w, 0))).fit(tol=1e-12, disp=False)
    shift = np.array([0, 0.5, 0, 0, 0, -1, 0, 0])
    assert_allclose(ours.table["coef"] + shift, theirs.params.ravel("F"), RTOL)
    assert_allclose(ours.table["std_err"], theirs.bse.ravel("F"), RTOL)


@pytest.mark.parametrize("power", [1.02, 1.1, 1.5, 1.9, 1.98])
def test_tweedies_likelihood_is_that_of_a_poisson_sum_of_gammas(power):
    X, y, w, _ = data("tweedie")
    model = TweedieRegressor(power=power, alpha=0).fit(X, y := 50 * y, w)
    ours, mean = model.summary(X, y, w), model.predict(X)
    scale, counts = ours.dispersion / w, np.arange(1, 600)[:, None]
    rate, size = (
        mean ** (2 - power) / (scale * (2 - power)),
        scale * (power - 1) * mean ** (power - 1),
    )
    terms = stats.poisson.logpmf(counts, rate)
    terms += stats.gamma.logpdf(y + (y == 0), counts * (2 - power) / (power - 1), scale=size)
    expected = np.where(y > 0, special.logsumexp(terms, axis=0), -rate).sum()
    assert ours.log_likelihood == pytest.approx(expected, rel=RTOL)


def test_the_published_table_of_heart_disease(data_dir):
    table = pd.read_csv(data_dir / "tables" / "sa_heart.csv")
    X, y = table[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]], table["chd"]
    X = X.assign(famhist=X["famhist"] == "Present")
    summary = LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
    coef = [-4.129600, 0.005761, 0.079526, 0.184779, 0.939185, -0.034543, 0.000607, 0.042541]
    errors = [0.9642, 0.0056, 0.0262, 0.0574, 0.2249, 0.0291, 0.0045, 0.0102]
    assert_allclose(summary.table["coef"], coef, 0, 5e-7)
    assert_allclose(summary.table["std_err"], errors, 0, 5e-5)
    assert summary.deviance == pytest.approx(483.174, abs=5e-4)


def test_rs_table_of_car_claims(data_dir):
    table = pd.read_csv(data_dir / "tables" / "car_claims.csv.xz")
    X, y = pd.get_dummies(table["agecat"], prefix="age", drop_first=True), table["numclaims"]
    offset = np.log(table["exposure"])
    summary = PoissonRegressor(alpha=0).fit(X, y, offset=offset).summary(X, y, offset=offset)
    coef = [-1.6045780, -0.1689956, -0.2250664, -0.2560017, -0.4723544, -0.4683249]
    assert_allclose(summary.table["coef"], coef, 0, 5e-8)
    # R takes its errors from the last iteration but one. The exact value has a closed form.
    error = summary.table.loc["intercept", "std_err"]
    assert error == pytest.approx(0.0436435, abs=1e-7)
    assert error == pytest.approx(y[table["agecat"] == 1].sum() ** -0.5, rel=1e-11)
    assert summary.deviance == pytest.approx(25415.33, abs=5e-3)


def test_power_zero_has_the_errors_of_least_squares():
    X, y, w, _ = data("normal")
    models = TweedieRegressor(alpha=0).fit(X, y, w), LinearRegression().fit(X, y, w)
    for kind, options in KINDS.items():
        ours, theirs = (model.summary(X, y, w, cov_type=kind, **options) for model in models)
        assert_allclose(ours.covariance, theirs.covariance, RTOL)


@pytest.mark.parametrize("name", ["poisson", "classes"])
def test_dependent_columns_blank_only_their_own_errors_and_are_named(name):
    X, y, _, _ = data(name)
    X = pd.DataFrame(np.c_[X, np.eye(2)[GROUPS % 2]], columns=["a", "b", "c", "even", "odd"])
    model = PoissonRegressor(alpha=0) if name == "poisson" else LogisticRegression(C=np.inf)
    first = pickle.loads(pickle.dumps(model.fit(X, y).summary(X, y)))
    assert first.aliased == ("odd",)
    assert "drop_redundant=True" in str(first)
    assert "<table" in first._repr_html_()
    X = X.drop(columns=list(first.aliased))
    cured, decided = model.fit(X, y).summary(X, y), first.table.dropna()
    assert set(decided.index.get_level_values(-1)) == {"a", "b", "c"}
    assert_allclose(decided, cured.table.loc[decided.index], RTOL)
    assert cured.table.notna().all(axis=None)
    assert cured.aic == pytest.approx(first.aic)


def test_rows_of_weight_zero_take_no_part_and_shards_are_gathered():
    import dask.array as da

    X, y, w, offset = data("gamma")
    w[GROUPS == 3] = 0
    model, parts = GammaRegressor(alpha=0).fit(X, y, w, offset), (X, y, w, offset)
    ours = model.summary(*(da.from_array(a, 50) for a in parts), "cluster", GROUPS)
    without = model.summary(*(a[w > 0] for a in parts), "cluster", GROUPS[w > 0])
    assert_allclose(ours.table, without.table)


def test_an_exact_fit():
    X = np.arange(6.0)[:, None]
    for model, y in [(PoissonRegressor(), 2 ** X[:, 0]), (GammaRegressor(), np.ones(6))]:
        summary = model.set_params(alpha=0).fit(X, y).summary(X, y)
        assert summary.deviance < 1e-20
        assert "Deviance" in str(summary)


def test_each_refusal_names_its_cause():
    X, y, w, offset = data("logistic")
    free = LogisticRegression(C=np.inf).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        short = LogisticRegression(C=np.inf, max_iter=1).fit(X, y)
    for model, options, message in [
        (LogisticRegression().fit(X, y), {}, "without a penalty.*C=np.inf"),
        (PoissonRegressor().fit(X, y), {}, "without a penalty.*alpha=0"),
        (PoissonRegressor(penalty_factor=[0, 0, np.inf]).fit(X, y), {}, "penalty_factor of inf"),
        (short, {}, "ended with status 'max_iter'"),
        (free, {"offset": offset}, "was fitted to"),
        (free, {"sample_weight": w}, "was fitted to"),
        (free, {"cov_type": "HC3"}, "cov_type must be"),
        (free, {"cov_type": "cluster"}, "groups must be given"),
        (free, {"level": 95}, "level must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.summary(X, y, **options)
    with pytest.warns(ConvergenceWarning, match="separated"):
        free.fit(X, X[:, 0] > 0)
    with pytest.raises(ValueError, match="ended 'separated'"):
        free.summary(X, X[:, 0] > 0)
    with pytest.raises(NotFittedError):
        LogisticRegression().summary(X, y)
