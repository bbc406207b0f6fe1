import re

import pytest
from hypothesis import given, strategies as st

from dualfit import Certificate, Status
from dualfit.report.verdict import Verdict
from dualfit.report.wording import label, number, share, signed


def verdict(gap, status=Status.OPTIMAL, infeasibility=0.0):
    return Verdict.of(Certificate(1.0, 1 - gap, gap, gap, infeasibility, status), 1e-6)


@given(st.floats(1e-20, 0.99))
def test_the_words_never_claim_more_than_the_gap_proves(gap):
    found = re.search(r"more than ([\d.]+)(?:%| parts? in a (\w+))", verdict(gap).explanation)
    sizes = {None: 100, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
    assert gap * (1 - 1e-12) <= float(found[1]) / sizes[found[2]] <= max(10.01 * gap, 1e-12)


@pytest.mark.parametrize("status", Status)
def test_only_an_optimal_fit_is_called_certified(status):
    found = verdict(1e-9, status)
    assert found.proven == found.headline.startswith("Certified") == (status is Status.OPTIMAL)


@pytest.mark.parametrize(
    "found", [verdict(0.0, Status.NONCONVEX), verdict(0.0, Status.STALLED, infeasibility=1e-3)]
)
def test_a_dual_value_that_bounds_nothing_is_not_shown(found):
    assert [name for name, _, _ in found.figures] == ["Objective"]
    assert "no lower bound" in found.explanation


def test_numbers():
    values = [1234567.8, 999.96, 0.00123456, -0.0, 3e-9, 2e15]
    assert list(map(number, values)) == ["1,234,568", "1,000", "0.001235", "0", "3e-09", "2e+15"]
    assert list(map(signed, [2.5, -2.5, 0.0])) == ["+2.5", "−2.5", "0"]
    shares = [share(part, 10_000) for part in (0, 1, 9_999, 10_000)]
    assert shares == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


def test_labels():
    assert [label(2.0), label(2.5), label("a\x1b\nb\udc80")] == ["2", "2.5", r"a\x1b\nb\udc80"]
    assert label("Neighborhood=Northridge", 12) == "Neighb…ridge"
