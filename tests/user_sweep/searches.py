"""What a search chose, and how to hold its peer to the same choice."""

import numpy as np
from sklearn.base import clone, is_classifier

from user_sweep.answers import last_step


def choice(model):
    """The parameters that a search chose; none, if the model is no search."""
    search = last_step(model)
    if hasattr(search, "best_estimator_"):
        return search.best_params_
    if hasattr(search, "Cs"):
        return {"C": np.ravel(search.C_)[0]}
    if hasattr(search, "alphas"):
        return {
            n: getattr(search, f"{n}_") for n in ("alpha", "l1_ratio") if hasattr(search, f"{n}_")
        }
    return {}


def validation_score(model, y):
    """The winner's cross-validated score. An error is a share of `y`'s spread, like R²."""
    search = last_step(model)
    if hasattr(search, "mse_path_"):
        return -search.mse_path_.mean(axis=-1).min() / np.var(y)
    if hasattr(search, "scores_"):
        return next(iter(search.scores_.values())).mean(axis=0).max()
    if is_classifier(search):
        return search.best_score_
    if search.scoring == "neg_mean_absolute_error":
        return search.best_score_ / np.std(y)
    leaves_one_out = search.cv is None and search.scoring is None
    return search.best_score_ / (np.var(y) if leaves_one_out else 1)


def held_to(peer, chosen):
    """The peer, with a grid of one point."""
    search = last_step(peer := clone(peer))
    if hasattr(search, "param_grid"):
        search.set_params(param_grid={name: [chosen[name]] for name in search.param_grid})
    elif "C" in chosen:
        search.set_params(Cs=[chosen["C"]])
    else:
        search.set_params(
            alphas=[chosen["alpha"]], **{k: chosen[k] for k in chosen if k != "alpha"}
        )
    return peer
