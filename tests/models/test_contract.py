"""What holds for every estimator. A new spec joins by itself, and `-k KEY` selects one.

What applies is read from the spec, the estimator's parameters and scikit-learn's tags.
"""

import copy
import pickle
import warnings
from dataclasses import dataclass
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import all_estimators, get_tags
from sklearn.utils.estimator_checks import check_estimator
from storages import DENSE, SPARSE

import dualfit
from dualfit import verify
from dualfit.core.spec import ModelSpec
from dualfit.models import SPECS

# Wherever a parameter has one of these names: a weak penalty, and a small search.
SMALL = {"alpha": 0.05, "cv": 2, "alphas": [0.01, 0.1], "Cs": [0.5, 2.0], "gammas": [0.1, 0.3]}
# Parameters that select other code. Each estimator also runs without any of them.
VARIANTS = {
    "gaussian-process": [{"kernel": "matern", "normalize_y": True, "block_size": 40}],
    "additive-classifier": [{"alpha": None}],
    "additive-regressor": [{"alpha": None}, {"alpha": None, "family": "gamma"}],
    "huber-regressor": [{"alpha": 0}, {"epsilon": 1.0}],
    "kernel-ridge": [{"kernel": "rbf", "fit_intercept": True}],
    "lasso": [{"positive": True}],
    "linear-svc": [
        {"loss": "hinge", "dual": False},
        {"loss": "hinge", "dual": True},
        {"dual": True},
        {"penalty": "l1"},
    ],
    "linear-svr": [
        {"epsilon": 0.3, "dual": False},
        {"epsilon": 0.3, "dual": True},
        {"epsilon": 0.3, "loss": "squared_epsilon_insensitive"},
    ],
    "nu-svc": [{"kernel": "linear"}],
    "nu-svr": [{"kernel": "linear"}],
    "one-class-svm": [{"kernel": "linear"}],
    "quantile-regressor": [{"alpha": 0}, {"quantile": 0.8}],
    "ridge": [{"positive": True}, {"solver": "lsmr"}],
    "ridge-classifier-cv": [{"cv": None}],
    "ridge-cv": [{"cv": None}],
    "smoothing-spline": [{"order": 1}, {"origin": -10.0}, {"order": 1, "origin": -10.0}],
    "svc": [{"kernel": "linear"}, {"probability": True}],
    "svr": [{"kernel": "linear"}],
    "tweedie-regressor": [{"power": 1.5}, {"power": 1.2, "alpha": 0}],
}
# How closely two fits of one small problem predict alike, in the families that solve it beyond tol.
AGREEMENT = {
    "additive": 1e-8,
    "elastic_net": 1e-10,
    "gaussian_process": 1e-8,
    "glm": 1e-8,
    "kernel_ridge": 1e-10,
    "kernel_svm": 1e-7,
    "least_squares": 1e-9,
    "piecewise": 1e-6,
    "spline": 1e-12,
}
EXPECTED_FAILURES = {
    "nu-svc": {
        "check_class_weight_classifiers": "class_weight is refused",
        "check_sample_weight_equivalence_on_dense_data": "nu=0.5 is infeasible for its classes",
        "check_sample_weight_equivalence_on_sparse_data": "nu=0.5 is infeasible for its classes",
    }
}
ESTIMATOR_TYPES = {
    "regression": "regressor",
    "classification": "classifier",
    "outliers": "outlier_detector",
}


@dataclass
class Case:
    spec: ModelSpec
    variant: dict

    def __str__(self):
        return "-".join([self.spec.key, *(f"{k}={v}" for k, v in self.variant.items())])

    def model(self, **params):
        model = getattr(dualfit, self.spec.name)()
        small = {name: SMALL[name] for name in SMALL.keys() & model.get_params().keys()}
        return model.set_params(**small | self.variant | params)

    def takes(self, name):
        return name in self.model().get_params()

    def data(self, seed=0, rows=60, columns=5):
        """Rows that float32 holds exactly, targets, and whole weights with zeros among them."""
        rng = np.random.default_rng(seed)
        columns = 1 if self.spec.traits.one_column else columns
        X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
        # With less noise, columns that have no penalty could separate the classes.
        noise = 2.0 if self.spec.traits.unpenalised and self.spec.task != "regression" else 0.7
        y = X @ np.resize([1.0, -0.7, 0.0, 0.4], columns) + noise * rng.normal(size=rows)
        if self.spec.task == "classification":
            y = (y > np.median(y)).astype(int)
        if get_tags(self.model()).target_tags.positive_only:
            y = np.exp(y / 2)
        if not get_tags(self.model()).target_tags.single_output:
            y = np.c_[y, X[:, 1] - y / 2]
        if self.spec.task == "outliers":
            X = X + 2  # Around the origin, the best linear function is 0.
        return X.astype(np.float32).astype(float), y, rng.integers(0, 4, rows).astype(float)

    @property
    def agreement(self):
        """Near its optimum, an objective grows with the square of the distance."""
        return AGREEMENT.get(self.spec.path.split(".")[2], 10 * self.model().tol ** 0.5)


