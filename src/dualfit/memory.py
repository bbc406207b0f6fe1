"""How much memory there is, and the one refusal of work that needs more.

Linux grants an allocation that it cannot back, and kills the process once the pages are written.
So whatever can grow far beyond its input asks here first, with the least that it will need.
"""

from __future__ import annotations

from decimal import Decimal
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Asking the system costs a small fit more than an allocation below this size can risk.
_NEGLIGIBLE = 2**26


class TooLargeError(MemoryError, ValueError):
    """The work cannot fit in the memory available, so it was not begun."""


def available_memory() -> int:
    available = int(psutil.virtual_memory().available)
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        return min(available, int(limit))
    return available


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


def _spelt(size: int) -> str:
    return f"{Decimal(int(size)) / 2**30:,.1f} GiB"  # A count from the user may exceed any float.
