"""`as_sklearn` against our own predictions, here and in a process that cannot import dualfit.

DUALFIT_SERVING_PYTHON names another environment's Python for that process.
"""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from exported_models import METHODS, NAMES, REFUSED, case, fitted, tables
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import dualfit
from dualfit import TableEncoder, as_sklearn, kernels
from dualfit.core.arrays import dense
from dualfit.models import SPECS

SERVE = """
import pickle, sys
sys.modules["dualfit"] = None
jobs = pickle.load(sys.stdin.buffer)
pickle.dump([getattr(model, method)(X) for model, method, X in jobs], sys.stdout.buffer)
"""


def assert_same(ours, theirs, tolerance=1e-9):
    ours, theirs = dense(ours), dense(theirs)
    assert ours.shape == theirs.shape
    if ours.dtype.kind == "f":
        assert_allclose(theirs, ours, rtol=tolerance, atol=tolerance)
    else:
        assert_array_equal(theirs, ours)


def methods(model):
    """LIBSVM solves for an SVM's probabilities only roughly, so those have their own test."""
    rough = ("predict_proba",) if hasattr(model, "probA_") else ()
    return [name for name in METHODS if hasattr(model, name) and name not in rough]


def assert_counterpart(model, X):
    plain = as_sklearn(model)
    assert type(plain).__module__.startswith("sklearn.")
    assert b"dualfit" not in pickle.dumps(plain)
    for name in methods(model):
        assert_same(getattr(model, name)(X), getattr(plain, name)(X))
    return plain


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_every_estimator_has_a_counterpart_that_predicts_the_same(name):
    assert_counterpart(*case(name))


@pytest.mark.parametrize("key", sorted(REFUSED))
def test_the_others_are_refused_by_name(key):
    with pytest.raises(ValueError, match=f"no counterpart of {SPECS[key].name}"):
        as_sklearn(fitted(key)[0])


def wrapped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 4))
    y = X @ [1.0, -2.0, 0.0, 0.5] + rng.normal(size=90)
    classes = np.digitize(y, [-1, 1])
    choices = [
        {"m": [dualfit.SVC()], "m__kernel": [kernels.RBF(0.1), kernels.Matern(2.0)]},
        {"m": [dualfit.LinearSVC()]},
    ]
    voters = [("a", dualfit.LogisticRegression()), ("b", dualfit.SVCCV(Cs=[1], gammas=[1], cv=2))]
    for model in (
        GridSearchCV(Pipeline([("s", StandardScaler()), ("m", dualfit.SVC())]), choices, cv=2),
        CalibratedClassifierCV(dualfit.LinearSVC(), cv=2),
        CalibratedClassifierCV(FrozenEstimator(dualfit.SVC().fit(X, classes)), cv=2),
        OneVsRestClassifier(dualfit.SVC()),
        ensemble.StackingClassifier(voters, dualfit.LogisticRegression(), cv=2),
        ensemble.BaggingClassifier(dualfit.RidgeClassifier(), 3, random_state=0),
    ):
        yield model.fit(X, classes), X
    for model in (
        make_pipeline(SelectFromModel(dualfit.Lasso(0.2)), dualfit.SVR()),
        RFE(dualfit.SVR(kernel="linear"), n_features_to_select=2),
        TransformedTargetRegressor(dualfit.KernelRidge(), transformer=StandardScaler()),
        linear_model.RANSACRegressor(dualfit.LinearRegression(), random_state=0),
        dualfit.SVR(kernel=laplacian_kernel),
    ):
        yield model.fit(X, y), X
    train, y, new = tables()
    steps = make_pipeline(TableEncoder(), dualfit.Ridge())
    yield GridSearchCV(steps, {"ridge__alpha": [0.1, 1]}, cv=2).fit(train, y), new
    yield dualfit.LassoCV(alphas=3, cv=2, preprocessor=TableEncoder()).fit(train, y), new


