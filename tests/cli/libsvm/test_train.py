import lzma
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualfit
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.kernels import RBF
from dualfit.models.kernel_svm.programs import Settings
from dualfit.models.kernel_svm.tasks import SVMTask, SVMTasks
from dualfit.models.kernel_svm.trainer import Trainer

pytestmark = pytest.mark.slow


def figure(name, text):
    return float(re.search(rf"\b{name} = ([-+.e\d]+)", text)[1])


def violation(model, X, y, C):
    """LIBSVM's stopping quantity, from the model file alone. The rows must be distinct."""
    vectors = map(tuple, model.support_vectors_.toarray())
    stored = dict(zip(vectors, model.dual_coef_[0], strict=True))
    a = np.array([stored.get(tuple(row), 0.0) for row in X])
    gradient = y - model.kernel_(X, model.support_vectors_) @ model.dual_coef_[0]
    return gradient[a < np.maximum(y * C, 0)].max() - gradient[a > np.minimum(y * C, 0)].min()


@pytest.mark.parametrize("kernel", [0, 2])
@pytest.mark.parametrize("limit", [0.5, 1e-3, 1e-8])
def test_e_bounds_the_violation(ours, problem, kernel, limit):
    X, y, _ = problem([-1, 1], rows=3500)
    first = np.sort(np.unique(X, axis=0, return_index=True)[1])
    lines = Path("train").read_text().splitlines(keepends=True)
    Path("train").write_text("".join(lines[row] for row in first))
    log = ours(f"train -t {kernel} -c 4 -e {limit} train model").out
    assert violation(dualfit.load("model"), X[first], y[first], 4) <= limit
    assert "optimal" not in log
    if (kernel, limit) == (2, 0.5):  # It stopped by -e, long before the gap would have let it.
        assert figure("relative gap", log) > 1e-4


def test_meeting_e_is_not_called_optimal(problem):
    X, y, _ = problem([-1, 1], rows=3500)
    with Workers() as workers:
        trainer = Trainer(RBF(0.2), X, Settings("SVC", 4.0), workers, None)
        merged = trainer.merged(y, np.ones(len(y)))
        task = SVMTask(merged, y[merged.leaders] * 1.0, np.ones(len(y)), np.zeros(len(y)))
        (result,) = trainer.train(SVMTasks(task), StoppingRule(1e-4, violation=0.5))
    assert result.violation <= 0.5
    assert result.certificate.relative_gap > 1e-4
    assert result.certificate.status != "optimal"


def test_an_e_below_rounding_exits_1_and_keeps_the_model(ours, problem):
    problem([-1, 1])
    assert "above -e 1e-30" in ours("train -e 1e-30 train", code=1).err
    assert dualfit.load("train.model").classes_.tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        ([-1, 1], "-v 5"),
        ([-1, 1], "-v 4 -w-1 3 -w1 0.5 -w1 0.5"),
        ([7, -2, 30, 4], "-v 3 -c 8"),
        ([7, -2, 30, 4], "-v 5 -t 4"),
        ([2, 1], "-v 7 -s 1"),
        ([2, 1], "-v 500"),
        ([-1, 1], "-v 5 -s 2"),
        (None, "-v 5 -s 3"),
        (None, "-v 5 -s 4 -t 1"),
    ],
)
def test_cross_validation_gives_libsvms_figures(ours, real, problem, labels, flags):
    if sys.platform != "linux":
        pytest.skip("LIBSVM's folds come from the C library's rand(), and ours from glibc's")
    problem(labels, precomputed="-t 4" in flags)
    mine, theirs = (tool(f"train -q -e 1e-9 {flags} train").out for tool in (ours, real))
    assert mine == theirs
    assert not Path("train.model").exists()


def test_one_class_in_the_data_is_always_predicted(ours, real):
    Path("data").write_text("3 1:1\n3 1:2\n")
    assert "only one class" in ours("train data mine").err
    real("train data theirs")
    assert Path("mine").read_text() == Path("theirs").read_text()
    assert ours("predict data theirs out").out == real("predict data mine out").out
    Path("data").write_text("3 1:1\n3 1:2\n3 1:1.5\n5 1:9\n")
    assert ours("train -v 2 data").out == real("train -q -v 2 data").out


