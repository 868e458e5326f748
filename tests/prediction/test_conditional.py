import numpy as np
import pytest

from keras_msrl.data.grid import learn_grid
from keras_msrl.prediction.conditional import ColumnModel
from keras_msrl.prediction.formulas import MIXTURE_WIDTH, perceptron_shapes


@pytest.mark.parametrize("seed", range(4))
def test_conditional_statistics_equal_those_of_draws(seed):
    rng = np.random.default_rng(seed)
    values = np.random.default_rng(0).normal(size=3000)
    grid = learn_grid(np.maximum(values - 1.3, 0) if seed % 2 else values)
    model = ColumnModel(
        grid, [rng.normal(0, 0.5, s) for s in perceptron_shapes((2, MIXTURE_WIDTH))]
    )
    outputs = model.critic(np, rng.normal(size=(1, 2)))
    chances = model.probabilities(np, outputs)
    bins = rng.choice(len(grid.shares), 400_000, p=chances[0])
    draws = rng.uniform(grid.lows[bins], grid.highs[bins])
    levels = [0.1, 0.5, 0.97]
    found = model.quantiles(np, chances, levels)
    assert (np.mean(draws[:, None] < found - 1e-9, axis=0) < np.add(levels, 0.003)).all()
    assert (np.mean(draws[:, None] <= found + 1e-9, axis=0) > np.add(levels, -0.003)).all()
    assert model.mean(np, outputs, chances)[0, 0] == pytest.approx(draws.mean(), abs=0.02)
    ratios = model.density_ratio(np.repeat(outputs, len(grid.means), 1), grid.means)
    np.testing.assert_allclose(ratios, 0.999 * chances[0] / grid.shares + 0.001, rtol=1e-6)
