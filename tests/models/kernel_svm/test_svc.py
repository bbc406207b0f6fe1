"""Classes, margins, the hard margin and probabilities."""

import math
import pickle

import numpy as np
import pytest
from judge import assert_brackets
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.preprocessing import MinMaxScaler
from svm_oracle import KERNELS, generated, optimum

from dualfit import SVC, NotSeparableError, NuSVC, OneClassSVM, verify
from dualfit.kernels import Polynomial

# A linear kernel that takes the path of all other kernels.
AFFINE = Polynomial(degree=1, gamma=1.0, coef0=0.0)


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    keep = np.isin(y, [1, 3, 8, 9])
    return X[keep] / 16, np.array(list("abcdefghij"))[y[keep]]


@pytest.mark.slow
def test_heart_scale_gives_the_published_figures(data_dir):
    model = SVC(gamma="auto").fit(*load_svmlight_file(data_dir / "libsvm" / "heart_scale"))
    assert model.certificate_.dual <= 100.8773 <= model.certificate_.primal + 1e-4
    assert model.certificate_.dual == pytest.approx(100.877288, abs=1e-5)
    assert model.intercept_[0] == pytest.approx(-0.4245, abs=1e-3)
    assert (len(model.support_), np.sum(model.multipliers_ == 1)) == (132, 107)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scaled", "C", "gamma", "dual", "correct"),
    [(False, 1, 0.25, 1061.529, 2677), (True, 1, 0.25, 507.307, 3845), (True, 2, 2, 595.596, 3875)],
)
def test_svmguide1_gives_the_published_figures(data_dir, scaled, C, gamma, dual, correct):
    """The second count is published as 3846. At the optimum one of those rows is wrong by 0.0002,
    which is within LIBSVM's tolerance."""
    from dualfit.io.libsvm import read_libsvm

    (X, y), (Z, z) = (read_libsvm(data_dir / "libsvm" / n) for n in ("svmguide1", "svmguide1.t.xz"))
    X, Z = X.toarray(), Z.toarray()
    if scaled:
        X, Z = map(MinMaxScaler((-1, 1)).fit(X).transform, (X, Z))
    model = SVC(C=C, gamma=gamma, tol=1e-10).fit(X, y)
    assert model.certificate_.dual == pytest.approx(dual, abs=2e-3)
    assert np.sum(model.predict(Z) == z) == correct


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_classes_have_scikit_learns_layout(digits, kind, kernel):
    X, y = digits
    ours = kind(kernel=kernel, tol=1e-9).fit(X, y)
    theirs = getattr(svm, kind.__name__)(kernel=kernel, tol=1e-9).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    for options in (
        {},
        {"break_ties": True},
        {"decision_function_shape": "ovo", "break_ties": False},
    ):
        ours.set_params(**options), theirs.set_params(**options)
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
        assert_array_equal(ours.predict(X), theirs.predict(X))
    assert len(ours.certificate_.parts) == 6
    assert verify(ours, X, y).dual == pytest.approx(ours.certificate_.dual)
    assert verify(theirs, X, y).status == "optimal"


def test_class_weights_multiply_the_rows_costs(digits):
    X, y = digits
    weighted = SVC(gamma=0.1, class_weight={"b": 3, "d": 0.2, "i": 0}).fit(X, y)
    by_row = SVC(gamma=0.1).fit(X, y, [{"b": 3, "d": 0.2, "i": 0}.get(label, 1) for label in y])
    assert weighted.classes_.tolist() == ["b", "d", "j"]
    assert_array_equal(weighted.dual_coef_, by_row.dual_coef_)
    assert verify(weighted, X, y).status == "optimal"


@pytest.mark.parametrize("kernel", KERNELS)
def test_complementary_slackness(kernel):
    X, y, _, weights = generated(3)
    model = SVC(C=2, kernel=kernel, tol=1e-10, **KERNELS[kernel]).fit(X, y, weights)
    margins, multipliers, costs = y * model.decision_function(X), model.multipliers_, 2 * weights
    assert_allclose(model.slack_, np.maximum(1 - margins, 0), atol=1e-12)
    assert np.all((multipliers >= 0) & (multipliers <= costs))
    assert_allclose(multipliers[margins > 1 + 1e-7], 0)
    assert_allclose(multipliers[margins < 1 - 1e-7], costs[margins < 1 - 1e-7])
    a = multipliers * y
    assert model.margin_ == pytest.approx(2 / math.sqrt(a @ model.kernel_(X) @ a))


def planted(gap, rows=300):
    """Two slabs `gap` apart, turned at random. A negative gap makes their hulls overlap."""
    rng = np.random.default_rng(0)
    X, y = rng.uniform(-1, 1, (rows, 3)), np.resize([1, -1], rows)
    X[:, 0] = np.abs(X[:, 0])
    X[:8] = np.repeat([[0, 1, 1], [0, 1, -1], [0, -1, 1], [0, -1, -1]], 2, axis=0)
    X[:, 0] = y * (X[:, 0] + gap / 2)
    return X @ np.linalg.qr(rng.normal(size=(3, 3)))[0], y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kernel", ["linear", AFFINE], ids=["linear", "poly"])
@pytest.mark.parametrize("gap", [1e-1, 1e-4, 1e-6])
def test_the_hard_margin_finds_a_planted_gap(kernel, gap):
    X, y = planted(gap)
    model = SVC(C=math.inf, kernel=kernel).fit(X, y)
    nearest = (y * model.decision_function(X)).min()
    assert nearest >= 1
    assert_brackets(model.certificate_, 2 / gap**2)
    # The kernel's values hold a gap of 1e-6 only as a difference of 1e-12: four digits.
    if kernel == "linear" or gap > 1e-6:
        assert verify(model, X, y).status == model.certificate_.status == "optimal"
        assert model.margin_ == pytest.approx(gap, rel=1e-4)
    # The supporting planes stand inside the rows by the rounding errors, which there come to 1%.
    assert model.margin_ <= gap * (1 + 1e-9)
    assert model.margin_ * nearest == pytest.approx(gap, rel=1e-2)


