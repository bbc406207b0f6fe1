"""`glm_path` beside glmnet and single fits, and the gaps that it reports."""

import shutil
import subprocess

import dask.array as da
import numpy as np
import pytest
from glm_oracle import estimator, optimum, sample
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning

from dualfit import glm_path
from dualfit.models.elastic_net.penalty import Models, Penalty
from dualfit.models.glm.losses import Binomial, LogLink
from dualfit.models.glm.path_gap import joint_bounds
from dualfit.models.glm.problem import GLMProblem
from dualfit.operators.design.plain import PlainDesign

FAMILIES = ["binomial", "multinomial", "poisson", "gamma"]

GLMNET = """
if (!suppressMessages(require(glmnet))) quit(status = 3)
glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-12, mxitnr = 100)
for (name in commandArgs(TRUE)) {
  table <- as.matrix(read.table(name))
  family <- if (name == "gamma") Gamma(link = "log") else name
  offset <- if (name != "multinomial") table[, 3]
  fit <- glmnet(table[, -(1:3)], table[, 1], family, table[, 2], offset, alpha = 0.8, nlambda = 12,
                standardize = FALSE, thresh = 1e-14, maxit = 1e7)
  coefs <- if (name == "multinomial") do.call(rbind, coef(fit)) else coef(fit)
  write.table(rbind(fit$lambda, as.matrix(coefs)), name, row.names = FALSE, col.names = FALSE)
}
"""


def objectives(family, X, y, weights, offset, l1_ratio, path):
    alphas, coefs, intercepts, _ = path
    eta = np.einsum("ij,...ja->ai...", X, coefs) + intercepts.T[:, None] + offset
    if family == "multinomial":
        losses = special.logsumexp(eta, axis=2) - eta[:, np.arange(len(y)), y]
    elif family == "binomial":
        losses = np.logaddexp(0, eta) - y * eta
    elif family == "poisson":
        losses = special.kl_div(y, np.exp(eta))
    else:
        losses = y * np.exp(-eta) + eta - np.log(y) - 1
    terms = l1_ratio * np.abs(coefs) + (1 - l1_ratio) * coefs**2 / 2
    return losses @ weights / weights.sum() + alphas * terms.reshape(-1, len(alphas)).sum(axis=0)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R and glmnet")
def test_the_alphas_and_coefficients_are_glmnets(tmp_path):
    ours = {}
    for family in FAMILIES:
        X, y, weights, offset = sample(family, *((1, 40, 60) if family == "binomial" else (1, 80)))
        offset = 0 * y if family == "multinomial" else offset
        np.savetxt(tmp_path / family, np.column_stack([y, weights, offset, X]))
        options = {"l1_ratio": 0.8, "alphas": 12, "sample_weight": weights, "tol": 1e-12}
        options |= {} if family == "multinomial" else {"offset": offset}
        alphas, coefs, intercepts, _ = glm_path(X, y, family=family, **options)
        models = np.concatenate([intercepts[..., None, :], coefs], axis=-2)
        ours[family] = np.vstack([alphas, models.reshape(-1, 12)])
    (tmp_path / "fit.R").write_text(GLMNET)
    done = subprocess.run(["Rscript", "fit.R", *FAMILIES], cwd=tmp_path, check=False)
    if done.returncode == 3:
        pytest.skip("needs glmnet")
    done.check_returncode()
    for family, found in ours.items():
        theirs = np.loadtxt(tmp_path / family)
        assert_allclose(found[0], theirs[0], rtol=1e-6, err_msg=family)
        assert_allclose(found[1:], theirs[1:], atol=2e-5, err_msg=family)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("l1_ratio", "columns"), [(1.0, 150), (0.4, 6), (0.0, 6)])
