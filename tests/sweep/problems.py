"""A seed's problem: small, but with the scales, offsets, ties, ranks and weights that do harm."""

import math
from dataclasses import dataclass, replace

import numpy as np
from damage import pick
from scipy import sparse
from sklearn.base import is_classifier

import dualfit
from dualfit import kernels
from dualfit.models import SPECS

GLMS = ["GammaRegressor", "LogisticRegression", "PoissonRegressor", "TweedieRegressor"]
_FIRST = """
    ElasticNet ElasticNetCV KernelRidge KernelRidgeCV Lasso LassoCV LinearRegression LinearSVC
    LinearSVR NuSVC NuSVR OneClassSVM QuantileRegressor Ridge RidgeCV SVC SVCCV SVR SVRCV
    SmoothingSpline
""".split()  # noqa: SIM905
_SECOND = [
    *GLMS,
    "HuberRegressor",
    "LogisticRegressionCV",
    "TweedieRegressorCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    *(f"MultiTask{name}{search}" for name in ("ElasticNet", "Lasso") for search in ("", "CV")),
    *(f"{name} in groups" for name in ("ElasticNet", "Lasso", "LassoCV")),
]
ADDITIVE = ["AdditiveClassifier", "AdditiveRegressor"]
NAMES = _FIRST + _SECOND + ADDITIVE
# Estimators take turns within blocks of seeds, so a new block changes no earlier problem.
TURNS = 250 * _FIRST + 250 * _SECOND + 250 * ADDITIVE
_STORAGES = [np.array, np.array, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]
_SHARDED = {spec.name for spec in SPECS.values() if spec.shards}


@dataclass
class Problem:
    """`X` is float64 and dense, with the values that `storage` keeps.

    The fit sees each row `copies` times and `padding` more columns of zeros. That takes it to the
    solvers for large data, while the judge's problem stays small. Kernel models would merge the
    copies, so for them those are `tagged`, by a last column too small for any kernel to notice.
    Every row has the same tags, around 0, so that they change the problem in no units.
    """

    model: object
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    storage: object
    dtype: type
    copies: int
    padding: int
    tagged: bool = False
    offset: np.ndarray | None = None

    def options(self):
        return {} if self.offset is None else {"offset": self.offset.repeat(self.copies, 0)}

    def arguments(self):
        X = np.pad(self.X, ((0, 0), (0, self.padding))).repeat(self.copies, 0).astype(self.dtype)
        if self.tagged:
            signed = not isinstance(self.model.kernel, kernels.Min)
            tags = np.arange(self.copies) - signed * (self.copies - 1) / 2
            X = np.column_stack([X, 1e-120 * np.tile(tags, len(self.X))])
        return self.storage(X), self.y.repeat(self.copies, 0), self.weights.repeat(self.copies)


def first_seeds(turns, later_turns):
    """That many for each estimator of the first block, and of the others."""
    blocks = [(_FIRST, turns), (_SECOND, later_turns), (ADDITIVE, later_turns)]
    return [TURNS.index(names[0]) + k for names, count in blocks for k in range(count * len(names))]


