"""A folder of Parquet files gives what the same rows give in one file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dualfit import load
from dualfit.cli.folders.rows import SHARDED
from dualfit.io.column_summary import ColumnSummary, Spread
from dualfit.io.tables.formats import folder
from dualfit.models import SPECS

pytestmark = pytest.mark.slow

EDGES = [0, 7, 7, 130, 150, 160, 170, 180, 190, 200, 210, 240]


@pytest.fixture
def frame(run):
    """As `whole.parquet`, and in the folder `parts`, where the first file has only one class."""
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, EDGES[-1]))
    colour = random.choice(["red", "green", "blue"], len(x), p=[0.3, 0.5, 0.2]).astype(object)
    colour[-1], colour[:7], colour[20] = "rare", "Red", None
    y = 2 * x - z + (colour == "green") + 0.3 * random.normal(size=len(x))
    y[:7], y[150:160] = 5, np.nan
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, len(x)), "D")
    columns = {"id": np.arange(len(x)), "x": 1e6 + x, "z": z, "colour": colour, "day": day}
    rows = pd.DataFrame(columns | {"one": 1.0, "y": y})
    rows["kind"] = pd.cut(y, [-99, -1, 1, 99], labels=["low", "mid", "high"])
    rows.to_parquet("whole.parquet")
    Path("parts/_temporary").mkdir(parents=True)
    for k in range(len(EDGES) - 1):
        rows[EDGES[k] : EDGES[k + 1]].to_parquet(f"parts/part.{k}.parquet", index=True)
    for name in ("_SUCCESS", ".part.0.parquet", "_temporary/part.0.parquet"):
        Path("parts", name).write_text("not data")
    return rows


def options(name):
    classes = SPECS[name].task == "classification"
    target = "--target kind --ignore y" if classes else "--target y --ignore kind"
    penalty = "-p alpha=0.05" if name in ("lasso", "elastic-net") else ""
    return f"--model {name} {target} {penalty} -p tol=1e-8 --folds 0 --json"


@pytest.mark.parametrize("name", SHARDED)
def test_a_folder_trains_the_model_of_one_file(run, frame, name):
    if name.startswith(("poisson", "gamma", "tweedie")):
        for path in ["whole.parquet", *Path("parts").glob("part.*")]:
            pd.read_parquet(path).assign(y=lambda rows: np.exp(rows.y / 2)).to_parquet(path)
    file = run(f"train whole.parquet -o file {options(name)}")
    parts = run(f"train parts -o model {options(name)}")
    assert (parts.code, parts.json["rows"], parts.json["features"]) == (0, 230, 4)
    assert parts.json["params"] == file.json["params"]
    assert parts.json["metrics"] == pytest.approx(file.json["metrics"], rel=1e-3)
    primal = file.json["certificate"]["primal"]
    assert parts.json["certificate"]["primal"] == pytest.approx(primal, rel=1e-7)
    ours, theirs = load("model")[0], load("file")[0]
    assert ours.output_names_.tolist() == theirs.output_names_.tolist()
    assert_allclose([ours.offset_, ours.scale_], [theirs.offset_, theirs.scale_], rtol=1e-9)
    for model, data in [("model", "parts"), ("model", "whole.parquet"), ("file", "parts")]:
        assert run(f"verify {model} {data}").code == 0


def test_all_three_commands_on_a_cluster(run, frame, cluster, client, monkeypatch):
    def refuse(*_):
        raise AssertionError("the client read rows")

    run(f"train whole.parquet -o file {options('linear-svc')}")
    expected = run("predict file whole.parquet --keep id").out
    monkeypatch.setattr(folder.Piece, "table", refuse)
    there = ("--scheduler", cluster.scheduler_address)
    assert run(f"train parts -o model {options('linear-svc')}", *there).code == 0
    assert run("verify model parts", *there).code == 0
    assert run("predict model parts --keep id", *there).out == expected


@pytest.mark.parametrize("name", ["svr", "one-class-svm"])
def test_any_model_predicts_a_folder_in_order_and_in_pieces(run, frame, monkeypatch, name):
    frame.to_parquet("parts/part.2.parquet", row_group_size=50)
    for k in {*range(len(EDGES) - 1)} - {2}:
        Path(f"parts/part.{k}.parquet").unlink()
    monkeypatch.setattr(folder, "_PIECE_CELLS", 8 * 70)
    monkeypatch.setattr(folder, "_BATCH_ROWS", 16)
    run(f"train whole.parquet -o model {options(name)}")
    file = run("predict model whole.parquet -o file.csv --keep id --json").json
    parts = run("predict model parts -o parts.csv --keep id --json").json
    assert parts["metrics"] == pytest.approx(file["metrics"], rel=1e-9)
    assert_allclose(pd.read_csv("parts.csv"), pd.read_csv("file.csv"), rtol=1e-9)


def test_subfolders_are_columns_and_a_folder_can_be_the_test_data(run, frame):
    frame.drop(columns="kind").to_parquet("hive", partition_cols=["colour"])
    result = run("train hive -o model --target y --test parts --json")
    assert (result.code, result.json["model"]) == (0, "linear-regression")
    assert load("model")[0].categories_["colour"] == ["green", "blue", "rare", "red"]
    assert result.json["metrics"] == run("predict model parts --json").json["metrics"]


def test_verify_tells_other_rows_from_the_training_rows(run, frame):
    run(f"train parts -o model {options('ridge')}")
    frame[:7].assign(y=-5.0).to_parquet("parts/part.0.parquet")
    changed = run("verify model parts")
    assert (changed.code, "fitted to other rows" in changed.err) == (1, True)
    Path("parts/part.0.parquet").unlink()
    assert "trained on 230 rows of parts; it has 223" in run("verify model parts").err


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        ("--model svr", None, "a folder can train elastic-net, "),
        ("--model ridge --tune", None, "tune on a sample"),
        ("--report page.html", None, "--report draws from one file"),
        ("--model linear-svc", None, "linear-svc predicts classes"),
        ("", lambda rows: rows.drop(columns="z"), "only one of them has 'z'"),
        ("", lambda rows: rows.assign(z="word"), "of the kind text in parts/part.0.parquet but"),
        ("", lambda rows: rows.assign(z=[*range(6), np.inf]), "parts/part.0.parquet, row 7"),
    ],
)
def test_what_a_folder_cannot_do(run, frame, line, change, message):
    if change:
        change(frame[:7]).to_parquet("parts/part.0.parquet")
    result = run(f"train parts -o model --target y {line}")
    assert (result.code, Path("model").exists()) == (2, False)
    assert message in result.err


def test_damaged_and_empty_folders_and_an_output_among_the_inputs(run, frame):
    before = Path("parts/part.3.parquet").read_bytes()
    assert "also an input" in run("train parts -o parts/part.3.parquet --target y").err
    assert Path("parts/part.3.parquet").read_bytes() == before
    Path("parts/part.3.parquet").write_bytes(before[:-20])
    assert "parts/part.3.parquet is damaged" in run("train parts -o model --target y").err
    Path("empty").mkdir()
    assert "holds no files that end in .parquet" in run("train empty -o model --target y").err


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_summaries_of_pieces_give_the_moments_and_nearly_the_median(unit):
    values = np.sort(np.random.default_rng(0).lognormal(size=5000))
    pieces = [pd.Series(unit * part) for part in np.split(values, [1, 1, 40, 4000])]
    whole = ColumnSummary.pooled(list(map(ColumnSummary.of, pieces)))
    assert_allclose(whole.spread, Spread(5000, unit * values.mean(), unit * values.std()))
    assert np.mean(unit * values < whole.median) == pytest.approx(0.5, abs=0.01)
