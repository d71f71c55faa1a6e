"""A pytest plugin that puts our five estimators in the place of scikit-learn's, for its own tests."""

import numpy as np
from scipy import sparse
from sklearn import svm

import hpsvm


def _like_input(kind):
    """After a sparse fit, with the attributes sparse that scikit-learn's tests expect so."""

    class Swapped(kind):
        def fit(self, X, y=None, sample_weight=None):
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
