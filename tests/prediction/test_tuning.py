import numpy as np
import pytest

from keras_msrl.data.grid import learn_grid
from keras_msrl.prediction import histograms
from keras_msrl.prediction.column_model import ColumnModel
from keras_msrl.prediction.formulas import MIXTURE_WIDTH, perceptron_shapes
from keras_msrl.prediction.tuning import Members, _direct_share, tuned


def test_bins_that_are_closer_on_most_rows_win_only_if_those_errors_matter():
    noise, is_large = np.random.default_rng(0).normal(size=(2, 300)), np.arange(300) < 30
    binned, direct = np.where(is_large, [[8.0], [1.0]], [[0.01], [0.1]]) * noise
    assert _direct_share(binned, direct, np.ones(300), slack=0.01) == 0
    assert _direct_share(binned, direct, np.ones(300), slack=1.0) == 1


def _critic_of_a_spare_coordinate():
    """Both its estimate and its law are right only where the second coordinate is 1."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=2000)
    y = signal + 0.1 * rng.normal(size=2000)
    grid = learn_grid(y)
    weights = [np.zeros(shape) for shape in perceptron_shapes((2, MIXTURE_WIDTH))]
    weights[0][[-3, -1]], weights[-1][[-3, -1]] = [1, 1], -1
    weights[-1][4:8, 0], weights[-1][-2] = 1.5 - np.arange(4), -2.9  # One narrow component.
    return ColumnModel(grid, weights), np.array([[1.0, 0, 0]]), grid.standardised(signal), y


@pytest.mark.parametrize("spare", [1, 0])
def test_the_law_holds_whether_or_not_the_critic_misreads_the_mean_of_members(spare):
    model, readout, signal, y = _critic_of_a_spare_coordinate()
    single, whole = (np.column_stack([signal, np.full(len(y), own)]) for own in (1, spare))
    members = Members(whole, np.stack([single] * 2), np.arange(len(y)) % 2)
    law = model.with_tuning(tuned(model, readout, single, y, None, members), readout).law(np, whole)
    low, high = histograms.quantiles(np, model.cells, law.probabilities, [0.05, 0.95]).T
    assert np.std(law.mean[:, 0] - y) < 0.11 and abs(np.mean(law.mean[:, 0] - y)) < 0.02
    assert 0.87 < np.mean((low <= y) & (y <= high)) < 0.94 and np.mean(high - low) < 0.4


def test_intervals_narrow_by_what_averaging_the_members_gains():
    model, readout, signal, y = _critic_of_a_spare_coordinate()
    rng, folds = np.random.default_rng(1), np.arange(len(y)) % 8
    each = np.stack([signal + 0.1 * rng.normal(size=(8, len(y))), np.ones((8, len(y)))], axis=-1)
    single, whole = each[folds, np.arange(len(y))], each.mean(axis=0)
    alone, averaged = (
        tuned(model, readout, single, y, None, own) for own in (None, Members(whole, each, folds))
    )
    assert 0.7 < averaged.temperature / alone.temperature < 0.8  # It is 0.75 in truth.
