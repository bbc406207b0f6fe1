"""`GaussianProcessRegressor` against scikit-learn's, differences, and simulation."""

import copy
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import gaussian_process
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import kernels as k
from sklearn.model_selection import GridSearchCV

import dualfit
from dualfit import GaussianProcessRegressor, KernelRidge, verify
from dualfit.core.stopping import StoppingRule
from dualfit.models.gaussian_process import likelihood

Theirs = gaussian_process.GaussianProcessRegressor
SCALES = [0.8, 2.0, 1.3]
KERNELS = [
    2.0 * k.RBF(1.5),
    k.RBF(SCALES) + k.WhiteKernel(0.1),
    k.RBF([0.01, 2, 3]) + k.ConstantKernel(2.0, "fixed"),
    *(k.Matern(scale, nu=nu) * 0.7 for scale in (1.2, SCALES) for nu in (0.5, 1.5, 2.5)),
    k.RationalQuadratic(1.4, 0.6) + k.RationalQuadratic(2.0, 3.0, alpha_bounds="fixed"),
    k.DotProduct(0.5) ** 2 + k.WhiteKernel(0.3, "fixed"),
    (k.RBF() + k.WhiteKernel(0.2)) * (k.DotProduct() + k.WhiteKernel(0.1)),
    (k.RBF() + k.WhiteKernel(0.2)) ** 2,
    k.WhiteKernel(),
    k.ExpSineSquared(0.9, 2.5) * k.RBF(4.0),
]
# scikit-learn's gradients of these are rough differences.
APPROXIMATED = [k.Matern(SCALES, nu=0.8), k.Matern(1.1, nu=1.0), k.Matern(SCALES, nu=3.2)]


def data(rows=60, columns=3, targets=(), seed=0):
    rng = np.random.default_rng(seed)
    X, new = rng.normal(size=(rows, columns)), rng.normal(size=(12, columns))
    y = 3 + 2 * np.sin(X @ rng.normal(size=(columns, *targets)))
    return X, y + rng.normal(0, 0.3, y.shape), np.r_[new, X[:2]]


def assert_agree(ours, theirs, new):
    for options in ({"return_std": True}, {"return_cov": True}):
        for pair in zip(ours.predict(new, **options), theirs.predict(new, **options), strict=True):
            assert pair[0].shape == pair[1].shape
            assert_allclose(*pair, rtol=0, atol=1e-7)


