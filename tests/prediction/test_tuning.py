import numpy as np

from keras_msrl.prediction.tuning import _direct_share


def test_bins_that_are_closer_on_most_rows_win_unless_they_are_far_worse_on_the_rest():
    noise, weight = np.random.default_rng(0).normal(size=(2, 300)), np.ones(300)
    is_large = np.arange(300) < 30
    direct = np.where(is_large, 1.0, 0.1) * noise[0]
    for on_large, share in ((1.0, 0.0), (8.0, 1.0)):
        binned = np.where(is_large, on_large, 0.01) * noise[1]
        assert _direct_share(binned, direct, weight) == share
