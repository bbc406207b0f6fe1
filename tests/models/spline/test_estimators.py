import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline, make_smoothing_spline
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from spline_oracle import exact_spline

import dualfit
from dualfit import SmoothingSpline
from dualfit.problems import SplineCurve, SplineProblem

pytestmark = pytest.mark.filterwarnings("error")

KINDS = pytest.mark.parametrize(("order", "origin"), [(1, None), (2, None), (1, 0.0), (2, 0.0)])


def wave(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, n)
    return x, np.sin(7 * x) + 0.2 * rng.normal(size=n), rng.uniform(0.5, 2, n)


LAYOUTS = {
    "uniform": lambda x: x,
    "tied, some at the origin": lambda x: np.round(x * 5) / 5,
    "pairs 1e-12 apart": lambda x: np.concatenate([x[::2], x[::2] + 1e-12]),
    "one ulp apart": lambda x: np.concatenate([x[::2], np.nextafter(x[::2], 2)]),
    "twelve decades": lambda x: 1e-12**x,
}


@KINDS
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("alpha", [1e-12, 1e-3, 1e9, 1e60])
def test_it_matches_exact_arithmetic(order, origin, layout, alpha):
    x, y, w = wave(16)
    x = LAYOUTS[layout](x)
    at = np.concatenate([x, np.linspace(0, 1.2, 13)])
    objective, df, values = exact_spline(x, y, w, order, alpha, origin, at)
    model = SmoothingSpline(order, alpha, origin=origin, tol=1e-12).fit(x, y, w)
    np.testing.assert_allclose(model.predict(at), values, rtol=1e-11, atol=1e-11)
    assert model.df_ == pytest.approx(df, abs=1e-11)
    certificate = model.certificate_
    assert [certificate.primal, certificate.dual] == pytest.approx([objective] * 2, rel=1e-11)
    assert dualfit.verify(model, x, y, w) == certificate


@KINDS
def test_weights_may_span_many_decades(order, origin):
    x, y, w = wave(16)
    w = 10 ** np.linspace(-9, 9, 16)
    objective, _, values = exact_spline(x, y, w, order, 0.01, origin, x)
    model = SmoothingSpline(order, 0.01, origin=origin, tol=1e-10).fit(x, y, w)
    np.testing.assert_allclose(model.predict(x), values, rtol=1e-9)
    assert model.certificate_.primal == pytest.approx(objective, rel=1e-9)


def test_the_cubic_and_its_derivatives_match_scipy():
    x, y, w = wave()
    order = np.argsort(x)
    theirs = make_smoothing_spline(x[order], y[order], w[order], lam=1e-3)
    ours = SmoothingSpline(alpha=1e-3).fit(x, y, w)
    at = np.linspace(x.min(), x.max(), 200)[:-1]
    for k in range(5):
        wanted = theirs(at, nu=k)
        np.testing.assert_allclose(ours.predict(at, k), wanted, atol=1e-7 * np.abs(wanted).max())


def test_no_smoothing_interpolates():
    x, y, _ = wave()
    x, at = np.sort(x), np.linspace(0.05, 0.95, 50)
    cubic, broken = (SmoothingSpline(order, 0.0).fit(x, y) for order in (2, 1))
    np.testing.assert_allclose(cubic.predict(at), CubicSpline(x, y, bc_type="natural")(at), 1e-9)
    np.testing.assert_allclose(broken.predict(at), np.interp(at, x, y), 1e-12)
    assert cubic.df_ == pytest.approx(60)


def test_beyond_the_data_it_is_a_polynomial_of_lower_degree():
    x, y, _ = wave()
    ends, far = np.array([x.min(), x.max()]), np.array([-5.0, 9.0])
    cubic, broken = (SmoothingSpline(order, 1e-3).fit(x, y) for order in (2, 1))
    line = cubic.predict(ends) + cubic.predict(ends, 1) * (far - ends)
    np.testing.assert_allclose(cubic.predict(far), line)
    np.testing.assert_array_equal(broken.predict(far), broken.predict(ends))
    assert not np.any([cubic.predict(far, 2), cubic.predict(far, 3), broken.predict(far, 1)])


