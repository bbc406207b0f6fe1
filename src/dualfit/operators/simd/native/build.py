"""Compiles every declared version of every loop, for the wheel."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from dualfit.operators.simd.jit import Compiled
from dualfit.operators.simd.native import objects
from dualfit.operators.simd.native.processor import LEVEL, Level, settings_for
from dualfit.operators.simd.native.versions import declared


def loops() -> list[Compiled]:
    for path in sorted(objects.PACKAGE.rglob("*.py")):
        if b"\n@compiled" in path.read_bytes():
            import_module(".".join(path.relative_to(objects.PACKAGE.parent).with_suffix("").parts))
    return [loop for loop in Compiled.every if loop.__module__.startswith("dualfit.")]


def build(folder: Path, levels: Sequence[Level]) -> None:
    """A process for each level, because Numba has one target for a whole process."""
    ours = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    ours["PYTHONPATH"] = os.pathsep.join([str(objects.PACKAGE.parent), *sys.path])

    def run(level: Level) -> None:
        command = [sys.executable, "-B", "-P", "-m", "dualfit.operators.simd.native.build", folder]
        subprocess.run(list(map(str, command)), env=ours | settings_for(level), check=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run, levels))


def _build_this_level(folder: Path) -> None:
    from dualfit.operators.simd.native.compiler import compile_version

    for loop in loops():
        for version in declared(loop.py_func):
            code, _ = compile_version(loop.py_func, version)
            objects.write(code, folder / LEVEL.name / loop.file_name(version))


if __name__ == "__main__":
    _build_this_level(Path(sys.argv[1]))
