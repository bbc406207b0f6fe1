from dataclasses import astuple, replace

import numpy as np
import pytest

from dualfit.kernels import RBF
from dualfit.problems import BoxQP, PlainGram


@pytest.mark.parametrize("C", [1.0, 1e12])
def test_a_batch_has_the_bounds_of_each_of_its_problems(C):
    rng = np.random.default_rng(0)
    gram, parts, points = PlainGram(RBF(), rng.normal(size=(60, 3))), [], []
    for size in (2, 40, 0, 17):
        rows, y = rng.permutation(60)[:size], np.resize([1.0, -1.0], size)
        parts.append(part := BoxQP.classifier(gram, rows, y, np.full(size, C)))
        a = y * rng.choice([0, 0.3, 1.1], size)
        points.append((a, part.gradient(a), rng.normal(size=1)))
    rows, y = (np.concatenate([getattr(p, name) for p in parts]) for name in ("rows", "targets"))
    batch = BoxQP.classifier(gram, rows, y, np.full(len(y), C))
    batch = replace(batch, ends=(2, 42, 42, 59), totals=(0.0,) * 4)
    found = batch.bounds_by_problem(*map(np.concatenate, zip(*points, strict=True)), 1)
    for k, (part, point) in enumerate(zip(parts, points, strict=True)):
        assert astuple(found.row(k)) == pytest.approx(astuple(part.bounds(*point)), rel=1e-13)
