"""The memory available, on mock cgroup folders and under `ulimit`."""

import sys
from types import SimpleNamespace

import psutil
import pytest

from dualfit.core import memory
from dualfit.core.workers import MEGABYTE, memory_budget

MACHINE = 10_000


def v2(folder, limit, usage, cached=0):
    stat = f"anon 1\nfile 999\nshmem 7\ninactive_file {cached}\nactive_file {cached}"
    files = {"max": limit, "current": usage, "stat": stat}
    return {f"{folder}/memory.{name}": text for name, text in files.items()}


def v1(folder, limit, usage, cached=0):
    stat = f"inactive_file 1\ntotal_inactive_file {cached}\ntotal_active_file {cached}"
    files = {"limit_in_bytes": limit, "usage_in_bytes": usage, "stat": stat}
    return {f"memory/{folder}/memory.{name}": text for name, text in files.items()}


CASES = {
    "no cgroups": (None, {}, MACHINE),
    "no limit": ("0::/", v2(".", "max", 500), MACHINE),
    "a limit above the machine's": ("0::/", v2(".", 50_000, 500), MACHINE),
    "usage": ("0::/", v2(".", 800, 500), 300),
    "cached files": ("0::/", v2(".", 800, 800, 100), 200),
    "over the limit": ("0::/", v2(".", 800, 900), 0),
    "own limit": ("0::/a/b:c", v2("a", 900, 100) | v2("a/b:c", 400, 100), 300),
    "full parent": ("0::/a/b", v2("a", 900, 850) | v2("a/b", 400, 100), 50),
    "v1": ("5:cpu:/\n4:memory:/a\n0::/", v1(".", 2**63 - 4096, 9) | v1("a", 800, 500, 50), 400),
    "v1 in a container": ("4:memory:/docker/abc", v1(".", 800, 500), 300),
}


@pytest.fixture
def mount(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in (files | ({"cgroup": membership} if membership else {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=MACHINE))
    memory._limited_cgroups.cache_clear()
    yield write
    memory._limited_cgroups.cache_clear()


@pytest.mark.parametrize("name", CASES)
def test_cgroups(mount, name):
    membership, files, expected = CASES[name]
    mount(membership, files)
    assert memory.available_memory() == expected
    assert memory_budget(None) == MEGABYTE


def test_usage_and_limits_are_read_afresh(mount):
    for limit, usage, expected in [(800, 100, 700), (900, 700, 200), ("max", 700, MACHINE)]:
        mount("0::/", v2(".", limit, usage))
        assert memory.available_memory() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(("kind", "expected"), [("RLIMIT_AS", 300), ("RLIMIT_DATA", 600)])
def test_ulimit(mount, monkeypatch, kind, expected):
    import resource

    limits = {getattr(resource, kind): 800}
    monkeypatch.setattr(resource, "getrlimit", lambda k: (limits.get(k, resource.RLIM_INFINITY), 0))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(vms=500, data=200))
    assert memory.available_memory() == expected
