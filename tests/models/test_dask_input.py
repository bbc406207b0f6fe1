"""Linear models on Dask collections give the certified model of the same rows in memory."""

import os
import pickle
import signal
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import dualfit
from dualfit import (
    ElasticNet,
    Lasso,
    LinearRegression,
    LinearSVC,
    LinearSVR,
    NotSeparableError,
    QuantileRegressor,
    Ridge,
    verify,
)
from dualfit.linalg.weighted_quantile import weighted_quantile
from dualfit.operators.dask import ShardedArray, beside, places
from dualfit.operators.dask.collections import shard_rows

pytestmark = pytest.mark.slow

# Uneven, with empty ones. The chunk of 40 holds one class, and that of 7 has no weight.
CHUNKS = (0, 40, 1, 7, 0, 252, 100, 0)
MAIN = [
    LinearRegression(),
    Ridge(3.0),
    Lasso(0.05),
    ElasticNet(0.05),
    QuantileRegressor(quantile=0.3, alpha=0.01),
    LinearSVC(),
    LinearSVR(epsilon=0.2),
]
VARIANTS = [
    LinearRegression(positive=True),
    LinearRegression(solver="qr", fit_intercept=False),
    Ridge(solver="lsmr"),
    Ridge(positive=True),
    Lasso(0.05, penalty_factor=[0, 1, 1, np.inf, 2, 1], positive=True),
    Lasso(0.05, feature_groups=[0, 1, 0, 2, 1, 1]),
    Lasso(0.0),
    Lasso(1e3),
    QuantileRegressor(alpha=0),
    LinearSVC(loss="hinge", dual=True, class_weight="balanced"),
    LinearSVC(penalty="l1", C=0.1),
    LinearSVC(fit_intercept=False, class_weight={"no": 3}),
    LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.1),
]


def rows_for(model, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 6)) * [1, 10, 0.1, 1, 1, 0] + [0, 0, 0, 1e4, 0, 0.3]
    y = (X - X.mean(axis=0)) @ [1, -0.2, 5, 0.5, 0, 0] + rng.normal(size=400)
    weights = rng.integers(0, 4, 400) / 2
    weights[41:48] = 0
    if is_classifier(model):
        y = np.where(y > 0, "yes", "no")
        y[:40] = "no"
    return X, y, weights


def split(*arrays, chunks=CHUNKS):
    return [da.from_array(a, (chunks, *a.shape[1:]), asarray=False) for a in arrays]


def assert_same_fit(sharded, X, y, weights=None):
    """Each model's bound holds the other's value, and plain `verify` accepts the sharded one."""
    whole = clone(sharded).fit(X, y, sample_weight=weights)
    ours, theirs = sharded.certificate_, whole.certificate_
    assert ours.status == theirs.status == "optimal"
    assert ours.primal == pytest.approx(theirs.primal, rel=sharded.tol)
    assert max(ours.dual, theirs.dual) <= min(ours.primal, theirs.primal) * (1 + 1e-9)
    fresh = verify(sharded, X, y, weights)
    assert fresh.status == "optimal"
    assert fresh.primal == pytest.approx(ours.primal, rel=1e-9)
    assert np.shape(sharded.coef_) == np.shape(whole.coef_)
    assert np.shape(sharded.intercept_) == np.shape(whole.intercept_)
    return whole


@pytest.mark.parametrize("model", MAIN + VARIANTS, ids=str)
def test_without_a_cluster(model):
    X, y, weights = rows_for(model)
    model = clone(model).fit(*split(X, y, weights))
    whole = assert_same_fit(model, X, y, weights)
    np.testing.assert_allclose(model.coef_, whole.coef_, rtol=1e-4, atol=1e-5)
    for name in ("dual_point_", "multipliers_", "slack_"):
        if hasattr(whole, name):
            assert isinstance(getattr(model, name), da.Array)
            np.testing.assert_allclose(getattr(model, name), getattr(whole, name), atol=1e-4)
    assert verify(model, *split(X, y, weights)).status == "optimal"
    assert verify(whole, *split(X, y, weights)).status == "optimal"
    model.coef_ = model.coef_ + 0.05
    assert verify(model, *split(X, y, weights)).status == "unverified"