def test_the_default_model_name_and_quiet(ours, problem):
    problem([-1, 1])
    Path("folder").mkdir()
    Path("train").rename("folder/rows.txt")
    assert ours("train -q -h 0 -m 1 folder/rows.txt")[1:] == ("", "")
    assert ours("predict -q test rows.txt.model out")[1:] == ("", "")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train -x 1 train", "unknown option -x"),
        ("train -c", "-c needs 1 value"),
        ("train train -c 2", "after the options comes 'train', '-c', '2'"),
        ("train -c two train", "-c must be a finite number above 0; got 'two'"),
        ("train -s 5 train", "-s must be from 0 to 4"),
        ("train -d 1.5 train", "-d must be an integer"),
        ("train -e 0 train", "-e must be a finite number above 0"),
        ("train -v 1 train", "-v must be an integer of at least 2"),
        ("train -w 2 train", "the label in -w must be an integer"),
        ("train -s 1 -n 1 train", "nu is infeasible"),
        ("train -s 2 -b 1 train", "no probabilities"),
        ("train -t 4 train", "row 1: with -t 4 each row must start with 0:N"),
        ("train train train", "it is also an input"),
        ("train train missing/model", "there is no folder"),
        ("train absent", "absent: No such file"),
        ("train fractions", "row 2: a class must be a whole number"),
        ("predict -b 1 test model out", "model has no probabilities"),
        ("predict model test out", "test is damaged or is not a LIBSVM model"),
        ("predict test model model", "it is also an input"),
        ("scale -l 1 train", "lower limit below the upper"),
        ("scale -s a -r b train", "do not go together"),
        ("scale -r model train", "model is not a range file"),
        ("scale -s train train", "it is also an input"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(ours, problem, line, cause):
    problem([-1, 1])
    Path("fractions").write_text("1 1:1\n1.5 1:2\n")
    ours("train train model")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = ours(line, code=2)
    assert cause in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_heart_scale_recipe(ours, data_dir):
    log = ours(f"train '{data_dir}/libsvm/heart_scale' model").out
    assert figure("obj", log) == pytest.approx(-100.877286, abs=1e-5)
    assert figure("rho", log) == pytest.approx(0.424632, abs=5e-4)
    assert "nSV = 132, nBSV = 107\n" in log


def test_the_svmguide1_recipe(ours, data_dir):
    shutil.copy(data_dir / "libsvm/svmguide1", "train")
    Path("test").write_bytes(lzma.decompress((data_dir / "libsvm/svmguide1.t.xz").read_bytes()))
    Path("train.scale").write_text(ours("scale -l -1 -u 1 -s range train").out)
    Path("test.scale").write_text(ours("scale -r range test").out)
    for flags, suffix, accuracy, objective, counts in [
        ("", "", "66.925% (2677/4000)", -1061.529, None),
        # The guide has 3846. At the optimum one more row is wrong, by 0.00023, and svm-train
        # gives 3845 too with -e 1e-4 or less.
        ("", ".scale", "96.125% (3845/4000)", -507.307, [630, 621]),
        ("-c 2 -g 2", ".scale", "96.875% (3875/4000)", -595.596, [368, 331]),
    ]:
        log = ours(f"train {flags} train{suffix} model").out
        scored = ours(f"predict test{suffix} model out").out
        assert scored == f"Accuracy = {accuracy} (classification)\n"
        assert figure("obj", log) == pytest.approx(objective, abs=1e-3)
        # -e leaves open which side of a bound a few multipliers are on.
        if counts:
            assert_allclose([figure("nSV", log), figure("nBSV", log)], counts, rtol=0, atol=1)
        else:  # Equal rows can share a free multiplier in many ways, and ours takes the fewest.
            assert figure("nSV", log) <= 3053


def test_svm_grid_runs_on_our_trainer(real, problem):
    problem([-1, 1])
    installed = Path(sysconfig.get_path("scripts")) / "dualfit-svm-train"
    grid = "grid -log2c 0,2,2 -log2g -3,-3,1 -gnuplot null -out null -e 1e-9 -svmtrain '{}' train"
    assert installed.exists()  # svm-grid waits for ever for a trainer that fails.
    mine, theirs = (real(grid.format(path)).out for path in (installed, shutil.which("svm-train")))
    assert mine == theirs


def imported_by(code, *words):
    command = [sys.executable, "-X", "importtime", "-c", code, *words]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return set(re.findall(r"\| +([\w.]+)$", log, re.MULTILINE))


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [("train train model", ""), ("predict test model out", ""), ("scale train", "llvmlite")],
)
def test_the_tools_leave_slow_imports_alone(ours, problem, line, unwanted):
    problem([-1, 1])
    ours("train train model")
    ours(line)  # A checkout compiles the first time.
    tool, *words = line.split()
    code = f"from dualfit.cli import libsvm; libsvm.{tool}()"
    imported = imported_by(code, *words)
    assert "numpy" in imported
    assert not imported & {"sklearn", "pandas", "typer", "rich", "numba", unwanted}
    assert not imported & {"scipy.special", "scipy.stats"}
    # SciPy 1.15's scipy.sparse imports scipy.linalg itself.
    assert "scipy.linalg" not in imported or "scipy.linalg" in imported_by("import scipy.sparse")
