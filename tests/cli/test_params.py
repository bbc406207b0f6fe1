import math

import pytest

from dualfit.cli.params import parse_value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("10", 10),
        ("1e-3", 0.001),
        ("inf", math.inf),
        ("true", True),
        ("False", False),
        ("None", None),
        ("rbf", "rbf"),
        ("'10'", "10"),
        ("{1: 5, -1: 0.5}", {1: 5, -1: 0.5}),
        ("[0.1, 1]", [0.1, 1]),
    ],
)
def test_values_have_their_natural_types(text, value):
    assert repr(parse_value(text)) == repr(value)