@pytest.mark.parametrize("model", MAIN, ids=str)
def test_on_a_cluster(client, model, monkeypatch):
    # Small data would otherwise be solved to the last digit, which takes many more rounds.
    monkeypatch.setattr("dualfit.models.piecewise.solvers.primal_newton.SMALL", 0)
    X, y, weights = rows_for(model)
    lazy = split(X, y, weights, chunks=(40, 8, 0, 352))
    model = clone(model).fit(*lazy)
    assert_same_fit(model, X, y, weights)
    predicted = model.predict(lazy[0])
    assert isinstance(predicted, da.Array)
    if is_classifier(model):
        np.testing.assert_array_equal(predicted, model.predict(X))
    else:
        np.testing.assert_allclose(predicted, model.predict(X), atol=1e-9)


@pytest.mark.parametrize("model", [Ridge(), Lasso(0.05), LinearSVC()], ids=str)
@pytest.mark.parametrize("storage", [sparse.csr_array, sparse.csc_matrix, np.float32])
def test_storage_of_chunks(model, storage):
    X, y, _ = rows_for(model)
    X = X.astype(np.float32).astype(float) * (np.abs(X) > 0.5)
    lazy = split(X)[0].map_blocks(storage, meta=storage(X[:0]))
    assert_same_fit(clone(model).fit(lazy, y), X, y)


def test_columns_in_chunks_other_row_chunks_and_unknown_sizes():
    X, y, weights = rows_for(Ridge())
    keep = da.from_array(np.arange(400) % 3 > 0, 90)
    model = Ridge().fit(
        da.from_array(X, (90, 2))[keep], da.from_array(y, 90)[keep], weights[keep.compute()]
    )
    assert_same_fit(model, *(a[keep.compute()] for a in (X, y, weights)))
    assert_same_fit(Ridge().fit(split(X)[0], da.from_array(y, 33), 2.5), X, y, 2.5)


def test_chunks_that_depend_on_each_other():
    X, y, _ = rows_for(Ridge())
    lazy = da.from_array(X, (20, 6))
    assert_same_fit(Ridge().fit(lazy - lazy.mean(axis=0), y), X - X.mean(axis=0), y)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge([1.0, 9.0]), Lasso(0.1)], ids=str)
def test_several_targets(model):
    X, y, _ = rows_for(model)
    Y = np.column_stack([y, X[:, 0] ** 2])
    model = clone(model).fit(*split(X, Y))
    assert_same_fit(model, X, Y)
    np.testing.assert_allclose(model.predict(split(X)[0]), model.predict(X), atol=1e-9)


def test_dependent_columns_and_further_rows():
    X, y, _ = rows_for(Ridge())
    X[:, 4] = X[:, 0] - X[:, 1]
    model = LinearRegression().fit(*split(X, y))
    whole = assert_same_fit(model, X, y)
    assert model.aliased_.tolist() == whole.aliased_.tolist() == [4, 5]
    more = (X[:50], y[:50] + 1)
    np.testing.assert_allclose(
        model.partial_fit(*more).coef_, whole.partial_fit(*more).coef_, atol=1e-9
    )


def test_more_columns_than_rows():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(30, 200)), rng.normal(size=30)
    for model in (Ridge(), Lasso(0.01), LinearSVR()):
        assert_same_fit(model.fit(*split(X, y, chunks=(11, 19))), X, y)


def test_data_frames_with_three_classes():
    X, y, weights = rows_for(Ridge())
    frame = pd.DataFrame(X, columns=list("abcdef"))
    labels = pd.Series(pd.cut(y, [-99, -1, 1, 99], labels=["low", "mid", "top"]).astype(str))
    lazy, *others = (dd.from_pandas(a, npartitions=3) for a in (frame, labels, pd.Series(weights)))
    model = LinearSVC().fit(lazy, *others)
    whole = assert_same_fit(model, frame, labels, weights)
    assert model.feature_names_in_.tolist() == list("abcdef")
    assert model.multipliers_.shape == (3, 400)
    np.testing.assert_array_equal(model.predict(lazy).compute(), whole.predict(frame))
    scores = model.decision_function(lazy).compute()
    np.testing.assert_allclose(scores, whole.decision_function(frame), atol=1e-5)
    assert model.score(lazy, others[0]) == whole.score(frame, labels)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[list("bacdef")])


def frame_and_columns():
    X, y, weights = rows_for(Ridge())
    columns = list("abcdef")
    return pd.DataFrame(X, columns=columns).assign(y=y, w=weights, key=np.arange(400) % 7), columns


