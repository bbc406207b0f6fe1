"""What holds for all five kernel SVMs."""

import copy

import numpy as np
import pytest
from judge import assert_brackets
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from svm_oracle import KERNELS, generated, optimum

import dualfit
from dualfit import SVC, SVR, NuSVC, NuSVR, OneClassSVM, verify

MODELS = [SVC(C=3), NuSVC(nu=0.6), SVR(C=2), NuSVR(nu=0.4, C=2), OneClassSVM(nu=0.3)]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def data_for(model, seed=0, **shape):
    X, labels, targets, weights = generated(seed, **shape)
    if isinstance(model, OneClassSVM):
        X = X + 1  # Around the origin, the best linear function is 0.
    return X, labels if is_classifier(model) else targets, weights


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("seed", range(2))
def test_certificates_bracket_the_optimum_even_when_cut_short(model, kernel, seed):
    X, y, weights = data_for(model, seed)
    model.set_params(kernel=kernel, **KERNELS[kernel])
    best = optimum(model, X, y, weights)
    for max_iter in (0, 1, 7, 40, -1):
        own = model.set_params(max_iter=max_iter).fit(X, y, weights).certificate_
        fresh = verify(model, X, y, weights)
        assert_brackets(own, best)
        assert_brackets(fresh, best)
        assert fresh.primal == pytest.approx(own.primal, rel=1e-8)
        assert (fresh.status == "optimal") == (own.status == "optimal")
    assert own.status == "optimal"


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_matrix])
def test_agrees_with_scikit_learn(model, kernel, stored):
    X, y, _ = data_for(model)
    X, y = stored(X[:-8]), y[:-8]
    model.set_params(kernel=kernel, coef0=1.0, tol=1e-9).fit(X, y)
    theirs = getattr(svm, type(model).__name__)()
    shared = theirs.get_params().keys() - {"cache_size", "probability"}
    theirs.set_params(**{name: getattr(model, name) for name in shared}).fit(X, y)
    assert_allclose(values(model, X), values(theirs, X), atol=2e-4)
    assert_array_equal(model.support_, theirs.support_)
    for name in ("dual_coef_", "support_vectors_", "intercept_", "n_support_", "n_iter_"):
        assert np.shape(getattr(model, name)) == np.shape(getattr(theirs, name)), name
        assert sparse.issparse(getattr(model, name)) == sparse.issparse(getattr(theirs, name))
    assert hasattr(model, "coef_") == (kernel == "linear")
    assert verify(theirs, X, y).status == "optimal"


def test_precomputed_callable_and_object_kernels_give_one_model(model):
    X, y, weights = data_for(model)
    K = rbf_kernel(X, gamma=0.4)
    expected = values(model.set_params(gamma=0.4, tol=1e-7).fit(X, y, weights), X)
    for kernel, rows in [
        ("precomputed", K),
        (lambda A, B: rbf_kernel(A, B, gamma=0.4), X),
        (dualfit.kernels.RBF(0.4), X),
    ]:
        model.set_params(kernel=kernel).fit(rows, y, weights)
        assert_allclose(values(model, rows), expected, atol=1e-5)
        assert verify(model, rows, y, weights).status == "optimal"


@pytest.mark.parametrize("kernel", ["sigmoid", "precomputed"])
def test_no_bound_is_claimed_without_convexity(model, kernel):
    X, y, _ = data_for(model)
    rows = np.tanh(X @ X.T - 1) if kernel == "precomputed" else X
    with pytest.warns(ConvergenceWarning, match="nonconvex"):
        model.set_params(kernel=kernel, gamma=0.1).fit(rows, y)
    assert model.certificate_.status == verify(model, rows, y).status == "nonconvex"


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_verify_notices_any_change(model, kernel):
    X, y, weights = data_for(model)
    model.set_params(kernel=kernel).fit(X, y, weights)
    names = ["dual_coef_", "intercept_", "support_vectors_"] + ["coef_"] * (kernel == "linear")
    for name in names:
        for change in (0.3, np.nan):
            altered = copy.deepcopy(model)
            getattr(altered, name).flat[0] += change
            assert not accepted(altered, X, y, weights), name
    assert accepted(model, X, y, weights)
    assert not accepted(model, X, y, None)
    assert not accepted(model, X[::-1], y[::-1], weights[::-1])
    assert not accepted(model, X[1:], y[1:], weights[1:])


