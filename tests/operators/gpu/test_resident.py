"""The solvers' vectors stay on the device, by a count of the copies, and their fits are sound."""

import numpy as np
import pytest
from sweep import verdicts
from sweep.problems import TURNS, enlarged, first_seeds, problem

import dualfit
from dualfit.core.devices import cuda
from dualfit.linalg.conjugate_gradients import SmoothedGradients
from dualfit.models import SPECS
from dualfit.models.kernel_ridge.solvers.refinement import Refinement
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.models.kernel_svm.solvers.decomposition import _Search
from dualfit.models.kernel_svm.solvers.working_set import KKTViolations

pytestmark = pytest.mark.slow


def data(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=rows)


def copies_within(gpu, monkeypatch, owner, name):
    """A list that gets the size of each copy, either way, that is made during that method."""
    sizes, method = [], getattr(owner, name)

    def counted(*arguments, **keywords):
        sent, fetched = len(gpu.log.sent), len(gpu.log.fetched)
        result = method(*arguments, **keywords)
        sizes.extend(gpu.log.sent[sent:] + gpu.log.fetched[fetched:])
        return result

    monkeypatch.setattr(owner, name, counted)
    return sizes


@pytest.mark.parametrize(
    "model",
    [
        dualfit.SVC(),
        dualfit.SVC(probability=True),
        dualfit.NuSVC(nu=0.2),
        dualfit.SVR(epsilon=0.3),
        dualfit.NuSVR(nu=0.1),
        dualfit.OneClassSVM(nu=0.1),
    ],
    ids=repr,
)
def test_a_round_copies_only_its_working_set(gpu, monkeypatch, model):
    """This budget gives working sets of 128 variables, and blocks in parts of 4,096 values."""
    X, y = data(5000)
    y = y > 0 if "SVC" in type(model).__name__ else y
    rounds = copies_within(gpu, monkeypatch, _Search, "_rounds")
    plans = copies_within(gpu, monkeypatch, _Search, "_plan")
    model.set_params(device="cuda", cache_size=0.25).fit(X, y)
    assert len(rounds) > len(plans) > 100
    assert max(rounds) <= 4096 < len(X) <= max(gpu.log.fetched)
    assert {size for size in rounds if size > 256} <= set(plans)
    assert dualfit.verify(model, X, y).status == "optimal"


@pytest.mark.parametrize(
    "model",
    [
        dualfit.KernelRidge(0.1, kernel="rbf", gamma=3),
        dualfit.KernelRidge([0.1, 0.1], kernel="laplacian", fit_intercept=True),
        dualfit.KernelRidgeCV(alphas=[0.3, 3.0], gammas=[0.3], cv=3),
    ],
    ids=repr,
)
def test_a_conjugate_gradient_step_copies_no_vector(gpu, monkeypatch, model):
    X, y = data(1500)
    y = np.column_stack([y, X[:, 2] > 0]) if np.ndim(getattr(model, "alpha", 0)) else y
    rounds, begun = copies_within(gpu, monkeypatch, Refinement, "_descend"), []
    begin = SmoothedGradients.__init__
    monkeypatch.setattr(SmoothedGradients, "__init__", lambda *own: begun.append(begin(*own)))
    steps = copies_within(gpu, monkeypatch, SmoothedGradients, "step")
    model.set_params(device="cuda", cache_size=2 + 2 * hasattr(model, "cv")).fit(X, y)
    assert len(steps) > 6
    assert max(steps) < len(X) / 2
    # A round is sent its residuals and a correction of 0, and returns the correction.
    assert sum(size >= len(X) / 2 for size in rounds) == 3 * len(begun)
    assert dualfit.verify(model, X, y).status == "optimal"


def test_class_pairs_share_one_copy_of_the_rows(gpu):
    X, y = data(3000)
    labels = np.digitize(y, [-0.5, 0.5])
    model = dualfit.SVC(device="cuda", probability=True).fit(X, labels)
    assert gpu.log.sent.count(X.size) == 1
    assert dualfit.verify(model, X, labels).status == "optimal"


@pytest.mark.parametrize("search", [dualfit.SVCCV, dualfit.SVRCV, dualfit.KernelRidgeCV])
def test_folds_share_one_copy_of_the_rows(gpu, search):
    """One for each `gamma` and one for the last fit. No other copy has a multiple of 101 values."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 101))
    y = X[:, 0] > 0 if search is dualfit.SVCCV else X[:, 0]
    grid = {"alphas" if search is dualfit.KernelRidgeCV else "Cs": [0.1, 1.0]}
    search(gammas=[0.01, 0.03], cv=3, device="cuda", **grid).fit(X, y)
    assert [size for size in gpu.log.sent if size > len(X) and size % 101 == 0] == [X.size] * 3


@pytest.mark.parametrize("seed", range(10))
def test_the_device_measures_violations_as_the_compiled_loops_do(gpu, seed):
    rng, device = np.random.default_rng(seed), cuda()
    upper = rng.choice([0.0, 1, 3, np.inf if seed % 2 else 2], 40)
    lower, gradient = -rng.choice([0.0, 1.0], 40), rng.normal(size=40)
    a = np.clip(rng.normal(size=40), lower, upper)
    gram = dualfit.problems.PlainGram(dualfit.kernels.RBF(), np.zeros((40, 1)))
    qp = BoxQP(gram, np.arange(40), gradient, lower, upper, (25, 40), (a[:25].sum(), a[25:].sum()))
    expected = KKTViolations.at_best_intercepts(qp, a, gradient)
    with device.active():
        found = KKTViolations.at_best_intercepts(qp.on(device), device.put(a), device.put(gradient))
        np.testing.assert_allclose([device.get(part) for part in found[:3]], expected[:3])
    assert found[3:] == pytest.approx(expected[3:])


ON_A_GPU = {spec.name for spec in SPECS.values() if spec.gpu}
SEEDS = [seed for seed in first_seeds(1, 1) if TURNS[seed].split()[0] in ON_A_GPU]
# These have float32 products, working sets and conjugate gradients only on thousands of rows.
KERNEL_MODELS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "KernelRidge"]


@pytest.mark.parametrize(
    ("seed", "large"),
    [(seed, False) for seed in SEEDS] + [(TURNS.index(name), True) for name in KERNEL_MODELS],
)
def test_a_slice_of_the_sweep(gpu, seed, large):
    case = enlarged(problem(seed), seed) if large else problem(seed)
    case.model.set_params(device="cuda")
    verdict = verdicts.attempt(case)
    assert verdict.outcome in verdicts.SOUND, verdict.detail
