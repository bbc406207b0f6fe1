"""Hold the brackets on variances, and a Gaussian process's certificate, against exact arithmetic.

`make sweep-brackets`, or `make sweep-brackets ARGS=123:124` for one seed.
"""

import sys
import traceback
import warnings
from collections import Counter
from dataclasses import replace
from decimal import Decimal, localcontext

import numpy as np
from damage import pick
from scipy import sparse
from sklearn.gaussian_process import kernels as theirs
from threadpoolctl import threadpool_limits

import dualfit
from dualfit import kernels
from sweep import problems, statements
from sweep.exact import exact
from sweep.verdicts import Verdict

SOUND, FAULTS = ("narrow", "wide"), ("missed", "false", "crash")
_EPS = Decimal(2) ** -52


def problem(seed):
    """And new rows: some of its own, some beside those, some among them and one far away."""
    rng = np.random.default_rng(seed)
    rows, width = int(rng.integers(3, 25)), pick(rng, [1, 1, 2, 3, 5, 12])
    plain = problems._plain_rows(rng, rows + 3, width)
    near = plain[:2] + problems._power(rng, -9, -1) * rng.normal(size=(2, width))
    every = problems._in_units(rng, np.vstack([plain, near, plain[:2], 30 * plain[-1:]]))
    kernel, y = problems._kernel(rng, every[:rows]), problems._targets(rng, plain[:rows])
    every = np.abs(every) if isinstance(kernel, kernels.Min) else every
    X, weights = every[:rows], problems._weights(rng, rows, False)
    # A fifth have 400 rows, and most of those too small a budget to factor them.
    copies = 400 // rows if rng.random() < 0.2 else 1
    cache_size = 0.4 if copies > 1 and seed % 5 else None
    scales = np.append(X.std(axis=0), [1.0] * (copies > 1))
    scales = np.where(scales > 0, scales, 1.0) * problems._power(rng, -2, 2, len(scales))
    if rng.random() < 0.25:
        kernel = pick(rng, [kernels.RBF(scales**-2), kernels.Matern(scales)])
    size = kernel.diagonal(np.pad(X, ((0, 0), (0, int(copies > 1))))).mean() or 1.0
    alpha = size * weights.mean() * pick(rng, [1e-10, *problems._power(rng, -12, 3, 4)])
    if seed % 2:
        model = dualfit.KernelRidge(alpha, kernel=kernel, fit_intercept=rng.random() < 0.5)
    else:
        noise = alpha * pick(rng, [1.0, problems._power(rng, -3, 3, rows).repeat(copies)])
        if copies == 1 and rng.random() < 0.4:
            shape = pick(rng, [theirs.RBF, theirs.Matern])(scales, np.outer(scales, (0.1, 10)))
            kernel = 1.0 * shape + theirs.WhiteKernel(0.1, pick(rng, ["fixed", (1e-8, 10)]))
            noise = noise / size
        model = dualfit.GaussianProcessRegressor(
            kernel, alpha=noise, normalize_y=rng.random() < 0.5
        )
    storage = pick(rng, [np.array, np.array, sparse.csr_array])
    model.set_params(cache_size=cache_size)
    case = problems.Problem(model, X, y, weights, storage, float, copies, 0, copies > 1)
    return case, every[rows:]


def attempt(case, new):
    model = case.model
    with warnings.catch_warnings(action="ignore"):
        try:
            model.fit(*case.arguments())
            if isinstance(model, dualfit.KernelRidge):
                model.variance_scale_ = 1.0
            rows = case.storage(np.pad(new, ((0, 0), (0, int(case.tagged)))))
            bounds = np.array(model.std_bounds(rows)) / getattr(model, "y_std_", 1.0)
        except Exception:
            return Verdict("crash", traceback.format_exc(-2))
    if not (np.isfinite(bounds).all() and (bounds >= 0).all()):
        return Verdict("missed", str(bounds))
    with localcontext(prec=150):
        return _judge(case, new, *exact(bounds) ** 2)