DEFAULTS = [Case(spec, {}) for spec in SPECS.values()]
CASES = DEFAULTS + [Case(SPECS[key], one) for key, variants in VARIANTS.items() for one in variants]


def each(applies=lambda case: True, cases=CASES):
    """The quick tests leave out the variants."""
    marked = [
        pytest.param(case, marks=[pytest.mark.slow] * bool(case.variant))
        for case in filter(applies, cases)
    ]
    return pytest.mark.parametrize("case", marked, ids=str)


def taking(name):
    return each(lambda case: case.takes(name))


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def steps(model):
    return np.sum(model.n_iter_)


def assert_proven(model, X, y, weights=None):
    assert model.certificate_.status == verify(model, X, y, weights).status == "optimal"


def assert_refuted(model, X, y, weights):
    """A model that holds rows or a dual point may also say that it belongs to other data."""
    try:
        status = verify(model, X, y, weights).status
    except ValueError:
        if "kernel" not in model.get_params() and hasattr(model, "coef_"):
            raise
    else:
        assert status == "unverified"


def assert_identical(model, expected, X):
    assert model.certificate_ == expected.certificate_
    assert getattr(model, "best_params_", None) == getattr(expected, "best_params_", None)
    for method in ("predict", "decision_function", "predict_proba"):
        if hasattr(expected, method):
            assert_array_equal(getattr(model, method)(X), getattr(expected, method)(X))


def assert_same_optimum(one, other):
    """Each certificate's bound holds the other's value."""
    assert max(one.dual, other.dual) <= min(one.primal, other.primal) + 1e-10 * abs(one.primal)


@each(lambda case: case.variant != {"cv": None})  # Leaving a row out leaves its copies in.
def test_a_weight_is_a_number_of_copies_and_zero_hides_any_row(case):
    # On few rows, freely chosen curves nearly separate the classes, which magnifies rounding.
    chooses_curves = case.spec.key == "additive-classifier" and case.model().alpha is None
    X, y, weights = case.data(1, rows=240 if chooses_curves else 60)
    copies, folds = np.repeat(np.arange(len(y)), weights.astype(int)), np.arange(len(y)) % 2
    weighted, repeated = case.model(), case.model()
    if case.takes("cv"):
        weighted.set_params(cv=PredefinedSplit(folds))
        repeated.set_params(cv=PredefinedSplit(folds[copies]))
    junk = np.where(weights[:, None] > 0, X, 1e30)
    weighted.fit(junk, y, sample_weight=weights), repeated.fit(X[copies], y[copies])
    assert_allclose(scores(weighted, X), scores(repeated, X), rtol=0, atol=case.agreement)
    close = min(case.agreement, weighted.tol)
    assert weighted.certificate_.primal == pytest.approx(repeated.certificate_.primal, rel=close)
    assert_proven(weighted, junk, y, weights)


@each()
def test_storage_changes_nothing_and_is_left_alone(case):
    X, y, weights = case.data(2)
    expected = scores(case.model().fit(X, y, sample_weight=weights), X)
    y.flags.writeable = weights.flags.writeable = False
    for name, store in (
        DENSE | SPARSE if get_tags(case.model()).input_tags.sparse else DENSE
    ).items():
        stored = store(X)
        if isinstance(held := stored.data if sparse.issparse(stored) else stored, np.ndarray):
            held.flags.writeable = False
        model = case.model().fit(stored, y, sample_weight=weights)
        for found in (scores(model, stored), scores(model, X)):
            assert found.dtype == getattr(model, "coef_", found).dtype == np.float64, name
            assert_allclose(found, expected, rtol=0, atol=case.agreement, err_msg=name)
        assert_proven(model, stored, y, weights)
        assert verify(model, X, y, weights).status == "optimal", name
        assert_array_equal(stored.toarray() if sparse.issparse(stored) else stored, X)


