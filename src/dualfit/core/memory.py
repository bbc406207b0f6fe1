"""How much memory there is, and the one refusal of work that needs more.

Linux grants an allocation that it cannot back, and kills the process once the pages are written.
So whatever can grow far beyond its input asks here first, with the least that it will need.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroup v2 and v1: the files of the limit and the usage, and the prefix of nested totals.
_CGROUP_NAMES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
# Asking the system costs a small fit more than an allocation below this size can risk.
_NEGLIGIBLE = 2**26


class TooLargeError(MemoryError, ValueError):
    """The work cannot fit in the memory available, so it was not begun."""


def available_memory() -> int:
    """The least that the machine, the cgroups around this process and its `ulimit` leave."""
    available = int(psutil.virtual_memory().available)
    for limit, usage, stat, prefix in _limited_cgroups():
        with suppress(OSError, ValueError):  # The limit may have been lifted since.
            if (free := int(_read(limit)) - int(_read(usage))) < available:
                # The usage includes cached files, which the kernel drops before it kills.
                words = _read(stat).split()
                for name in (f"{prefix}active_file", f"{prefix}inactive_file"):
                    free += int(words[words.index(name) + 1]) if name in words else 0
                available = min(available, free)
    if sys.platform == "linux":
        import resource

        for kind, used in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                available = min(available, most - getattr(psutil.Process().memory_info(), used))
    return max(available, 0)


def require_memory(size: int, what: str, cure: str) -> None:
    """`size` is in bytes. `what` and `cure` begin and end the message."""
    if size > _NEGLIGIBLE and size > (available := available_memory()):
        raise TooLargeError(
            f"{what} would need at least {_spelt(size)} of memory, but {_spelt(available)} is "
            f"available. {cure}"
        )


def require_matrices(copies: int, shape: tuple[int, int], what: str, cure: str) -> None:
    """For work that holds so many float64 matrices of that shape at once."""
    rows, columns = map(int, shape)
    require_memory(8 * copies * rows * columns, f"{what} ({rows:,} x {columns:,})", cure)


@cache
def _limited_cgroups() -> list[tuple[Path, Path, Path, str]]:
    """The files of those, from this process's own up to the root, that have a limit."""
    found = []
    with suppress(OSError):
        for line in _read(_MEMBERSHIP).splitlines():
            _, controller, path = line.split(":", 2)
            if controller in _CGROUP_NAMES:
                (limit, usage, prefix), own = _CGROUP_NAMES[controller], Path(path.lstrip("/"))
                # A container may see only its own cgroup, which is then at the root.
                for at in (_CGROUPS / controller / part for part in (own, *own.parents)):
                    with suppress(OSError, ValueError):  # No limit is "max", or in v1 nearly 2⁶³.
                        if int(_read(at / limit)) < 2**62:
                            found.append((at / limit, at / usage, at / "memory.stat", prefix))
    return found


def _read(path: Path) -> str:
    with path.open("rb", buffering=0) as file:  # Faster than `read_text`.
        return file.read().decode(errors="surrogateescape")


def _spelt(size: int) -> str:
    return f"{Decimal(int(size)) / 2**30:,.1f} GiB"  # A count from the user may exceed any float.
