import numpy as np

from keras_msrl.prediction.tuning import _direct_share


def test_bins_that_are_closer_on_most_rows_win_only_if_those_errors_matter():
    noise, is_large = np.random.default_rng(0).normal(size=(2, 300)), np.arange(300) < 30
    binned, direct = np.where(is_large, [[8.0], [1.0]], [[0.01], [0.1]]) * noise
    assert _direct_share(binned, direct, np.ones(300), slack=0.01) == 0
    assert _direct_share(binned, direct, np.ones(300), slack=1.0) == 1
