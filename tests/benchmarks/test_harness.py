"""The benchmark's own machinery: a wrong harness would misreport every figure."""

import os

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import contestants, sweep
from benchmarks.__main__ import main
from benchmarks.assembly import inner_loops
from benchmarks.contestants import Library, Settings, own_code_only
from benchmarks.datasets import SVCSet, svc_set
from benchmarks.fresh_fit import peak_memory
from benchmarks.isolation import TooSlowError, isolated
from benchmarks.objectives import SVCAnswer, rbf_product, score_svc
from benchmarks.options import Options
from benchmarks.report import speed_table
from benchmarks.suites import svc

pytestmark = pytest.mark.slow


def noisy_problem(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    return SVCSet(X, np.sign(X[:, 0] + rng.normal(size=n_rows)), C=2.0, gamma=0.3)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_blocked_product_equals_the_whole_kernel_matrix(storage):
    X, y, _, gamma = noisy_problem(600)
    product = rbf_product(storage(X), storage(X[:50]), y[:50], gamma)
    np.testing.assert_allclose(product, rbf_kernel(X, X[:50], gamma=gamma) @ y[:50], atol=1e-12)


def test_score_of_a_problem_solved_in_closed_form():
    problem = SVCSet(np.array([[0.0], [1.0]]), np.array([1.0, -1.0]), C=10.0, gamma=np.log(2))
    support = np.arange(2)
    assert score_svc(problem, SVCAnswer(support, 2 * problem.y, 0.0)) == pytest.approx((2, 2, 0))
    assert score_svc(problem, SVCAnswer(support, problem.y, 0.0)) == pytest.approx((10.5, 1.5, 0))
    assert score_svc(problem, SVCAnswer(support, 20 * problem.y, 0.0)).infeasibility == 1
    assert score_svc(problem, SVCAnswer(support, np.array([3.0, -1.0]), 0.0)).infeasibility == 0.5


@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_a_peers_answer_scores_as_nearly_optimal(storage):
    problem = noisy_problem(300)
    result = svc.measure("sklearn", problem, Settings(storage, "float64", 200))
    assert 0 <= score_svc(problem, result.answer).relative_gap < 1e-3


def test_speed_table_gives_the_peers_time_over_ours():
    seconds = {"a": {"dualfit": 1, "sklearn": 8}, "b": {"dualfit": 2, "sklearn": 1}}
    assert [row[-1] for row in speed_table("", seconds).rows] == ["8.00×", "0.50×", "2.00×"]
    assert speed_table("", {"a": {"sklearn": 1}}).rows == [["a", "1.000"]]


def test_isolated_call_has_its_own_environment_and_peak_memory():
    assert isolated(os.getenv, "NUMBA_CACHE_DIR", env={"NUMBA_CACHE_DIR": "here"}) == "here"
    assert 1e6 < isolated(peak_memory) < peak_memory() / 2


def test_a_trial_is_stopped_at_its_limit():
    with pytest.raises(TooSlowError):
        isolated(svc.trial, "sklearn", noisy_problem(2000), Settings("dense", "float64", 1), 1e-3)


def test_sweep_carries_the_best_value_into_the_next_field():
    def seconds_for(settings, limit):
        seconds = {"dense": 2, "sparse": 1}[settings.storage] * settings.cache_size
        if limit and seconds > limit:
            raise TooSlowError
        return seconds

    choices = {"storage": ("dense", "sparse"), "cache_size": (1, 2, 3)}
    trials = dict(sweep.search(seconds_for, Settings("dense", "float64", 2), choices))
    assert list(trials.values()) == [4, 2, 1, None]


def test_intelex_is_caught_handing_a_fit_to_scikit_learn():
    SVC = pytest.importorskip("sklearnex.svm").SVC
    X, y, _, _ = noisy_problem(50)
    with own_code_only("intelex"):
        SVC().fit(X, y)
    with pytest.raises(RuntimeError, match="own code"), own_code_only("intelex"):
        SVC(kernel="precomputed").fit(X @ X.T, y)


def test_missing_data_is_skipped_with_the_cure(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("DUALFIT_DATA", str(tmp_path))
    monkeypatch.setenv("DUALFIT_FASHION_MNIST", str(tmp_path))
    main(["svc"])
    output = capsys.readouterr().out
    assert "Skipped a9a" in output
    assert "set DUALFIT_DATA" in output
    assert "install Debian's dataset-fashion-mnist" in output


def test_a_missing_peer_is_skipped_with_the_cure(monkeypatch, capsys):
    monkeypatch.setitem(contestants.LIBRARIES, "intelex", Library("no_such_module", "its-package"))
    assert Options().contestants(["sklearn", "intelex"]) == ["sklearn"]
    assert "pip install its-package" in capsys.readouterr().out


@pytest.mark.parametrize("argv", [["typo"], ["--sets", "typo"], ["--only", "typo"]])
def test_unknown_names_are_refused(argv, capsys):
    with pytest.raises(SystemExit):
        main(argv)
    assert "'typo'; choose from" in capsys.readouterr().err


@pytest.mark.usefixtures("data_dir")
def test_letters_are_standardised_and_split_in_the_middle():
    X, y, _, _ = svc_set("letter")
    assert X.shape == (20000, 16)
    assert (y == 1).sum() == 9940
    np.testing.assert_allclose(X.std(axis=0), 1)


def test_only_the_stack_traffic_of_vectors_inside_a_loop_counts():
    assembly = """
.LBB0_1:
\tvmovaps\t%ymm1, 64(%rsp)
\tvfmadd231ps\t%ymm1, %ymm2, %ymm3
.LBB0_2:
\tvfmadd231ps\t32(%rsp), %ymm2, %ymm3
\tvfnmadd213ps\t(%rax), %ymm2, %ymm4
\tvmovaps\t%ymm3, (%rsp)
\tmovq\t%rax, 8(%rsp)
\tjne\t.LBB0_2
\tvmovaps\t%ymm4, (%rsp)
"""
    assert inner_loops(assembly) == [(2, 1, 1)]
    branched = assembly.replace("\tmovq", "\tjl\t.LBB0_3\n.LBB0_3:\n\tmovq")
    assert inner_loops(branched + "\tjmp\t.LBB0_1\n") == [(2, 1, 1)]
