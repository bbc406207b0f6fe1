"""Whole fits on the device, judged by the CPU's fit and by `verify`."""

import pickle
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import test_cases
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.gaussian_process.kernels import RationalQuadratic
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

import dualfit
from dualfit import SVC, KernelRidge, Lasso, LinearRegression, LinearSVC, Ridge, kernels
from dualfit.cli import main
from dualfit.core.memory import TooLargeError
from dualfit.models import SPECS

pytestmark = pytest.mark.slow

ON_A_GPU = {spec.name for spec in SPECS.values() if spec.gpu}
GRID = {"gammas": [0.1, 1.0], "cv": 2}
MODELS = [
    SVC(probability=True),
    SVC(kernel="linear"),
    dualfit.NuSVC(kernel="laplacian"),
    dualfit.SVR(kernel="poly", degree=2),
    dualfit.NuSVR(kernel="linear"),
    dualfit.OneClassSVM(),
    KernelRidge(),
    KernelRidge(kernel=kernels.Matern() + kernels.Linear(), fit_intercept=True),
    LinearRegression(),
    LinearRegression(solver="qr"),
    LinearRegression(positive=True),
    Ridge(),
    Ridge(solver="lsmr", fit_intercept=False),
    Lasso(0.05),
    dualfit.ElasticNet(0.05),
    dualfit.QuantileRegressor(alpha=0.01),
    LinearSVC(),
    LinearSVC(loss="hinge", dual=True),
    dualfit.LinearSVR(),
    dualfit.LogisticRegression(),
    dualfit.LogisticRegression(l1_ratio=1),
    dualfit.PoissonRegressor(alpha=0),
    dualfit.GammaRegressor(),
    dualfit.TweedieRegressor(power=1.5, alpha=0.01, l1_ratio=0.5),
    dualfit.GaussianProcessRegressor(kernels.RBF(0.2), alpha=0.1),
    dualfit.RidgeClassifier(),
    dualfit.RidgeClassifierCV(),
    dualfit.LogisticRegressionCV(Cs=[0.1, 3.0], cv=2),
    dualfit.TweedieRegressorCV(power=1, alphas=3, cv=2),
    dualfit.RidgeCV(),
    dualfit.RidgeCV(cv=2, preprocessor=StandardScaler()),
    dualfit.LassoCV(alphas=4, cv=2),
    dualfit.ElasticNetCV(alphas=4, cv=2),
    dualfit.SVCCV(Cs=[0.1, 3.0], **GRID),
    dualfit.SVRCV(Cs=[0.1, 3.0], **GRID),
    dualfit.KernelRidgeCV(alphas=[0.1, 3.0], **GRID),
]


def data(model=None, rows=90, columns=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=rows)
    if type(model).__name__.startswith(("Poisson", "Gamma", "Tweedie")):
        y = np.exp(y / 2)
    labelled = model is not None and is_classifier(model)
    return X, np.digitize(y, [-0.6, 0.6]) if labelled else y, rng.integers(0, 4, rows) / 2


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("by", ["arrays", "parameter"])
def test_a_fit_on_the_device_is_the_certified_fit_of_the_cpu(gpu, model, by):
    X, y, w = data(model)
    model = clone(model).set_params(tol=1e-8)
    given = [gpu.put(part) for part in (X, y, w)] if by == "arrays" else [X, y, w]
    expected = clone(model).set_params(device="cpu").fit(*given)
    copies = len(gpu.log.fetched)
    model.set_params(device=None if by == "arrays" else "cuda").fit(*given)
    assert len(gpu.log.fetched) > 2 * copies  # More came back than copies of the data.
    assert model.certificate_.status == dualfit.verify(model, *given).status == "optimal"
    assert model.certificate_.primal == pytest.approx(expected.certificate_.primal, rel=2e-8)
    assert_allclose(values(model, X), values(expected, X), atol=2e-3)
    assert_allclose(values(model, gpu.put(X)), values(model, X), atol=1e-12, strict=True)
    if hasattr(model, "score"):
        assert model.score(*given) == pytest.approx(model.score(X, y, w))


