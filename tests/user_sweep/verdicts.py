"""Hold what a user gets from dualfit against what the peer gives."""

import traceback

import numpy as np
from scipy.stats import sem
from sklearn.base import clone, is_regressor
from sweep.verdicts import Verdict

from user_sweep.additive import SeparatedError
from user_sweep.answers import NUDGE, answers, in_float64, last_step, nudged, reseeded, setting
from user_sweep.peers import ExactHuber, MiddleSVC, WeightedPlattSVC, with_class
from user_sweep.searches import choice, held_to, validation_score

SOUND = ("agrees", "tied", "refused", "no peer")
FAULTS = ("worse", "differs", "uncertified", "crash")
# A relative gap of 1e-4 leaves a strongly convex model free by about its square root.
CLOSE = 0.01
MATERIAL = {"accuracy": 0.01, "R²": 0.01, "D²": 0.01, "log loss": 0.02}
_SEEDS = range(1, 9)


def attempt(problem):
    ours, peer = _tried(problem.ours, problem.data), _tried(problem.peer, in_float64(problem.data))
    if isinstance(ours, Exception):
        if isinstance(ours, ValueError) and isinstance(peer, ValueError):
            return Verdict("refused", f"{ours} The peer: {peer}")
        # LIBSVM may still be on its way to a margin of 0. The hostile sweep judges this refusal.
        if "Raise nu" in str(ours) and getattr(peer, "complaints", None):
            return Verdict("no peer", f"{ours} The peer: {peer.complaints[0]}")
        return Verdict("crash", "".join(traceback.format_exception(ours, limit=-2)))
    if isinstance(peer, SeparatedError):
        said = any("'separated'" in complaint for complaint in ours.complaints)
        return Verdict("refused" if said else "differs", "the peer finds a separation")
    if ours.complaints:
        return Verdict("uncertified", ours.complaints[0])
    if isinstance(peer, Exception):
        return Verdict("no peer", repr(peer))
    if fault := _malformed(ours, peer):
        return Verdict("differs", fault)
    first = _compared(problem, [ours], [peer])
    if first.outcome == "agrees" and choice(ours.model):
        scores = [validation_score(found.model, problem.data.y) for found in (ours, peer)]
        if not np.ptp(scores) <= CLOSE:
            first = Verdict("differs", "best_score_ is {:.4f}, beside {:.4f}".format(*scores))
    if first.outcome == "agrees":
        return first
    if problem.name == "HuberRegressor":
        problem = problem._replace(peer=with_class(ExactHuber, problem.peer))
        peer = answers(problem.peer, in_float64(problem.data))
    second = _second_look(problem, ours, peer)
    stacked = problem.data.traits["inside"] == "Stacking" and setting(problem.ours, "probability")
    by_sigmoid = second.detail.startswith("log loss") or (stacked and second.outcome == "worse")
    if by_sigmoid and problem.data.weights is not None:
        problem = problem._replace(peer=with_class(WeightedPlattSVC, problem.peer))
        second = _second_look(problem, ours, answers(problem.peer, in_float64(problem.data)))
    if second.outcome == "differs" and peer.complaints:
        return Verdict("no peer", f"{second.detail}, but {peer.complaints[0]}")
    return Verdict("tied", first.detail) if second.outcome == "agrees" else second


def _tried(model, data):
    try:
        return answers(model, data)
    except Exception as error:
        return error


def _malformed(ours, peer):
    if not np.array_equal(*(getattr(found.model, "classes_", []) for found in (ours, peer))):
        return f"classes_ is {ours.model.classes_}, not {peer.model.classes_}"
    for method, theirs in peer.outputs.items():
        if (shape := np.shape(ours.outputs.get(method))) != theirs.shape:
            return f"{method} has shape {shape}, not {theirs.shape}"
    return None