def test_each_gap_bounds_the_excess_over_a_single_fit(family, l1_ratio, columns):
    X, y, weights, offset = data = sample(family, rows=50, columns=columns)
    given = {"sample_weight": weights, "offset": offset}
    path = glm_path(X, y, family=family, l1_ratio=l1_ratio, alphas=40, tol=1e-4, **given)
    values, (alphas, coefs, _, gaps) = objectives(family, *data, l1_ratio, path), path
    assert (gaps <= 1e-4 * values).all()
    assert not l1_ratio or np.abs(coefs[..., 0]).max() < 1e-9 < np.abs(coefs[..., 1]).max()
    for k in (1, 17, 39):
        model = estimator(family, alphas[k], weights.sum(), l1_ratio=l1_ratio).fit(X, y, **given)
        assert -1e-13 <= values[k] - model.certificate_.primal <= gaps[k] + 1e-13


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_joint_bounds_hold_for_any_models_and_dual_points(family, l1_ratio):
    X, y, weights, offset = data = sample(family, rows=40)
    rng, best = np.random.default_rng(0), optimum(family, *data, 0.05, l1_ratio=l1_ratio)
    loss = Binomial(2.0 * y - 1) if family == "binomial" else LogLink(y, 1.0)
    problem = GLMProblem(PlainDesign(X, weights), loss, 0.05, Penalty(l1_ratio, np.ones(5)), offset)
    model = estimator(family, 0.05, weights.sum(), l1_ratio=l1_ratio).fit(X, y, weights, offset)
    theta = problem.theta(model.coef_.ravel(), np.ravel(model.intercept_)[0])
    errors = 10 ** rng.uniform(-7, 1, (2, 300, 1))
    thetas = theta + errors[0] * rng.normal(size=(300, 6))
    duals = problem.at(theta).u + errors[1] * rng.normal(size=(300, 40)) / 40
    models = Models(np.full(300, 0.05), np.arange(5), thetas[:, :-1])
    with np.errstate(all="ignore"):
        found, _ = joint_bounds(problem, models, thetas[:, -1], duals)
    assert_allclose([b.primal for b in found], [problem.at(each).primal for each in thetas])
    assert best * (1 - 1e-6) < max(b.dual for b in found) <= best * (1 + 1e-8)


@pytest.mark.parametrize("store", [sparse.csr_array, lambda X: da.from_array(X, (75, 8))])
def test_storage_free_columns_groups_and_a_last_alpha_of_zero(store):
    X, y, *_ = sample("poisson", columns=8)
    X[np.abs(X) < 0.5] = X[:, 5:] = 0
    params = {"penalty_factor": [0, 1, 1, np.inf, 1, 1, 1, 1], "feature_groups": list("abbcdefg")}
    alphas, coefs, intercepts, _ = glm_path(
        store(X), y, family="poisson", alphas=[0, 5, 0.1], tol=1e-12, **params
    )
    assert alphas.tolist() == [5, 0.1, 0]
    for alpha, coef, intercept in zip(alphas, coefs.T, intercepts, strict=True):
        model = estimator("poisson", alpha, 0, l1_ratio=1, **params).fit(X, y)
        assert_allclose([*coef, intercept], [*model.coef_, model.intercept_], atol=1e-5)


def test_two_classes_of_a_multinomial_share_the_log_odds():
    X, y, *_ = sample("binomial")
    one, two = (glm_path(X, y, family=f, alphas=9, tol=1e-12) for f in ("binomial", "multinomial"))
    assert_allclose(two[0], one[0])
    assert_allclose(two[1][1] - two[1][0], one[1], atol=1e-5)


def test_a_path_that_stops_early_or_separates_says_so():
    X, y, weights, offset = data = sample("binomial")
    options = {"family": "binomial", "alphas": 20, "sample_weight": weights, "offset": offset}
    best = objectives("binomial", *data, 1, glm_path(X, y, **options))
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        stopped = glm_path(X, y, time_limit=0, **options)
    assert (objectives("binomial", *data, 1, stopped) - stopped[3] <= best + 1e-14).all()
    X[:, 0] = y * (X[:, 1] > 0)
    with pytest.warns(ConvergenceWarning, match="separated"):
        glm_path(X, y, family="binomial", alphas=3, penalty_factor=[0, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "normal"}, "family must be"),
        ({"family": "binomial"}, "3 classes, so it needs family='multinomial'"),
        ({"family": "gamma"}, "needs targets that are positive"),
        ({"family": "poisson", "alphas": [1, -1]}, r"alphas\[1\]"),
        ({"family": "poisson", "eps": 0}, "eps must be"),
        ({"family": "poisson", "l1_ratio": 2}, "l1_ratio must be"),
        ({"family": "multinomial", "offset": np.zeros(150)}, "each of 3 classes"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        glm_path(*sample("multinomial")[:2], **options)