@pytest.mark.slow
def test_all_of_them_serve_where_dualfit_cannot_be_imported(tmp_path):
    jobs, expected = [], []
    for model, X in [*map(case, NAMES), *wrapped()]:
        before, plain = pickle.dumps(model), as_sklearn(model)
        assert pickle.dumps(model) == before
        jobs += [(plain, name, X) for name in methods(model)]
        expected += [getattr(model, name)(X) for name in methods(model)]
    python = os.environ.get("DUALFIT_SERVING_PYTHON", sys.executable)
    run = subprocess.run(
        [python, "-I", "-W", "error", "-c", SERVE], input=pickle.dumps(jobs), capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()
    pairs = list(zip(expected, pickle.loads(run.stdout), strict=True))
    for ours, theirs in pairs:
        assert_same(ours, theirs)
    worst = max(np.abs(a - b).max() for a, b in pairs if a.dtype.kind == "f")
    print(f"{len(pairs)} results differ by at most {worst:.1e}")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{}, {"scale": False}, {"drop_reference": True}, {"drop_redundant": True}], ids=str
)
@pytest.mark.parametrize("stored_sparse", [False, True])
@pytest.mark.slow
def test_the_encoder_s_counterpart_reads_a_table_alike(options, stored_sparse):
    train, _, new = tables()
    encoder = TableEncoder(**options).fit(train)
    encoder.sparse_output_ = stored_sparse
    plain = as_sklearn(encoder)
    blank = new[:1].assign(**dict.fromkeys(new.columns))
    for frame in (train, new, blank, new.assign(other=1).iloc[:, ::-1], new.convert_dtypes()):
        assert sparse.issparse(plain.transform(frame)) == stored_sparse
        assert_same(encoder.transform(frame), plain.transform(frame))


def test_the_encoder_s_counterpart_takes_an_array_if_its_fit_did():
    X = np.array([[1.0, np.nan], [2.0, 5.0], [4.0, 7.0]])
    encoder = TableEncoder().fit(X)
    assert_same(encoder.transform(X), as_sklearn(encoder).transform(X))


@pytest.mark.parametrize("count", [2, 4])
def test_an_svm_s_probabilities_agree_to_libsvm_s_own_tolerance(count):
    model, X = case(f"svc-probability=True-outputs={count}")
    assert_allclose(as_sklearn(model).predict_proba(X), model.predict_proba(X), atol=0.01)


def test_a_gaussian_process_keeps_its_covariance():
    model, X = fitted("gaussian-process", kernel="rbf", normalize_y=True, weights=True)
    ours, theirs = (m.predict(X, return_cov=True)[1] for m in (model, as_sklearn(model)))
    assert_same(ours, theirs)


def test_the_class_and_the_problem_s_parameters_carry_over():
    plain = as_sklearn(fitted("svc", C=3.0, tol=1e-8, n_jobs=1)[0])
    assert (type(plain), plain.C, plain.tol) == (svm.SVC, 3.0, svm.SVC().tol)
    search = case("svc-cv")[0]
    assert search.best_params_["C"] == as_sklearn(search).C
    assert as_sklearn(case("lasso-cv")[0]).alpha_ == case("lasso-cv")[0].alpha_


def test_the_copy_shares_no_array():
    model = case("ridge")[0]
    assert not np.shares_memory(as_sklearn(model).coef_, model.coef_)


@pytest.mark.parametrize(
    ("key", "options", "named"),
    [
        ("svr", {"kernel": "min"}, "the kernel Min"),
        ("svr", {"kernel": "laplacian", "gamma": [1, 2, 3, 4]}, "Laplacian with a gamma for each"),
        ("svr", {"kernel": "matern", "stored": sparse.csr_array}, "Matern on sparse rows"),
    ],
)
def test_a_kernel_without_a_counterpart_is_named(key, options, named):
    with pytest.raises(ValueError, match=named):
        as_sklearn(fitted(key, **options)[0])


def test_a_subclass_and_an_unfitted_model_are_refused():
    class Clipped(dualfit.Ridge):
        pass

    with pytest.raises(ValueError, match="Clipped: a subclass"):
        as_sklearn(Clipped().fit([[0], [1]], [0, 1]))
    for model in (dualfit.SVC(), dualfit.GaussianProcessRegressor(), make_pipeline(dualfit.SVC())):
        with pytest.raises(NotFittedError):
            as_sklearn(model)


def test_ransac_knows_our_linear_regression():
    X = np.arange(30.0)[:, None]
    y = 2 * X[:, 0] + 500 * (np.arange(30) % 10 == 0)
    found = linear_model.RANSACRegressor(dualfit.LinearRegression(), random_state=0).fit(X, y)
    assert_allclose(found.estimator_.coef_, [2])
    assert found.estimator_.certificate_.status == "optimal"


@pytest.mark.slow
def test_no_other_estimator_imports_scikit_learn_s_linear_models():
    names = [spec.name for spec in SPECS.values() if spec.name != "LinearRegression"]
    code = f"import sys, dualfit; [getattr(dualfit, name) for name in {names}]; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "sklearn.linear_model" not in run.stdout.split()
