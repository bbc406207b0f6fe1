from pathlib import Path
from zipfile import ZipFile

from hatchling.build import build_wheel

CHECKOUT = Path(__file__).resolve().parents[1]


def test_the_wheel_is_pure_python_and_holds_every_file(tmp_path, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    name = build_wheel(str(tmp_path))
    with ZipFile(tmp_path / name) as wheel:
        packed = {member for member in wheel.namelist() if member.startswith("dualfit/")}
    source = CHECKOUT / "src"
    assert name.endswith("-py3-none-any.whl")
    assert packed == {
        path.relative_to(source).as_posix()
        for path in (source / "dualfit").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
