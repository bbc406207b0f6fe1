"""The architecture page's Huber example becomes a full estimator: one folder and one line."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

CHECKOUT = Path(__file__).resolve().parents[1]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python on a copy of the package that has the page's family."""
    folder = tmp_path_factory.mktemp("family")
    package = Path(shutil.copytree(CHECKOUT / "src" / "dualfit", folder / "dualfit"))
    page = (CHECKOUT / "docs" / "architecture.md").read_text(encoding="utf-8")
    *files, (_, line) = re.findall(r"^```py\n(?:# (\w+\.py)\n)?(.*?)^```", page, re.S | re.M)
    (family := package / "models" / "huber").mkdir()
    for name, source in [("__init__.py", ""), *files]:
        (family / name).write_text(source, encoding="utf-8")
    start = package / "__init__.py"
    text = start.read_text(encoding="utf-8")
    start.write_text(re.sub("(if TYPE_CHECKING:.*\n)", rf"\1    {line}", text), encoding="utf-8")

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(folder)}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X @ [2.0, -1.0, 0.0] + rng.standard_cauchy(200)
    pd.DataFrame(np.c_[X, y], columns=list("abcy")).to_csv(tmp_path / "t.csv", index=False)
    return X, y, tmp_path / "t.csv"


def test_its_bounds_hold_an_independent_optimum(python, table):
    X, y, path = table
    best = optimize.minimize(lambda b: special.huber(1.5, y - X @ b).sum() + b @ b / 2, [0, 0, 0])
    script = f"""
import json, pandas, dualfit
t = pandas.read_csv({str(path)!r})
fits = [dualfit.HuberRidge(max_iter=most).fit(t[list("abc")], t.y) for most in (None, 1)]
print(json.dumps([vars(fit.certificate_) for fit in fits]))"""
    whole, short = json.loads(python("-c", script))
    assert (whole["status"], short["status"]) == ("optimal", "max_iter")
    assert whole["primal"] == pytest.approx(best.fun, rel=1e-8)
    assert short["dual"] < best.fun < short["primal"]


def test_it_is_trained_tuned_saved_verified_and_reported(python, table, tmp_path):
    model, report = tmp_path / "m", tmp_path / "report.html"
    options = ["--target", "y", "--model", "huber-ridge", "--tune", "--report", report]
    python("-m", "dualfit", "train", table[2], *options, "-o", model)
    verdict = json.loads(python("-m", "dualfit", "verify", model, table[2], "--json"))
    assert verdict["certificate"]["status"] == "optimal"
    page = report.read_text(encoding="utf-8")
    assert "Huber regression for y" in page
    assert "Coefficients" in page


def test_it_passes_the_contract_suite(python):
    suite = CHECKOUT / "tests" / "models" / "test_contract.py"
    said = python("-m", "pytest", "-q", "-p", "no:cacheprovider", suite, "-k", "huber-ridge")
    assert int(re.search(r"(\d+) passed", said)[1]) >= 8