@pytest.mark.parametrize("place", ["here", "client"])
def test_a_shuffle_keeps_each_row_with_its_target(request, place):
    if place == "client":
        request.getfixturevalue("client")
    frame, columns = frame_and_columns()
    lazy = dd.from_pandas(frame, npartitions=8).set_index("key")
    data = (lazy[columns], lazy.y, lazy.w)
    model = Ridge().fit(*data)
    whole = assert_same_fit(model, frame[columns], frame.y, frame.w)
    assert verify(whole, *data).status == "optimal"
    assert model.score(*data) == pytest.approx(whole.score(frame[columns], frame.y, frame.w))
    if place == "here":
        for other in (LinearSVC(), dualfit.RidgeCV()):
            ours, theirs = (clone(other).fit(rows[columns], rows.y > 0) for rows in (lazy, frame))
            assert ours.certificate_.primal == pytest.approx(theirs.certificate_.primal, rel=1e-4)


def test_arrays_from_separate_runs_of_a_shuffle_warn():
    frame, columns = frame_and_columns()
    lazy = dd.from_pandas(frame, npartitions=8).set_index("key")
    with pytest.warns(UserWarning, match="their rows may not match"):
        Ridge().fit(lazy[columns].values, lazy.y.values)
    both = lazy[[*columns, "y"]].values
    with warnings.catch_warnings(action="error"):
        model = Ridge().fit(both[:, :-1], both[:, -1])
    assert_same_fit(model, frame[columns].to_numpy(), frame.y)


def test_a_source_that_changes_with_each_reading_is_refused():
    frame, columns = frame_and_columns()
    lazy = dd.from_pandas(frame, npartitions=2).map_partitions(lambda part: part.sample(frac=1))
    with pytest.raises(ValueError, match="other rows each time"):
        Ridge().fit(lazy[columns], lazy.y)
    lazy = lazy.persist()
    assert_same_fit(Ridge().fit(lazy[columns], lazy.y), frame[columns], frame.y)


def test_prediction_computes_nothing():
    X, y, _ = rows_for(Ridge())
    broken = da.from_delayed(dask.delayed(int)("x"), X.shape, float)
    assert Ridge().fit(X, y).predict(broken).shape == (400,)


def test_hard_margin_and_its_witness():
    X, y, _ = rows_for(LinearSVC())
    apart = np.where(X[:, 0] + X[:, 4] > 0, 1, -1)
    assert_same_fit(LinearSVC(C=np.inf, loss="hinge").fit(*split(X, apart)), X, apart)
    with pytest.raises(NotSeparableError) as caught:
        LinearSVC(C=np.inf, loss="hinge").fit(*split(X, y))
    witness = np.asarray(caught.value.witness)
    means = [witness[y == name] @ X[y == name] for name in ("no", "yes")]
    np.testing.assert_allclose(*means, atol=1e-6)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LinearSVR()], ids=str)
def test_limits_and_warm_start(model):
    X, y, weights = rows_for(model)
    lazy, cold = split(X, y, weights), clone(model).fit(*split(X, y, weights))
    with pytest.warns(ConvergenceWarning):
        model = clone(model).set_params(max_iter=2, warm_start=True).fit(*lazy)
    assert model.certificate_.status == "max_iter"
    assert_same_fit(model.set_params(max_iter=None).fit(*lazy), X, y, weights)
    assert model.fit(*lazy).n_iter_ < cold.n_iter_ / 2