def problem(seed):
    rng, turn = np.random.default_rng(seed), TURNS[seed % len(TURNS)]
    name = turn.removesuffix(" in groups")
    model = getattr(dualfit, name)()
    if name in ADDITIVE:
        return _additive(rng, model)
    known = model.get_params()
    rows = int(rng.integers(9 if "cv" in known else 3, 25))
    width = 1 if name == "SmoothingSpline" else pick(rng, [1, 2, 3, 4, 5, 6, 8, 12])
    if name.startswith(("Logistic", "MultiTask")):  # Several outputs multiply the judge's work.
        width = min(width, 5)
    plain = _plain_rows(rng, rows, width)
    X, dtype = _in_units(rng, plain), np.float64
    if rng.random() < 0.1 and np.all((X == 0) | (np.abs(np.log10(np.abs(X) + 1e-300)) < 30)):
        X, dtype = X.astype(np.float32).astype(float), np.float32
    weights = _weights(rng, rows, "cv" in known)
    y = _labels(rng, plain) if is_classifier(model) else _targets(rng, plain)
    if name in ("LinearRegression", "Ridge", "Lasso", "KernelRidge") and rng.random() < 0.1:
        y = np.column_stack([y, _targets(rng, plain)])
    if name.startswith("MultiTask"):
        y = np.column_stack([y, *(_targets(rng, plain) for _ in range(pick(rng, [0, 1, 1, 2])))])
    if name == "SmoothingSpline":
        X[1] += (X[0] == X[1]) * (np.abs(X).max() or 1.0)
        X = X.astype(dtype).astype(float)

    params = {"tol": pick(rng, [model.tol] * 8 + [1e-2, model.tol / 100])}
    if "kernel" in known:
        params["kernel"] = kernel = _kernel(rng, X)
        X = np.abs(X) if isinstance(kernel, kernels.Min) else X
    params |= _options(rng, name, X)
    offset = None
    if name.removesuffix("CV") in GLMS:
        y, offset, more = _glm(rng, name, plain, X, weights)
        params |= more
    else:
        params |= _penalty(rng, name, params, X, y, weights)
    if turn in _SECOND:
        params |= _groups(rng, params, width, turn != name) | _class_weights(rng, model, y)
    model.set_params(**{key: value for key, value in params.items() if key in known})
    large = rng.random() if "kernel" not in known and width > 1 else 1.0
    copies, padding = (2000 if large < 0.04 else 1), (4100 if 0.04 <= large < 0.08 else 0)
    if (factors := getattr(model, "penalty_factor", None)) is not None:
        model.penalty_factor = np.pad(factors, (0, padding), constant_values=1)
    if (labels := getattr(model, "feature_groups", None)) is not None:
        model.feature_groups = np.append(labels, width + np.arange(padding) // 3)
    storage = sparse.csr_array if padding else pick(rng, _STORAGES)
    return Problem(model, X, y, weights, storage, dtype, copies, padding, offset=offset)


def _additive(rng, model):
    """With few knots, because the judge's work grows with the cube of their number."""
    rows, width = int(rng.integers(3, 30)), pick(rng, [1, 2, 2, 3])
    plain, weights = _plain_rows(rng, rows, width), _weights(rng, rows, False)
    X, params = _in_units(rng, plain), {"basis_size": pick(rng, [3, 4, 6])}
    family = pick(rng, ["gaussian", "gaussian", "poisson", "gamma"])
    twin = "LogisticRegression" if is_classifier(model) else f"{family.title()}Regressor"
    if twin in GLMS:
        y, offset, _ = _glm(rng, twin, plain, X, weights)
    else:
        y, offset = _targets(rng, plain + np.sin(3 * plain)), None
    params |= _class_weights(rng, model, y) if is_classifier(model) else {"family": family}
    if rng.random() < 0.3 and len(np.unique(X[:, 0])) < 6:
        params["factors"] = [0]
    params["smooth"] = pick(rng, [None, list(range(len(params.get("factors", ())), width))])
    alphas = weights.mean() * np.ptp(X, axis=0) ** 3 * _power(rng, -9, 3, width)
    params["alpha"] = pick(rng, [None] * 5 + [alphas, alphas, 0.0, {0: math.inf}])
    storage, copies = pick(rng, _STORAGES), pick(rng, [1] * 9 + [2000])
    return Problem(
        model.set_params(**params), X, y, weights, storage, float, copies, 0, False, offset
    )


def in_shards(case, seed):
    """The same problem with `X` as a Dask array of four random chunks, if it can be one."""
    import dask.array as da

    if type(case.model).__name__ not in _SHARDED or case.padding:
        return None
    rng, storage = np.random.default_rng(seed), case.storage
    cuts = np.sort(rng.integers(0, len(case.X) * case.copies + 1, 3))
    chunks = tuple(np.diff([0, *cuts, len(case.X) * case.copies]).tolist())

    def split(X):
        return da.from_array(X, (chunks, -1)).map_blocks(storage, meta=storage(X[:0]))

    return replace(case, storage=split)


def enlarged(case, seed):
    """The same problem on thousands of rows. A kernel's may have hundreds of columns too."""
    rng = np.random.default_rng(seed)
    copies = pick(rng, [1500, 3500, 7000]) // len(case.X)
    if "kernel" not in case.model.get_params():
        return case if case.padding else replace(case, copies=copies)
    case.model.set_params(cache_size=pick(rng, [None, None, 40]))
    # Where the kernel is 0 without them, no tag is too small to notice.
    by_minimum = isinstance(case.model.kernel, kernels.Min)
    tagged = bool(case.X.any(axis=1).all() if by_minimum else case.X.any())
    return replace(case, copies=copies, padding=pick(rng, [0, 0, 160]), tagged=tagged, dtype=float)


def _power(rng, low, high, size=None):
    return 10.0 ** rng.uniform(low, high, size)


def _plain_rows(rng, rows, width):
    shape = (rows, width)
    normal = rng.normal(size=shape)
    kinds = [normal, normal, normal.round(), normal * (rng.random(shape) < 0.4), 1.0 * (normal > 0)]
    X = pick(rng, [*kinds, rng.standard_cauchy(shape)])
    if width > 1 and rng.random() < 0.4:
        close = X[:, 0] + _power(rng, -9, -2) * rng.normal(size=rows)
        X[:, -1] = pick(rng, [X[:, 0], X[:, :-1].sum(axis=1), close, close, 0.0, 1.0])
    if rng.random() < 0.3:
        blur = pick(rng, [0, 0, _power(rng, -12, -3)]) * rng.normal(size=(rows // 3, width))
        X[-(rows // 3) :] = X[: rows // 3] + blur
    return X


def _in_units(rng, X):
    width = X.shape[1]
    if rng.random() < 0.25:
        X = X + _power(rng, 0, 9, width) * (rng.random(width) < 0.6)
    if rng.random() < 0.03:
        return X * _power(rng, -60, 60)
    units = [_power(rng, -8, 8, width), _power(rng, -3, 3, width), _power(rng, -8, 8)]
    return X * pick(rng, [1.0, 1.0, *units])


def _weights(rng, rows, positive):
    counts = rng.integers(int(positive), 4, rows) * 1.0
    counts[:3] += 1
    uneven = [counts, _power(rng, -3, 3, rows), _power(rng, -6, 6, rows)]
    return pick(rng, [np.ones(rows)] * 3 + uneven)


def _targets(rng, X):
    noise = pick(rng, [1, 1, 1, 0.1, 1e-3, 1e-8, 0]) * rng.normal(size=len(X))
    y = X @ rng.normal(size=X.shape[1]) + noise
    if rng.random() < 0.3:
        outlier = y + _power(rng, 1, 6) * (np.arange(len(y)) == 2)
        y = pick(rng, [y.round(), y.round(), outlier, outlier, np.ones(len(y))])
    if rng.random() < 0.2:
        y = y + _power(rng, 0, 9)
    return y * pick(rng, [1.0, _power(rng, -6, 6)])


def _labels(rng, X):
    """Every class has a row among the first three, which have weight, and enough for folds."""
    count = pick(rng, [2, 2, 2, 2, 3])
    scores = X @ rng.normal(size=X.shape[1]) + pick(rng, [0, 0.3, 3]) * rng.normal(size=len(X))
    labels = scores.argsort().argsort() * count // len(X)
    for row in set(range(count)) - set(labels[:3].tolist()):
        labels[:count] = np.roll(np.arange(count), row)
    return labels


def _kernel(rng, X):
    gamma = _power(rng, -3, 2) / (X.var(axis=0).sum() or 1.0)
    polynomial = kernels.Polynomial(
        pick(rng, [2, 3]), 1 / (np.mean(X**2) or 1.0), pick(rng, [0, 1])
    )
    rough = [kernels.Laplacian(gamma**0.5), kernels.Matern(gamma**-0.5, 1.5), kernels.Min()]
    return pick(rng, [*[kernels.RBF(gamma)] * 3, *[kernels.Linear()] * 2, polynomial, *rough])


def _options(rng, name, X):
    options = {"fit_intercept": rng.random() < 0.75, "positive": rng.random() < 0.15, "cv": 2}
    options |= {"l1_ratio": pick(rng, [0.5, 0.01, 0.999]), "dual": pick(rng, ["auto", True, False])}
    options["quantile"] = pick(rng, [0.5, 0.5, 0.1, 0.99])
    if rng.random() < 0.2:
        options["penalty_factor"] = rng.choice([0, 0.01, 1, 1, 100, math.inf], X.shape[1])
    match name:
        case "LinearRegression" | "Ridge":
            options["solver"] = pick(rng, ["auto"] * 4 + ["qr", "lsmr"])
        case "HuberRegressor":
            options["epsilon"] = pick(rng, [1.35, 1.35, 1.0, 1.01, 3.0, 100.0])
        case "RidgeCV" | "RidgeClassifierCV":
            options["cv"] = pick(rng, [None, 2])
        case "LinearSVC":
            options["loss"] = pick(rng, ["hinge", "squared_hinge"])
            if options["loss"] != "hinge" and rng.random() < 0.4:
                options |= {"penalty": "l1", "dual": False}
        case "LinearSVR":
            options["loss"] = pick(rng, ["epsilon_insensitive", "squared_epsilon_insensitive"])
        case "SmoothingSpline":
            origin = X.min() - pick(rng, [0, 0.1, 100]) * np.ptp(X)
            options |= {"order": pick(rng, [1, 2, 2]), "origin": pick(rng, [None, None, origin])}
    return options


def _penalty(rng, name, params, X, y, weights):
    """Within five powers of ten of the data's own scale; or, one time in eight, the default."""
    spread, size = float(y.std() or 1.0), float(np.sqrt(X.var(axis=0).mean()) or 1.0)
    K = params.get("kernel", kernels.Linear()).diagonal(X).mean() or 1.0
    K = size**2 if "kernel" not in params else K
    factor, share = _power(rng, -5, 5), pick(rng, [0.01, 0.3, 0.6, 1.0])
    C = factor / K / weights.mean() * (spread if "SVR" in name else 1.0)
    found = {"C": C, "alpha": K * weights.mean() / factor, "nu": share}
    found["epsilon"] = pick(rng, [0, 1e-3, 0.1, 1]) * spread
    match name.removeprefix("MultiTask"):
        case "HuberRegressor":
            return pick(rng, [{}, {"alpha": 0.0}, *[{"alpha": found["alpha"] / spread}] * 4])
        case "Lasso" | "ElasticNet" | "QuantileRegressor":
            unit = size * (1.0 if name == "QuantileRegressor" else spread)
            found["alpha"] = unit * pick(rng, [0.0, *_power(rng, -10, 0, 6)])
        case "LassoCV" | "ElasticNetCV":
            return {"alphas": 5, "eps": _power(rng, -8, -1)}
        case "SVC" | "LinearSVC" if rng.random() < 0.15:
            found["C"] = math.inf
        case "NuSVC":
            totals = np.sort(np.bincount(y, weights))
            return {"nu": 0.999 * share * 2 * totals[0] / (totals[0] + totals[-1])}
        case "SmoothingSpline":
            found["alpha"] = weights.mean() * size ** (2 * params["order"] - 1) / factor
    found |= {"Cs": [C, C / 10], "alphas": [found["alpha"], 10 * found["alpha"]]}
    return found if rng.random() < 7 / 8 else {}


def _glm(rng, name, plain, X, weights):
    """The targets, offset and parameters. Many lie near the edge between a fit and none."""
    rows, searches, classifies = len(X), name.endswith("CV"), name.startswith("Logistic")
    scores = plain @ rng.normal(size=plain.shape[1])
    power = {"PoissonRegressor": 1, "GammaRegressor": 2}.get(name)
    power = power or pick(rng, [0, 1, 1.001, 1.5, 1.5, 1.9, 2])
    if classifies:
        y = _hard_labels(rng, plain, scores, weights, 2 if searches else 1)
    else:
        y = _amounts(rng, plain, scores, power) if power else _targets(rng, plain)
        if searches and power:  # No fold is all 0.
            y[-1] = y[0]
    shape = (rows, 3) if classifies and y.max() > 1 else rows
    offset = pick(rng, [0.3, 1, 10]) * rng.normal(size=shape) + pick(rng, [0, 0, 0, 30, -30])
    offset = offset if rng.random() < 0.4 else None
    rho, size = pick(rng, [0.0, 0.0, 0.0, 1.0, 1.0, 0.5, 0.01]), np.sqrt(X.var(axis=0).mean()) or 1
    slope = 1.0 if classifies else np.abs(y).mean() ** (2 - power) or 1.0
    alpha = float(slope * size ** (1 if rho else 2) * _power(rng, -9, 1))
    alpha = pick(rng, [1.0, *[alpha] * 5, *[0.0] * (0 if searches else 3)])
    C = 1 / (alpha * weights.sum()) if alpha else math.inf
    params = {"power": power, "l1_ratio": rho, "l1_ratios": (rho,), "alpha": alpha, "C": C}
    return y, offset, params | {"dual": False, "alphas": [alpha, 10 * alpha], "Cs": [C, C / 10]}


def _hard_labels(rng, X, scores, weights, fewest):
    """Each class has `fewest` rows with weight."""
    by_sign = 1 * (scores > np.median(scores))
    near_miss = by_sign.copy()
    near_miss[np.argsort(scores)[len(X) // 2 - 2]] = 1
    tied = np.where(X[:, 0] > 0, 1, rng.integers(2, size=len(X)))
    y = pick(rng, [*(_labels(rng, X) for _ in range(4)), by_sign, near_miss, tied, 0 * tied])
    for label in range(max(y.max(), 1) + 1):
        while np.sum((y == label) & (weights > 0)) < fewest:
            commonest = np.bincount(y[weights > 0]).argmax()
            y[rng.choice(np.flatnonzero((y == commonest) & (weights > 0)))] = label
    return y


def _amounts(rng, X, scores, power):
    """Counts or amounts. Where 0 is allowed it can fill a category, or all rows but the first."""
    means = np.exp(pick(rng, [0.3, 1, 4]) * (scores - scores.mean()) / (scores.std() or 1.0))
    noisy = means * np.exp(pick(rng, [3, 1, 1, 1e-3, 0]) * rng.normal(size=len(X)))
    y = pick(rng, [noisy, noisy, rng.poisson(means) + 1.0 * (power == 2), noisy.round() + 1])
    if power < 2:
        y = y * pick(rng, [1, 1, X[:, 0] <= 0, rng.random(len(X)) < 0.4, scores > 0, 0])
    y[0] = y[0] or 1.0
    return y * pick(rng, [1.0, 1.0, _power(rng, -9, 9)])


def _groups(rng, params, width, always):
    """A group's columns need not be neighbours, and they share their `penalty_factor`."""
    if not (always or rng.random() < 0.3):
        return {"positive": False}
    labels = rng.integers((width + 1) // 2, size=width)
    found = {"feature_groups": labels, "positive": False}
    if "penalty_factor" in params:
        found["penalty_factor"] = params["penalty_factor"][labels]
    return found


def _class_weights(rng, model, y):
    if not is_classifier(model) or rng.random() < 0.75:
        return {}
    return {"class_weight": dict(enumerate(_power(rng, -3, 3, y.max() + 1).tolist()))}
