"""Prediction in single precision, against sums in double precision."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from hpsvm import SVC
from hpsvm.fitted import Model
from hpsvm.kernels.rbf import RBF
from hpsvm.models import prediction
from hpsvm.models.screening import Screen, can_screen


def generated(seed, classes, scheme, features, gamma, size):
    """A model with arbitrary coefficients, rows to apply it to, and its outputs by the formula."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 150, classes)
    owner, scales = np.repeat(np.arange(classes), counts), rng.uniform(0.1, 1, features)
    vectors, X = (1000 + scales * rng.normal(size=(n, features)) for n in (len(owner), 700))
    X[:20], X[20] = vectors[0], 1e30
    pairs = list(zip(*np.triu_indices(classes, 1), strict=True))
    coef = size * rng.normal(size=(classes - (scheme == "ovo"), len(owner)))
    by_machine = coef
    if scheme == "ovo":
        by_machine = np.array(
            [coef[q - 1] * (owner == p) + coef[p] * (owner == q) for p, q in pairs]
        )
    bias = 0.1 * rng.normal(size=len(by_machine))
    model = Model(RBF(gamma), scheme, vectors, np.arange(len(owner)), counts, coef, bias)
    return model, X, by_machine @ np.exp(-gamma * cdist(vectors, X, "sqeuclidean")) + bias[:, None]


@given(
    st.integers(0, 999),
    st.integers(3, 6),
    st.sampled_from(["ovo", "ova"]),
    st.sampled_from([1, 3, 20, 100]),
    st.sampled_from([1e-4, 0.1, 3.0, 100.0]),
    st.sampled_from([1e-3, 1.0, 1e5]),
)
def test_outputs_lie_within_their_errors_and_labels_are_exact(
    seed, classes, scheme, features, gamma, size
):
    model, X, exact = generated(seed, classes, scheme, features, gamma, size)
    assert can_screen(model)
    p, q = np.triu_indices(classes, 1)
    for some in Screen(model)(X):
        errors = some.errors[p] + some.errors[q] if scheme == "ovo" else some.errors
        assert (abs(some.outputs - exact[:, some.rows]) <= errors + 1e-15).all()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prediction, "_FEWEST_ENTRIES", 0)
        labels = prediction.predict(model, X)
    np.testing.assert_array_equal(labels, prediction.decider(model)(exact.T))


def test_rows_on_the_boundary_get_the_label_of_double_precision(monkeypatch):
    monkeypatch.setattr(prediction, "_FEWEST_ENTRIES", 0)
    X = np.random.default_rng(0).normal(size=(200, 4))
    model = SVC(C=100).fit(X, X[:, 0] > X[:, 1] ** 2)
    inside, outside = (X[model.predict(X) == side][:40] for side in (True, False))
    for _ in range(30):
        middle = (inside + outside) / 2
        positive = (model.decision_function(middle) > 0)[:, None]
        inside, outside = np.where(positive, middle, inside), np.where(positive, outside, middle)
    assert model.predict(np.r_[inside, outside]).tolist() == [True] * 40 + [False] * 40


def test_a_model_that_has_predicted_can_be_pickled_and_fitted_again():
    X = np.random.default_rng(0).normal(size=(200, 4))
    model = SVC().fit(X, X[:, 0] > 0)
    labels = model.predict(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), labels)
    np.testing.assert_array_equal(model.fit(X, X[:, 0] < 0).predict(X), ~labels)