@pytest.mark.parametrize("kernel", ["linear", AFFINE], ids=["linear", "poly"])
@pytest.mark.parametrize("gap", [-0.5, -1e-4, -1e-6])
def test_overlapping_hulls_are_refused_with_a_witness(kernel, gap):
    X, y = planted(gap)
    with pytest.raises(NotSeparableError) as caught:
        SVC(C=math.inf, kernel=kernel).fit(X, y)
    witness = pickle.loads(pickle.dumps(caught.value)).witness
    assert witness.min() >= 0
    assert_allclose([witness[y > 0].sum(), witness[y < 0].sum()], 1)
    assert np.linalg.norm(X.T @ (witness * y)) < 1e-7


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_kernels_hard_margin_brackets_the_optimum(kernel):
    X, y, _, weights = (part[:-8] for part in generated(1))
    model = SVC(C=math.inf, kernel=kernel, **KERNELS[kernel])
    best = optimum(model, X, y, weights)
    for max_iter in (0, 3, 60, -1):
        assert_brackets(model.set_params(max_iter=max_iter).fit(X, y, weights).certificate_, best)
    assert verify(model, X, y, weights).status == model.certificate_.status == "optimal"
    assert not model.slack_[weights > 0].any()


def test_a_row_in_both_classes_is_the_witness():
    X, y, _, _ = (part[:-8] for part in generated(1))
    X[7], y[7] = X[2], -y[2]
    with pytest.raises(NotSeparableError) as caught:
        SVC(C=math.inf).fit(X, y)
    assert np.flatnonzero(caught.value.witness).tolist() == [2, 7]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("classes", ["di", "bdij"])
def test_probabilities_are_as_good_as_libsvms(digits, kind, kernel, classes):
    X, y = (part[np.isin(digits[1], list(classes))] for part in digits)
    X = X + np.random.default_rng(0).normal(0, 0.5, X.shape)
    model = kind(kernel=kernel, probability=True).fit(X[::2], y[::2])
    p = model.predict_proba(X[1::2])
    assert_allclose(p.sum(axis=1), 1)
    assert_allclose(model.predict_log_proba(X[1::2]), np.log(p))
    assert np.mean(model.classes_[p.argmax(axis=1)] == model.predict(X[1::2])) > 0.9
    if "probability" in getattr(svm, kind.__name__)().get_params():
        theirs = getattr(svm, kind.__name__)(kernel=kernel, probability=True, random_state=0)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("warnings.warn", lambda *_, **__: None)
            q = theirs.fit(X[::2], y[::2]).predict_proba(X[1::2])
        assert log_loss(y[1::2], p) < 1.1 * log_loss(y[1::2], q)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("C", [1, math.inf])
def test_probabilities_with_one_row_in_a_class(kernel, C):
    X, y = [[0.0], [1.0], [2.0], [5.0]], [0, 0, 0, 1]
    p = SVC(C=C, kernel=kernel, probability=True).fit(X, y).predict_proba(X)
    assert np.all((p > 0) & (p < 1))


def test_probabilities_must_be_asked_for_before_the_fit(digits):
    model = SVC().fit(*digits)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(digits[0])


def test_a_callable_kernel_may_take_strings():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    words, y = ["aab", "ba", "abb", "xyz", "zzy", "xy"], [0, 0, 0, 1, 1, 1]
    model = SVC(kernel=shared_letters).fit(words, y)
    assert model.predict(["bab", "zx"]).tolist() == [0, 1]
    assert verify(model, words, y).status == "optimal"


@pytest.mark.parametrize("gamma", [0.05, 5])
def test_one_class_leaves_out_at_most_a_share_nu(gamma):
    X = generated(0, rows=400)[0]
    model = OneClassSVM(nu=0.1, gamma=gamma).fit(X)
    assert np.mean(model.predict(X) < 0) <= 0.1 <= len(model.support_) / len(X)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (SVC(), [1, 1, 1, 1], "at least 2 classes"),
        (SVC(), [0, 1, 1], "X has 4 rows, and y 3"),
        (SVC(), [0, 1, np.nan, 1], r"y\[2\] is nan"),
        (SVC(), ["a", None, "b", "a"], r"y\[1\] is None"),
        (SVC(), [0.5, 1, 0, 1], "continuous"),
        (SVC(C=0), [0, 0, 1, 1], "C must be a number above 0"),
        (SVC(random_state=()), [0, 0, 1, 1], r"random_state must be .*; got \(\)"),
        (SVC(random_state=-1), [0, 0, 1, 1], "random_state must be .*; got -1"),
        (SVC(C=math.inf, kernel="sigmoid"), [0, 0, 1, 1], "positive semidefinite"),
        (SVC(kernel="precomputed"), [0, 0, 1, 1], "square"),
        (SVC(kernel="poly", degree=400, gamma=9), [0, 0, 1, 1], "overflows"),
        (NuSVC(nu=0.9), [0, 1, 1, 1], "at most twice the smaller class's share"),
        (NuSVC(nu=0.1, kernel="linear"), [0, 1, 1, 0], "Raise nu"),
        (NuSVC(class_weight="balanced"), [0, 0, 1, 1], "does not take class_weight"),
    ],
)
def test_bad_input_is_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0.0], [1.0], [2.0], [3.0]], y)