def _judge(case, new, lower, upper):
    model, used = case.model, case.weights > 0
    n, w = used.sum(), exact(case.weights[used]) * case.copies
    K, white = _covariance(model.kernel_, exact(np.vstack([case.X[used], new])))
    noise = exact(np.resize(model.alpha, len(used) * case.copies)[:: case.copies][used]) + white
    M, k = K[:n, :n] + np.diag(noise / w), K[:n, n:]
    if getattr(model, "fit_intercept", False):
        M, k = np.pad(M, (0, 1), constant_values=1), np.pad(k, ((0, 1), (0, 0)), constant_values=1)
        M[-1, -1] = 0
    truth = K.diagonal()[n:] - (k * _solved(M, k)).sum(axis=0) + white
    # The bounds were rounded to standard deviations, and the exact kernel has 60 digits.
    slack = 8 * _EPS * truth + K.diagonal().max() / 10**50
    detail = f"{lower.astype(float)} ≤ {truth.astype(float)} ≤ {upper.astype(float)}"
    if not np.all((lower <= truth + slack) & (truth - slack <= upper)):
        return Verdict("missed", detail)
    if isinstance(model, dualfit.GaussianProcessRegressor):
        noise = np.maximum(noise, _EPS * K.diagonal()[:n])
        if fault := _false_claim(case, K[:n, :n], noise / w):
            return Verdict("false", fault)
    return Verdict("narrow" if np.all(100 * lower >= 99 * upper) else "wide", detail)


def _false_claim(case, K, noise):
    model, used = case.model, case.weights > 0
    y, proof = exact(model.y_train_[:: case.copies][used]), model.certificate_
    a = exact(model.alpha_.reshape(len(used), -1)[used]).sum(axis=1)
    best = y @ _solved(K + np.diag(noise), y[:, None])[:, 0]
    primal = ((y - K @ a) ** 2 / noise).sum() + a @ K @ a
    error = max(Decimal(proof.dual), primal if proof.status == "optimal" else 0) - best
    exact_fit = (np.ptp(y) / 10**11 + 16 * _EPS * np.abs(y).max()) ** 2 * (1 / noise).sum()
    if proof.status in ("optimal", "stalled") and error <= Decimal("1.001e-6") * best + exact_fit:
        return None
    return f"{proof}; in truth primal {primal:.10g}, optimum {best:.10g}"


def _covariance(kernel, X):
    """The signal's matrix, and the white noise."""
    if isinstance(kernel, theirs.Kernel):
        factor, shape = Decimal(float(kernel.k1.k1.constant_value)), kernel.k1.k2
        X = X / exact(np.ravel(shape.length_scale))
        unit = kernels.Matern() if hasattr(shape, "nu") else kernels.RBF(0.5)
        return factor * statements.kernel_matrix(unit, X), Decimal(float(kernel.k2.noise_level))
    for name, power in (("gamma", Decimal("0.5")), ("length_scale", -1)):
        if isinstance(scales := getattr(kernel, name, None), tuple):
            X, kernel = X * exact(scales[: X.shape[1]]) ** power, replace(kernel, **{name: 1.0})
    return statements.kernel_matrix(kernel, X), 0


def _solved(M, B):
    """By Gauss and Jordan. Only an intercept's pivot, which comes last, is not positive."""
    T = np.hstack([M, B])
    for j in range(len(M)):
        row = T[j] / T[j, j]
        T = T - np.outer(T[:, j], row)
        T[j] = row
    return T[:, len(M) :]


def main(seeds="0:1000"):
    counts = Counter()
    for seed in range(*map(int, seeds.split(":"))):
        case, new = problem(seed)
        verdict = attempt(case, new)
        counts[type(case.model).__name__, verdict.outcome] += 1
        if verdict.outcome in FAULTS:
            print(f"seed {seed}, {case.model}, {verdict.outcome}: {verdict.detail}", flush=True)
    outcomes = (*SOUND, *FAULTS)
    print("| Estimator |", " | ".join(outcomes), "|\n|---|" + "--:|" * len(outcomes))
    for name in sorted({name for name, _ in counts}):
        print(f"| {name} |", " | ".join(f"{counts[name, each]:,}" for each in outcomes), "|")
    return any(outcome in FAULTS for _, outcome in counts)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(int(main(*sys.argv[1:])))
