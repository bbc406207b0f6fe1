"""Calls of linked loops, their declared versions, and the cache of a checkout."""

import gzip
import os
import pickle
import subprocess
import sys
import threading
import time
from typing import Annotated, NamedTuple

import numba
import numpy as np
import pytest

from dualfit.core import stopping
from dualfit.core.arrays import Floats, Floats2D, Indices, Working
from dualfit.core.stopping import StoppingRule, clocks_paused
from dualfit.models.kernel_svm.solvers.smo import take_steps
from dualfit.operators.simd.jit import Compiled, compiled
from dualfit.operators.simd.native import compiler, objects
from dualfit.operators.simd.native.processor import LEVELS, settings_for
from dualfit.operators.simd.native.versions import Array, declared


class Pair(NamedTuple):
    values: Working
    scale: float


def summed(pair: Pair, table: Floats2D, extra: Floats | None, negate: bool) -> tuple[int, float]:
    total = 0.0 if extra is None else extra[0]
    for i in range(len(pair.values)):
        total += pair.scale * pair.values[i] * table[i, 1]
    return table.size, -total if negate else total


def wait(flags: Indices, rounds: int) -> bool:
    flags[0] = 1
    for k in range(rounds):  # noqa: SIM110
        if flags[1 + k % (len(flags) - 1)]:
            return True
    return False


def copy(source: Floats, target: Floats) -> None:
    for k, value in zip(range(len(target)), source[:: len(target)]):  # noqa: B905
        target[k] = value


ARGUMENTS, ANSWER = (Pair(np.arange(3.0), 2), np.ones((3, 2)), None, True), (6, -6.0)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    calls, original = [], compiler.compile_version
    monkeypatch.setattr(compiler, "compile_version", lambda *a: calls.append(a) or original(*a))
    return calls


def test_annotations_declare_each_precision_and_each_none():
    found = {(v.parts[0].parts[0].dtype, v.parts[1], v.parts[2]) for v in declared(summed)}
    assert found == {
        (dtype, Array("float64", 2), extra)
        for dtype in ("float32", "float64")
        for extra in (None, Array("float64"))
    }


def refined(rough: Working, exact: Annotated[Working | None, "refining"]) -> None: ...


def vague(values: np.ndarray) -> None: ...


def test_only_float32_is_refined_and_a_vague_annotation_is_refused():
    single, double = Array("float32"), Array("float64")
    assert [version.parts for version in declared(refined)] == [(single, double), (double, None)]
    with pytest.raises(TypeError, match="does not say"):
        declared(vague)


def test_other_arrays_get_their_own_versions_and_are_logged(undeclared_log):
    random, loop, plain = np.random.default_rng(0), compiled(summed), numba.njit(summed)
    values, table = random.normal(size=5), random.normal(size=(5, 4))
    frozen = table.copy()
    frozen.flags.writeable = False
    others = [np.asfortranarray(table), table[::-1, ::2], table.astype(np.float32), frozen]
    for each in (table, *others, table):
        arguments = (Pair(values, 0.3), each, values, False)
        assert loop(*arguments) == plain(*arguments)
    lines = undeclared_log.read_text().splitlines()
    undeclared_log.write_text("")
    assert len(lines) == len(others)
    assert all("summed: [1] is Array(" in line for line in lines)


@pytest.mark.parametrize("table", [np.ones(3), np.ones((3, 2), ">f8"), [[1.0, 1.0]], 1.0])
def test_what_numba_would_refuse_is_refused(table, monkeypatch):
    loop = compiled(summed)
    assert loop(*ARGUMENTS) == ANSWER
    monkeypatch.delenv("DUALFIT_UNDECLARED")
    with pytest.raises((TypeError, NotImplementedError, numba.NumbaError)):
        loop(ARGUMENTS[0], table, None, True)


def test_an_error_in_a_loop_is_raised():
    with pytest.raises(IndexError, match="step"):
        compiled(copy)(np.ones(3), np.ones(0))


def test_a_call_releases_the_gil():
    loop, flags, results = compiled(wait), np.zeros(3, np.intp), []
    thread = threading.Thread(target=lambda: results.append(loop(flags, 10**10)))
    thread.start()
    while thread.is_alive() and not flags[0]:
        time.sleep(0.001)
    flags[1:] = 1
    thread.join()
    assert results == [True]


