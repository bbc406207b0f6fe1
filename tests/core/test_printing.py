"""Estimators and certificates print briefly, however large the model."""

import numpy as np

from dualfit import Certificate, Ridge, Status

PART = Certificate(2.0, 1.5, 0.5, 0.25, 0.0, Status.MAX_ITER)


def test_a_certificate_counts_its_parts():
    assert repr(PART) == (
        "Certificate(primal=2, dual=1.5, gap=0.5, relative_gap=0.25, status='max_iter')"
    )
    assert repr(Certificate.combine([PART] * 5000)) == (
        "Certificate(primal=10000, dual=7500, gap=2.5e+03, relative_gap=0.25, "
        "parts=<5,000 certificates>, status='max_iter')"
    )


def test_a_fitted_estimator_does_not_print_its_parts():
    rng = np.random.default_rng(0)
    few, many = (Ridge().fit(rng.normal(size=(9, 3)), rng.normal(size=(9, n))) for n in (2, 500))
    assert repr(many) == "Ridge()"
    assert len(many._repr_html_()) < len(few._repr_html_()) + 1000
    assert len(repr(many.certificate_)) < 200
