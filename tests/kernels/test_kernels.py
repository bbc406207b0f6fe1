import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise

import dualfit
from dualfit.kernels import (
    RBF,
    Chi2,
    Cosine,
    Custom,
    Laplacian,
    Linear,
    Matern,
    Min,
    Polynomial,
    Precomputed,
    Sigmoid,
)
from dualfit.models import SPECS

RANDOM = np.random.default_rng(0)
X, Z = (RANDOM.uniform(0, 2, (n, 4)) * (RANDOM.random((n, 4)) < 0.7) for n in (30, 20))
X[3], Z[0] = 0, X[0]

FORMULAS = [
    (Linear(), pairwise.linear_kernel),
    (Polynomial(4, 0.3, 2), lambda X, Z: pairwise.polynomial_kernel(X, Z, 4, 0.3, 2)),
    (Sigmoid(0.3, -1), lambda X, Z: pairwise.sigmoid_kernel(X, Z, 0.3, -1)),
    (Cosine(), pairwise.cosine_similarity),
    (RBF(0.3), gp.RBF(0.6**-0.5)),
    (Laplacian(0.3), lambda X, Z: pairwise.laplacian_kernel(X, Z, 0.3)),
    (Chi2(0.3), lambda X, Z: pairwise.chi2_kernel(X, Z, 0.3)),
    (Min(), lambda X, Z: np.minimum(X[:, None], Z).sum(axis=2)),
    *[(Matern(1.3, nu), gp.Matern(1.3, nu=nu)) for nu in (0.5, 0.8, 1.5, 2, 2.5, 7.3, np.inf)],
    (
        np.float64(2) * Matern(2) * Linear() + Matern(1, 0.5) * 3,
        2 * gp.Matern(2) * gp.DotProduct(0) + 3 * gp.Matern(1, nu=0.5),
    ),
]


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(("kernel", "formula"), FORMULAS)
def test_each_formula_is_scikit_learns(kernel, formula, store):
    assert_allclose(kernel(store(X), store(Z)), formula(X, Z), rtol=1e-11, atol=1e-14)
    assert_allclose(kernel.diagonal(X), np.diag(formula(X, X)), rtol=1e-11, atol=1e-14)


def test_a_very_smooth_matern_is_near_the_rbf():
    assert_allclose(Matern(1, 1000)(X), RBF(0.5)(X), atol=1e-3)


@pytest.mark.parametrize("kernel", [RBF(), Matern(), Laplacian()])
def test_distant_rows_keep_their_digits(kernel):
    rounded = np.round(64 * X) / 64
    assert_allclose(kernel(rounded + 2**30), kernel(rounded), rtol=1e-12)


def test_algebra_knows_what_it_can_prove():
    unknown = Custom(pairwise.rbf_kernel)
    assert (2 * RBF() * Min() + Polynomial()).is_psd is True
    assert (RBF() + 2 * unknown).is_psd is None
    assert (unknown * Sigmoid()).is_psd is False
    assert Polynomial(coef0=-1).is_psd is False


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: -1 * RBF(), "factor must be"),
        (lambda: RBF() + Precomputed(), "combine the matrices"),
        (lambda: RBF(-1), "gamma must be"),
        (lambda: Matern(0), "length_scale must be"),
        (lambda: Matern(1, 1e4), "nu must be at most"),
        (lambda: Polynomial(2.5), "degree must be"),
        (lambda: (RBF() + Min())([[1, -1]]), "column 1"),
        (lambda: RBF()(X, Z[:, :2]), "X has 4 columns, but Z has 2"),
        (lambda: Custom(lambda X, Z: X)(X), "30 x 30"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


# A Gaussian process takes no precomputed matrix, and its own tests give it such kernels.
KERNEL_MODELS = {s.name for s in SPECS.values() if "kernel" in s.panels and not s.tunes}


@pytest.mark.parametrize("name", sorted(KERNEL_MODELS - {"GaussianProcessRegressor"}))
def test_every_kernel_model_takes_a_compound_kernel_and_gives_its_function(name, tmp_path):
    kernel, y = 2 * Matern(1, 2.5) * RBF(0.1) + Min(), np.sign(X[:, 0] - 0.7)
    kind = getattr(dualfit, name)
    dualfit.save(kind(kernel=kernel, tol=1e-10).fit(X, y), tmp_path / "model")
    model, twin = dualfit.load(tmp_path / "model"), kind(kernel="precomputed", tol=1e-10)
    twin.fit(kernel(X), y)
    assert model.certificate_.primal == pytest.approx(twin.certificate_.primal, rel=1e-8)
    assert dualfit.verify(model, X, y, tol=1e-9).status == "optimal"
    values = getattr(model, "decision_function", model.predict)(Z)
    assert_allclose(model.function_(Z) + model.intercept_, values, atol=1e-10)
    assert not hasattr(twin, "function_")


@pytest.mark.parametrize("kernel", [RBF(0.5), Linear()])
def test_repeated_sparse_entries_add_up(kernel):
    counts = sparse.csr_array((np.ones(5), [0, 0, 2, 1, 1], [0, 3, 5]), shape=(2, 4))
    assert_allclose(kernel(counts, counts), kernel(counts.toarray(), counts.toarray()))


def test_a_users_function_is_found_inside_other_kernels():
    from dualfit.kernels import RBF, Custom
    from dualfit.kernels.algebra import calls_user

    assert calls_user(RBF() * (RBF() + 2 * Custom(np.inner)))
    assert not calls_user(RBF() * (RBF() + 2 * RBF()))
