"""Metrics beside a baseline, warnings, thresholds, folds, and `dualfit compare`."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pages import Page
from sklearn import linear_model, metrics, svm
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dualfit
from dualfit.cli.data import Data
from dualfit.cli.folders import rows as folder_rows
from dualfit.cli.scoring.folds import folds_of
from dualfit.cli.scoring.metrics import Scoring
from dualfit.cli.scoring.threshold import for_goal
from dualfit.report.predictions import Predictions

slow = pytest.mark.slow
LOGISTIC = "train t.csv --target buys --model logistic-regression -o m"
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def write_buyers(signal, rows=600):
    """About 8% buy. `a` tells which, as well as `signal` says."""
    random = np.random.default_rng(0)
    buys = random.random(rows) < 0.08
    frame = pd.DataFrame(random.normal(size=(rows, 3)).round(4), columns=list("abc"))
    frame["a"] += signal * buys
    frame.assign(buys=np.where(buys, "Yes", "No")).to_csv("t.csv", index=False)
    return frame, buys


def table_of(result):
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


def verdicts(record):
    return [warning for warning in record["warnings"] if warning.startswith("The ")]


@pytest.mark.parametrize("count", [2, 4])
def test_weighted_metrics_with_tied_scores_are_those_of_scikit_learn(count):
    random = np.random.default_rng(count)
    y, w = random.integers(count, size=200), random.uniform(0.1, 2, 200)
    odds = random.integers(1, 5, (200, count)) + 2.0 * np.eye(count)[y]
    chances, said = odds / odds.sum(axis=1, keepdims=True), odds.argmax(axis=1)
    rows = Predictions(said, np.arange(count), chances, chances, y, w)
    sides = (y, chances[:, 1]) if count == 2 else (np.eye(count)[y], chances)
    judges = {
        "accuracy": (metrics.accuracy_score, y, said),
        "balanced_accuracy": (metrics.balanced_accuracy_score, y, said),
        "roc_auc": (metrics.roc_auc_score, *sides),
        "average_precision": (metrics.average_precision_score, *sides),
        "log_loss": (metrics.log_loss, y, chances),
    }
    for name in ("recall", "precision", "f1") if count == 2 else ():
        judges[name] = (getattr(metrics, f"{name}_score"), y, said)
    expected = {name: judge(*both, sample_weight=w) for name, (judge, *both) in judges.items()}
    assert Scoring.of(dualfit.SVC()).metrics(rows) == pytest.approx(expected)


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_classes_from_scores_are_those_of_predict_despite_tied_votes(shape):
    random = np.random.default_rng(0)
    X, y, new = (
        random.normal(size=(90, 2)),
        random.integers(5, size=90),
        random.normal(size=(500, 2)),
    )
    model = dualfit.SVC(decision_function_shape=shape).fit(X, y)
    rows = Predictions.of(model, new)
    assert (rows.values == model.predict(new)).all()
    assert (rows.values != rows.scores.argmax(axis=1)).any()


@slow
def test_folds_give_the_means_spreads_and_baselines_of_scikit_learn(run):
    X, buys = write_buyers(2)
    record = run(f"{LOGISTIC} -p tol=1e-12 --json").json
    judge = make_pipeline(StandardScaler(), linear_model.LogisticRegression(tol=1e-10))
    names = ["roc_auc", "average_precision", "accuracy"]
    found = cross_validate(judge, X, buys, cv=FOLDS, scoring=names)
    for name in names:
        assert record["metrics"][name] == pytest.approx(found[f"test_{name}"].mean())
        assert record["spread"][name] == pytest.approx(found[f"test_{name}"].std(ddof=1))
    chances = cross_val_predict(judge, X, buys, cv=FOLDS, method="predict_proba")
    assert record["metrics"]["log_loss"] == pytest.approx(metrics.log_loss(buys, chances), 1e-5)
    share = buys.mean()
    expected = [0.5, share, 1 - share, metrics.log_loss(buys, np.full(len(buys), share))]
    assert_allclose([record["baseline"][name] for name in [*names, "log_loss"]], expected)
    assert (record["metric"], record["positive"], record["warnings"]) == ("roc_auc", "Yes", [])


@slow
@pytest.mark.parametrize(
    "command", ["train --tune -p gamma=0.3", "compare --model logistic-regression"]
)
def test_a_rare_class_that_is_noise_gets_warnings_everywhere(run, command):
    write_buyers(0, 300)
    result = run(f"{command} t.csv --target buys -o m --report page.html --json")
    assert result.code == 0
    warned = verdicts(result.json)
    assert "does not clearly beat the baseline" in warned[0]
    assert "'Yes' is rare" in " ".join(result.json["warnings"])
    page, shown = Page("page.html").text, " ".join(run("inspect m").out.split())
    assert all(page.index(text) < page.index("Certified optimal") for text in warned)
    assert all(text in shown for text in warned)
    assert "clearly beats" not in page


@slow
def test_a_model_that_ranks_well_but_finds_nobody_is_told_the_cure(run):
    write_buyers(1.7)
    line = f"{LOGISTIC} -p C=0.001"
    assert re.fullmatch(
        r"warning: The model never predicts 'Yes'.* 0 of \d+ such rows.*--threshold f1.*\n",
        run(line).err,
    )
    assert run(f"{line} --threshold f1").err == ""


@slow
def test_a_regression_on_noise_warns_and_a_quantile_has_its_own_baseline(run):
    frame, _ = write_buyers(0, 200)
    assert verdicts(run("train t.csv --target a --model ridge -o m --json").json)
    frame.assign(y=frame.a + frame.b / 2).drop(columns="b").to_csv("t.csv", index=False)
    line = "train t.csv --target y --model quantile-regressor -p quantile=0.95 -o m --json"
    record, y = run(line).json, frame.a + frame.b / 2
    constant = np.full(200, np.quantile(y, 0.95, method="inverted_cdf"))
    expected = metrics.mean_pinball_loss(y, constant, alpha=0.95)
    assert (record["baseline"]["pinball"], verdicts(record)) == (pytest.approx(expected), [])


@slow
def test_the_page_leads_with_held_out_rows(run):
    """The kernel is narrow enough to know each training row, and no other."""
    _, buys = write_buyers(0, 300)
    line = "train t.csv --target buys -p C=1000 -p gamma=1000 -o m --report"
    assert run(f"{line} first.html").code == run("report m t.csv -o second.html").code == 0
    assert Path("first.html").read_bytes() == Path("second.html").read_bytes()
    page = Page("first.html")
    assert page.tables["By class"][2] == ["Yes", str(buys.sum()), "0.0%", "–"]
    assert all("within noise" in name for name in page.column("Importance of each column"))
    assert not re.search(r"--length: (?!-?0\.0\b)", Path("first.html").read_text())
    run(f"{line} seen.html --folds 0")
    assert "Not tested on new rows" in Page("seen.html").text


@slow
def test_importance_shows_the_column_that_ranks_a_rare_class(run):
    write_buyers(2.5)
    run("train t.csv --target buys -o m --report page.html")
    page = Page("page.html")
    assert next(iter(page.column("Importance of each column"))) == "a"
    assert "It clearly beats the baseline" in page.text
    assert f"It finds {page.tables['By class'][2][2]} of the 'Yes' rows" in page.text


@slow
@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ("--target buys --model svc -p gamma=0.3", "average_precision"),
        ("--target buys --model linear-svc", "balanced_accuracy"),
        ("--target buys --model ridge-classifier", "f1"),
        ("--target buys --model logistic-regression", "log_loss"),
        ("--target a --model lasso -p alphas=10", "mae"),
        ("--target a --model kernel-ridge -p gamma=0.3", "mae"),
        ("--target a --model smoothing-spline --use b", "mae"),
    ],
)
def test_metric_is_what_tuning_optimises(run, options, metric):
    write_buyers(2, 200)
    line = f"train t.csv {options} --tune -o m --json"
    asked, other = run(f"{line} --metric {metric}").json, "accuracy"
    assert asked["metric"] == next(iter(asked["metrics"])) == metric
    if (best := getattr(dualfit.load("m")[-1], "best_score_", None)) is not None:
        # The search averages folds, and some metrics pool them.
        assert abs(best) == pytest.approx(
            asked["metrics"][metric], rel=0.1 if metric == "f1" else 0.01
        )
    other = run(f"{line} --metric {other if 'buys' in options else 'rmse'}").json
    sign = -1 if metric in ("mae", "log_loss") else 1
    assert sign * asked["metrics"][metric] >= sign * other["metrics"][metric] - 1e-6


@slow
def test_a_threshold_is_saved_and_decides_every_prediction(run):
    X, buys = write_buyers(2)
    record = run(f"{LOGISTIC} --threshold recall=0.9 --test t.csv --json").json
    table = table_of(run("predict m t.csv --probabilities --scores"))
    model, found = dualfit.load("m"), table.prediction == "Yes"
    assert_allclose(table[["probability No", "probability Yes"]], model.predict_proba(X))
    assert_allclose(table[["score No", "score Yes"]], np.outer(model.decision_function(X), [-1, 1]))
    assert (found == (table["probability Yes"] >= record["threshold"])).all()
    assert record["metrics"]["recall"] == found[buys].mean() == pytest.approx(0.9, abs=0.05)
    assert (table_of(run("predict m t.csv")).prediction == table.prediction).all()
    assert run("verify m t.csv").code == 0

    run(f"{LOGISTIC} --threshold 0.99 --positive no")
    table = table_of(run("predict m t.csv --probabilities"))
    assert ((table.prediction == "No") == (table["probability No"] >= 0.99)).all()


@pytest.mark.parametrize(
    "goal", ["f1", "balanced_accuracy", "accuracy", "recall=0.8", "precision=0.8"]
)
def test_a_goal_gets_the_best_of_all_thresholds(goal):
    random = np.random.default_rng(0)
    y = (random.random(60) < 0.3).astype(int)
    scores = (2 * y + random.normal(size=60)).round(1)
    name, _, least = goal.partition("=")

    def merit(threshold):
        said = scores >= threshold
        own = getattr(metrics, f"{name}_score")(y, said)
        other = (metrics.precision_score if name == "recall" else metrics.recall_score)(y, said)
        return other * (own >= float(least)) if least else own

    threshold, _ = for_goal(goal, Predictions(y, np.arange(2), np.c_[-scores, scores], y=y), 1)
    assert merit(threshold) == pytest.approx(max(map(merit, np.unique(scores))))


def test_a_folds_threshold_comes_from_the_other_folds():
    y, scores = np.tile([0, 1], 2), np.array([0.0, 1, 10, 11])
    rows = Predictions(y, np.arange(2), np.c_[-scores, scores], y=y, folds=np.repeat([0, 1], 2))
    assert for_goal("f1", rows, 1)[1].values.tolist() == [0, 0, 1, 1]


@slow
def test_class_names_stay_text_in_new_columns_and_panels(run):
    names = ["=1+1", "<script>$a_^", "x,\ny"]
    X = np.random.default_rng(0).normal(size=(90, 3)) + 2 * np.tile(np.eye(3), (30, 1))
    frame = pd.DataFrame(X, columns=["<b>", "[red]", "score =1+1"]).assign(y=names * 30)
    frame.assign(**{"<i>": 1 + np.arange(90) % 2}).to_parquet("t.parquet")
    line = "compare t.parquet --target y --model logistic-regression --weight <i> -o m"
    assert run(f"{line} --report page.html").code == 0
    page = Page("page.html")
    assert not page.tags & {"script", "b"}
    assert {"<b>", "[red]"} <= set(page.column("Odds ratios: =1+1 against <script>$a_^"))
    assert "Weight <i>" in page.text
    assert set(names[:2]) <= set(page.pictures["ROC curve"])
    out = run("predict m t.parquet --scores --keep", "score =1+1").out
    scores = ["score <script>$a_^", "score =1+1", "score x, y"]
    assert next(csv.reader(io.StringIO(out))) == ["score =1+1 (input)", "prediction", *scores]


@slow
def test_scores_of_a_kernel_svm_are_those_of_scikit_learn_also_for_a_folder(run, monkeypatch):
    X, buys = write_buyers(2, 200)
    run("train t.csv --target buys --no-scale -p tol=1e-8 --folds 0 -o m")
    Path("parts").mkdir()
    for k in (0, 100):
        pd.read_csv("t.csv")[k : k + 100].to_parquet(f"parts/{k}.parquet")
    expected = svm.SVC(tol=1e-8).fit(X, buys).decision_function(X)
    for data in ("t.csv", "parts"):
        assert_allclose(
            table_of(run(f"predict m {data} --scores"))["score Yes"], expected, atol=1e-3
        )
    monkeypatch.setattr(folder_rows, "_SAMPLED_ROWS", 120)
    file, parts = (run(f"predict m {data} --json").json for data in ("t.csv", "parts"))
    assert parts["metrics"]["accuracy"] == pytest.approx(file["metrics"]["accuracy"])
    assert re.search(r"from a sample of 1\d\d of the 200 rows", parts["warnings"][0])
    refused = run("predict m t.csv --probabilities")
    assert (refused.code, "-p probability=true" in refused.err) == (2, True)


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_groups_together_and_train_on_earlier_times(seed):
    random = np.random.default_rng(seed)
    times = np.r_[np.arange(6), random.geometric(random.uniform(0.05, 0.9), 94)]
    groups, y = random.integers(60, size=100), random.integers(2, size=100)
    for given in ({"groups": groups}, {"times": times}, {"groups": groups, "times": times}):
        data = Data(Path(), np.zeros((100, 1)), y, roles={"group": "g", "time": "t"}, **given)
        folds = folds_of(data, bool(seed % 2), 5)
        tested = np.concatenate([fold.test for fold in folds])
        assert len(set(tested)) == len(tested) == (len(tested) if "times" in given else 100)
        assert len(folds) == 5 or (seed % 2 and "times" in given) or len(given) == 2
        for train, test in folds:
            assert "groups" not in given or not set(groups[train]) & set(groups[test])
            assert "times" not in given or times[train].max() < times[test].min()


@slow
@pytest.mark.parametrize("role", ["group", "time"])
def test_rows_that_repeat_flatter_a_model_unless_they_are_held_out_together(run, role):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(40, 4)), columns=list("abcy")).assign(visit=range(40))
    frame.loc[frame.index.repeat(4)].to_csv("t.csv", index=False)
    line = "train t.csv --target y --use a --use b --use c --model kernel-ridge --tune -o m --json"
    assert run(line).json["metrics"]["r2"] > 0.8
    record = run(f"{line} --{role} visit").json
    assert record["metrics"]["r2"] < 0.25
    assert dualfit.load("m")[-1].best_score_ < 0.25
    assert "'visit'" in verdicts(record)[0]
    frame.drop(columns="visit").to_csv("new.csv", index=False)
    assert run("predict m new.csv").code == 0
    # Without that column the folds cannot be drawn again, but the warning stays.
    assert "'visit'" in run("report m new.csv -o page.html").err


@slow
def test_compare_on_credit_defaults(run, data_dir):
    path = data_dir / "tables" / "default.csv"
    record = run("compare --target default --budget 1e-9 -o m --json", path).json
    chosen = next(row for row in record["ranking"] if row["chosen"])
    assert (record["metric"], len(chosen["folds"]), verdicts(record)) == ("roc_auc", 5, [])
    assert record["metrics"]["roc_auc"] == pytest.approx(chosen["mean"])
    assert chosen["mean"] > 0.94
    assert run("verify m", path).code == 0


@slow
@pytest.mark.parametrize(("bend", "expected"), [(0, "ridge"), (1, "additive-regressor")])
def test_compare_saves_the_simplest_model_that_is_near_the_best(run, monkeypatch, bend, expected):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 100))
    pd.DataFrame({"a": a, "b": b, "y": a + bend * b**2 + noise / 3}).to_csv("t.csv", index=False)
    sizes, fit = [], dualfit.RidgeCV.fit
    monkeypatch.setattr(
        dualfit.RidgeCV, "fit", lambda m, X, y, *_: sizes.append(len(y)) or fit(m, X, y)
    )
    line = (
        "compare t.csv --target y --model ridge --model additive-regressor --budget inf --folds 4"
    )
    record = run(f"{line} -o m --report page.html --json").json
    assert record["model"] == dualfit.load("m").training_.model_name == expected
    assert sizes[:4] == [75] * 4  # No search saw the rows that scored it.
    means = [row["mean"] for row in record["ranking"]]
    assert (means, record["ranking"][-1]["model"]) == (sorted(means), "baseline")
    assert f"{expected} (chosen)" in Page("page.html").column("Models compared")


@slow
@slow
@pytest.mark.parametrize(("role", "values"), [("time", 4), ("group", 3)])
def test_compare_tunes_within_folds_that_have_few_times_or_groups(run, role, values):
    frame, buys = write_buyers(3, 200)
    frame.assign(buys=buys, part=frame.index % values).to_csv("t.csv", index=False)
    record = run(f"compare t.csv --target buys --folds 3 --{role} part --budget 1e6 --json").json
    scored = {row["model"]: row.get("mean", 0) for row in record["ranking"]}
    assert scored.pop("baseline") == 0.5
    assert len(scored) == 4
    assert min(scored.values()) > 0.8


@slow
def test_a_number_for_a_threshold_is_a_probability_for_every_model_compared(run):
    write_buyers(2, 200)
    record = run("compare t.csv --target buys --threshold 0.3 --budget 1e-9 --folds 2 --json").json
    tried = {row["model"] for row in record["ranking"]} - {"baseline"}
    assert tried == {"logistic-regression", "additive-classifier", "svc -p probability=true"}


def test_odds_are_those_of_the_positive_class(run):
    write_buyers(2, 200)
    line = f"{LOGISTIC} --folds 0 -p C=inf --positive"
    yes, no = (pd.DataFrame(run(line, k, "--json").json["coefficients"]) for k in ("Yes", "No"))
    assert yes["ratio_lower"][1] > 1
    assert_allclose(no[["ratio", "ratio_lower"]], 1 / yes[["ratio", "ratio_upper"]])
    assert "Odds ratios: No against Yes" in run(line, "No").out


def test_scores_of_several_labels_are_refused(run):
    frame, buys = write_buyers(2, 60)
    dualfit.save(dualfit.RidgeClassifier().fit(frame, np.c_[buys, frame["b"] > 0]), "m")
    result = run("predict m t.csv --scores")
    assert (result.code, "of several labels" in result.err) == (2, True)


def test_compare_says_what_the_budget_left_out(run):
    write_buyers(2, 200)
    result = run("compare t.csv --target buys --budget 1e-9 --folds 2")
    assert (result.code, sorted(map(str, Path().iterdir()))) == (0, ["t.csv", "test", "train"])
    assert "svc has no score: it needs a larger --budget" in " ".join(result.out.split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{LOGISTIC} --metric auc", "--metric takes one of accuracy"),
        (f"{LOGISTIC} --metric rmse", "logistic-regression has accuracy"),
        (f"{LOGISTIC} --threshold 1.5", "is a probability"),
        (f"{LOGISTIC} --threshold recall=80", "at most 1"),
        (f"{LOGISTIC} --threshold nan", "takes a number"),
        (f"{LOGISTIC} --positive Maybe", "one of 'No', 'Yes'"),
        (f"{LOGISTIC} --time buys", "names the target"),
        ("train t.csv --target a --time buys -o m", "line 2: .* needs dates or numbers"),
        ("train t.csv --target a --group buys --tune -o m", "5 different values .* it has 2"),
        ("train t.csv --target a --threshold f1 --model ridge -o m", "ridge predicts no classes"),
        ("train t.csv --target buys --metric log_loss -o m", "probability=true"),
        ("train train --weight w -o m", "column of a table"),
        (
            "compare t.csv --target buys --threshold 0.3 --model logistic-regression --model svc",
            "a probability for some",
        ),
        ("compare t.csv --target buys --budget 0", "above 0"),
        ("compare t.csv --target buys --model ridge", "ridge predicts numbers"),
        ("compare t.csv --target buys --model one-class-svm", "needs a target"),
    ],
)
def test_one_message_names_the_cure(run, line, message):
    write_buyers(2, 60)
    result = run(line)
    assert (result.code, result.out, Path("m").exists()) == (2, "", False)
    assert re.fullmatch(f"error: .*{message}.*\n", result.err)