@pytest.mark.parametrize("alpha", [1e-16, 1e-6, 1e3])
def test_many_points_that_nearly_coincide_fit_like_ties(alpha):
    x = np.repeat(np.linspace(0, 1, 50_000), 2)
    y = np.sin(7 * x) + np.random.default_rng(0).normal(size=len(x))
    apart = x + np.tile([-5e-13, 5e-13], 50_000)
    tied, near = (SmoothingSpline(alpha=alpha, tol=1e-12).fit(points, y) for points in (x, apart))
    # Splitting a tie truly moves the curve, by about the distance over the smoother's width.
    np.testing.assert_allclose(near.predict(x), tied.predict(x), atol=1e-8 * max(1, 1e-14 / alpha))


@KINDS
@pytest.mark.parametrize("df", [2, 2.5, 11, 59.9, 60])
def test_df_is_met(order, origin, df):
    x, y, w = wave()
    model = SmoothingSpline(order, df=df, origin=origin).fit(x, y, w)
    assert model.df_ == pytest.approx(df, abs=2e-6 if df in (2, 60) else 1e-8)


@KINDS
def test_gcv_finds_the_minimum_of_its_score(order, origin):
    x, y, w = wave(150)
    x = np.round(x, 2)

    def score(alpha):
        model = SmoothingSpline(order, alpha, origin=origin).fit(x, y, w)
        return 150 * np.sum(w * (y - model.predict(x)) ** 2) / (150 - model.df_) ** 2

    best = SmoothingSpline(order, origin=origin).fit(x, y, w)
    assert best.gcv_ == pytest.approx(score(best.alpha_), rel=1e-10)
    rivals = [*np.logspace(-10, 4, 30), best.alpha_ * 0.99, best.alpha_ * 1.01]
    assert best.gcv_ < min(map(score, rivals))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("per_x", "per_y"), [(1e-30, 1e40), (86_400e9, 1e-30), (-3.7, -0.01)])
def test_gcv_ignores_units(order, per_x, per_y):
    x, y, w = wave(300)
    plain = SmoothingSpline(order).fit(x, y, w)
    model = SmoothingSpline(order).fit(per_x * (x + 100), per_y * (y + 1000), 1e7 * w)
    found = model.predict(per_x * (x + 100)) / per_y - 1000
    np.testing.assert_allclose(found, plain.predict(x), atol=1e-8)


@pytest.mark.slow
def test_gcv_on_the_motorcycle_data(data_dir):
    table = pd.read_csv(data_dir / "tables" / "mcycle.csv")
    assert 12 < SmoothingSpline().fit(table[["times"]], table["accel"]).df_ < 12.5


def test_gcv_keeps_a_line_straight_and_follows_data_without_noise():
    x = wave()[0]
    assert SmoothingSpline().fit(x, 0.3 - 7.1 * x).df_ == pytest.approx(2, abs=1e-5)
    assert SmoothingSpline().fit(x, np.zeros(60)).df_ == pytest.approx(2, abs=1e-5)
    curve = SmoothingSpline().fit(x, np.sin(20 * x))
    np.testing.assert_allclose(curve.predict(x), np.sin(20 * x), atol=1e-3)


def test_gcv_is_not_lured_into_interpolation_by_one_lucky_pair():
    x, y, _ = wave()
    assert SmoothingSpline().fit(np.append(x, x[0] + 1e-9), np.append(y, y[0])).df_ < 15


