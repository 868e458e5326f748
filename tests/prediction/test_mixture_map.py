import numpy as np
import pytest
from scipy.special import ndtr

from keras_msrl import metrics
from keras_msrl.data.references import reference_bank
from keras_msrl.prediction.calibration import follow_reference
from keras_msrl.prediction.mixture_map import learn_mixture_map


def test_one_piece_gives_the_conditional_distribution_functions_of_a_normal_law():
    normal = np.random.default_rng(0).normal(size=(16_000, 3))
    values = normal @ np.array([[1, 0.6, -0.3], [0, 0.8, 0.5], [0, 0, 0.7]])
    found = learn_mixture_map(values, 1, 0.003)(np, values)
    np.testing.assert_allclose((found + 1) / 2, ndtr(normal), atol=0.02)


@pytest.fixture(scope="module", params=range(3))
def clusters(request):
    rng = np.random.default_rng(request.param)
    latent = rng.normal(size=(12, 3))[rng.integers(12, size=9000)]
    latent += 0.1 * rng.normal(size=latent.shape)
    bank, quantiles = reference_bank("uniform", 3, 0)
    return latent[6000:], [
        follow_reference(latent[:6000], bank, quantiles, pieces=k) for k in (0, 32)
    ]


def test_clusters_become_jointly_uniform(clusters):
    marginal, joint = (
        metrics.reference_auc(c.apply(np, clusters[0]), "uniform") for c in clusters[1]
    )
    assert marginal > 0.8 and joint < 0.58


def test_the_map_is_one_to_one_far_from_the_data_too(clusters):
    """It is triangular, so each coordinate must rise with its own, whatever the others are."""
    calibration, line = clusters[1][1], np.linspace(-40, 40, 4001)
    for axis in range(3):
        aligned = np.tile(np.random.default_rng(axis).normal(size=3), (len(line), 1))
        aligned[:, axis] = line
        r = calibration.apply(
            np, aligned @ np.linalg.inv(calibration.rotation) + calibration.centre
        )
        assert (np.diff(r[:, axis]) > 0).all() and 0 < r.min() < r.max() < 1
        np.testing.assert_allclose(np.ptp(r[:, :axis], axis=0), 0, atol=1e-9)
