"""Hard inputs whose answers were computed in 150-digit arithmetic."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import dualfit

CASES = json.loads((Path(__file__).parent / "cases.json").read_text())


def with_int64_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


STORAGE = {
    "dense": np.ascontiguousarray,
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
    "csr_int64": with_int64_indices,
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    if case["estimator"] not in dualfit.__all__:
        pytest.skip(f"dualfit has no {case['estimator']}")
    params = {name: math.inf if value == "inf" else value for name, value in case["params"].items()}
    model = getattr(dualfit, case["estimator"])(**params)
    if "tol" in model.get_params():
        model.set_params(tol=1e-9)
    X = STORAGE[case["storage"]](np.array(case["X"], dtype=float))
    data = {"X": X, "y": case["y"], "sample_weight": case["sample_weight"]}
    expect = case["expect"]
    if "raises" in expect:
        with pytest.raises(getattr(dualfit, expect["raises"], ValueError)):
            model.fit(*data.values())
        return

    model.fit(*data.values())
    may_stall = 1e6 < params.get("C", 0) < math.inf or params.get("kernel") == "poly"
    assert model.certificate_.status in (("optimal", "stalled") if may_stall else ("optimal",))
    at = np.array(expect.get("at", []), dtype=float)
    readers = {
        "coef": lambda: model.coef_,
        "intercept": lambda: model.intercept_,
        "objective": lambda: model.certificate_.primal,
        "predict": lambda: model.predict(at),
        "decision_function": lambda: model.decision_function(at),
    }
    for name in expect.keys() - {"at"}:
        found, wanted = np.ravel(readers[name]()), np.ravel(expect[name])
        np.testing.assert_allclose(found, wanted, case["rtol"], case["atol"], err_msg=name)
