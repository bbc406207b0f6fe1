"""What a release promises: its interface, and objects that it pickled.

Run this once for each release, with that release and the oldest dependencies on the path. What it
writes is never made again, because users hold programs and pickles like it.
"""

import contextlib
import inspect
import io
import json
import pickle
import re
import tempfile
from enum import Enum
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import typer
from sklearn.base import clone

import dualfit
from dualfit import kernels, problems
from dualfit.cli import main
from dualfit.cli.app import app

SAMPLES = Path(__file__).parent / "io" / "samples"
TABLE = pd.read_csv(SAMPLES / "format-1" / "data.csv")
FILES = json.loads((SAMPLES / "format-1" / "expected.json").read_text())
X, y = TABLE[["u", "v", "w"]].to_numpy(), TABLE["amount"].to_numpy()
# The docs use these beside the names in api.md.
IN_THE_DOCS = [
    "dualfit.certificate.Bounds",
    "dualfit.certificate.Status",
    "dualfit.io.libsvm.read_libsvm",
    "dualfit.io.models.split_model",
    "dualfit.kernels.distance.summed_over_columns",
    "dualfit.stopping.StallDetector",
    "dualfit.stopping.StoppingRule",
]
JSON_COMMANDS = [
    "train {data} --target amount --model ridge -o {model}",
    "train {data} --target grade --model svc --folds 0 -o {model}",
    "predict {model} {data}",
    "verify {model} {data}",
    "inspect {model}",
]


def signature(function):
    """As text: names, defaults, and the marks of positional and keyword arguments."""
    found = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return [str(p) if p.kind is not p.KEYWORD_ONLY else f"*, {p}" for p in plain]


def members(kind):
    """The public attributes that dualfit defines in a class or its bases."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("dualfit")]
    names = {name for base in ours for name in vars(base)}
    return sorted(name for name in names if name == "__call__" or not name.startswith("_"))


def signatures(names):
    """Each name's signature, and its methods'. None stands for a property or a constant."""
    found = {}
    for name in names:
        value = resolve_name(name)
        found[name] = None if isinstance(value, type(Enum)) else signature(value)
        for member in members(value) if isinstance(value, type) else ():
            if not re.fullmatch("set_.*_request", member):  # scikit-learn writes these.
                held = getattr(value, member)
                found[f"{name}.{member}"] = (
                    signature(held) if inspect.isroutine(held) and callable(held) else None
                )
    return found


def flags():
    """Each command's options with their defaults, and its arguments by position."""
    group, found = typer.main.get_command(app), {}
    for name, command in {"": group, **group.commands}.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for p in command.params:
            words = [arguments.index(p)] if p in arguments else p.opts + p.secondary_opts
            default = None if p.required else p.default
            for word in words:
                found[f"{name} {word}".strip()] = f"{'required' if p.required else default}"
    return found


def libsvm_flags():
    """The options that each LIBSVM tool's usage lists."""
    usages = {
        tool: resolve_name(f"dualfit.cli.libsvm.{tool}_tool:USAGE")
        for tool in ("train", "predict", "scale")
    }
    return {
        tool: sorted(set(re.findall(r"^ *(-[a-z])", usage, re.MULTILINE)))
        for tool, usage in usages.items()
    }


def paths_of(value, prefix=""):
    for key, held in value.items() if isinstance(value, dict) else ():
        yield prefix + key
        yield from paths_of(held, f"{prefix}{key}.")


def json_keys(folder):
    places = {"data": SAMPLES / "format-1" / "data.csv", "model": Path(folder) / "model"}
    found = {}
    for line in JSON_COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
            main([*(word.format(**places) for word in line.split()), "--json"])
        found[line] = sorted(paths_of(json.loads(out.getvalue())))
    return found


def data_of(name):
    """The training data of the pickled model of this name."""
    if name not in FILES:
        return (np.c_[X, X] if name == "rank-deficient" else X), y
    rows = TABLE[FILES[name]["columns"]]
    targets = np.array(TABLE[FILES[name]["target"]].tolist())
    return (rows if name == "command-line" else rows.to_numpy()), targets


def outputs(model, rows):
    methods = ("predict", "decision_function", "predict_proba")
    return {
        name: getattr(model, name)(rows)[:5].tolist() for name in methods if hasattr(model, name)
    }


def fitted_models():
    models = {name: dualfit.load(SAMPLES / "format-1" / f"{name}.zip") for name in FILES}
    trained = models.pop("command-line")  # A pipeline with a TableEncoder and a Training record.
    models |= {
        "rank-deficient": dualfit.LinearRegression(),
        "callable-kernel-ridge": dualfit.KernelRidge(kernel=np.dot),
        "callable-svr": dualfit.SVR(kernel=np.inner),
    }
    return {name: clone(model).fit(*data_of(name)) for name, model in models.items()} | {
        "command-line": trained,
        "partial-fit": dualfit.LinearRegression()
        .partial_fit(X[:9], y[:9])
        .partial_fit(X[9:], y[9:]),
    }


def other_objects():
    problem = problems.RidgeProblem(problems.PlainDesign(X), y, 1.0)
    problem.bounds(y[:3], 0.0)  # It keeps what it has factored.
    space = dualfit.RKHS(kernels.RBF(0.5))
    return {
        "summary": dualfit.LinearRegression().fit(X, y).summary(X, y),
        "kernel-function": dualfit.SVR().fit(X, y).function_,
        "rkhs": space,
        "psd-check": space.check_psd(X[:5]),
        "certificate": dualfit.Ridge().fit(X, np.c_[y, -y]).certificate_,
        "problem": problem,
    }


# What each of the other objects is asked.
QUESTIONS = {
    "summary": lambda summary: {
        "text": str(summary),
        "intervals": summary.intervals(X[:2]).to_numpy().tolist(),
    },
    "kernel-function": lambda f: {"values": f(X[:5]).tolist(), "norm": f.norm()},
    "rkhs": lambda space: {"values": space.function(X[:3], y[:3])(X[:5]).tolist()},
    "psd-check": lambda check: {"fields": " ".join(check._fields), "first": float(check[0])},
    "certificate": lambda proof: {"text": str(proof), "parts": [p.primal for p in proof.parts]},
    "problem": lambda problem: {
        "bounds": [getattr(problem.bounds(y[3:6], 1.0), side) for side in ("primal", "dual")]
    },
}


def write(path, content):
    """A line for each entry."""

    def lines(entries):
        return ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())

    parts = (f"{json.dumps(name)}: {{\n{lines(entries)}\n}}" for name, entries in content.items())
    path.write_text("{" + ",\n".join(parts) + "}\n")


if __name__ == "__main__":
    folder = SAMPLES / f"release-{dualfit.__version__}"
    folder.mkdir()
    page = (Path(dualfit.__file__).parents[2] / "docs" / "api.md").read_text()
    names = [*re.findall(r"^- \[`(.*?)`", page, re.MULTILINE), *IN_THE_DOCS]
    with tempfile.TemporaryDirectory() as scratch:
        interface = {"signatures": signatures(names), "flags": flags(), "libsvm": libsvm_flags()}
        write(folder / "interface.json", interface | {"json": json_keys(scratch)})
    models, others = fitted_models(), other_objects()
    for name, value in (models | others).items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    answers = {
        "models": {name: outputs(model, data_of(name)[0]) for name, model in models.items()},
        "others": {name: QUESTIONS[name](value) for name, value in others.items()},
    }
    write(folder / "answers.json", answers)