def accepted(model, *data):
    try:
        return verify(model, *data).status == "optimal"
    except ValueError:
        return False


def test_a_warm_start_saves_most_of_the_steps(model):
    X, y, weights = data_for(model, rows=300)
    cold = np.sum(model.fit(X, y, weights).n_iter_)
    assert np.sum(model.set_params(warm_start=True).fit(X, y, weights).n_iter_) < cold / 4


@pytest.mark.slow
@pytest.mark.parametrize("cache_size", [None, 1])
@pytest.mark.parametrize("columns", [4, 200])
def test_larger_problems_do_not_depend_on_the_thread_count(model, cache_size, columns):
    X, y, weights = data_for(model, rows=3000 if columns == 4 else 1500, columns=columns)
    model.set_params(cache_size=cache_size)
    one, three = (clone(model).set_params(n_jobs=n).fit(X, y, weights) for n in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    assert one.certificate_ == three.certificate_
    assert verify(one, X, y, weights).status == one.certificate_.status == "optimal"


def test_a_time_limit_gives_a_model_with_its_true_gap(model):
    X, y, weights = data_for(model, rows=2000)
    with pytest.warns(ConvergenceWarning, match="Raise time_limit"):
        own = model.set_params(time_limit=0).fit(X, y, weights).certificate_
    assert own.status == "time_limit"
    assert verify(model, X, y, weights).relative_gap == pytest.approx(own.relative_gap, rel=1e-6)
    assert np.isfinite(values(model, X)).all()


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (0, np.nan, r"X\[5, 0\] is NaN"),
        (0, np.inf, r"X\[5, 0\] is inf"),
        (2, -1, r"sample_weight\[5\] is -1"),
    ],
)
def test_bad_values_are_named_with_their_place(model, place, value, message):
    data = data_for(model)
    data[place][5] = value
    with pytest.raises(ValueError, match=message):
        model.fit(*data)


@pytest.mark.parametrize(
    "bad",
    [{"kernel": "gauss"}, {"gamma": -1}, {"tol": "x"}, {"cache_size": 0}, {"degree": 1.5}],
    ids=str,
)
def test_bad_parameters_are_named(model, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        model.set_params(**bad).fit(*data_for(model))


@pytest.mark.parametrize("regressor", [SVR(), SVR(epsilon=0), NuSVR()], ids=repr)
def test_constant_targets_are_an_exact_fit(regressor):
    X = generated(0)[0]
    y = np.full(len(X), 0.1)
    assert verify(regressor.fit(X, y), X, y).status == regressor.certificate_.status == "optimal"
    assert_allclose(regressor.predict(X), y)


@pytest.mark.parametrize("regressor", [SVR(), NuSVR()], ids=repr)
def test_an_offset_in_the_targets_only_moves_the_intercept(regressor):
    X, _, y, _ = generated(0, rows=1500)
    moved = clone(regressor).fit(X, y + 1e7)
    assert verify(moved, X, y + 1e7).status == moved.certificate_.status == "optimal"
    assert moved.certificate_.dual == pytest.approx(regressor.fit(X, y).certificate_.dual, rel=1e-4)


def test_a_polynomial_kernel_on_uncentred_rows_ends(model):
    X, y, weights = data_for(model, rows=400)
    model.set_params(kernel="poly", degree=2, gamma=1, coef0=1).fit(X * 5 + 20, y, weights)
    assert verify(model, X * 5 + 20, y, weights).status == "optimal"


def test_the_function_is_the_model_without_its_intercept(model):
    X, y, _ = data_for(model)
    f = model.fit(X, y).function_
    assert_allclose(f(X) + model.intercept_, values(model, X), atol=1e-10)
    K = rbf_kernel(model.support_vectors_, gamma=model.kernel_.gamma)
    assert f.norm() ** 2 == pytest.approx((model.dual_coef_ @ K @ model.dual_coef_.T).item())


def test_a_model_without_one_formula_has_no_function():
    X, y, _, _ = generated(0)
    assert not hasattr(SVC(), "function_")
    assert not hasattr(SVC().fit(X, np.arange(len(X)) % 3), "function_")
    assert not hasattr(SVC(kernel="precomputed").fit(X @ X.T, y), "function_")
