import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import sparse

from dualfit import RKHS
from dualfit.kernels import RBF, Chi2, Cosine, Laplacian, Linear, Matern, Min, Polynomial, Sigmoid

PROPERTY = settings(max_examples=60, deadline=None, derandomize=True, database=None)

SIZES = st.floats(0.1, 3)
KERNELS = st.recursive(
    st.one_of(
        st.sampled_from([Linear(), Min(), Cosine()]),
        *(st.builds(kind, SIZES) for kind in (RBF, Laplacian, Chi2)),
        st.builds(Matern, SIZES, st.sampled_from([0.5, 1.2, 1.5, 2.5, math.inf])),
        st.builds(Polynomial, st.integers(0, 3), SIZES, SIZES),
    ),
    lambda parts: st.one_of(
        st.builds(lambda k, other: k + other, parts, parts),
        st.builds(lambda k, other: k * other, parts, parts),
        st.builds(lambda c, k: c * k, SIZES, parts),
    ),
    max_leaves=4,
)
ENTRIES = st.just(0.0) | st.floats(0.01, 3)
POINT, POINTS = arrays(float, 2, elements=ENTRIES), arrays(float, (6, 2), elements=ENTRIES)
TERMS = st.tuples(POINTS, arrays(float, 6, elements=ENTRIES).map(lambda a: a - 1.5))

X = np.random.default_rng(0).uniform(0, 2, (12, 3))


def size(f):
    """A bound on `‖f‖` without cancellation, which is the scale of its rounding errors."""
    return np.abs(f.coefficients) @ np.sqrt(np.diag(f.kernel(f.centres)))


@PROPERTY
@given(KERNELS, TERMS, POINT)
def test_a_section_reproduces_values(kernel, terms, x):
    space = RKHS(kernel)
    f, section = space.function(*terms), space.section(x)
    wanted = (kernel([x], terms[0]) @ terms[1])[0]
    found = [f(x)[0], f.inner(section), section.inner(f)]
    assert_allclose(found, wanted, rtol=0, atol=1e-12 * size(f) * size(section))


@PROPERTY
@given(KERNELS, TERMS, TERMS, POINT)
def test_near_functions_have_near_values(kernel, first, second, x):
    space = RKHS(kernel)
    f, g, bound = space.function(*first), space.function(*second), space.evaluation_bound(x)
    rounding = 1e-12 * (bound * (size(f) + size(g))) ** 2
    assert (f(x) - g(x))[0] ** 2 <= (bound * f.distance(g)) ** 2 + rounding
    # The section attains the bound.
    assert space.section(x)(x)[0] == pytest.approx(bound * space.section(x).norm())


@PROPERTY
@given(KERNELS, TERMS, TERMS, st.floats(-3, 3))
def test_cauchy_schwarz_and_bilinearity(kernel, first, second, c):
    f, g = RKHS(kernel).function(*first), RKHS(kernel).function(*second)
    assert f.inner(g) ** 2 <= (f.norm() * g.norm()) ** 2 + 1e-12 * (size(f) * size(g)) ** 2
    wanted = f.norm() ** 2 - 2 * c * f.inner(g) + c * c * g.norm() ** 2
    assert (f - c * g).norm() ** 2 == pytest.approx(wanted, abs=1e-11 * (size(f) + size(g)) ** 2)


@PROPERTY
@given(KERNELS, KERNELS, POINTS)
def test_sums_and_products_are_semidefinite_and_have_feature_maps(first, second, X):
    for kernel, K in [
        (first + second, first(X) + second(X)),
        (first * second, first(X) * second(X)),
    ]:
        assert np.linalg.eigvalsh(K)[0] >= -1e-13 * np.trace(K)
        assert RKHS(kernel).check_psd(X).is_psd
        features = RKHS(kernel).feature_map(X)
        assert_allclose(features @ features.T, K, rtol=0, atol=1e-12 * np.trace(K))


def test_a_feature_map_is_as_wide_as_the_space():
    # Polynomials of degree 2 in 3 variables have 10 coefficients.
    assert [RKHS(k).feature_map(X).shape[1] for k in ("linear", Polynomial(2))] == [3, 10]


@pytest.mark.parametrize("kernel", [Sigmoid(1, -1), lambda X, Z: np.abs(X @ Z.T - 2)])
def test_an_indefinite_kernel_has_a_witness_and_no_norm(kernel):
    space = RKHS(kernel)
    is_psd, smallest, witness = space.check_psd(X)
    assert not is_psd
    assert witness @ kernel(X, X) @ witness == pytest.approx(smallest)
    assert smallest < -0.01
    with pytest.raises(ValueError, match="no norm"):
        space.function(X, witness).norm()
    with pytest.raises(ValueError, match="no feature map"):
        space.feature_map(X)


def test_a_matrix_can_be_checked_and_must_be_symmetric():
    assert RKHS("precomputed").check_psd([[2, 1], [1, 2]])
    assert not RKHS("precomputed").check_psd([[2, 1], [0, 2]])


def test_the_min_kernels_norm_is_the_integral_of_the_squared_slope():
    # Slopes 1, −1 and 0 on [0, 1], [1, 3] and beyond.
    f = RKHS("min").function([1, 3], [2, -1])
    assert_allclose(f([0, 1, 3, 9]), [0, 1, -1, -1])
    assert f.norm() ** 2 == pytest.approx(3)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_tiny_difference_keeps_its_digits(store):
    space = RKHS("rbf")
    f = space.function(store(X), np.arange(12.0))
    g = f + 1e-12 * space.section([5, 5, 5])
    assert f.distance(g) == pytest.approx(1e-12, rel=1e-9, abs=0)
    assert (f - f).norm() == 0
    assert_allclose((np.float64(3) * f / 2)(X), 1.5 * f(store(X)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RKHS("gauss"), "kernel must be one of"),
        (lambda: RKHS("rbf").section(X), "one point"),
        (lambda: RKHS("rbf").function(X, [1]), "each of the 12 rows"),
        (lambda: RKHS("rbf").function([1], [np.nan]), "a must be finite"),
        (lambda: RKHS("rbf").section([1, np.inf]), r"X\[0, 1\] is inf"),
        (lambda: RKHS("rbf").section([1, 2])(X), "2 columns, not 3"),
        (lambda: RKHS("rbf").section(1) + RKHS("min").section(1), "different spaces"),
        (lambda: RKHS("min").section(-1), "not negative"),
        (lambda: RKHS("precomputed").section(1), "no formula"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
