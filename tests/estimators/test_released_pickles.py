"""Estimators that a release pickled still load, and give what they gave then.

The file holds, for each estimator, its class's name, its pickle, and a list of
(method, args, kwargs, output). They were fitted on 30 generated rows. Never write it anew with a
later version; add another file.
"""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import hpsvm

FILE = Path(__file__).parent / "released" / "version-0.1.0.pkl.xz"
CASES = pickle.loads(lzma.decompress(FILE.read_bytes()))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(("name", "pickled", "calls"), CASES, ids=[case[0] for case in CASES])
def test_it_loads_and_predicts_the_same(name, pickled, calls):
    loaded = pickle.loads(pickled)
    assert type(loaded) is type(clone(loaded)) is getattr(hpsvm, name)
    assert calls
    for estimator in (loaded, pickle.loads(pickle.dumps(loaded))):
        for method, args, kwargs, expected in calls:
            found = np.asarray(getattr(estimator, method)(*args, **kwargs))
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, 1e-6, 1e-9, err_msg=method)
            else:
                np.testing.assert_array_equal(found, expected, method)
