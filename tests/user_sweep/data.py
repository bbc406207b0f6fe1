"""Ordinary data: training rows, their weights, and held-out rows from the same source."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

HELD_OUT = 400
_WORDS = np.array(["oak", "fir", "yew", "ash", "elm", "box", "bay", "fig", "gum", "ivy", "may"])


@dataclass
class Data:
    """`X` and `y` hold the training rows, then the held-out ones. `traits` says what was drawn."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    traits: dict

    @property
    def rows(self):
        return len(self.y) - HELD_OUT

    @property
    def class_counts(self):
        return np.unique(self.y[: self.rows], return_counts=True)[1]

    def stored(self, part):
        """`X` and `y` for a slice of the rows, as the user holds them."""
        X, y, storage = self.X[part], self.y[part], self.traits["storage"]
        if storage == "frame":
            index = np.arange(len(y))[::-1] * 3  # As after a shuffle: labels are not positions.
            X = pd.DataFrame(X, index, [f"x{j}" for j in range(X.shape[1])])
            return X, (pd.Series if y.ndim == 1 else pd.DataFrame)(y, index)
        if storage == "table":
            words = _WORDS[np.rint(X[:, -2:]).astype(int)]
            columns = {f"x{j}": column for j, column in enumerate(X[:, :-2].T)}
            return pd.DataFrame(columns | {"wood": words[:, 0], "leaf": words[:, 1]}), y
        return _STORAGE[storage](X), y


_STORAGE = {
    "array": np.array,
    "float32": np.float32,
    "fortran": np.asfortranarray,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_matrix,
}


def pick(rng, *options):
    return options[rng.integers(len(options))]


def _levels(rng, n, count):
    return rng.choice(count, n, p=rng.dirichlet(np.full(count, 4.0)))


def _numbers(rng, n):
    width = rng.integers(2, 9)
    X = rng.normal(size=(n, width)) + rng.uniform(0, 1) * rng.normal(size=(n, 1))
    return X * rng.uniform(0.5, 2, width) + rng.uniform(-2, 2, width)


def _yes_no(rng, n):
    width = rng.integers(2, 7)
    return 1.0 * (rng.random((n, width)) < rng.uniform(0.25, 0.75, width))


def _one_hot(rng, n):
    return np.hstack([np.eye(k)[_levels(rng, n, k)] for k in rng.integers(2, 6, pick(rng, 2, 3))])


def _ratings(rng, n):
    return rng.integers(1, 6, (n, rng.integers(2, 5))) * 1.0


def _mixed(rng, n):
    return np.hstack([_numbers(rng, n)[:, :3].round(1), _one_hot(rng, n)])


def _repeated(rng, n):
    return _numbers(rng, 30)[rng.integers(30, size=n)]


def _text(rng, n):
    """Counts of words by Zipf's law in documents on four topics, as rows of length 1."""
    words = pick(rng, 40, 120, 300)
    topics = rng.gamma(0.5, size=(4, words)) / np.arange(1, words + 1)
    topics /= topics.sum(axis=1, keepdims=True)
    return normalize(rng.multinomial(rng.integers(3, 25, n), topics[rng.integers(4, size=n)]))


def _curve(rng, n):
    """One column, of distinct values or with ties."""
    x = (
        rng.permutation(4 * n)[:n] / (4 * n)
        if rng.random() < 0.5
        else rng.integers(25, size=n) / 24
    )
    return x[:, None] * pick(rng, 1, 10, 100) + pick(rng, 0, 1990)


def _table(rng, n):
    """Numbers with gaps, then the codes of two columns of text."""
    X = _numbers(rng, n) * pick(rng, 1, 1000)
    X[rng.random(X.shape) < pick(rng, 0, 0.02, 0.2)] = np.nan
    return np.column_stack([X, _levels(rng, n, 3), _levels(rng, n, len(_WORDS))])


_MATRICES = (_numbers, _numbers, _yes_no, _one_hot, _ratings, _mixed, _repeated, _text)


def _signals(rng, X, count):
    """Columns of variance 1, each a linear function of the rows with a bend in it."""
    X = np.nan_to_num(X - np.nanmean(X, axis=0))
    line, bend = (_standard(X @ rng.normal(size=(X.shape[1], count))) for _ in range(2))
    return _standard(line + (3 if X.shape[1] == 1 else pick(rng, 0, 0.7)) * np.sin(2 * bend))