def _second_look(problem, ours, peer):
    """Measure how far the peer's own answers move with its seed, and when ties are broken."""
    data, model = in_float64(problem.data), problem.peer
    if chosen := choice(ours.model):
        if fault := _wrong_choice(problem, ours, peer):
            return Verdict("differs", fault)
        peer = answers(model := held_to(model, chosen), data)
    runs, peers = [ours], [peer]
    for seed in _SEEDS:
        if not isinstance(found := _tried(reseeded(model, seed), nudged(data, seed)), Exception):
            peers.append(found)
            if setting(problem.ours, "probability"):
                runs.append(answers(reseeded(problem.ours, seed), problem.data))
    if not isinstance(found := _tried(with_class(MiddleSVC, model), data), Exception):
        peers.append(found)
    return _compared(problem, runs, peers)


def _wrong_choice(problem, ours, peer):
    """A choice is right if some run of the peer scores it the same, and finds nothing better."""
    data, chosen = in_float64(problem.data), choice(ours.model)
    claims = [validation_score(ours.model, data.y)]
    if problem.name in ("SVCCV", "SVRCV"):
        # Their folds stop at up to 100 times `tol`, which can move a row across a boundary.
        last_step(tight := clone(problem.ours)).tol /= 100
        claims.append(validation_score(answers(tight, problem.data).model, data.y))
    runs = [(problem.peer, data), (with_class(MiddleSVC, problem.peer), data)]
    runs += [(problem.peer, nudged(data, seed)) for seed in _SEEDS]
    seen = []
    for model, rows in runs:
        models = (model, held_to(model, chosen))
        seen.append([validation_score(answers(each, rows).model, data.y) for each in models])
        best, same = np.transpose(seen)
        off = np.abs(claims - np.clip(claims, same.min(), same.max())).min()
        if off <= CLOSE and min(best - same) <= CLOSE:
            return None
    return (
        f"chose {chosen} at a score of {claims[0]:.4f}; the peer scores that {same[0]:.4f}, "
        f"and {choice(peer.model)} {best[0]:.4f}"
    )


def _compared(problem, runs, peers):
    """Several `runs` are of several seeds, in the order of the first `peers`."""
    for metric in peers[0].scores:
        ours, theirs = (np.array([run.scores[metric] for run in side]) for side in (runs, peers))
        if metric == "log loss" and len(runs) > 1:
            theirs = theirs[: len(runs)]
            chance = 2 * sem(theirs - ours)
            ours, theirs = ours.mean(), theirs.mean()
        else:
            ours, theirs, chance = np.median(ours), theirs.min(), 0.0
        if not ours >= theirs - MATERIAL[metric] - chance:
            sign = -1 if metric == "log loss" else 1
            return Verdict("worse", f"{metric} is {sign * ours:.4f}, beside {sign * theirs:.4f}")
    for name, ours in _comparable(problem, runs[0]).items():
        theirs = np.array([_comparable(problem, found)[name] for found in peers])
        beyond = np.abs(ours - ours.clip(theirs.min(axis=0), theirs.max(axis=0)))
        if name == "decision_function":
            beyond /= _margin(peers[0])
        elif is_regressor(problem.peer):
            beyond /= problem.data.y.std()
        elif name == "predict":
            beyond = (beyond > 0) & ~_on_the_boundary(peers[0])
        if not beyond.mean() <= CLOSE:
            return Verdict("differs", f"{name} is off by {beyond.mean():.3g}")
    return Verdict("agrees")


def _margin(peer):
    """The unit of the decision values."""
    if hasattr(last_step(peer.model), "offset_"):
        return last_step(peer.model).offset_
    return max(np.abs(peer.outputs["decision_function"]).mean(), 1.0)


def _on_the_boundary(peer):
    """Rows that may fall to either side, such as copies of a one-class model's support vectors."""
    if (values := peer.outputs.get("decision_function")) is None:
        return np.False_
    if values.ndim == 2:
        values = np.ptp(np.sort(values)[:, -2:], axis=1)
    return np.abs(values) < NUDGE * _margin(peer)


def _comparable(problem, found):
    """As numbers, the answers that do not depend on the folds drawn for the probabilities."""
    outputs = dict(found.outputs)
    if not is_regressor(found.model):
        labels = getattr(found.model, "classes_", [-1, 1])
        outputs["predict"] = np.searchsorted(labels, outputs["predict"])
    if not setting(problem.ours, "probability"):
        return outputs
    outputs.pop("predict_proba", None)
    return {} if problem.data.traits["inside"] in ("Bagging", "Stacking") else outputs