def test_a_linked_loop_gives_the_bits_of_numbas_own_call(monkeypatch):
    from dualfit import SVR

    X = np.random.default_rng(0).normal(size=(80, 4))
    fits = []
    own = numba.njit(take_steps.py_func, error_model="numpy", _nrt=False)
    for stand_in in (Compiled(take_steps.py_func), Compiled(take_steps.py_func), own):
        monkeypatch.setattr("dualfit.models.kernel_svm.solvers.smo.take_steps", stand_in)
        fits.append(SVR().fit(X, X[:, 0]).dual_coef_.tobytes())
    assert own.signatures
    assert len(set(fits)) == 1


def needs_a_missing_symbol(content):
    images, loop, *rest = pickle.loads(gzip.decompress(content))
    return gzip.compress(pickle.dumps((images, f"{loop}_missing", *rest)))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:99] + bytes([content[99] ^ 1]) + content[100:],
        needs_a_missing_symbol,
    ],
)
def test_a_damaged_file_costs_one_recompile(cache, compilations, damage):
    assert compiled(summed)(*ARGUMENTS) == compiled(summed)(*ARGUMENTS) == ANSWER
    assert len(compilations) == 1
    (file,) = cache.rglob("*.gz")
    file.write_bytes(damage(file.read_bytes()))
    assert compiled(summed)(*ARGUMENTS) == compiled(summed)(*ARGUMENTS) == ANSWER
    assert len(compilations) == 2


def test_a_cache_that_cannot_be_written_costs_a_recompile(cache, compilations):
    cache.touch()
    assert compiled(summed)(*ARGUMENTS) == compiled(summed)(*ARGUMENTS) == ANSWER
    assert len(compilations) == 2


def test_a_full_disk_leaves_nothing_behind(cache, monkeypatch):
    def fill(path, content):
        path.touch()
        raise OSError("no space left")

    monkeypatch.setattr("pathlib.Path.write_bytes", fill)
    assert compiled(summed)(*ARGUMENTS) == ANSWER
    assert not list((cache / "dualfit").iterdir())


def test_versions_that_are_saved_at_once_are_not_mixed_up(cache, compilations, monkeypatch):
    calls = [(Pair(np.arange(3, dtype=dtype), 2), *ARGUMENTS[1:]) for dtype in "fdfd"]
    with monkeypatch.context() as patch:
        saved = []
        patch.setattr(objects, "keep", lambda *what: saved.append(what))
        for arguments in calls:
            compiled(summed)(*arguments)
    threads = [threading.Thread(target=objects.keep, args=what) for what in saved]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert [compiled(summed)(*arguments) for arguments in calls] == [ANSWER] * 4
    assert len(compilations) == 4
    assert len(list((cache / "dualfit").iterdir())) == 2


@pytest.mark.parametrize("edited", ["loop.py", "inner/callee.py", "constants.py", "unused.py"])
def test_an_edit_to_anything_that_a_loop_imports_renames_its_file(tmp_path, monkeypatch, edited):
    (tmp_path / "inner").mkdir()
    (tmp_path / "loop.py").write_text("from dualfit.inner import (\n    callee,\n)\n")
    (tmp_path / "inner/callee.py").write_text("from dualfit.constants import SIZE\n")
    (tmp_path / "constants.py").write_text("SIZE = 1\n")
    monkeypatch.setattr(objects, "PACKAGE", tmp_path)
    monkeypatch.setattr(objects, "_read", objects._read.__wrapped__)
    before = objects.source_digest.__wrapped__(tmp_path / "loop.py")
    with (tmp_path / edited).open("a") as file:
        file.write("SIZE = 2\n")
    after = objects.source_digest.__wrapped__(tmp_path / "loop.py")
    assert (before == after) == (edited == "unused.py")


def test_each_level_is_recognised_by_its_features():
    code = "from dualfit.operators.simd import vectors as v; print(v.LEVEL.name, v.VECTOR_BYTES)"
    for level in LEVELS:
        env = os.environ | settings_for(level)
        output = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
        assert output.split() == [level.name, str(4 * level.register_bytes)]


def test_compiling_does_not_count_against_a_time_limit(monkeypatch):
    now, original = [0.0], compiler.compile_version

    def slowly(*arguments):
        now[0] += 100
        assert not rule.out_of_time  # As another thread of the fit would ask.
        return original(*arguments)

    monkeypatch.setattr(stopping.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(stopping, "_pauses", stopping._pauses)
    monkeypatch.setattr(compiler, "compile_version", slowly)
    with clocks_paused():
        now[0] += 50
    with StoppingRule.start(1e-6, time_limit=8) as rule:
        compiled(summed)(*ARGUMENTS)
        now[0] += 2
        assert rule.time_left == pytest.approx(6)
        assert rule.with_time_share(0.5).time_left == pytest.approx(3)
        now[0] += 7
        assert rule.out_of_time
