import numpy as np
import pytest

from benchmarks.datasets import MissingError, SVCSet
from benchmarks.suites import svc_commits


def test_the_ratios_are_between_commits_and_between_cores():
    table = svc_commits.table("", {"set": np.array([[2.0, 1.0], [3.0, 2.5]])})
    assert table.rows[0][5:] == table.rows[1][5:] == ["1.50×", "2.50×", "2.00×", "1.20×"]


def test_an_unknown_commit_is_named_with_the_cure(tmp_path):
    with pytest.raises(MissingError, match="no-such-commit; set DUALFIT_COMMIT"):
        svc_commits.sources_of("no-such-commit", tmp_path)


def test_the_installed_code_is_not_timed_in_place_of_the_commits(tmp_path):
    with pytest.raises(RuntimeError, match="which is not in"):
        svc_commits.measure(SVCSet(np.eye(2), np.array([1, -1]), 1, 1), tmp_path)
