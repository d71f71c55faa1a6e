import numpy as np
import pytest
from helpers import predict_in_process, run_in_process, trials_of, wave, write_table
from sklearn.model_selection import GridSearchCV

from hpsvm import LSSVR, RobustLSSVR, TuneCV
from hpsvm.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:the best")


def spoilt():
    X, y = wave(100)
    return X, y + 8 * (np.arange(100) % 10 == 3)


def test_the_fit_is_a_fixed_point_of_its_weights():
    X, y = spoilt()
    model = RobustLSSVR(C=10, gamma=0.5, weighting="logistic").fit(X, y)
    residuals = y - LSSVR(C=10, gamma=0.5).fit(X, y, model.weights_).predict(X)
    sizes = residuals / (1.483 * np.median(abs(residuals - np.median(residuals))))
    np.testing.assert_allclose(model.weights_, np.tanh(sizes) / sizes, atol=1e-4)
    assert set(np.argsort(model.weights_)[:10] % 10) == {3}


def test_rejecting_much_of_a_clean_signal_brings_a_warning():
    x = np.linspace(-3, 3, 80)
    with pytest.warns(UserWarning, match="of the rows were taken for outliers"):
        RobustLSSVR(C=100, gamma=2).fit(x[:, None], np.where(x > 1, 3 * np.sin(2 * x - 2), 0))


def test_a_grid_scores_as_gridsearchcv():
    grid, keys = {"C": [1, 10], "delta": [1, 3]}, {"scoring": "neg_median_absolute_error", "cv": 3}
    ours, theirs = (
        kind(RobustLSSVR(gamma=0.5), grid, **keys).fit(*spoilt()) for kind in (TuneCV, GridSearchCV)
    )
    np.testing.assert_allclose(
        *(each.cv_results_["mean_test_score"] for each in (ours, theirs)), rtol=0.02
    )


@pytest.mark.slow
def test_a_job_uses_a_robust_loss_and_sees_past_the_outliers():
    keys = {
        "train": write_table("t.csv", *spoilt()),
        "model": "robust-lssvr",
        "params": {"delta": "1,2"},
    }
    assert run_in_process(**keys)["metric"] == "mae" and set(trials_of("r.h5")["delta"]) == {1, 2}
    predict_in_process("r.h5", "t.csv", "p.npy")
    assert abs(np.load("p.npy") - wave(100)[1]).max() < 1
    with pytest.raises(InputError, match="delta does not apply to hampel"):
        run_in_process(weighting="hampel", **keys)
