import numpy as np

from keras_msrl.data.grid import learn_grid
from keras_msrl.prediction.conditional import ColumnModel, Tuning
from keras_msrl.prediction.formulas import MIXTURE_WIDTH, perceptron_shapes
from keras_msrl.prediction.tuning import _direct_share, for_the_mean_of_members


def test_bins_that_are_closer_on_most_rows_win_only_if_those_errors_matter():
    noise, is_large = np.random.default_rng(0).normal(size=(2, 300)), np.arange(300) < 30
    binned, direct = np.where(is_large, [[8.0], [1.0]], [[0.01], [0.1]]) * noise
    assert _direct_share(binned, direct, np.ones(300), slack=0.01) == 0
    assert _direct_share(binned, direct, np.ones(300), slack=1.0) == 1


def test_the_linear_read_out_gives_the_mean_where_the_critic_misreads_the_mean_of_members():
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    grid = learn_grid(y)
    weights = [np.zeros(shape) for shape in perceptron_shapes((2, MIXTURE_WIDTH))]
    weights[0][-1], weights[-1][-1] = [1, 1], -1  # Right only where the spare coordinate is 1.
    model, readout, tuning = ColumnModel(grid, weights), np.array([[1.0, 0, 0]]), Tuning(1, 1, 0)
    signal = (y - grid.centre) / grid.spread + 0.1 * rng.normal(size=500)
    single, misread = (np.column_stack([signal, np.full(500, spare)]) for spare in (1, 0))
    for whole, wanted in ((single, tuning), (misread, Tuning(1, 1, 1))):
        assert for_the_mean_of_members(tuning, model, readout, (single, whole), y, None) == wanted
