import pytest
from helpers import NOT_PLAIN, slow
from sklearn.utils.estimator_checks import check_estimator

import hpsvm
from hpsvm import LSSVC, LSSVR, SVC, SVR, BackwardElimination, TuneCV

SLOW = ("BayesianLSSVC", "BayesianLSSVR")
# A forecaster takes one series as a flat array, which other estimators must refuse.
# NuSVC ignores class weights, as scikit-learn's does.
EXPECTED = {"Forecaster": ["check_fit1d"], "NuSVC": ["check_class_weight_classifiers"]}


@pytest.mark.usefixtures("one_thread")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        *(getattr(hpsvm, name)() for name in hpsvm.__all__ if name not in NOT_PLAIN + SLOW),
        *(slow(getattr(hpsvm, name)()) for name in SLOW),
        slow(SVC(probability=True)),
        SVR(kernel="precomputed"),
        slow(SVC(multiclass="ova")),
        slow(LSSVC(multiclass="ova")),
        TuneCV(SVC(), {"C": [1, 10]}, cv=3),
        slow(TuneCV(LSSVR(), log2c=(0, 4, 2), cv=3)),
        slow(BackwardElimination(TuneCV(LSSVR(), {"C": [1]}, cv=2))),
    ],
    ids=repr,
)
def test_scikit_learn_conventions(estimator):
    results = check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert sum(r["status"] == "passed" for r in results) > 35
    assert list(failed) == EXPECTED.get(type(estimator).__name__, []), failed