@pytest.mark.parametrize(("order", "derivative"), [(1, 0), (2, 0), (2, 1)])
@pytest.mark.parametrize("origin", [None, 0.0])
def test_bands_are_the_gaussian_process_posterior(order, derivative, origin):
    x, y, w = wave(25)
    x, at, alpha = 3 * x, np.array([0.0, 0.4, 3 * x[0], 2.2, 4.0]), 0.05
    # f is its free polynomial plus a fine sum of independent steps in f⁽ᵐ⁻¹⁾.
    edges = np.union1d(np.linspace(0, 4, 1200), np.concatenate([x, at]))
    t, free = (edges[1:] + edges[:-1]) / 2, order * (origin is None)

    def features(points, k):
        ramps = np.maximum(points[:, None] - t, 0)
        polynomials = [0 * points + 1, points] if k == 0 else [0 * points, 0 * points + 1]
        return np.column_stack([*polynomials[:free], ramps if order - k == 2 else ramps > 0])

    A, B = features(x, 0), features(at, derivative)
    precision = A.T * w @ A + np.diag([*[0] * free, *alpha / np.diff(edges)])
    model = SmoothingSpline(order, alpha, origin=origin).fit(x, y, w)
    variance = np.sum(w * (y - model.predict(x)) ** 2) / (25 - model.df_)
    wanted = np.sqrt(variance * np.sum(B.T * np.linalg.solve(precision, B.T), axis=0))
    values, errors = model.predict(at, derivative, return_std=True)
    np.testing.assert_allclose(errors, wanted, rtol=1e-4)
    np.testing.assert_array_equal(values, model.predict(at, derivative))


DAYS = pd.Timestamp("2021-03-01") + pd.to_timedelta(np.arange(60) ** 2 % 97, "D")
DATES = {
    "index": DAYS,
    "frame": pd.DataFrame({"when": DAYS}),
    "nanoseconds": DAYS.to_numpy("M8[ns]"),
    "days": DAYS.to_numpy().astype("M8[D]"),
    "zoned": pd.Series(DAYS.tz_localize("UTC").tz_convert("Europe/Paris")),
    "objects": list(DAYS.date),
    "text": list(DAYS.strftime("%Y-%m-%d")),
}


@pytest.mark.parametrize("kind", DATES)
def test_dates_count_in_days(kind, tmp_path):
    days, y = np.arange(60) ** 2 % 97, wave()[1]
    wanted = SmoothingSpline(alpha=50, origin=-1).fit(days, y).predict(days, 1)
    model = SmoothingSpline(alpha=50, origin="2021-02-28").fit(DATES[kind], y)
    dualfit.save(model, tmp_path / "model")
    loaded = dualfit.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(DATES[kind], 1), wanted)
    assert dualfit.verify(loaded, DATES[kind], y) == model.certificate_
    with pytest.raises(ValueError, match="x must be given in dates"):
        model.predict(days)


def test_durations_count_in_days():
    days, y = np.arange(60) ** 2 % 97, wave()[1]
    wanted = SmoothingSpline(alpha=50).fit(days, y).derivatives_
    for durations in (DAYS - DAYS[0], list((DAYS - DAYS[0]).to_pytimedelta())):
        np.testing.assert_array_equal(SmoothingSpline(2, 50).fit(durations, y).derivatives_, wanted)


@KINDS
def test_verify_notices_any_change(order, origin):
    x, y, w = wave()
    model = SmoothingSpline(order, 0.01, origin=origin).fit(x, y, w)
    optimum = model.certificate_.primal
    for row in range(order + 1):
        for knot in (0, 30, -2):
            changed = pickle.loads(pickle.dumps(model))
            changed.derivatives_[row, knot] += 100.0**row
            certificate = dualfit.verify(changed, x, y, w)
            assert certificate.status == "unverified"
            assert certificate.dual <= optimum * (1 + 1e-12) < certificate.primal
    assert dualfit.verify(model, x, y[::-1], w).status == "unverified"
    assert dualfit.verify(model, x, y).status == "unverified"
    assert dualfit.verify(model.set_params(alpha=0.02), x, y, w).status == "unverified"
    with pytest.raises(ValueError, match="fitted to other data"):
        dualfit.verify(model, x + 1, y, w)


@KINDS
def test_a_table_whose_pieces_do_not_meet_proves_nothing(order, origin):
    """With `f = y`, no roughness and `u = 0`, both terms of the gap formula vanish."""
    x, y, w = wave()
    problem = SplineProblem.from_rows(x, y, w, order, 0.01, origin)
    table = np.zeros((order + 1, len(problem.knots)))
    table[0, problem.sites] = problem.y
    bounds = problem.bounds(SplineCurve(problem.knots, table), 0 * table[0])
    assert bounds.relative_gap == pytest.approx(1)