@each()
def test_every_run_gives_the_same_model_on_any_number_of_threads(case):
    X, y, weights = case.data(3)
    first = case.model().fit(X, y, sample_weight=weights)
    for params in [{"n_jobs": 1}, {"n_jobs": 3}] if case.takes("n_jobs") else [{}]:
        assert_identical(case.model(**params).fit(X, y, sample_weight=weights), first, X)
    refitted = case.model().fit(*case.data(4)[:2]).fit(X, y, sample_weight=weights)
    assert_identical(refitted, first, X)


@taking("warm_start")
def test_a_warm_start_saves_steps_and_survives_other_data(case):
    X, y, weights = case.data(5, rows=300, columns=10)
    model = case.model(warm_start=True).fit(X, y, sample_weight=weights)
    cold = steps(model)
    assert steps(model.fit(X, y, sample_weight=weights)) <= (cold - 1 if cold > 1 else cold)
    assert_proven(model, X, y, weights)
    for rows, columns in [(300, 10), (80, 10), (80, 4)]:
        X, y, _ = case.data(6, rows, columns)
        assert_proven(model.fit(100 * X, y), 100 * X, y)


@pytest.mark.parametrize(
    ("case", "limit", "value"),
    [
        (case, *limit)
        for case in CASES
        for limit in [("max_iter", 1), ("time_limit", 0)]
        if case.takes(limit[0])
    ],
    ids=str,
)
def test_a_fit_cut_short_warns_has_a_true_gap_and_can_go_on(case, limit, value):
    X, y, weights = case.data(7, rows=100, columns=10)
    full, model = case.model().fit(X, y, sample_weight=weights), case.model(**{limit: value})
    if case.takes("warm_start"):
        model.set_params(warm_start=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        own = model.fit(X, y, sample_weight=weights).certificate_
    fresh = verify(model, X, y, weights)
    assert np.isfinite(scores(model, X)).all()
    assert fresh.primal == pytest.approx(own.primal, rel=1e-8)
    if own.status == "optimal":
        assert case.spec.tunes or steps(full) <= 1  # A direct solver needs no more.
        assert fresh.status == "optimal"
    else:
        assert own.status == limit
        assert any(w.category is ConvergenceWarning and limit in str(w.message) for w in caught)
    chooses = case.takes("optimizer") or case.variant.get("alpha", 0) is None
    if not (case.spec.tunes or chooses):  # A search that is cut short may choose another problem.
        assert np.max(model.n_iter_) <= 1
        assert_same_optimum(own, full.certificate_)
        assert_same_optimum(fresh, full.certificate_)
    model.set_params(**{limit: getattr(full, limit)}).fit(X, y, sample_weight=weights)
    assert_proven(model, X, y, weights)


@each()
def test_a_file_and_a_pickle_keep_the_model_and_its_proof(case, tmp_path):
    X, y, weights = case.data(8)
    several = [np.c_[y, -y]] if get_tags(case.model()).target_tags.multi_output else []
    for targets in [y, *several]:
        model = case.model().fit(X, targets, sample_weight=weights)
        dualfit.save(model, tmp_path / "model")
        for again in (dualfit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            assert type(again) is type(model)
            assert vars(again).keys() == vars(model).keys()
            assert_identical(again, model, X)
            assert_proven(again, X, targets, weights)


@each()
def test_verify_agrees_with_the_fit_and_refutes_another_model_or_other_data(case):
    X, y, weights = case.data(9)
    model = case.model().fit(X, y, sample_weight=weights)
    assert_proven(model, X, y, weights)
    assert verify(model, X, y, weights).primal == pytest.approx(model.certificate_.primal, rel=1e-8)
    assert_refuted(model, X, y, None)
    assert_refuted(model, X[::-1], y, weights)
    if case.spec.task != "outliers":
        assert_refuted(model, X, y[::-1], weights)
    held = vars(getattr(model, "best_estimator_", model))
    name = next(name for name in ("coef_", "dual_coef_", "derivatives_", "alpha_") if name in held)
    change = 10 * model.tol**0.5  # Near its optimum, an objective grows with the square.
    changes = [(name, held[name] * (1 + min(change, 0.05))), (name, held[name] + change)]
    if "intercept_" in held and getattr(model, "fit_intercept", True):
        size = max(1, np.abs(held["intercept_"]).max())
        changes.append(("intercept_", held["intercept_"] + change * size))
    for name, value in changes:
        altered = copy.deepcopy(model)
        setattr(getattr(altered, "best_estimator_", altered), name, value)
        assert_refuted(altered, X, y, weights)


@taking("verbose")
def test_only_a_verbose_fit_prints_and_on_standard_error(case, capsys):
    X, y, _ = case.data()
    case.model().fit(X, y)
    assert capsys.readouterr() == ("", "")
    case.model(verbose=True).fit(X, y)
    shown = capsys.readouterr()
    assert not shown.out
    assert "relative gap" in shown.err


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@each(
    lambda case: not case.spec.traits.one_column,  # The checks all have several.
    [
        *DEFAULTS,
        Case(SPECS["kernel-ridge"], {"kernel": "rbf", "fit_intercept": True}),
        Case(SPECS["linear-svc"], {"loss": "hinge"}),
        Case(SPECS["svc"], {"probability": True}),
    ],
)
def test_scikit_learns_checks(case):
    model = getattr(dualfit, case.spec.name)(**case.variant)
    if case.spec.tunes and case.spec.key != "ridge-cv":  # The others' default grids take long.
        sizes = {"alphas": 5, "Cs": 3, "gammas": 2, "cv": 2}
        model.set_params(**{name: sizes[name] for name in sizes if case.takes(name)})
    failures = EXPECTED_FAILURES.get(case.spec.key)
    check_estimator(model, expected_failed_checks=failures, on_skip=None)


@each(cases=DEFAULTS)
def test_the_spec_names_the_task_and_the_devices(case):
    model, spec = case.model(), case.spec
    assert get_tags(model).estimator_type == ESTIMATOR_TYPES[spec.task]
    assert get_tags(model).input_tags.two_d_array != spec.traits.one_column
    assert case.takes("device") == spec.gpu
    assert case.takes("cv") == (spec.tunes is not None)
    if spec.gpu:
        with pytest.raises(ValueError, match="device must be"):
            model.set_params(device="abacus").fit(*case.data()[:2])


@each(lambda case: case.spec.shards, DEFAULTS)
def test_a_spec_with_shards_fits_the_rows_where_they_lie(case):
    import dask.array as da

    from dualfit.operators.dask import ShardedArray

    X, y, weights = case.data()
    lazy = [da.from_array(a, ((25, 35), *a.shape[1:])) for a in (X, y, weights)]
    make = ShardedArray.__init__
    with mock.patch.object(ShardedArray, "__init__", autospec=True, side_effect=make) as made:
        model = case.model().fit(*lazy[:2], sample_weight=lazy[2])
    assert made.called
    assert_proven(model, X, y, weights)


@cache
def scikit_learns_classes():
    return dict(all_estimators())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@each(lambda case: case.spec.sklearn_tol or case.spec.name in scikit_learns_classes(), DEFAULTS)
def test_verify_takes_scikit_learns_class_only_if_the_spec_says_so(case):
    X, y, _ = case.data()
    ours, theirs = case.model().fit(X, y), scikit_learns_classes()[case.spec.name]()
    shared = SMALL.keys() & theirs.get_params().keys()
    theirs.set_params(**{name: getattr(ours, name) for name in shared})
    if "tol" in theirs.get_params():
        theirs.set_params(tol=1e-10)
    if case.spec.key == "gaussian-process":  # scikit-learn 1.7 does not tune its default kernel.
        theirs.set_params(kernel=ConstantKernel() * RBF())
    theirs.fit(X, y)
    if case.spec.sklearn_tol is None:
        with pytest.raises(ValueError, match="verify takes only"):
            verify(theirs, X, y)
    else:
        found = verify(theirs, X, y)
        assert found.status == "optimal"
        assert found.relative_gap <= case.spec.sklearn_tol
        assert found.primal == pytest.approx(ours.certificate_.primal, rel=case.spec.sklearn_tol)


@pytest.mark.parametrize("as_array", [False, True])
@each(lambda case: not case.takes("factors"), DEFAULTS)  # An additive model takes text.
def test_a_text_column_is_named_with_its_cure(case, as_array):
    X, y, _ = case.data()
    table = pd.DataFrame(X).add_prefix("x")
    place = table.shape[1] - 1
    table[f"x{place}"] = np.resize(["1.5", "red"], len(X))
    name = place if as_array else f"'x{place}'"
    with pytest.raises(ValueError, match=f"Column {name} of X holds text.*'red'.*TableEncoder"):
        case.model().fit(table.to_numpy() if as_array else table, y)