HARD_CASES = [case for case in test_cases.CASES if case["estimator"] in ON_A_GPU]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("case", HARD_CASES, ids=lambda case: case["name"])
def test_the_hard_cases_have_their_exact_answers(gpu, case):
    test_cases.test_case(case | {"params": case["params"] | {"device": "cuda"}})
    assert gpu.log.fetched or "raises" in case["expect"]


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Lasso(0.3)], ids=repr)
def test_a_least_squares_model_never_copies_x_to_the_host(gpu, model):
    X, y, w = data(model, 3000, 30)
    held = gpu.put(X.astype(np.float32))
    model = clone(model).fit(held, y, w)
    model.predict(held)
    assert max(gpu.log.fetched) <= X.size / 8
    assert dualfit.verify(model, held, y, w).status == "optimal"


@pytest.mark.parametrize("model", [Ridge(), Lasso(0.05), LinearRegression(), LinearSVC()], ids=repr)
def test_more_columns_than_rows(gpu, model):
    X, y, _ = data(model, 20, 50)
    assert dualfit.verify(clone(model).fit(gpu.put(X), y), X, y).status == "optimal"


@pytest.mark.parametrize("model", [SVC(), KernelRidge(kernel="rbf")], ids=repr)
def test_blocks_keep_to_the_memory_budget(gpu, model):
    X, y, _ = data(model, 400)
    model = clone(model).set_params(device="cuda", cache_size=0.5).fit(X, y)
    # Kernel ridge's preconditioner may take all of it.
    assert max(gpu.log.made, default=0) <= 2**19 / (8 if is_classifier(model) else 1)
    assert max(gpu.log.fetched) * 4 <= 2**19 / 2
    assert dualfit.verify(model, X, y).status == "optimal"


@pytest.mark.parametrize("kind", [SVC, KernelRidge])
def test_a_precomputed_kernel(gpu, kind):
    X, y, _ = data(kind())
    K = kernels.RBF(0.2)(X)
    model = kind(kernel="precomputed").fit(gpu.put(K), y)
    assert dualfit.verify(model, K, y).status == "optimal"
    assert_allclose(values(model, gpu.put(K[:7])), values(model, K[:7]), atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(kernel="linear"),
        KernelRidge(),
        LinearRegression(),
        Lasso(0.02),
        LinearSVC(),
        dualfit.LogisticRegression(),
    ],
    ids=repr,
)
def test_sparse_rows_give_the_cpus_fit(gpu, model):
    X, y, w = data(model, columns=12)
    X = sparse.csc_matrix(X * (np.abs(X) > 1))
    expected = clone(model).set_params(tol=1e-8).fit(X, y, w)
    model = clone(expected).set_params(device="cuda").fit(X, y, w)
    assert gpu.log.fetched
    assert dualfit.verify(model, X, y, w).status == "optimal"
    assert_allclose(values(model, X), values(expected, X), atol=2e-3)


class Tensor:
    """As much of a PyTorch tensor on a GPU as a reader by DLPack may use."""

    __module__, is_cuda, device = "torch", True, SimpleNamespace(index=0)

    def __init__(self, values):
        self.shape, self._values = values.shape, values

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)

    def detach(self):
        return self


@pytest.mark.parametrize(
    "model", [SVC(), KernelRidge(kernel="rbf"), Ridge(), dualfit.LogisticRegression()], ids=repr
)
def test_a_tensor_of_pytorch_is_read_where_it_lies(gpu, model):
    X, y, w = data(model, columns=20)
    X, w = X.astype(np.float32), w + 1
    tensor = Tensor if gpu.is_emulated else partial(pytest.importorskip("torch").tensor, device=0)
    found = clone(model).fit(tensor(X), tensor(y), tensor(w))
    assert dualfit.verify(found, tensor(X), y, w).status == "optimal"
    if not hasattr(model, "kernel"):
        assert max(gpu.log.sent) < X.size
    gpu.log.fetched.clear()
    gpu.log.sent.clear()
    assert_allclose(values(found, tensor(X[:70])), values(found, X[:70] + np.zeros(1)), atol=1e-12)
    assert gpu.log.fetched
    assert X[:70].size not in gpu.log.fetched + gpu.log.sent


