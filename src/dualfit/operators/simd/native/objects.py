"""Machine code in files: those built with the package, and a cache for any others.

A file's name holds a hash of all that its code depends on, so a stale one is never opened, and
processes that write at once write the same thing. One that cannot be read or linked is passed over.
"""

from __future__ import annotations

import gzip
import hashlib
import os
import pickle
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from dualfit.operators.simd.native.processor import ARCHITECTURE, FEATURES, LEVEL, TRIPLE

PACKAGE = Path(__file__).parents[3]
BUILT = Path(__file__).with_name("built")
_IMPORT = re.compile(rb"^from dualfit([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class Code(NamedTuple):
    """Object files that define the symbols `loop` and `entry`, and the format of the result.

    `entry(loop, cells)` calls the loop with the arguments in `cells`, leaves the result there,
    and returns Numba's status.
    """

    objects: tuple[bytes, ...]
    loop: str
    entry: str
    result: str


class Linked(NamedTuple):
    """The addresses of those symbols, which last as long as their `owner`."""

    loop: int
    entry: int
    result: str
    owner: Any


@cache
def source_digest(path: Path) -> str:
    """A hash of a module, of the compiler, and of all that they import from dualfit."""
    seen, waiting = {}, [path, Path(__file__).with_name("compiler.py")]
    while waiting:
        if (module := waiting.pop()) not in seen:
            seen[module], imported = _read(module)
            waiting += imported
    return hashlib.sha256(b"".join(sorted(seen.values()))).hexdigest()


@cache
def _read(module: Path) -> tuple[bytes, list[Path]]:
    source, imported = module.read_bytes(), []
    for home, names in _IMPORT.findall(source):
        stems = [PACKAGE.joinpath(*home.decode().split("."))]
        if stems[0].is_dir():
            stems += [stems[0] / name for name in re.findall(r"\w+", names.decode())]
        imported += [s / "__init__.py" if s.is_dir() else s.with_suffix(".py") for s in stems]
    return hashlib.sha256(source).digest(), list(filter(Path.is_file, imported))


def file_name(name: str, *causes: object) -> str:
    return f"{name}-{hashlib.sha256(repr(causes).encode()).hexdigest()[:32]}.gz"


def built_paths(name: str) -> list[Path]:
    """The build checks no bounds."""
    return [] if os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0" else [BUILT / LEVEL.name / name]


def cache_paths(name: str) -> list[Path]:
    """Code in the cache was compiled for this very processor, with these settings of Numba's."""
    settings = {key: value for key, value in os.environ.items() if key.startswith("NUMBA_")}
    if chosen := settings.pop("NUMBA_CACHE_DIR", None):
        folders = [Path(chosen)]
    else:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        folders = [PACKAGE / "__pycache__", Path(home)]
    target = (TRIPLE, llvm.get_host_cpu_name(), sorted(FEATURES), sorted(settings.items()))
    name = file_name(name.partition("-")[0], name, target, llvm.llvm_version_info)
    return [folder / "dualfit" / name for folder in folders]


def write(code: Code, path: Path) -> None:
    """Readers see all of the file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        temporary.write_bytes(gzip.compress(pickle.dumps(tuple(code), 5), mtime=0))
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def keep(code: Code, paths: list[Path]) -> None:
    """Write to the first place that allows it, if any does."""
    for path in paths:
        with suppress(OSError):
            return write(code, path)
    return None


def link(path: Path) -> Linked | None:
    with suppress(Exception):  # gzip's checksum finds damage, and raises one of several errors.
        code = Code(*pickle.loads(gzip.decompress(path.read_bytes())))
        builder = llvm.JITLibraryBuilder().add_current_process()
        for image in code.objects:
            builder.add_object_img(image)
        builder.export_symbol(code.loop).export_symbol(code.entry)
        library = builder.link(_linker(), os.urandom(8).hex())
        return Linked(library[code.loop], library[code.entry], code.result, library)
    return None


@cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The older linker may put an ARM object's sections too far apart.
    return llvm.create_lljit_compiler(use_jit_link=ARCHITECTURE != "x86_64", suppress_errors=True)
