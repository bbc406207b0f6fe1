"""Where things are: exports, the modules that pickles name, and the size of folders."""

import ast
import pickle
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

import dualfit
from dualfit.moved_modules import MOVED

SOURCE = Path(dualfit.__file__).parent


@pytest.mark.parametrize("module", ["dualfit", "dualfit.kernels", "dualfit.problems"])
def test_a_public_class_pickles_under_the_module_that_exports_it(module):
    exported = [resolve_name(f"{module}:{name}") for name in import_module(module).__all__]
    classes = [value for value in exported if isinstance(value, type)]
    for kind in classes:
        assert pickle.loads(pickle.dumps(kind)) is kind
    # The kernels' own modules are part of the interface.
    home = r"dualfit\.kernels(\.\w+)?" if module == "dualfit.kernels" else re.escape(module)
    assert [kind for kind in classes if not re.fullmatch(home, kind.__module__)] == []


@pytest.mark.parametrize("old", MOVED)
def test_a_moved_module_leads_to_one_that_exists(old):
    new = import_module(f"dualfit.{MOVED[old]}")
    name = next(name for name in vars(new) if not name.startswith("_"))
    assert getattr(import_module(f"dualfit.{old}"), name) is getattr(new, name)


def test_type_checkers_see_every_exported_name():
    tree = ast.parse((SOURCE / "__init__.py").read_text())
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    seen = {name.asname: f"{line.module}:{name.name}" for line in block.body for name in line.names}
    assert sorted(seen) == dualfit.__all__
    for name, path in seen.items():
        assert resolve_name(path) is getattr(dualfit, name)


def test_reading_the_specs_imports_neither_numpy_nor_scikit_learn():
    code = "import sys; from dualfit.models import SPECS; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert {"dualfit", "numpy", "sklearn"} & set(run.stdout.split()) == {"dualfit"}


def test_no_source_folder_has_more_than_sixteen_files():
    counts = Counter(path.parent.relative_to(SOURCE) for path in SOURCE.rglob("*.py"))
    assert {str(folder): count for folder, count in counts.items() if count > 16} == {}
