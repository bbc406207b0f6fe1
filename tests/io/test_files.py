import os
import stat
from zipfile import ZipFile

import pytest

from dualfit.io.files import check_writable, descriptor, replacing


def write(path, content, then=None):
    with replacing(path) as file:
        file.write(content)
        if then:
            raise then


def test_an_interrupted_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write(path, b"new", then=KeyboardInterrupt)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_file_has_ordinary_permissions(tmp_path):
    (tmp_path / "ordinary").write_bytes(b"")
    write(tmp_path / "out", b"new")
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    path, link = tmp_path / "out", tmp_path / "link"
    path.touch(mode=0o600)
    link.symlink_to(path)
    write(link, b"new")
    assert link.is_symlink()
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe, b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


@pytest.mark.parametrize(("mode", "before"), [("ab", b"old "), ("wb", b"")])
def test_a_redirection_is_written_to_where_it_stands(tmp_path, mode, before):
    path, link = tmp_path / "log", tmp_path / "link"
    path.write_bytes(b"old ")
    with path.open(mode, buffering=0) as log:
        link.symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"first ")
        write(link, b"new ")
        log.write(b"last")
    assert path.read_bytes() == before + b"first new last"


def test_a_zip_survives_being_appended(tmp_path):
    with (
        (tmp_path / "zip").open("ab") as log,
        replacing(f"/dev/fd/{log.fileno()}") as file,
        ZipFile(file, "w") as archive,
        archive.open("a", "w") as member,
    ):
        member.write(b"content")
    with ZipFile(tmp_path / "zip") as archive:
        assert archive.read("a") == b"content"


def test_descriptors_are_known_by_name_and_must_be_open():
    assert list(map(descriptor, ["/dev/stdout", "/dev/stderr", "/dev/null", "1"])) == [
        1,
        2,
        None,
        None,
    ]
    with pytest.raises(OSError, match="/dev/fd/987"):
        check_writable("/dev/fd/987")