def _standard(values):
    return values / values.std(axis=0)


def _classes(rng, X, rows, traits, fewest):
    count = traits["classes"] = pick(rng, 2, 2, 2, 3, 3, 4, 7, 11)
    balance = traits["balance"] = pick(rng, "even", "even", "imbalanced", "rare")
    scores = pick(rng, 1.5, 3, 6) * _signals(rng, X, count) + rng.gumbel(size=(len(X), count))
    shares = {
        "even": np.ones(count),
        "imbalanced": np.geomspace(1, 0.12, count),
        "rare": np.append(np.ones(count - 1), 0.02 * count),
    }[balance]
    for _ in range(12):  # Shift the scores until the classes have about these shares.
        found = np.bincount(scores.argmax(axis=1), minlength=count) + 1
        scores += np.log(shares / shares.sum() * len(X) / found)
    y = scores.argmax(axis=1)
    for label in range(count):  # A class short of training rows takes the likeliest of the largest.
        while np.sum(y[:rows] == label) < fewest:
            spare = np.flatnonzero(y[:rows] == np.bincount(y[:rows]).argmax())
            y[spare[scores[spare, label].argmax()]] = label
    labels = {"codes": np.arange(count), "words": _WORDS, "numbers": 3 * np.arange(count) - 1}
    traits["labels"] = pick(rng, *labels)
    return labels[traits["labels"]][y]


def _targets(rng, X, traits, count):
    y = _signals(rng, X, count) + pick(rng, 0.1, 0.4, 1) * rng.normal(size=(len(X), count))
    kind = traits["values"] = pick(rng, "real", "real", "whole", "skewed")
    y = {"real": y, "whole": np.rint(1.5 * y).astype(int), "skewed": np.exp(y / 2)}[kind]
    y = y * pick(rng, 1, 1, 10) + pick(rng, 0, 20)
    return y if count > 1 else y[:, 0]


def _amounts(rng, X, traits, count):
    """Counts, sizes, or a sum of sizes that is often 0, around means with a log link."""
    means = np.exp(pick(rng, 0.3, 0.8) * _signals(rng, X, count)) * pick(rng, 0.5, 3, 20)
    counts, sizes = rng.poisson(means), rng.gamma(2, means / 2)
    kind = traits["values"] = pick(rng, "counts", "sizes", "claims")
    y = {"counts": counts, "sizes": sizes, "claims": 100 * rng.gamma(counts)}[kind]
    return y if count > 1 else y[:, 0]


def _weights(rng, y, kind):
    fractions = rng.uniform(0.2, 2, len(y))
    if kind == "zeros":  # No class loses its first three rows, so each fold can hold it.
        spared = [np.sum(y[:i] == y[i]) < 3 for i in range(len(y))] if y.ndim == 1 else False
        return fractions * ((rng.random(len(y)) > 0.2) | (spared if y.dtype != float else False))
    return {
        "none": None,
        "whole": rng.integers(1, 5, len(y)) ** (1 + len(y) % 2),
        "fractional": fractions,
        "sum to 1": fractions / fractions.sum(),
    }[kind]


def draw(rng, task, *, targets=1, fewest=1, weighted=True):
    """Data for a task: "classes", "values", "amounts", "tasks", "outliers", "curve" or "table".

    `fewest` is the least number of training rows in a class.
    """
    rows = int(rng.integers(60, 161))
    source = {"curve": _curve, "table": _table}.get(task) or pick(rng, *_MATRICES)
    X = source(rng, rows + HELD_OUT)
    dense = ("array", "array", "frame", "frame", "float32", "fortran")
    storages = {_text: ("csr", "csr", "csc"), _one_hot: (*dense, "csr"), _table: ("table",)}
    traits = {"columns": source.__name__[1:], "storage": pick(rng, *storages.get(source, dense))}
    if traits["storage"] == "float32":
        X = X.astype(np.float32).astype(float)
    if task == "classes":
        y = _classes(rng, X, rows, traits, fewest)
    else:
        y = (_amounts if task == "amounts" else _targets)(rng, X, traits, targets)
    kinds = ("none",) * 4 + ("whole", "fractional", "sum to 1", "zeros")
    traits["weights"] = pick(rng, *kinds) if weighted else "none"
    return Data(X, y, _weights(rng, y[:rows], traits["weights"]), traits)
