"""Markdown tables, and the versions and hardware that they were measured with."""

import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from joblib import cpu_count

from benchmarks.contestants import LIBRARIES, OURS

BLANK = "–"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        lines = [self.header, ["-" * width for width in widths], *self.rows]
        body = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
        return f"### {self.title}\n\n{body}"


def read_tables(markdown: str) -> Iterator[Table]:
    """Each table of a page, with the heading above it as its title."""
    title = ""
    for heading, body in re.findall(r"^#+ (.+)|((?:^\|.+\n)+)", markdown, re.MULTILINE):
        title = heading or title
        if body:
            lines = [line.split("|")[1:-1] for line in body.splitlines()]
            header, _, *rows = ([cell.strip() for cell in line] for line in lines)
            yield Table(title, header, rows)


def speed_table(title: str, seconds: Mapping[str, Mapping[str, float]]) -> Table:
    """``seconds[set][contestant]``, with each peer's time over ours and the geometric mean."""
    names = list(dict.fromkeys(name for times in seconds.values() for name in times))
    peers = [name for name in names if name != OURS] if OURS in names else []
    ratios = {
        peer: {key: t[peer] / t[OURS] for key, t in seconds.items() if {peer, OURS} <= t.keys()}
        for peer in peers
    }
    rows = [
        [key]
        + [f"{times[name]:.3f}" if name in times else BLANK for name in names]
        + [_times(ratios[peer][key]) if key in ratios[peer] else BLANK for peer in peers]
        for key, times in seconds.items()
    ]
    if peers:
        means = [_times(geometric_mean(r.values())) if r else BLANK for r in ratios.values()]
        rows.append(["geometric mean", *[""] * len(names), *means])
    header = ["Set", *(f"{name} (s)" for name in names), *(f"{peer} / {OURS}" for peer in peers)]
    return Table(title, header, rows)


def _times(ratio: float) -> str:
    """A heavy loss keeps two digits too."""
    return f"{ratio:.2f}×" if ratio >= 0.1 else f"{ratio:.2g}×"


def progress(message: str) -> None:
    """Goes to standard error, so that standard output stays one Markdown document."""
    print(message, file=sys.stderr, flush=True)


def environment() -> str:
    versions = [f"Python {platform.python_version()}"]
    for package in [*(lib.package for lib in LIBRARIES.values()), "numpy", "numba"]:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"- Hardware: {_processor()}, {cpu_count()} cores, {memory:.0f} GiB, {platform.system()}\n"
        f"- Versions: {', '.join(versions)}\n"
    )


def _processor() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor() or platform.machine()
