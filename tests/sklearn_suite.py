"""Runs scikit-learn's installed tests with our classes in the place of its own.

`make test-sklearn` runs this, and hands ARGS to pytest. Only tests that fit one of our models are
counted, and the exit status is 1 if one of them fails for a reason that is not listed.
"""

import sys
from collections import Counter
from functools import wraps
from importlib import import_module

import pytest
from shared_names import MODULES, THEIRS
from sklearn_differences import DIFFERENCES

import dualfit

SUITES = [
    "gaussian_process.tests.test_gpr",
    "svm.tests.test_bounds",
    "svm.tests.test_sparse",
    "svm.tests.test_svm",
    "tests.test_kernel_ridge",
    "linear_model._glm.tests.test_glm",
    "linear_model.tests.test_base",
    "linear_model.tests.test_common",
    "linear_model.tests.test_coordinate_descent",
    "linear_model.tests.test_huber",
    "linear_model.tests.test_logistic",
    "linear_model.tests.test_quantile",
    "linear_model.tests.test_ridge",
    "linear_model.tests.test_sparse_coordinate_descent",
]


class Substitution:
    """A pytest plugin. It must exist before a test module imports the names that it replaces."""

    def __init__(self):
        self.fitted, self.passed, self.listed, self.unlisted = False, 0, Counter(), []
        for module, names in MODULES.items():
            for name in names:
                ours = getattr(dualfit, name)
                if isinstance(ours, type):
                    ours.fit = self._watched(ours.fit)
                    if hasattr(THEIRS[name], "_get_loss"):  # The GLM tests draw their data by it.
                        ours._get_loss = THEIRS[name]._get_loss
                else:
                    ours = self._watched(ours)
                setattr(import_module(module), name, ours)

    def _watched(self, function):
        @wraps(function)
        def watched(*args, **kwargs):
            self.fitted = True
            return function(*args, **kwargs)

        return watched

    def pytest_runtest_setup(self):
        self.fitted = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.failed and item.originalname in DIFFERENCES:
            self.listed[DIFFERENCES[item.originalname]] += 1
        elif report.failed:
            self.unlisted.append(f"{item.name}: {call.excinfo and call.excinfo.exconly()}")
        elif report.passed and call.when == "call":
            self.passed += self.fitted
        return report


def main(arguments):
    plugin = Substitution()
    suites = [f"sklearn.{suite}" for suite in SUITES]
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    status = pytest.main([*options, *arguments, "--pyargs", *suites], [plugin])
    print(f"\n{plugin.passed} passed with a dualfit model")
    print(f"{plugin.listed.total()} failed on a difference that docs/migration.md lists")
    for row, count in plugin.listed.most_common():
        print(f"{count:6} {row}")
    print(f"{len(plugin.unlisted)} failed otherwise", *plugin.unlisted, sep="\n")
    finished = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    return int(bool(plugin.unlisted) or not finished)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
