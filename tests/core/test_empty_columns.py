import numpy as np
import pytest
from scipy import sparse

from dualfit.inputs.empty_columns import UsedColumns

KINDS = [sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix, sparse.csc_array]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_only_the_empty_columns_go(kind, dtype):
    X = kind(sparse.random(30, 500, density=0.01, random_state=0, dtype=dtype))
    whole, used = X.toarray(), UsedColumns.of(X)
    narrow = used.narrowed(X)
    assert (type(narrow), narrow.dtype) == (kind, dtype)
    assert narrow.has_canonical_format
    assert np.shares_memory(narrow.data, X.data)
    np.testing.assert_array_equal(narrow.toarray(), whole[:, whole.any(axis=0)])
    np.testing.assert_array_equal(used.taken(whole), narrow.toarray())
    np.testing.assert_array_equal(used.widened(narrow.toarray()), whole)
    np.testing.assert_array_equal(used.widened(used.taken(whole[0])), whole[0])
    np.testing.assert_array_equal(X.toarray(), whole)


@pytest.mark.parametrize("kind", KINDS)
def test_data_without_entries_keeps_one_column(kind):
    X = kind((4, 9))
    assert UsedColumns.of(X).narrowed(X).shape == (4, 1)


@pytest.mark.parametrize("X", [np.zeros((3, 8)), sparse.csr_array(np.eye(7, 8))])
def test_dense_or_mostly_used_data_is_left_alone(X):
    used, coef = UsedColumns.of(X), np.ones(8)
    assert used.narrowed(X) is X
    assert used.taken(coef) is used.widened(coef) is coef
