"""Opening files: compressed text to read, and atomic replacement to write."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO
from zipfile import BadZipFile

StrPath = str | os.PathLike[str]

# What the decompressors raise on a damaged or cut-off stream.
STREAM_ERRORS = (EOFError, OSError, lzma.LZMAError, zlib.error)

# The ways in which other libraries' parsers and constructors object to bad content.
CONTENT_ERRORS = (
    *STREAM_ERRORS,
    ArithmeticError,
    AttributeError,
    BadZipFile,
    LookupError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)

_Opener = Callable[..., IO[str]]
_OPENERS: dict[str, _Opener] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}


def open_text(
    path: StrPath, encoding: str = "utf-8-sig", errors: str = "replace", newline: str | None = None
) -> IO[str]:
    """Open text, unpacking it if the name ends in .gz, .bz2 or .xz.

    By default, bytes that are not UTF-8 become U+FFFD: harmless in a LIBSVM file's comment, and
    reported with their line elsewhere.
    """
    opener: _Opener = _OPENERS.get(Path(path).suffix.lower(), open)
    return opener(path, "rt", encoding=encoding, errors=errors, newline=newline)


def open_plain(path: StrPath) -> IO[str]:
    """As `open_text`, for a file that dualfit may have written, and so under any name."""
    return Path(path).open(encoding="utf-8-sig", errors="replace")


def plain_suffix(path: StrPath) -> str:
    """The name's ending in lower case, before that of its compression."""
    name = Path(Path(path).name.lower())
    return (name.with_suffix("") if name.suffix in _OPENERS else name).suffix


def without_folders(text: str, *paths: Path | None) -> str:
    """`text`, with only the file's name wherever it has one of these paths."""
    for path in sorted(filter(None, paths), key=lambda path: -len(str(path))):
        text = text.replace(str(path), path.name)
    return text


def check_writable(path: StrPath) -> None:
    """Raise now what `replacing(path)` would raise after the work is done."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if _is_stream(path):
        Path(path).stat()  # A descriptor may not be open.
    elif not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    elif not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {target.parent} is read-only")


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy data."""
    check_writable(output)
    if output.is_file() and any(output.samefile(path) for path in inputs if path):
        raise ValueError(f"cannot write {output}: it is also an input; choose another name")


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete, and leaves no trace otherwise.

    A device, a pipe or an open descriptor such as /dev/stdout is written to where it stands.
    """
    check_writable(path)
    if _is_stream(path):
        sys.stdout.flush()
        number = descriptor(path)
        with io.BufferedWriter(_Stream(path if number is None else os.dup(number), "w")) as stream:
            yield stream
        return
    target = Path(path).resolve()  # write through a symbolic link, not over it
    temporary = target.with_name(f".dualfit-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def descriptor(path: StrPath) -> int | None:
    """The file descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    link = Path(path)
    if link.name.isdecimal() and link.parent.resolve() == Path("/dev/fd").resolve():
        return int(link.name)
    return (
        descriptor(link.parent / link.readlink()) if link.is_symlink() and link.exists() else None
    )


def _is_stream(path: StrPath) -> bool:
    """Such as /dev/null, a pipe or a shell's redirection, which a rename would destroy."""
    return descriptor(path) is not None or (Path(path).exists() and not Path(path).is_file())


class _Stream(io.FileIO):
    def seekable(self) -> bool:
        """zipfile would go back to mend its headers, which `>>` turns into appending."""
        return False
