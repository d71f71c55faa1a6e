import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import make_blobs, make_circles
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel

from hpsvm import KernelPCA, SpectralClustering


def test_a_pre_image_is_nearest_to_the_projection_in_feature_space():
    X, new = (
        make_circles(150, noise=0.04, factor=0.4, random_state=0)[0],
        np.array([[1.2, 0.1], [0.1, 0.5]]),
    )
    model = KernelPCA(12, gamma=4).fit(X)

    def distance(z, scores):
        """‖φ(z) − mean‖², less twice its product with the projection."""
        return -2 * rbf_kernel([z], X, gamma=4).mean() - 2 * model.transform([z])[0] @ scores

    for start, found in zip(new, model.denoise(new), strict=True):
        expected = minimize(
            distance, start, (model.transform([start])[0],), method="Nelder-Mead", tol=1e-9
        ).x
        np.testing.assert_allclose(found, expected, atol=1e-5)
    whole = KernelPCA(gamma=4).fit(X)
    np.testing.assert_allclose(whole.inverse_transform(whole.transform(X)), X, atol=1e-4)
    assert np.isfinite(model.denoise([[1e6, 0]])).all()


def test_the_linear_kernel_denoises_as_pca():
    X = make_blobs(60, 5, random_state=0)[0] + 1e6
    pca = PCA(2, svd_solver="full").fit(X)
    expected = pca.inverse_transform(pca.transform(X + 1))
    np.testing.assert_allclose(
        KernelPCA(2, kernel="linear").fit(X).denoise(X + 1), expected, rtol=0, atol=1e-6
    )


def test_clusters_extend_to_new_rows():
    for X, y in (
        make_circles(600, noise=0.04, factor=0.4, random_state=0),
        make_blobs(600, centers=[[0, 0], [9, 0], [0, 9]], random_state=0),
    ):
        model = SpectralClustering(y.max() + 1).fit(X[:400])
        assert adjusted_rand_score(y, np.r_[model.labels_, model.predict(X[400:])]) == 1
    assert model.predict([[1e4, 0]]) == model.predict([[9, 0]])
