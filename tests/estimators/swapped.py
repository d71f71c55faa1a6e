"""A pytest plugin that swaps our five estimators into scikit-learn's own tests.

It writes to outcomes.json which of the tests that fit one of them have passed.
"""

import json
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import svm

import hpsvm

FITS, OUTCOMES = [], {}


def _like_input(kind):
    """After a sparse fit, with the attributes sparse that scikit-learn's tests expect so."""

    class Swapped(kind):
        def fit(self, X, y=None, sample_weight=None):
            FITS.append(kind)
            super().fit(X, y, sample_weight)
            self._sparse = sparse.issparse(X) and not callable(self.kernel)
            if self._sparse:
                self.support_vectors_ = sparse.csr_matrix(self.support_vectors_)
                self.dual_coef_ = sparse.csr_matrix(self.dual_coef_)
            return self

        @property
        def coef_(self):
            weights = super().coef_
            return sparse.csr_matrix(weights) if self._sparse else np.asarray(weights)

    Swapped.__name__ = Swapped.__qualname__ = kind.__name__
    return Swapped


for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
    globals()[name] = _like_input(getattr(hpsvm, name))
    setattr(svm, name, globals()[name])


def pytest_runtest_logreport(report):
    if report.when == "call" and (FITS or report.failed):
        OUTCOMES[report.nodeid.rpartition("::")[2] + f" {len(OUTCOMES)}"] = report.passed
    FITS.clear()


def pytest_sessionfinish():
    Path("outcomes.json").write_text(json.dumps(OUTCOMES))