def test_files_and_pickles_hold_the_rows_values(client, tmp_path):
    X, y, _ = rows_for(LinearSVC())
    model = LinearSVC().fit(*split(X, y, chunks=(150, 250)))
    dualfit.save(model, tmp_path / "model")
    for copy in (dualfit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert isinstance(copy.multipliers_, np.ndarray)
        assert verify(copy, X, y).status == "optimal"


@pytest.mark.parametrize(
    ("model", "which", "value", "message"),
    [
        (Ridge(), 0, np.nan, r"X\[300, 0\] is NaN"),
        (Ridge(), 1, np.inf, r"y\[300\] is inf"),
        (Ridge(), 2, -1, r"sample_weight\[300\] is -1"),
        (LinearSVC(), 1, np.nan, r"y\[300\] is nan"),
        (LinearSVC(), 1, 0.5, "Unknown label type"),
    ],
)
def test_bad_values_are_named_by_their_row_in_the_whole(model, which, value, message):
    X, y, weights = rows_for(Ridge())
    data = [X, np.sign(y), weights]
    data[which][300] = value
    with pytest.raises(ValueError, match=message):
        model.fit(*split(*data))


def test_a_column_of_text_is_named_and_a_missing_label_placed():
    frame, columns = frame_and_columns()
    labels = pd.Series(["no", "yes"] * 200, dtype="string").mask(frame.index == 300)
    lazy = dd.from_pandas(frame.assign(town="Ames", label=labels), npartitions=3)
    with pytest.raises(ValueError, match=r"columns \['town'\] do not"):
        Ridge().fit(lazy[[*columns, "town"]], lazy.y)
    with pytest.raises(ValueError, match=r"y\[300\] is <NA>"):
        LinearSVC().fit(lazy[columns], lazy.label)


def test_bad_shapes():
    X, y = split(*rows_for(Ridge())[:2])
    for model, data, message in [
        (Ridge(), (X, y[1:]), r"y has shape \(399,\), but X has 400 rows"),
        (Ridge(), (X, None), "requires y"),
        (Ridge(), (y, y), "two dimensions"),
        (Ridge(), (X[:0], y[:0]), "no rows"),
        (Ridge(), (X, y, 0 * y), "at least one non-zero"),
        (Ridge(), (da.zeros((9, 4001)), np.zeros(9)), "4,001 columns"),
        (LinearSVR(), (X, X), "one target"),
        (LinearSVC(), (X, 0 * y), "at least 2 classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*data)


@pytest.mark.parametrize("seed", range(20))
def test_best_intercept_from_histograms_is_that_from_sorting(seed):
    rng = np.random.default_rng(seed)
    r = rng.normal(size=400).round(seed % 4 * 5) * 10.0 ** rng.integers(-9, 9)
    above = np.arange(400) % 2 if seed % 3 else rng.exponential(size=400)
    arrays, epsilon = (r, -1.0 * (above != 1), 1.0 * above), seed % 2 * 0.3
    rows = shard_rows(split(r)[0], np.asarray, r[:0], lambda *_: None)
    found = weighted_quantile(*(beside(rows, a, "") for a in arrays), epsilon)
    assert found == weighted_quantile(*arrays, epsilon)


def test_rows_cannot_be_gathered_by_accident():
    rows = shard_rows(da.ones(9, chunks=3), np.asarray, np.empty(0), lambda *_: None)
    assert isinstance(rows, ShardedArray)
    for use in (np.asarray, np.sort, list, bool, lambda a: np.add(a, 1, out=a), lambda a: a[3]):
        with pytest.raises(TypeError):
            use(rows)


def test_a_long_chain_of_formulas():
    rows = shard_rows(da.ones(40, chunks=1), np.asarray, np.empty(0), lambda *_: None)
    for _ in range(3000):
        rows = rows + 1
    assert rows.sum() == 40 * 3001


def generated(rows):
    """Made on the workers, so that the client never has them."""
    X = da.random.default_rng(0).standard_normal((rows, 5), chunks=(rows // 4, 5))
    return X, da.sign(X[:, 0] + X[:, 1] * X[:, 2])


def test_only_small_results_reach_the_client(client, monkeypatch):
    sizes, gather = [], places.OnCluster.gather

    def measured(self, futures):
        results = gather(self, futures)
        sizes.extend(len(pickle.dumps(result)) for result in results)
        return results

    monkeypatch.setattr(places.OnCluster, "gather", measured)
    monkeypatch.setattr(places.OnCluster, "memory", lambda _: 0)  # Read the chunks in every pass.
    for model in (Ridge(), Lasso(0.01), LinearSVC()):
        assert model.fit(*generated(200_000)).certificate_.status == "optimal"
    assert max(sizes) < 2000


def test_a_worker_killed_in_the_middle_changes_nothing(client, monkeypatch):
    X, y = generated(8000)
    undisturbed = LinearSVC().fit(X, y)
    rounds, gather = [], places.OnCluster.gather

    def killing(self, futures):
        rounds.append(None)
        if len(rounds) == 40:
            holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
        return gather(self, futures)

    monkeypatch.setattr(places.OnCluster, "gather", killing)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        model = LinearSVC().fit(X, y)
    assert len(rounds) > 60
    assert model.certificate_ == undisturbed.certificate_
    np.testing.assert_array_equal(model.coef_, undisturbed.coef_)
    np.testing.assert_array_equal(model.multipliers_, undisturbed.multipliers_)
