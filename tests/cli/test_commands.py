import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dualfit import SVC, load, save
from dualfit.io.libsvm import read_libsvm


def alter_a_coefficient(path):
    model = load(path)
    model.dual_coef_[0, 0] *= 0.5
    save(model, path)


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "dualfit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    assert not re.search(r"\b(numpy|pandas|scipy|sklearn|numba)\b", result.stderr)


@pytest.mark.slow
def test_output_is_utf_8_whatever_the_locale(run):
    Path("t.csv").write_text("x,y\n" + "0,Süd\n1,北\n" * 3, encoding="utf-8")
    assert run("train t.csv --target y --folds 0 -o m").code == 0
    command = [sys.executable, "-m", "dualfit", "predict", "m", "t.csv"]
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run(command, capture_output=True, env=narrow, check=True)
    assert result.stdout.decode().split() == ["prediction", *["Süd", "北"] * 3]


def test_demo_shows_an_accurate_certified_model(run):
    result = run("demo")
    assert result.code == 0
    assert re.search(r"Status +optimal", result.out)
    assert re.search(r"Accuracy +9\d\.", result.out)


def test_train_reports_what_it_saved(run):
    result = run("train train -o model -p C=10 -p class_weight={1:2} --test test --json")
    model, report = load("model"), result.json
    assert (result.code, result.err, report["warnings"]) == (0, "", [])
    assert (report["model"], report["rows"], report["features"]) == ("svc", 120, 4)
    assert (report["params"]["C"], model.class_weight) == (10, {1: 2})
    assert report["certificate"]["status"] == "optimal"
    assert report["certificate"]["dual"] == model.certificate_.dual
    assert report["metrics"]["accuracy"] == model.score(*read_libsvm("test"))


def test_json_spells_infinity_as_a_string(run):
    report = run("train train -o model -p time_limit=inf --json").json
    assert report["params"]["time_limit"] == "inf"


def test_users_text_prints_as_typed(run):
    assert "[red]:smile:" in run("train train -o [red]:smile:").out


def test_the_progress_bar_of_a_terminal_is_not_saved(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert run("train train -o model --json").json["params"]["verbose"] is False
    assert load("model").verbose is False


def test_an_uncertified_fit_is_saved_and_explained_once(run):
    result = run("train train -o model -p max_iter=1 -p tol=1e-12 -p C=100")
    assert result.code == 1
    assert result.err.count("ended with status") == 1
    assert load("model").certificate_.status == "max_iter"
    assert "ended with the status max_iter" in run("verify model train").err


@pytest.mark.slow
def test_ctrl_c_exits_quietly_and_keeps_the_old_model(run, model_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    before = model_path.read_bytes()
    monkeypatch.setattr(SVC, "fit", interrupted)
    result = run("train train -o model")
    assert (result.code, result.out, result.err.strip()) == (130, "", "")
    assert model_path.read_bytes() == before


@pytest.mark.slow
def test_ctrl_c_in_the_scoring_folds_keeps_the_finished_fit(run, monkeypatch):
    def interrupted_in_a_fold(self, X, y, fit=SVC.fit):
        if len(y) < 120:
            raise KeyboardInterrupt
        return fit(self, X, y)

    monkeypatch.setattr(SVC, "fit", interrupted_in_a_fold)
    result = run("train train -o model")
    assert (result.code, result.out) == (130, "")
    assert "it is saved in model" in result.err
    monkeypatch.setattr(SVC, "fit", interrupted_in_a_fold.__defaults__[0])
    assert run("verify model train").code == run("report model train -o page.html").code == 0
    assert "metrics" not in run("inspect model --json").json
    assert "scoring was interrupted" in run("inspect model").out


def test_predict_writes_integer_labels_to_a_file_or_stdout(run, model_path):
    labels = load(model_path).predict(read_libsvm("test")[0])
    expected = "prediction\n" + "".join(f"{label:.0f}\n" for label in labels)
    assert run("predict model test").out == expected
    assert run("predict model test -o out.csv --json").json["metrics"]["accuracy"] > 0.8
    assert Path("out.csv").read_text() == expected


def test_predict_gives_no_accuracy_for_placeholder_labels(run, model_path):
    Path("new").write_text("0 1:2\n0 1:-2\n")
    report = run("predict model new --json").json
    assert "metrics" not in report
    assert "not among the model's classes" in report["warnings"][0]


def test_a_model_saved_from_python_predicts_its_text_labels(run):
    X, y = read_libsvm("train")
    save(SVC().fit(X.toarray(), np.where(y > 0, "yes, sure", "no")), "model")
    Path("new").write_text("0 1:2\n0 1:-2 5:0.1\n")
    assert run("predict model new").out == 'prediction\n"yes, sure"\nno\n'


def test_fewer_columns_are_zeros(run, model_path):
    Path("narrow").write_text("1 1:2\n-1 1:-2\n")
    report = run("predict model narrow --json").json
    assert (report["metrics"]["accuracy"], report["warnings"]) == (1.0, [])


def test_more_columns_count_in_distances(run):
    Path("wide").write_text(Path("test").read_text().replace("\n", " 6:4\n"))
    Path("wide-train").write_text(Path("train").read_text().replace("\n", " 6:0\n"))
    run("train train -o model -p gamma=0.5")
    run("train wide-train -o wide-model -p gamma=0.5")
    result = run("predict model wide")
    assert result.out == run("predict wide-model wide").out != run("predict model test").out
    assert "wide has 6 columns, but the model was trained on 4" in result.err


def test_verify_accepts_a_model_until_it_is_altered(run, model_path):
    assert run("verify model train").code == 0
    alter_a_coefficient(model_path)
    result = run("verify model train --json")
    assert (result.code, result.json["certificate"]["status"]) == (1, "unverified")


@pytest.mark.slow
def test_a9a_from_file_to_verified_model(run, data_dir):
    train, test = data_dir / "libsvm" / "a9a.xz", data_dir / "libsvm" / "a9a.t.xz"
    result = run("train -o model --model svc -p C=1 -p gamma=0.05 --json", train, "--test", test)
    assert (result.code, result.json["certificate"]["status"]) == (0, "optimal")
    assert result.json["certificate"]["dual"] == pytest.approx(10725.85, rel=1e-4)
    assert result.json["metrics"]["accuracy"] == pytest.approx(0.85, abs=0.005)
    assert run("verify model", train).code == 0
    alter_a_coefficient("model")
    assert run("verify model", train).code == 1