@KINDS
def test_the_problem_object_has_weak_and_strong_duality(order, origin):
    x, y, w = wave()
    x = np.round(x * 20)
    model = SmoothingSpline(order, 0.3, origin=origin).fit(x, y, w)
    problem = SplineProblem.from_rows(x, y, w, order, 0.3, origin)
    optimum = problem.primal(SplineCurve(model.knots_, model.derivatives_))
    assert problem.dual(model.dual_point_) == pytest.approx(optimum, rel=1e-12)
    for nudge in np.random.default_rng(0).normal(size=(20, len(model.knots_))):
        assert problem.dual(problem.feasible(model.dual_point_ + 1e-3 * nudge)) < optimum


def test_a_steep_trend_and_an_offset_cost_no_more_than_their_rounding():
    x, y, _ = wave(2000)
    trend = 1e9 * (1 + x)
    model = SmoothingSpline(alpha=0.01, tol=1e-9).fit(x, y + trend)
    wanted = SmoothingSpline(alpha=0.01).fit(x, y).predict(x)
    np.testing.assert_allclose(model.predict(x) - trend, wanted, atol=2e-6)


def test_overflow_is_not_called_optimal():
    x, y, _ = wave()
    with pytest.warns(ConvergenceWarning, match="stalled"):
        SmoothingSpline(alpha=0.01).fit(x, 1e200 * y)


@pytest.mark.parametrize(
    ("params", "x", "y", "wanted"),
    [
        ({"order": 1}, [3], [2], 2),
        ({"order": 1, "df": 1}, [3, 3], [1, 3], 2),
        ({}, [0, 1], [1, 3], 11),
        ({"origin": 3}, [3, 3], [1, 3], 0),
    ],
)
def test_the_fewest_knots(params, x, y, wanted):
    assert SmoothingSpline(**params).fit(x, y).predict([5]) == pytest.approx([wanted])


@pytest.mark.parametrize(
    ("params", "x", "message"),
    [
        ({"order": 3}, [0, 1, 2], "order must be 1"),
        ({"alpha": -1}, [0, 1, 2], "alpha must be"),
        ({"alpha": 1, "df": 2}, [0, 1, 2], "not both"),
        ({"df": 3}, [0, 1, 1], "df must be .* at least 2 and at most 2"),
        ({"origin": 1}, [2, 0.5, 3], r"x\[1\] is 0.5, which is below origin=1"),
        ({"origin": "2020-01-01"}, [0, 1, 2], "origin must be given in numbers"),
        ({}, [0, np.nan, 2], r"x\[1\] is NaN"),
        ({}, pd.to_datetime(["2020-01-01", "2020-01-02", None]), r"x\[2\] is NaT"),
        ({}, pd.to_datetime(["2020-01-01", "2020-01-02", None], utc=True), r"x\[2\] is NaT"),
        ({}, ["a", "b", "c"], "x must hold numbers or dates"),
        ({}, [1j, 2, 3], "x must hold numbers or dates"),
        ({}, np.eye(3), "flat or one column"),
        ({}, [], "not empty"),
        ({}, [0, 1], "x has 2 values, but y has 3"),
        ({}, [1, 1, 1], "at least 2 distinct"),
        ({}, [0, 1e200, 2e200], "Rescale x"),
    ],
)
def test_bad_input_is_named(params, x, message):
    model = SmoothingSpline(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(x, [1.0, 0.0, 2.0])
    with pytest.raises(NotFittedError):
        model.predict([1])


def test_bands_are_refused_where_they_do_not_exist():
    x, y, _ = wave()
    with pytest.raises(ValueError, match="derivative below order=2"):
        SmoothingSpline().fit(x, y).predict(x, 2, return_std=True)
    with pytest.raises(ValueError, match="interpolates"):
        SmoothingSpline(alpha=0).fit(x, y).predict(x, return_std=True)


def test_it_works_in_scikit_learns_tools():
    x, y, _ = wave(200)
    pipeline = make_pipeline(StandardScaler(), SmoothingSpline())
    search = GridSearchCV(pipeline, {"smoothingspline__df": [2, 8, 100]}).fit(x[:, None], y)
    assert search.best_params_ == {"smoothingspline__df": 8}
    assert dualfit.verify(search.best_estimator_, x[:, None], y).status == "optimal"
