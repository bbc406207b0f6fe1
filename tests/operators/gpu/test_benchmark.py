"""`python -m benchmarks gpu`, on a few rows."""

from functools import partial
from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def suite(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3])
    return import_module("benchmarks.suites.gpu")


@pytest.mark.parametrize(
    ("on_gpu", "on_cpu", "shown"),
    [
        ("optimal", "optimal", "5.0×"),
        ("optimal", "time_limit", "over 5.0×"),
        ("time_limit", "optimal", None),
        ("time_limit", "time_limit", None),
    ],
)
def test_a_fit_that_was_cut_short_claims_no_speed_up(suite, on_gpu, on_cpu, shown):
    found = suite.speed_up({"cuda": 10, "cpu": 50}, {"cuda": on_gpu, "cpu": on_cpu})
    assert found == (shown or suite.BLANK)


@pytest.mark.slow
def test_the_benchmark_rechecks_each_fit(gpu, monkeypatch, suite):
    makers = {"svc": suite._classes, "ridge": suite._targets}
    sets = {name: partial(make, 200, cuda=60, cpu=60) for name, make in makers.items()}
    monkeypatch.setattr(suite, "SETS", sets)
    (table,) = suite.run(suite.Options())
    assert [row[:2] for row in table.rows] == [[n, d] for n in sets for d in ("cuda", "cpu")]
    assert [row[3].endswith("×") for row in table.rows] == [False, True] * 2
    for *_, status, gap, infeasibility in table.rows:
        assert status == "optimal"
        assert max(abs(float(gap)), float(infeasibility)) < 1e-6
    job = sets["ridge"]()
    model = suite.measure(job, "cpu")[1]
    model.dual_coef_ *= 1.1
    assert suite.score(job, model, import_module("dualfit.core.devices").cuda()).relative_gap > 0.01
