"""Whatever a parser is given, the command works or ends in one message that names the cause.

DUALFIT_ROUNDS=50 tries fifty times as many inputs.
"""

import gzip
import io
import os
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from damage import WORDS, damaged_bytes, damaged_text, damaged_zip, pick

from dualfit import cli
from dualfit.cli import libsvm
from dualfit.io.registry import ESTIMATORS
from dualfit.models import SINGLE_TASK

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("DUALFIT_ROUNDS", 1))
KEPT = Path(__file__).parents[1] / "io" / "samples" / "format-1"


def seeds(count):
    return (np.random.default_rng(seed) for seed in range(count * ROUNDS))


@pytest.fixture
def attempt(capsys, monkeypatch, tmp_path):
    """Runs a command beside the sound file `data`, and tells whether it was refused.

    A refusal must match `naming`, and leave the file `out` as it was.
    """
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).uniform(0, 3, (12, 3)).round(2)
    rows = (f"{i % 3} 1:{a} 2:{b} 3:{c}\n" for i, (a, b, c) in enumerate(X))
    Path("data").write_text("".join(rows))

    def attempt(line, *more, naming=""):
        name, *words = [*line.split(), *more]
        Path("out").write_text("older")
        with pytest.raises(SystemExit) as ending, warnings.catch_warnings(action="ignore"):
            libsvm.run(name[4:], words) if name.startswith("svm-") else cli.main([name, *words])
        code, message = ending.value.code, capsys.readouterr().err
        assert code in (0, 1, 2)
        if code == 2:
            assert re.search(f"(?ms)^error: .*(?:{naming})", message), (words, message)
            assert Path("out").read_text() == "older"
        return code == 2

    return attempt


def assert_damage_is_handled(attempt, line, name, content, harm, count):
    Path(name).write_bytes(content)
    assert not attempt(line)
    refusals = []
    for rng in seeds(count):
        Path(name).write_bytes(harm(rng, content))
        refusals.append(attempt(line, naming=re.escape(name)))
    assert any(refusals)


@pytest.mark.parametrize("line", ["svm-train bad out", "svm-train -s 3 bad out", "svm-scale bad"])
def test_libsvm_data(attempt, line):
    assert_damage_is_handled(attempt, line, "bad", Path("data").read_bytes(), damaged_text, 100)


def test_compressed_data(attempt):
    content = gzip.compress(Path("data").read_bytes(), mtime=0)
    assert_damage_is_handled(attempt, "svm-scale bad.gz", "bad.gz", content, damaged_bytes, 60)


@pytest.mark.parametrize("options", ["-b 1", "-s 3 -t 1 -b 1", "-s 2 -t 0"])
def test_libsvm_models(attempt, options):
    assert not attempt(f"svm-train {options} data model")
    content, asked = Path("model").read_bytes(), "-b 1" * ("-b" in options)
    for line, count in ((f"svm-predict {asked} data bad out", 100), ("predict bad data", 20)):
        assert_damage_is_handled(attempt, line, "bad", content, damaged_text, count)


def test_range_files(attempt):
    assert not attempt("svm-scale -y 0 1 -s ranges data")
    content = Path("ranges").read_bytes()
    assert_damage_is_handled(attempt, "svm-scale -r bad data", "bad", content, damaged_text, 150)


@pytest.mark.parametrize(
    ("writing", "reading"),
    [
        ("svm-train data cut", "svm-predict data cut out"),
        ("svm-scale -s cut data", "svm-scale -r cut data"),
    ],
)
def test_a_file_cut_in_its_last_line_never_passes_in_silence(attempt, capsys, writing, reading):
    assert not attempt(writing)
    content, (name, *words) = Path("cut").read_bytes(), reading.split()

    def outcome(content):
        Path("cut").write_bytes(content)
        with pytest.raises(SystemExit) as ending, warnings.catch_warnings(action="always"):
            libsvm.run(name[4:], words)
        printed, message = capsys.readouterr()
        return (ending.value.code, printed, Path("out").read_text()), message

    last = len(content.splitlines())
    for end in range(content.rindex(b"\n", 0, -1) + 2, len(content)):
        assert re.match(f"(error|WARNING): cut, line {last}: ", outcome(content[:end])[1])
    # A whole file that has lost only its last line break still works.
    whole, message = outcome(content)
    assert (whole[0], message) == (0, "")
    assert outcome(content.rstrip())[0] == whole


@pytest.mark.parametrize(
    ("tool", "letters", "files"),
    [
        ("train", "stdgrcnpmhbwvqz", "data out"),
        ("predict", "bqz", "data model out"),
        ("scale", "luyrz", "data"),
    ],
)
def test_the_tools_arguments(attempt, tool, letters, files):
    assert not attempt("svm-train data model")
    values = [word for word in WORDS if "\0" not in word] + ["1", "2", "3"] * 10
    for rng in seeds(120):
        options = []
        for _ in range(rng.integers(1, 3)):
            options += [f"-{pick(rng, letters)}", *[pick(rng, values)] * pick(rng, [1, 1, 1, 0, 2])]
        attempt(f"svm-{tool}", *options, *files.split())


def table_as(suffix):
    table = pd.read_csv(KEPT / "data.csv").head(10)
    table = table.assign(day=pd.date_range("2024-01-28", periods=len(table)))
    getattr(table, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(
        file := io.BytesIO(), index=False
    )
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "harm"), [("csv", damaged_text), ("xlsx", damaged_zip), ("parquet", damaged_bytes)]
)
def test_tables(attempt, suffix, harm):
    line = f"train bad.{suffix} -o out --target amount --model ridge --folds 0"
    assert_damage_is_handled(attempt, line, f"bad.{suffix}", table_as(suffix), harm, 40)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_table_under_the_wrong_name_is_told_its_own(attempt, suffix):
    Path("table.csv").write_bytes(table_as(suffix))
    assert attempt("train table.csv -o out --target amount", naming=f"rename it to table.{suffix}")


@pytest.mark.parametrize("name", sorted(path.stem for path in KEPT.glob("*.zip")))
def test_model_files(attempt, name):
    shutil.copy(KEPT / "data.csv", "data.csv")
    if name == "smoothing-spline":
        Path("data").write_text("1 1:0.5\n2 1:1.5\n")
    rows, content = (
        "data.csv" if name == "command-line" else "data",
        (KEPT / f"{name}.zip").read_bytes(),
    )
    for rng in seeds(6):
        Path("bad").write_bytes(
            damaged_zip(np.random.default_rng([*name.encode(), rng.integers(2**30)]), content)
        )
        line = pick(rng, [f"predict bad {rows} -o out", f"verify bad {rows}", "inspect bad"])
        attempt(line, naming="bad|data")


@pytest.mark.parametrize("name", SINGLE_TASK)
def test_parameters(attempt, name):
    if name == "smoothing-spline":
        Path("data").write_text("".join(f"{i % 3} 1:{i}\n" for i in range(8)))
    if name == "gamma-regressor":
        Path("data").write_text(re.sub("(?m)^0 ", "3 ", Path("data").read_text()))
    known = list(ESTIMATORS.class_of(name)().get_params())
    for rng in seeds(10):
        parameter, value = pick(rng, known), pick(rng, WORDS).replace("\0", "")
        line = f"train data -o out --model {name} --folds 0 -p"
        attempt(line, f"{parameter}={value}", naming=parameter)
