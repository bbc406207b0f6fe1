from pathlib import Path

import pytest

from dualfit.cli.libsvm import scale_tool

# Index 2 is constant, 3 is never used, 4 is sparse, and 5 has a value that maps to 0.
ROWS = """\
+1 1:0.1 2:7 4:3 5:-2
-1.50 1:1e-7 2:7 5:0.5 6:0
2e0 1:-123456789 2:7 4:1 5:3
0.1 1:0.3 2:7 5:1
"""
OTHER_ROWS = "5 1:1 2:8 3:2 4:9\n-1.5\n0 1:0.3 9:1\n"
# Debian rounds the options to float32, so these are numbers that it holds exactly.
FLAGS = ["", "-l 0", "-l 0 -u 100", "-l -3 -u -25e-2", "-y -1 1", "-y 0.125 7 -l 0.375"]


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("entries", [1, 1000])
def test_it_writes_what_svm_scale_writes(ours, real, monkeypatch, flags, entries):
    monkeypatch.setattr(scale_tool, "ENTRIES_AT_ONCE", entries)
    Path("train").write_text(ROWS)
    Path("test").write_text(OTHER_ROWS)
    mine, theirs = ours(f"scale {flags} -s mine train"), real(f"scale {flags} -s theirs train")
    assert (mine.out, bool(mine.err)) == (theirs.out, bool(theirs.err))
    assert Path("mine").read_text() == Path("theirs").read_text()
    for more in ["", "-l 0.5 -y 2 3"]:
        line = f"scale {more} -r theirs test"
        assert ours(line).out == real(line).out
    assert "no range for 3 of the indices in test, such as 2" in ours("scale -r mine test").err


@pytest.mark.slow
@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("name", ["heart_scale", "svmguide1"])
def test_real_files_come_out_byte_for_byte(ours, real, data_dir, name, flags):
    line = f"scale {flags} '{data_dir}/libsvm/{name}'"
    assert ours(line).out == real(line).out


@pytest.mark.parametrize("rows", ["1\n2\n", "1 1:5\n", "1 3:5\n1 3:5\n"])
def test_data_with_nothing_to_scale(ours, real, rows):
    Path("data").write_text(rows)
    assert ours("scale -y 0 1 -s mine data").out == real("scale -y 0 1 -s theirs data").out
    assert ours("scale -r mine data").out == real("scale -r theirs data").out


@pytest.mark.parametrize(
    ("ranges", "cause"),
    [
        ("", "not a range file"),
        ("x\n-1 1\n1 0\n", "line 3: expected an index and two numbers"),
        ("x\n-1 1\n1 0 1,5\n", "line 3: expected"),
        ("x\n-1 1\n1 2 1\n", "line 3: expected"),
        ("x\n-1 1\n1 0 1\n1 0 2\n", "line 4: the index 1 is repeated"),
        ("y\n0 1\n1 1\nx\n-1 1\n", "not finite"),
    ],
)
def test_a_damaged_range_file_is_refused(ours, ranges, cause):
    Path("data").write_text(ROWS)
    Path("ranges").write_text(ranges)
    result = ours("scale -r ranges data", code=2)
    assert cause in result.err
    assert not result.out
