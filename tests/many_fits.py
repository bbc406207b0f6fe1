"""A thousand fits. The counts are of the whole process, so this runs in one of its own."""

import gc
import json
import sys
import threading

import numpy as np
import psutil
from sklearn.base import is_classifier
from sklearn.utils import get_tags

import dualfit
from dualfit.models import SPECS


def growth():
    """How much more of each resource this process holds after a thousand more fits."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    y = np.exp((X[:, 0] + rng.normal(size=30)) / 2)
    small = {"alpha": 0.1, "alphas": [0.1, 1.0], "Cs": [1.0], "gammas": [1.0], "cv": 2, "n_jobs": 2}
    models = [getattr(dualfit, spec.name)() for spec in SPECS.values()]
    for model in models:
        model.set_params(**{name: small[name] for name in small.keys() & model.get_params().keys()})
    models.append(dualfit.RidgeCV())  # It leaves one row out.

    def use(rounds):
        for _ in range(rounds):
            for model in models:
                rows = (X if get_tags(model).input_tags.two_d_array else X[:, :1]).copy()
                own = y if get_tags(model).target_tags.single_output else np.c_[y, -y]
                model.fit(rows, np.arange(30) % 3 if is_classifier(model) else own).predict(rows)
        sys._clear_type_cache()  # It holds on to names, up to a fixed number.
        gc.collect()
        return {
            "python threads": threading.active_count(),
            "threads": process.num_threads(),
            "files": process.num_fds() if psutil.POSIX else process.num_handles(),
            "objects": sys.getallocatedblocks(),
            "bytes": process.memory_info().rss,
        }

    process = psutil.Process()
    before, after = use(5), use(1000 // len(models))
    return {name: after[name] - before[name] for name in before}


if __name__ == "__main__":
    print(json.dumps(growth()))