@pytest.mark.parametrize("kernel", [*KERNELS, *APPROXIMATED], ids=repr)
def test_means_errors_and_likelihoods_are_scikit_learns(kernel):
    number = (KERNELS + APPROXIMATED).index(kernel)
    columns = 1 if "Sine" in repr(kernel) else 3
    X, y, new = data(40 if kernel in APPROXIMATED else 210, columns, [(), (1,), (2,)][number % 3])
    X[5:8] = X[4]
    alpha = np.resize([0.05, 0.2], len(y)) if number % 4 == 1 else 0.1
    params = {"alpha": alpha, "optimizer": None, "normalize_y": bool(number % 2)}
    ours, theirs = (kind(kernel, **params).fit(X, y) for kind in (GaussianProcessRegressor, Theirs))
    assert_agree(ours, theirs, new)
    assert verify(ours, X, y).status == verify(theirs, X, y).status == "optimal"
    for name in ("alpha_", "L_", "y_train_", "log_marginal_likelihood_value_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=0, atol=1e-7)
    theta = kernel.theta + 0.1
    value, gradient = ours.log_marginal_likelihood(theta, True)
    expected = theirs.log_marginal_likelihood(theta, True)
    assert value == pytest.approx(expected[0], abs=1e-7)
    if kernel in APPROXIMATED:
        at, steps = theirs.log_marginal_likelihood, 1e-4 * np.eye(len(theta))
        assert_allclose(gradient, [(at(theta + h) - at(theta - h)) / 2e-4 for h in steps], 1e-6)
    else:
        assert_allclose(gradient, expected[1], rtol=0, atol=1e-7)


@pytest.mark.slow
def test_the_likelihood_of_many_tiles_is_the_same_on_any_number_of_threads():
    X, y, _ = data(700)
    kernel, found = 2.0 * k.RBF(SCALES) + k.WhiteKernel(0.1), []
    for model in (*(GaussianProcessRegressor(n_jobs=n) for n in (1, 2)), Theirs()):
        model.set_params(kernel=kernel, optimizer=None).fit(X, y)
        found.append(np.hstack(model.log_marginal_likelihood(kernel.theta, True)))
    assert_array_equal(*found[:2])
    assert_allclose(found[0], found[2], rtol=0, atol=1e-7)


@pytest.mark.parametrize("kernel", [KERNELS[1], KERNELS[11], KERNELS[12]], ids=repr)
def test_a_weight_is_that_many_observations_in_the_likelihood(kernel):
    X, y, new = data(30, targets=(2,))
    w = np.arange(30) % 4
    params = {"alpha": 0.01, "optimizer": None, "normalize_y": True}
    ours = GaussianProcessRegressor(kernel, **params).fit(X, y, w)
    theirs = Theirs(kernel, **params).fit(X.repeat(w, axis=0), y.repeat(w, axis=0))
    assert_agree(ours, theirs, new)
    both = (np.hstack(each.log_marginal_likelihood(kernel.theta, True)) for each in (ours, theirs))
    assert_allclose(*both, rtol=0, atol=1e-7)


@pytest.mark.parametrize("targets", [None, 2])
def test_the_prior_and_the_samples_are_scikit_learns(targets):
    X, y, new = data(targets=(2,) if targets else ())
    params = {"kernel": KERNELS[1], "n_targets": targets, "optimizer": None}
    ours, theirs = GaussianProcessRegressor(**params), Theirs(**params)
    for _ in ("prior", "posterior"):
        assert_agree(ours, theirs, new)
        assert_allclose(ours.sample_y(new, 3, 7), theirs.sample_y(new, 3, 7), atol=1e-6)
        ours.fit(X, y), theirs.fit(X, y)


def test_restarts_reach_scikit_learns_maximum_where_one_search_does_not():
    X, y, _ = data(40, 1, seed=3)
    X = X.round(1)  # At the first length scale, rows that differ at all are unrelated.
    kernel = k.ConstantKernel(1.0, (0.1, 100)) * k.RBF(1e-3, (1e-3, 10)) + k.WhiteKernel()
    params = {"n_restarts_optimizer": 3, "random_state": 1}
    ours, theirs = (kind(kernel, **params).fit(X, y) for kind in (GaussianProcessRegressor, Theirs))
    assert_allclose(ours.kernel_.theta, theirs.kernel_.theta, atol=1e-4)
    assert ours.log_marginal_likelihood() == ours.log_marginal_likelihood(ours.kernel_.theta)
    with pytest.warns(ConvergenceWarning, match="lower bound"):
        stuck = GaussianProcessRegressor(kernel).fit(X, y)
    assert stuck.log_marginal_likelihood() < ours.log_marginal_likelihood() - 10


def test_a_search_backs_off_a_covariance_that_is_singular_in_float64(monkeypatch):
    X, y, _ = data()
    model = GaussianProcessRegressor(1.0 * k.RBF() + k.WhiteKernel(0.01))
    best, evaluate, calls = model.fit(X, y).log_marginal_likelihood(), likelihood.Likelihood.at, []

    def singular_once(*arguments):
        calls.append(evaluate(*arguments))
        return likelihood.Evaluation(-np.inf, 0.0, None) if len(calls) == 2 else calls[-1]

    monkeypatch.setattr(likelihood.Likelihood, "at", singular_once)
    assert model.fit(X, y).log_marginal_likelihood() >= best - 1e-4


def test_an_optimizer_of_the_users_decides_even_for_a_worse_point():
    def optimizer(objective, theta, bounds):
        assert objective(theta)[0] < objective(theta - 3, eval_gradient=False)
        return theta - 3, 0.0

    X, y, new = data()
    ours = GaussianProcessRegressor(k.RBF(), alpha=0.1, optimizer=optimizer).fit(X, y)
    theirs = Theirs(k.RBF(np.exp(-3)), alpha=0.1, optimizer=None).fit(X, y)
    assert_agree(ours, theirs, new)
    assert ours.log_marginal_likelihood() == pytest.approx(theirs.log_marginal_likelihood())


class Letters(k.GenericKernelMixin, k.Kernel):
    """Of the difference between two words' lengths."""

    hyperparameter_scale = k.Hyperparameter("scale", "numeric", (0.1, 100))

    def __init__(self, scale=1.0):
        self.scale = scale

    def __call__(self, X, Y=None, eval_gradient=False):
        X, Y = (None if A is None else [[len(word)] for word in A] for A in (X, Y))
        return k.RBF(self.scale)(X, Y, eval_gradient)

    def diag(self, X):
        return np.ones(len(X))

    def is_stationary(self):
        return False


def test_a_kernel_of_the_users_may_take_any_objects():
    words = ["a" * n for n in (1, 2, 2, 4, 5, 7, 8, 9)]
    y, kernel = [0.1, 1, 0.8, 0.2, -1, -0.4, 0.9, 1.1], Letters() + k.WhiteKernel(0.1)
    ours, theirs = (kind(kernel).fit(words, y) for kind in (GaussianProcessRegressor, Theirs))
    assert_allclose(ours.kernel_.theta, theirs.kernel_.theta, atol=1e-6)
    for new in (["bbb", "cccccc"], ["dddddddddd", "e", "ff"]):
        assert_agree(ours, theirs, new)
    assert verify(ours, words, y).status == "optimal"


def test_our_own_kernel_is_used_as_it_is_and_can_be_searched():
    X, y, new = data()
    ours = GaussianProcessRegressor(2.0 * dualfit.kernels.Matern(SCALES), alpha=0.1).fit(X, y)
    theirs = Theirs(2.0 * k.Matern(SCALES), alpha=0.1, optimizer=None).fit(X, y)
    assert_agree(ours, theirs, new)
    assert ours.log_marginal_likelihood() == pytest.approx(theirs.log_marginal_likelihood())
    search = GridSearchCV(ours, {"kernel__kernel__length_scale": [1e-3, 2.0]}, cv=2).fit(X, y)
    assert search.best_estimator_.kernel_.kernel.length_scale == 2.0


@pytest.mark.parametrize("name", ["matern", "rbf"])
def test_a_named_kernel_finds_the_noise_and_the_idle_column_in_any_units(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    y, units = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, 120), np.array([1e-6, 1e7, 1])
    model = GaussianProcessRegressor(name, normalize_y=True).fit(X * units + 5, 1e4 * y)
    scales = model.kernel_.k1.k2.length_scale / units
    assert scales[0] < scales[1] < scales[2] / 10
    assert np.sqrt(model.kernel_.k2.noise_level) * y.std() == pytest.approx(0.1, rel=0.2)


@pytest.mark.slow
def test_blocks_choose_the_hyperparameters_and_the_answers_stay_exact(monkeypatch):
    X, y, new = data(450, 2)
    kernel = 4.0 * k.RBF(2.0) + k.WhiteKernel(0.2)
    monkeypatch.setattr(likelihood, "_EXACT_ROWS", 400)
    monkeypatch.setattr(likelihood, "_BLOCK_ROWS", 150)
    with pytest.warns(UserWarning, match="approximate likelihood, which takes 3 blocks"):
        ours = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
    theirs = Theirs(ours.kernel_, normalize_y=True, optimizer=None).fit(X, y)
    assert_agree(ours, theirs, new)
    exact = GaussianProcessRegressor(kernel, normalize_y=True, block_size=450).fit(X, y)
    assert (ours.n_blocks_, exact.n_blocks_) == (3, 1)
    assert 0 < exact.log_marginal_likelihood() - theirs.log_marginal_likelihood() < 3


def test_the_likelihood_of_blocks_is_the_sum_over_neighbours():
    X, y, _ = data(90, 1)
    ours = GaussianProcessRegressor(k.RBF(), alpha=0.1, optimizer=None, block_size=30).fit(X, y)
    peer = Theirs(k.RBF(), alpha=0.1, optimizer=None)
    parts = [
        np.hstack(peer.fit(X[rows], y[rows]).log_marginal_likelihood([0.3], True))
        for rows in X[:, 0].argsort().reshape(3, 30)
    ]
    assert_allclose(np.hstack(ours.log_marginal_likelihood([0.3], True)), np.sum(parts, axis=0))


def test_at_the_time_limit_the_search_keeps_its_best_point(monkeypatch):
    X, y, _ = data()
    evaluate, values = likelihood.Likelihood.at, []

    def limited(self, kernel, gradient, workers, rule):
        rule = rule if len(values) < 4 else StoppingRule(0.0, deadline=0.0)
        values.append(evaluate(self, kernel, gradient, workers, rule))
        return values[-1]

    with monkeypatch.context() as patch:
        patch.setattr(likelihood.Likelihood, "at", limited)
        with pytest.warns(ConvergenceWarning, match="time_limit before the likelihood"):
            model = GaussianProcessRegressor("rbf").fit(X, y)
    best = max(each.value for each in values)
    assert model.log_marginal_likelihood() == best
    assert model.log_marginal_likelihood(model.kernel_.theta) == pytest.approx(best)
    assert verify(model, X, y).status == "optimal"


def test_an_interval_adds_every_noise_in_the_units_of_y():
    X, y, new = data()
    params = {"kernel": KERNELS[1], "alpha": np.resize([0.1, 0.3], 60), "normalize_y": True}
    ours, theirs = (
        m(**params, optimizer=None).fit(X, y) for m in (GaussianProcessRegressor, Theirs)
    )
    mean, std = theirs.predict(new, return_std=True)
    expected = stats.norm.interval(0.8, mean, np.sqrt(std**2 + 0.2 * y.var()))
    assert_allclose(ours.predict_interval(new, 0.8), expected, atol=1e-7)
    assert_allclose(ours.std_bounds(new), [std, std], atol=1e-7)


@pytest.mark.slow
def test_bands_and_intervals_cover_as_often_as_they_say():
    rng, held = np.random.default_rng(0), []
    for _ in range(40):
        X = rng.uniform(0, 6, (160, 2))
        f = np.linalg.cholesky(k.RBF(1.2)(X) + 1e-8 * np.eye(160)) @ rng.normal(size=160)
        y = f + rng.normal(0, 0.3, 160)
        process = GaussianProcessRegressor(1.0 * k.RBF() + k.WhiteKernel(0.1)).fit(X[:100], y[:100])
        ridge = KernelRidge(0.09, kernel="rbf", gamma=0.5 / 1.2**2).fit(X[:100], y[:100])
        for model, noise in ((process, process.kernel_.k2.noise_level), (ridge, 0.0)):
            mean, std = model.predict(X[100:], return_std=True)
            lower, upper = model.predict_interval(X[100:], 0.95)
            held.append(np.mean(abs(f[100:] - mean) < 1.96 * np.sqrt(std**2 - noise)))
            held.append(np.mean((lower < y[100:]) & (y[100:] < upper)))
    assert_allclose(np.reshape(held, (-1, 4)).mean(axis=0), 0.95, atol=0.03)


def test_a_file_holds_every_kernel_and_no_factor(tmp_path):
    X, y, new = data(150, 1)
    kernel = k.DotProduct() ** 2 + k.PairwiseKernel(metric="rbf") * k.Matern([1.0], nu=2.5)
    kernel += k.ExpSineSquared() * k.RationalQuadratic() + 2.0 * k.RBF() + k.WhiteKernel(1, "fixed")
    model = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True).fit(X, y)
    expected = model.predict_interval(new)
    dualfit.save(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert sum(member.file_size for member in archive.infolist()) < 8 * 150**2 / 4
    assert len(pickle.dumps(model)) < 8 * 150**2 / 4
    for again in (dualfit.load(tmp_path / "model"), copy.deepcopy(model)):
        assert again.kernel == again.kernel_ == kernel
        assert_array_equal(again.predict_interval(new), expected)
    with pytest.raises(ValueError, match="not fitted"):
        dualfit.save(GaussianProcessRegressor(), tmp_path / "model")
    model.y_std_ = np.ones(2)
    dualfit.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="y_std_ has the shape"):
        dualfit.load(tmp_path / "model")


