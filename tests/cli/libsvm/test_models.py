"""Model files cross in both directions between dualfit and LIBSVM's own tools."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dualfit

pytestmark = pytest.mark.slow

FOUR = [7, -2, 30, 4]
# The option -s, the estimator, and the classes.
TYPES = [
    (0, "SVC", [-1, 1]),
    (0, "SVC", [2, 5]),
    (0, "SVC", FOUR),
    (1, "NuSVC", [5, 2]),
    (1, "NuSVC", FOUR),
    (2, "OneClassSVM", None),
    (3, "SVR", None),
    (4, "NuSVR", None),
]
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]

every_type = pytest.mark.parametrize(("s", "name", "labels"), TYPES)
every_kernel = pytest.mark.parametrize("kernel", KERNELS)


def options(s, kernel):
    # If ν times the rows were a whole number, rho might be anywhere in an interval.
    return f"-s {s} -t {KERNELS.index(kernel)} -d 2 -g 0.1 -r 0.5 -c 2 -n 0.71 -p 0.2"


def shifted_if_degenerate(name, kernel):
    if (name, kernel) == ("OneClassSVM", "linear"):
        # Around the origin the best function is 0, and rounding decides each prediction.
        for path in map(Path, ["train", "test"]):
            path.write_text(path.read_text().replace(":-", ":"))
        return np.abs
    return np.asarray


def assert_same_predictions(ours, real, flags=""):
    assert (
        ours(f"predict {flags} test model mine").out
        == real(f"predict {flags} test model theirs").out
    )
    assert_allclose(np.loadtxt("mine"), np.loadtxt("theirs"), rtol=0, atol=1e-11)


@every_type
@every_kernel
def test_we_predict_from_libsvms_models(ours, real, problem, s, name, labels, kernel):
    *_, test = problem(labels, kernel == "precomputed")
    test = shifted_if_degenerate(name, kernel)(test)
    real(f"train {options(s, kernel)} train model")
    assert_same_predictions(ours, real)
    model = dualfit.load("model", n_features=test.shape[1])
    assert type(model).__name__ == name
    assert model.certificate_.status == "unverified"
    assert_allclose(model.predict(test), np.loadtxt("theirs"), rtol=0, atol=1e-11)


@every_type
@every_kernel
def test_libsvm_predicts_from_our_trainers_models(ours, real, problem, s, name, labels, kernel):
    problem(labels, kernel == "precomputed")
    shifted_if_degenerate(name, kernel)
    log = ours(f"train {options(s, kernel)} train model").out
    assert_same_predictions(ours, real)
    if kernel == "sigmoid":  # Each solver may find another stationary point.
        assert "no duality gap" in log
        return
    reference = real(f"train {options(s, kernel)} -e 1e-9 train reference").out
    for figure in ["obj", "rho", "nu", "C", "epsilon", "nSV", "nBSV"]:
        mine, theirs = (re.findall(rf"\b{figure} = ([-.\d]+)", text) for text in (log, reference))
        assert_allclose(np.double(mine), np.double(theirs), rtol=1e-4, atol=1e-4, err_msg=figure)
    mine, theirs = (
        Path(p).read_text().split("SV\n")[0].splitlines() for p in ("model", "reference")
    )
    assert [line.split()[0] for line in mine] == [line.split()[0] for line in theirs]
    assert [line for line in mine if "label" in line] == [
        line for line in theirs if "label" in line
    ]


@every_type
@every_kernel
@pytest.mark.filterwarnings("ignore:.*nonconvex")
def test_libsvm_predicts_from_saved_estimators(real, problem, s, name, labels, kernel):
    X, y, test = problem(labels, kernel == "precomputed")
    X, test = map(shifted_if_degenerate(name, kernel), (X, test))
    model = getattr(dualfit, name)(kernel=kernel, degree=2, gamma=0.1, coef0=0.5)
    model.set_params(**{"nu": 0.71} if hasattr(model, "nu") else {}).fit(X, y)
    dualfit.save(model, "model", format="libsvm")
    real("predict test model theirs")
    assert_allclose(np.loadtxt("theirs"), model.predict(test), rtol=0, atol=1e-10)
    assert_allclose(dualfit.load("model").predict(test), model.predict(test), rtol=0, atol=1e-10)


def test_the_data_has_tied_votes(ours, problem):
    *_, test = problem(FOUR)
    ours(f"train {options(0, 'rbf')} train model")
    votes = np.sort(dualfit.load("model").decision_function(test).round(), axis=1)
    assert np.any(votes[:, -1] == votes[:, -2])


@pytest.mark.parametrize("labels", [None, FOUR])
def test_a_roughly_fitted_linear_model_keeps_its_predictions(real, problem, labels):
    X, y, test = problem(labels, rows=9000)
    model = (dualfit.SVC if labels else dualfit.SVR)(kernel="linear", C=100, tol=1e-2).fit(X, y)
    dualfit.save(model, "model", format="libsvm")
    real("predict test model theirs")
    assert_allclose(np.loadtxt("theirs"), model.predict(test), rtol=0, atol=1e-6)
    assert_allclose(dualfit.load("model").coef_, model.coef_, rtol=0, atol=1e-6)


@pytest.mark.parametrize("labels", [[-1, 1], [2, 5], [5, 2], FOUR])
@pytest.mark.parametrize("source", ["real", "ours", "saved"])
def test_probabilities_cross(ours, real, problem, labels, source):
    X, y, test = problem(labels)
    fitted = dualfit.SVC(gamma=0.2, probability=True).fit(X, y)
    if source == "saved":
        dualfit.save(fitted, "model", format="libsvm")
    else:
        {"real": real, "ours": ours}[source]("train -b 1 train model")
    assert_same_predictions(ours, real)
    ours("predict -b 1 test model mine"), real("predict -b 1 test model theirs")
    (header, *mine), (expected, *theirs) = (
        Path(p).read_text().splitlines() for p in ("mine", "theirs")
    )
    assert header == expected
    order = np.argsort(np.array(header.split()[1:], int))
    chances = np.loadtxt(theirs)[:, 1:]
    # LIBSVM stops coupling more than two classes at a residual of 0.005 / classes.
    atol = 1e-6 if len(labels) == 2 else 5e-3
    assert_allclose(np.loadtxt(mine)[:, 1:], chances, rtol=0, atol=atol)
    loaded = dualfit.load("model")
    by_label = loaded.predict_proba(test)[:, np.argsort(loaded.classes_)]
    assert_allclose(by_label, chances[:, order], rtol=0, atol=atol)
    # The two fits calibrate on different folds.
    assert np.abs(by_label - fitted.predict_proba(test)).mean() < (
        1e-12 if source == "saved" else 0.05
    )


@pytest.mark.parametrize("s", [3, 4])
def test_a_regressions_error_scale_is_libsvms(ours, real, problem, s):
    problem()
    real(f"train -s {s} -b 1 -e 1e-9 train reference"), ours(f"train -s {s} -b 1 train model")
    assert_same_predictions(ours, real, "-b 1")
    loaded = dualfit.load("model")
    assert loaded.laplace_scale_ == pytest.approx(dualfit.load("reference").laplace_scale_, 1e-5)
    dualfit.save(loaded, "again", format="libsvm")
    assert Path("again").read_text() == Path("model").read_text()


def test_index_0_is_a_column_like_any_other(ours, real, problem, run):
    X, y, test = problem([-1, 1])
    dump_svmlight_file(X, y, "train", zero_based=True)
    dump_svmlight_file(test, np.ones(len(test)), "test", zero_based=True)
    ours("train train model"), real("train -e 1e-9 train reference")
    assert_same_predictions(ours, real)
    mine, theirs = (dualfit.load(path).decision_function(test) for path in ("model", "reference"))
    assert_allclose(mine, theirs, atol=1e-5)
    assert_array_equal(np.loadtxt(run("predict model test").out.split()[1:]), np.loadtxt("theirs"))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_the_main_command_opens_them(run, real, problem, kernel):
    problem(FOUR, kernel == "precomputed")
    real(f"train {options(0, kernel)} train model"), real("predict test model theirs")
    assert_array_equal(np.loadtxt(run("predict model test").out.split()[1:]), np.loadtxt("theirs"))
    shown, checked = run("inspect model"), run("verify model train")
    assert (shown.code, checked.code) == (1, 1)
    assert "Support vectors" in shown.out
    assert "C=" not in shown.out
    assert "does not record the problem" in checked.err


def test_columns_that_one_side_lacks_are_zero(ours, real, problem):
    problem()
    ours("train -s 3 train model")
    for rows in ["1 1:0.5\n2 2:1\n", "1 1:0.5 9:1\n2\n", "1\n2\n3 1:1\n"]:
        Path("test").write_text(rows)
        ours("predict test model mine"), real("predict test model theirs")
        assert_allclose(np.loadtxt("mine"), np.loadtxt("theirs"), rtol=0, atol=1e-12)


def test_a_file_keeps_the_width_and_can_be_converted(real, problem):
    X, y, test = problem([0, 1])
    X, test = (np.pad(rows, [(0, 0), (0, 2)]) for rows in (X, test))
    model = dualfit.SVC().fit(X, y)
    dualfit.save(model, "model", format="libsvm")
    real("predict test model theirs")
    dualfit.save(dualfit.load("model"), "own")
    assert_array_equal(dualfit.load("own").predict(test), np.loadtxt("theirs"))
    assert_allclose(dualfit.load("own").decision_function(test), model.decision_function(test))
    with pytest.raises(ValueError, match="n_features for model must be an integer of at least 7"):
        dualfit.load("model", n_features=5)


def test_a_model_without_support_vectors(ours, real, problem):
    X, y, test = problem()
    ours("train -s 3 -p 100 train model")
    ours("predict test model mine"), real("predict test model theirs")
    assert Path("mine").read_text() == Path("theirs").read_text()
    model = dualfit.SVR(epsilon=100).fit(X, y)
    dualfit.save(model, "model", format="libsvm")
    assert_array_equal(dualfit.load("model", n_features=5).predict(test), model.predict(test))


@pytest.mark.parametrize(
    ("model", "labels", "cause"),
    [
        (lambda: dualfit.SVC(), ["a", "b"], "the class 'a'"),
        (lambda: dualfit.SVC(), [0, 2**31], "the class 2147483648"),
        (lambda: dualfit.SVC(kernel="laplacian"), [0, 1], "the kernel Laplacian"),
        (lambda: dualfit.SVC(break_ties=True), [0, 1, 2], "break_ties"),
        (lambda: dualfit.Ridge(), [0, 1], "a Ridge"),
        (lambda: make_pipeline(StandardScaler(), dualfit.SVC()), [0, 1], "preprocessing"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(problem, model, labels, cause):
    X, *_ = problem()
    Path("model").write_text("older")
    with pytest.raises(ValueError, match=f"LIBSVM's format cannot hold {cause}"):
        dualfit.save(model().fit(X, np.resize(labels, len(X))), "model", format="libsvm")
    assert Path("model").read_text() == "older"


SMALL_MODEL = """\
svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 3
total_sv 3
rho 0 0 0
label 3 1 2
nr_sv 1 1 1
SV
1 1 1:1
-1 1 2:1
-1 -1 3:1
"""


def test_a_value_of_zero_counts_for_the_later_label(ours, real):
    Path("model").write_text(SMALL_MODEL)
    Path("test").write_text("1 4:1000\n1 1:1\n")
    assert_same_predictions(ours, real)
    assert Path("mine").read_text() == "2\n3\n"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("c_svc", "svc", "svm_type is 'svc', not one of c_svc"),
        ("gamma 0.5\n", "", "no line gamma"),
        ("gamma 0.5", "gamma 0,5", "gamma has '0,5' for a number"),
        ("gamma 0.5", "gamma -1", "gamma must be"),
        ("gamma 0.5", "gama 0.5", "'gama' on line 3 is unknown"),
        ("nr_class 3", "nr_class 2000000000", "label has 3 values, but needs 2,000,000,000"),
        ("rho 0 0 0", "rho 0 nan 0", "rho has 'nan'"),
        ("label 3 1 2", "label 3 1 3", "a label appears twice"),
        ("nr_sv 1 1 1", "nr_sv 1 3 -1", "nr_sv cannot be -1"),
        ("nr_sv 1 1 1", "nr_sv 1 1 2", "nr_sv adds up to 4"),
        ("nr_sv", "probA 1 1 1\nnr_sv", "no line probB"),
        ("-1 -1 3:1\n", "", "total_sv is 3, but 2 vectors follow"),
        ("-1 1 2:1", "-1 2:1", "line 11: expected 2 numbers"),
        ("-1 1 2:1", "-1", "line 11: expected 2 numbers"),
        ("rbf", "precomputed", "must be 0:N"),
    ],
)
def test_a_damaged_model_is_refused(ours, old, new, cause):
    Path("model").write_text(SMALL_MODEL.replace(old, new))
    Path("test").write_text("1 1:1\n")
    assert cause in ours("predict test model out", code=2).err
    assert not Path("out").exists()
    with pytest.raises(ValueError, match=f"^model.*{re.escape(cause)}"):
        dualfit.load("model")


def test_rows_without_any_value(ours, real):
    Path("test").write_text("1\n-1\n1\n")
    ours("train test model")
    assert_same_predictions(ours, real)
