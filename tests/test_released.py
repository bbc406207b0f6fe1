"""Programs and pickles of a release keep working. `released.py` recorded them."""

import json
import pickle
from pkgutil import resolve_name

import numpy as np
import pytest
import released
from numpy.testing import assert_allclose
from sklearn.base import clone

import dualfit
from dualfit import verify
from dualfit.io.models import training_of

KEPT = released.SAMPLES / "release-0.1.0"
INTERFACE = json.loads((KEPT / "interface.json").read_text())
ANSWERS = json.loads((KEPT / "answers.json").read_text())

# The pickles are from the oldest NumPy, pandas and scikit-learn, which cannot read those of newer.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(name):
    return pickle.loads((KEPT / f"{name}.pickle").read_bytes())


def assert_answers(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, wanted in expected.items():
        if np.array(wanted).dtype.kind == "f":
            assert_allclose(found[name], wanted, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert found[name] == wanted


def test_every_released_estimator_has_a_pickle():
    held = {f"dualfit.{type(unpickled(name)).__name__}.fit" for name in ANSWERS["models"]}
    fits = {name for name in INTERFACE["signatures"] if name.endswith(".fit")}
    assert fits - held == {"dualfit.TableEncoder.fit"}
    pipeline = unpickled("command-line")
    assert isinstance(pipeline[0], dualfit.TableEncoder)
    assert training_of(pipeline).target == "amount"


@pytest.mark.parametrize("name", ANSWERS["models"])
def test_a_pickled_model_predicts_verifies_and_fits_again(name):
    model, (X, y), expected = unpickled(name), released.data_of(name), ANSWERS["models"][name]
    for opened in (model, pickle.loads(pickle.dumps(model))):
        assert_answers(released.outputs(opened, X), expected, 1e-9)
        assert verify(opened, X, y).status == "optimal"
    if "warm_start" in model.get_params():
        model.set_params(warm_start=True)
    for again in (clone(model), model):
        assert verify(again.fit(X, y), X, y).status == "optimal"
        assert_answers(released.outputs(again, X), expected, 1e-5)


@pytest.mark.parametrize("name", ["linear-regression", "partial-fit", "rank-deficient"])
def test_a_pickled_regression_has_a_summary_and_takes_more_rows(name):
    model, (X, y) = unpickled(name), released.data_of(name)
    fresh = dualfit.LinearRegression().fit(X, y)
    assert_allclose(model.summary(X, y).table, fresh.summary(X, y).table, atol=1e-9)
    fresh.fit(np.r_[X, X[:7]], np.r_[y, -y[:7]])
    assert_allclose(model.partial_fit(X[:7], -y[:7]).predict(X), fresh.predict(X), atol=1e-9)


@pytest.mark.parametrize("name", ANSWERS["others"])
def test_another_pickled_object_answers_as_it_did(name):
    assert_answers(released.QUESTIONS[name](unpickled(name)), ANSWERS["others"][name], 1e-9)


def accepts(today, then):
    """Each old parameter keeps its default and its position, and no new one is required."""
    positional = [text for text in then if not text.startswith("*")]
    named = {text.removeprefix("*, ") for text in then}
    now = {text.removeprefix("*, ") for text in today}
    optional = all("=" in text or text.startswith("*") for text in now - named)
    return today[: len(positional)] == positional and named <= now and optional


@pytest.mark.parametrize(
    ("today", "accepted"),
    [
        (["a", "b=1", "c=2", "*, d=3"], True),
        (["a", "*, b=1", "*, c=2"], False),
        (["a", "b=0", "*, c=2"], False),
        (["a", "b=1"], False),
        (["a", "b=1", "*, c=2", "*, d"], False),
    ],
)
def test_the_judge_of_signatures(today, accepted):
    assert accepts(today, ["a", "b=1", "*, c=2"]) == accepted


def test_every_released_signature_is_still_accepted():
    changed = {}
    for name, then in INTERFACE["signatures"].items():
        try:
            value = resolve_name(name)
        except AttributeError:
            changed[name] = "gone"
            continue
        if then is not None and not accepts(today := released.signature(value), then):
            changed[name] = (then, today)
    assert changed == {}


def test_every_released_flag_has_its_default_and_every_argument_its_position():
    today = released.flags()
    assert {flag: today.get(flag) for flag in INTERFACE["flags"]} == INTERFACE["flags"]
    for tool, flags in released.libsvm_flags().items():
        assert set(INTERFACE["libsvm"][tool]) <= set(flags)


def test_every_released_json_key_is_still_printed(tmp_path):
    today = released.json_keys(tmp_path)
    for line, keys in INTERFACE["json"].items():
        assert set(keys) - set(today[line]) == set(), line