@pytest.mark.parametrize("model", [SVC(), KernelRidge(), Ridge()], ids=repr)
def test_a_problem_too_large_for_the_device(gpu, model):
    if not gpu.is_emulated:
        pytest.skip("only the stand-in can be given little memory")
    gpu.log.largest_bytes = 2000
    with pytest.raises(TooLargeError, match=r"too large for the memory of cuda:0.*device='cpu'"):
        clone(model).set_params(device="cuda").fit(*data(model))


@pytest.mark.parametrize("cache_size", [None, 1], ids=["by a factor", "by conjugate gradients"])
@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(0.1, kernel="rbf", fit_intercept=True),
        dualfit.GaussianProcessRegressor(kernels.RBF(0.25), alpha=0.1),
    ],
    ids=repr,
)
def test_variances_on_the_device_bracket_the_exact_ones(gpu, model, cache_size):
    X, y, _ = data(model, 620)
    model = clone(model).fit(X[:600], y[:600])
    exact = model.std_bounds(X[600:])[1]
    assert not gpu.log.fetched
    model.set_params(cache_size=cache_size)
    lower, upper = model.std_bounds(gpu.put(X[600:]))
    assert len(gpu.log.fetched) > 3
    assert (lower <= exact).all()
    assert (exact * (1 - 1e-7) <= upper).all()
    assert (upper <= 1.0051 * lower).all()
    mean, std = model.predict(gpu.put(X[600:]), return_std=True)
    assert_allclose([mean, std], [model.predict(X[600:]), upper], atol=1e-9, rtol=0.0051)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_gaussian_process_with_a_length_scale_for_each_column(gpu):
    X, y, _ = data()
    expected = dualfit.GaussianProcessRegressor("matern").fit(X, y)
    model = clone(expected).fit(gpu.put(X), y)
    assert dualfit.verify(model, X, y).status == "optimal"
    for kind in ("return_std", "return_cov"):
        found = model.predict(gpu.put(X[:9] + 0.1), **{kind: True})
        for part, wanted in zip(found, expected.predict(X[:9] + 0.1, **{kind: True}), strict=True):
            assert_allclose(part, wanted, atol=1e-6)
    with pytest.raises(ValueError, match="cannot run on a GPU"):
        dualfit.GaussianProcessRegressor(RationalQuadratic(), device="cuda").fit(X, y)


def test_the_other_calls_that_take_rows(gpu):
    X, y, _ = data()
    held, groups = gpu.put(X), np.arange(len(y)) % 3

    def answers(X, y, groups):
        yield dualfit.lasso_path(X, y, alphas=3, tol=1e-12)[1]
        yield dualfit.glm_path(X, np.exp(data()[1]), family="poisson", alphas=3, tol=1e-12)[1]
        yield LinearRegression().partial_fit(X, y).coef_
        yield LinearRegression().fit(X, y).summary(X, y).table
        yield dualfit.RidgeCV(cv=GroupKFold(3)).fit(X, y, groups=groups).best_score_

    pairs = zip(answers(held, gpu.put(y), gpu.put(groups)), answers(X, y, groups), strict=True)
    for found, expected in pairs:
        assert_allclose(found, expected, atol=1e-9)
    model = dualfit.SVR().fit(sparse.csr_array(X), y)
    assert_allclose(model.predict(held), model.predict(X), atol=1e-12)


