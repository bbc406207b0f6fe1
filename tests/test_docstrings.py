"""Every name in docs/api.md has a whole numpydoc docstring, with an example that runs."""

import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest
from numpydoc.validate import validate

import dualfit
from dualfit.models.base.docstrings import documented

API = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
NAMES = re.findall(r"^- \[`(dualfit\.[\w.]+)`\]", API, re.MULTILINE)
IGNORED = {
    "GL01",  # The summary starts on the line of the quotes, as PEP 257 has it.
    "ES01",  # A summary of one line may say it all.
    "SA01",  # A docstring is whole, so it need not point to another.
    "RT02",  # A result has a name, as in scikit-learn.
}
# Such as "as in `Ridge`".
ELSEWHERE = re.compile(r"\b(?:[Aa]s in|[Tt]hose of|same as) (?:the )?`[A-Z]\w[\w.]*`")


def faults(name, ignored=frozenset()):
    found = validate(name)["errors"]
    return [f"{name}: {code} {text}" for code, text in found if code not in IGNORED | ignored]


def own_methods(kind):
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        method = getattr(member, "fn", member)
        if inspect.isfunction(method) and name[0] != "_" and method.__module__[:7] == "dualfit":
            yield name


@pytest.mark.parametrize("name", NAMES)
def test_numpydoc_accepts_the_docstring(name):
    value = resolve_name(name)
    # The signature of an enumeration or a protocol is Python's, and nobody calls it.
    never_called = value is dualfit.Status or getattr(value, "_is_protocol", False)
    found = faults(name, {"PR01"} if never_called else set())
    if hasattr(value, "fit"):
        for method in own_methods(value):
            found += faults(f"{name}.{method}", {"EX01"})  # The class has the example.
    assert not found, "\n".join(found)


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_is_whole(name):
    text = inspect.getdoc(resolve_name(name))
    assert not re.findall(r"^\w[\w, ]*_(?: : .*)?\n(?! {4})", text, re.MULTILINE)
    assert not ELSEWHERE.findall(text)


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value, report = resolve_name(name), []
    members = [inspect.getattr_static(value, each) for each in own_methods(value)]
    text = "\n\n".join(inspect.getdoc(each) or "" for each in [value, *members])
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    result = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert result.attempted
    assert not result.failed, "".join(report)


def test_shared_text_follows_the_signature():
    def first(size=1):
        """First.

        Parameters
        ----------
        size : int, default=1
            How many.
        """

    @documented(first)
    def second(n_jobs=None, size=2, unknown=3):
        """Second."""

    assert second.__doc__.splitlines()[4:] == [
        "n_jobs : int, optional",
        "    Threads to use. By default, every core.",
        "size : int, default=2",
        "    How many.",
        "unknown : , default=3",
    ]


@pytest.mark.slow
def test_estimators_import_without_docstrings():
    script = "import dualfit; assert dualfit.LassoCV.__doc__ is dualfit.lasso_path.__doc__ is None"
    subprocess.run([sys.executable, "-OO", "-c", script], check=True)
