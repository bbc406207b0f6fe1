"""A thousand fits. The counts are of the whole process, so this runs in one of its own."""

import gc
import json
import sys
import threading

import numpy as np
import psutil
from sklearn.base import is_classifier

import dualfit


def growth():
    """How much more of each resource this process holds after a thousand more fits."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    y = X[:, 0] + rng.normal(size=30)
    grid = {"gammas": [1.0], "cv": 2}
    models = [
        *(getattr(dualfit, name)() for name in ("LinearRegression", "Ridge", "RidgeCV")),
        *(getattr(dualfit, name)(n_jobs=2) for name in ("SVC", "NuSVC", "LinearSVC", "SVR")),
        *(getattr(dualfit, name)() for name in ("NuSVR", "OneClassSVM", "LinearSVR")),
        *(getattr(dualfit, name)(alpha=0.1) for name in ("Lasso", "ElasticNet", "KernelRidge")),
        *(getattr(dualfit, name)(alphas=2, cv=2) for name in ("LassoCV", "ElasticNetCV")),
        dualfit.QuantileRegressor(),
        dualfit.SmoothingSpline(alpha=1.0),
        dualfit.KernelRidgeCV(alphas=[1.0], **grid),
        dualfit.SVCCV(Cs=[1.0], n_jobs=2, **grid),
        dualfit.SVRCV(Cs=[1.0], n_jobs=2, **grid),
    ]

    def use(rounds):
        for _ in range(rounds):
            for model in models:
                rows = (X[:, :1] if isinstance(model, dualfit.SmoothingSpline) else X).copy()
                model.fit(rows, np.arange(30) % 3 if is_classifier(model) else y).predict(rows)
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
