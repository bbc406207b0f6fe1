import json
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from dualfit import Certificate, Status, kernels
from dualfit.io.encoding import Decoder, Encoder

PART = Certificate(math.inf, 0.1, math.inf, 1.0, 0.0, Status.TIME_LIMIT)


def round_trip(value):
    encoder = Encoder()
    text = json.dumps(encoder.encode(value, "value"), allow_nan=False)
    return Decoder(encoder.arrays).decode(json.loads(text))


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        2**70,
        0.1 + 0.2,
        -math.inf,
        math.nan,
        "inf",
        [1, (2.0, ()), "é"],
        {1: 2.0, "1": math.inf, (0, 1): None},
        {"type": "float", "value": "1"},
        Certificate.combine([PART, PART]),
        kernels.Linear(),
        kernels.Polynomial(3, 0.5, 1.0),
        kernels.RBF(0.1),
        kernels.Laplacian(0.1),
        kernels.Sigmoid(0.1, -1.0),
        kernels.Cosine(),
        kernels.Chi2(0.1),
        kernels.Precomputed(),
    ],
    ids=repr,
)
def test_values_come_back_with_their_types(value):
    assert repr(round_trip(value)) == repr(value)


def test_numpy_scalars_become_python_scalars():
    scalars = [np.True_, np.int32(3), np.float32(0.5), np.float64("inf"), np.str_("a")]
    assert repr(round_trip(scalars)) == "[True, 3, 0.5, inf, 'a']"


@pytest.mark.parametrize("items", [[["a", 1], [None, 2.5]], []])
def test_object_arrays_need_no_pickle(items):
    array = np.array(items, dtype=object)
    assert_array_equal(round_trip(array), array, strict=True)


@pytest.mark.parametrize(
    "kind", [sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix, sparse.csc_array]
)
def test_sparse_matrices_keep_their_kind(kind):
    dense = np.eye(2, 4)
    matrix = round_trip(kind(dense))
    assert type(matrix) is kind
    assert_array_equal(matrix.toarray(), dense)


def test_a_random_state_continues_its_stream():
    generator = np.random.RandomState(0)
    generator.normal()
    assert_array_equal(round_trip(generator).normal(size=3), generator.normal(size=3))


def test_a_subclass_is_not_saved_as_its_parent():
    class RBF(kernels.RBF):
        pass

    with pytest.raises(ValueError, match="cannot save value"):
        round_trip(RBF(1.0))
