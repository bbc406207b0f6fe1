"""A table of bounds gives the verdicts that each of its rows would."""

import math
from itertools import product

import pytest

from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import Bounds, Status

VALUES = (0.0, 1e-9, -1e-9, 1.0, 1e300, math.inf, -math.inf, math.nan)


@pytest.mark.parametrize("otherwise", [Status.STALLED, Status.NONCONVEX])
def test_every_part_is_that_of_its_own_bounds(otherwise):
    rows = product(VALUES, VALUES, VALUES, (0.0, 1e-11, math.nan), (-math.inf, 1e-8))
    parts = [Bounds(*row) for row in rows]
    found = BoundsTable.of(parts).certificate(1e-6, [otherwise] * len(parts))
    expected = [part.certificate(1e-6, otherwise) for part in parts]
    assert list(map(repr, found.parts)) == list(map(repr, expected))
    assert found.status is otherwise
