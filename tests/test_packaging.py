import json
import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

import pytest

from dualfit.operators.simd.native import objects
from dualfit.operators.simd.native.build import loops
from dualfit.operators.simd.native.processor import LEVEL, LEVELS
from dualfit.operators.simd.native.versions import declared

CHECKOUT = Path(__file__).resolve().parents[1]
FITS = """
import hashlib, json, sys
import numpy as np
from scipy import sparse
import dualfit as d

X = np.random.default_rng(0).normal(size=(1200, 8))
t, digests = X[:, 0] + X[:, 1] ** 2, []
for model, rows, y in [
    (d.SVC(), X, np.digitize(t, [0, 2])),
    (d.SVR(kernel="poly"), sparse.csr_array(X * (X > 1)), t),
    (d.LinearSVC(loss="hinge"), X, t > 1),
    (d.Lasso(0.01), X, t),
    (d.SmoothingSpline(), X[:, 0], t),
]:
    assert model.fit(rows, y).certificate_.status == "optimal"
    digests.append(hashlib.sha256(model.predict(rows).tobytes()).hexdigest())
    digests.append(model.certificate_.primal.hex())
print(json.dumps([d.__file__, "numba" in sys.modules, digests]))
"""


def python(code, *arguments, cwd, **env):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, cwd=cwd, env=os.environ | env, text=True)


@pytest.mark.slow
@pytest.mark.skipif(
    LEVEL not in LEVELS or not objects.built_paths(""), reason="built loops would not be used"
)
def test_the_wheel_holds_every_file_and_fits_as_the_checkout_does_without_numba(tmp_path):
    build = "import sys, hatchling.build as b; b.build_wheel(sys.argv[1])"
    python(build, tmp_path, cwd=CHECKOUT, DUALFIT_LEVELS=LEVEL.name)
    (path,), site = tmp_path.glob("*.whl"), tmp_path / "site"
    assert re.search(r"-py3-none-(?!any)", path.name)
    with ZipFile(path) as wheel:
        packed = {member for member in wheel.namelist() if member.startswith("dualfit/")}
        wheel.extractall(site)
    source = CHECKOUT / "src"
    built = {
        f"{objects.BUILT.relative_to(source).as_posix()}/{LEVEL.name}/{loop.file_name(version)}"
        for loop in loops()
        for version in declared(loop.py_func)
    }
    assert packed == built | {
        path.relative_to(source).as_posix()
        for path in (source / "dualfit").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert all(objects.link(site / name) for name in built)

    cache = tmp_path / "cache"
    installed = python(FITS, cwd=tmp_path, PYTHONPATH=str(site), NUMBA_CACHE_DIR=str(cache))
    *_, digests = json.loads(python(FITS, cwd=tmp_path))
    assert json.loads(installed) == [str(site / "dualfit" / "__init__.py"), False, digests]
    assert not cache.exists()


def test_the_loops_import_nothing_but_the_build_requirements():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    building, running = set(project["build-system"]["requires"]), project["project"]["dependencies"]
    assert {each for each in building if not each.startswith("hatchling")} <= set(running)
    absent = {re.match(r"[\w-]+", each)[0] for each in set(running) - building}
    absent -= {"llvmlite", "numpy"}  # Numba brings these.
    modules = [m for m, owners in metadata.packages_distributions().items() if absent & {*owners}]
    assert "sklearn" in modules
    code = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
from dualfit.operators.simd.native.build import loops
print(len(loops()))
"""
    distinct = {loop.py_func for loop in loops()}  # Other tests wrap some of them again.
    assert int(python(code, *modules, cwd=CHECKOUT)) == len(distinct) > 0
