import lzma
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from dualfit import load, save

BAD_FILES = {
    "nan": b"1 1:1\n-1 1:nan\n",
    "malformed": b"1 1:1\n-1 1:2\n1 [red]\n",
    "one-class": b"1 1:1\n1 1:2\n",
    "cut.xz": lzma.compress(b"1 1:1\n-1 1:2\n")[:-20],
}


def folder_contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nan -o model", "nan, line 2: .*finite"),
        ("train malformed -o model --json", r"malformed, line 3: .*'\[red\]'"),
        ("train one-class -o model", "one-class: .*class"),
        ("train cut.xz -o model", r"cut\.xz is cut off"),
        ("train absent -o model", "absent: No such file"),
        ("train train -o model --test absent", "absent: No such file"),
        ("train train -o model --test nan", "nan, line 2"),
        ("train train -o model --model tree", "unknown model 'tree'.*svc"),
        ("train train -o model -p gama=1", "no parameter 'gama'; did you mean 'gamma'"),
        ("train train -o model -p c=1", "did you mean 'C'"),
        ("train train -o model -p zzz=1", "its parameters are C, "),
        ("train train -o model -p C", "expected NAME=VALUE"),
        ("train train -o model -p C=-1", "C.*-1"),
        ("train train -o model -p C=ten", "C.*ten"),
        ("train train -o model -p class_weight={1:", "not a Python literal"),
        ("train train -o absent/model", "there is no folder"),
        ("train train -o .", "it is a folder"),
        ("train train -o ./train", "also an input"),
        ("train train -o test --test test", "also an input"),
        ("predict model test -o model", "also an input"),
        ("predict model nan -o test", "nan, line 2"),
        ("predict test model", "test is damaged or is not a dualfit model"),
        ("predict absent test", "absent: No such file"),
        ("verify model nan", "nan, line 2"),
        ("train train -o model --report ./model", "both name model"),
        ("train train -o model --folds 1", "--folds takes"),
    ],
)
def test_one_message_and_no_damage(run, model_path, line, message):
    for name, content in BAD_FILES.items():
        Path(name).write_bytes(content)
    before = folder_contents()
    result = run(line)
    assert (result.code, result.out) == (2, "")
    assert re.fullmatch(f"error: .*{message}.*\n", result.err)
    assert folder_contents() == before


def test_a_usage_error_exits_2(run):
    result = run("train train")
    assert result.code == 2
    assert "Missing option" in result.err


@pytest.mark.parametrize("command", ["predict", "verify"])
@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda m: setattr(m, "dual_coef_", m.dual_coef_[:, :3]), id="short"),
        pytest.param(lambda m: setattr(m, "support_vectors_", m.support_vectors_[:3]), id="few"),
        pytest.param(lambda m: delattr(m, "kernel_"), id="missing"),
    ],
)
def test_a_model_whose_arrays_disagree_is_damaged(run, model_path, command, damage):
    model = load(model_path)
    damage(model)
    save(model, model_path)
    result = run(f"{command} model train")
    assert result.code == 2
    assert re.fullmatch("error: model is damaged .*SVC.*\n", result.err)


@pytest.mark.parametrize("command", ["predict", "verify"])
def test_an_inconsistent_model_gets_a_message(run, model_path, command):
    model = load(model_path)
    model.intercept_ = None
    save(model, model_path)
    result = run(f"{command} model train")
    code, message = (2, "error: .*model") if command == "predict" else (1, "warning: .*altered")
    assert result.code == code
    assert re.fullmatch(f"{message}.*\n", result.err)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("predict model train -o out", "best_params_"),
        ("verify model train", "best_params_"),
        ("verify model train", "training_"),
    ],
)
def test_a_damaged_record_gets_a_message(run, model_path, line, name):
    model = load(model_path)
    damaged = {"best_params_": "C", "training_": replace(model.training_, fingerprint=2.5)}
    setattr(model, name, damaged[name])
    save(model, model_path)
    result = run(line)
    assert result.code == 2
    assert re.fullmatch("error: model holds an inconsistent model.*\n", result.err)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_to_test_on_is_refused_before_the_fit(run):
    os.mkfifo("pipe")
    result = run("train train -o model --test pipe")
    assert (result.code, "pipe is a pipe" in result.err) == (2, True)