def test_without_noise_it_interpolates_or_says_that_it_cannot():
    X, y, _ = data(15)
    model = GaussianProcessRegressor(k.Matern(), alpha=0, optimizer=None).fit(X, y)
    assert_allclose(model.predict(X, return_std=True), [y, 0 * y], atol=1e-6)
    assert model.certificate_.status == "optimal"
    with pytest.raises(np.linalg.LinAlgError, match="positive definite matrix without noise"):
        model.fit(np.r_[X, X[:1]], np.r_[y, 0])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"kernel": "poly"}, "kernel must be None, 'matern', 'rbf', or a kernel object"),
        ({"kernel": dualfit.kernels.Precomputed()}, "with a formula"),
        ({"kernel": k.RBF([1, 2])}, "length_scale has 2 values, but X has 3"),
        ({"kernel": k.RBF(-1)}, "length_scale must be a finite number above 0"),
        ({"kernel": k.WhiteKernel(-1)}, "noise_level must be"),
        ({"kernel": k.RBF() * dualfit.kernels.RBF()}, "constant_value must be"),
        ({"alpha": -1}, "alpha must be a finite number of at least 0"),
        ({"alpha": np.ones(3)}, "one for each of the 60 rows"),
        ({"optimizer": "adam"}, "optimizer must be one of"),
        ({"n_targets": 2}, "n_targets is 2, but y has 1"),
        ({"block_size": 0}, "block_size must be an integer of at least 1"),
        ({"kernel": k.RBF(1, (1, np.inf)), "n_restarts_optimizer": 1}, "needs finite bounds"),
    ],
)
def test_a_bad_parameter_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        GaussianProcessRegressor(**params).fit(*data()[:2])


@pytest.mark.parametrize("kernel", [k.RBF(0.01), k.RBF(12.0), k.Matern(0.01, nu=0.5)], ids=repr)
def test_wide_rows_keep_the_distances_of_near_neighbours(kernel):
    X, y, _ = data(30, 150)
    X[15:] = X[:15] + 1e-3 * X[15:]
    X[:2] += 1e5
    X[15:17] += 1e5
    fits = (kind(kernel, alpha=0.1, optimizer=None) for kind in (GaussianProcessRegressor, Theirs))
    ours, theirs = (fit.fit(X, y).log_marginal_likelihood(kernel.theta, True) for fit in fits)
    assert_allclose(np.append(*ours), np.append(*theirs), rtol=1e-6)