@pytest.mark.parametrize("model", [SVC(), KernelRidge(), Lasso(0.1), MODELS[-1]], ids=repr)
def test_a_fitted_model_needs_no_gpu(gpu, model, tmp_path, monkeypatch):
    X, y, _ = data(model)
    model = clone(model).set_params(device="cuda").fit(gpu.put(X), y)
    expected = model.predict(X)
    monkeypatch.setitem(sys.modules, "cupy", None)
    dualfit.save(model, tmp_path / "model")
    for copy in (dualfit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.device == "cuda"
        assert_array_equal(copy.predict(X), expected)
        assert dualfit.verify(copy, X, y).status == "optimal"


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_pickle_older_than_the_parameter(model):
    old = clone(model)
    del old.device
    assert clone(pickle.loads(pickle.dumps(old))).device is None


def with_entry(value):
    X = np.abs(data()[0])
    X[70, 2] = value
    return X


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (Ridge(device="gpu"), with_entry(1), "device must be None, 'cpu', 'cuda' or"),
        (SVC(device=0), with_entry(1), "device must be None, 'cpu', 'cuda' or"),
        (Ridge(device="cuda:99"), with_entry(1), "'cuda:99', but X lies on 'cuda:0'"),
        (SVC(kernel=lambda X, Z: X @ Z.T), with_entry(1), "cannot run on a GPU"),
        (KernelRidge(kernel=kernels.Matern(nu=0.7)), with_entry(1), "cannot run on a GPU"),
        (dualfit.GaussianProcessRegressor(kernels.Matern(nu=0.7)), with_entry(1), "cannot run on"),
        (KernelRidge(cache_size="all"), with_entry(1), "cache_size must be"),
        (Ridge(), with_entry(np.nan), r"X\[70, 2\] is NaN"),
        (LinearSVC(), with_entry(np.inf), r"X\[70, 2\] is inf"),
        (SVC(), with_entry(np.nan), r"X\[70, 2\] is NaN"),
        (Ridge(), with_entry(1) * 1j, "must hold real numbers"),
        (Ridge(), with_entry(1)[:, 0], "Expected 2D array"),
        (Ridge(), with_entry(1)[:80], "inconsistent numbers of samples"),
        (Ridge(), with_entry(1)[:0], "0 sample"),
    ],
)
def test_what_cannot_be_fitted_is_refused(gpu, model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(gpu.put(X), data(model)[1])


def test_what_cannot_be_predicted_is_refused(gpu):
    model = KernelRidge(kernel="min").fit(with_entry(1), data()[1])
    with pytest.raises(ValueError, match="column 2 holds one"):
        model.predict(gpu.put(with_entry(-1)))
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(gpu.put(np.ones((2, 3))))


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), KernelRidge(), Lasso()], ids=repr)
def test_wide_sparse_data_and_a_missing_card_are_refused(gpu, model):
    X, y, _ = data(model)
    wide = sparse.csr_array((np.ones(9000), np.arange(9000), 100 * np.arange(91)))
    with pytest.raises(ValueError, match=r"has 9,000 columns\. A GPU makes sparse rows dense"):
        clone(model).set_params(device="cuda").fit(wide, y)
    with pytest.raises(ValueError, match="needs a GPU, but CuPy cannot use one"):
        clone(model).set_params(device="cuda:99").fit(X, y)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_without_cupy_the_error_names_the_cure(no_cupy, model):
    with pytest.raises(ImportError, match=r"pip install '\.\[gpu\]'"):
        clone(model).set_params(device="cuda").fit(*data(model))


def command(*words):
    with pytest.raises(SystemExit) as ending:
        main(list(words))
    return ending.value.code


@pytest.mark.parametrize("name", ["svr", "lasso", "ridge-cv"])
def test_the_command_line(gpu, name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("a.csv", np.column_stack(data()[:2]), "%g", ",", header="a,b,c,d,y", comments="")
    train = ["train", "a.csv", "--target", "y", "--model", name, "-p", "device=cuda", "-o"]
    assert command(*train, "model") == 0
    assert gpu.log.fetched
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert command("verify", "model", "a.csv") == 0
    assert command("report", "model", "a.csv", "-o", "page.html") == 0
    capsys.readouterr()
    assert command(*train, "other") == 2
    message = capsys.readouterr().err
    assert message == (
        "error: device='cuda' needs cupy: run pip install '.[gpu]' in dualfit's checkout\n"
    )
    assert not (tmp_path / "other").exists()


def test_a_fit_on_the_cpu_imports_nothing_for_the_gpu():
    program = (
        "import sys, dualfit; dualfit.Ridge().fit([[0], [1]], [0, 1]).predict([[2]]);"
        "dualfit.kernels.RBF()([1.0]); assert not {'cupy', 'array_api_compat'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_estimator_with_a_device_is_tried():
    tried = {type(model).__name__ for model in MODELS}
    assert tried == ON_A_GPU
