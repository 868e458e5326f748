import numpy as np
import pandas as pd
import pytest

from keras_msrl.data.learn_response import learn_response
from keras_msrl.prediction.column_model import Allowance, ColumnModel
from keras_msrl.prediction.conditional import Conditional
from keras_msrl.prediction.dependence import learn_correlation
from keras_msrl.prediction.formulas import MIXTURE_WIDTH, perceptron_shapes

SHAPES = {
    "normal": lambda z: z,
    "few rows": lambda z: 5 + z[:20],
    "zeros": lambda z: np.maximum(z - 1.3, 0),
    "rare claims": lambda z: np.maximum(z - 2.3, 0),
    "negative": lambda z: -np.exp(z),
    "tenths": lambda z: np.round(np.clip(z, -1, 1), 1),
    "capped": lambda z: np.minimum(z, 1),
}


def _law(shape, seed, rows=1):
    """`rows` copies of one random law."""
    rng, y = np.random.default_rng(seed), SHAPES[shape](np.random.default_rng(0).normal(size=3000))
    response = learn_response(y, "continuous")
    weights = [rng.normal(0, 0.4, each) for each in perceptron_shapes((2, MIXTURE_WIDTH))]
    model = ColumnModel(*response.summaries, weights, residual_share=0.3 * (seed % 2))
    allowance = Allowance(*np.full((2, rows, 1), 0.5)) if seed == 3 else None
    return Conditional(response, [model], np.tile(rng.normal(size=2), (rows, 1)), allowance)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", SHAPES)
def test_statistics_equal_those_of_draws(shape, seed):
    law = _law(shape, seed)
    draws = law.sample(200_000, seed=0)[0]
    levels = np.array([0.1, 0.5, 0.97])
    (found,), size = law.quantiles(levels), draws.std()
    assert (np.mean(draws[:, None] < found - 1e-9, axis=0) < levels + 0.004).all()
    assert (np.mean(draws[:, None] <= found + 1e-9, axis=0) > levels - 0.004).all()
    assert law.std()[0] == pytest.approx(size, rel=0.1, abs=0.002)
    for y in (draws[0], draws[1] + 0.1 * size, -100.0):
        assert law.cdf(y)[0] == pytest.approx(np.mean(draws <= y), abs=0.004)
        naive = np.abs(draws - y).mean() - np.abs(np.diff(draws)).mean() / 2
        assert law.crps([y])[0] == pytest.approx(naive, abs=0.01 * size + 1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_density_and_the_atoms_sum_to_one(shape):
    edges = _law(shape, 1)._models[0].cells.edges
    points, atoms = edges[:-1] + 0.49 * np.diff(edges), _law(shape, 1).atoms
    is_beside_atom = np.isin(np.arange(len(points)), np.searchsorted(edges, atoms) - 1)
    masses = np.exp(_law(shape, 1, len(points)).log_prob(points)) * np.diff(edges)
    of_atoms = [np.exp(_law(shape, 1).log_prob([atom]))[0] for atom in atoms]
    assert masses[~is_beside_atom].sum() + sum(of_atoms) == pytest.approx(1, abs=1e-6)
    assert list(atoms) == {"zeros": [0], "rare claims": [0], "capped": [1]}.get(shape, [])


def test_a_round_number_has_a_density_in_the_units_of_y():
    law = _law("tenths", 0)
    chance = law.cdf(0.31) - law.cdf(0.29)
    np.testing.assert_allclose(np.exp(law.log_prob([0.3])), chance / 0.1)


def test_a_law_keeps_the_sign_and_the_cap_of_training_but_not_its_range():
    assert _law("negative", 3).sample(50_000, seed=0).max() <= 0
    assert _law("zeros", 3).sample(50_000, seed=0).min() == 0
    assert _law("capped", 3).sample(50_000, seed=0).max() == 1
    assert _law("few rows", 1).sample(50_000, seed=0).max() > 7  # Training's largest is 6.3.
    assert np.isfinite(_law("normal", 0, 2).log_prob([1e300, -1e9])).all()


def test_the_density_ratio_is_that_of_the_bins():
    (model,) = _law("normal", 0)._models
    grid, outputs = model.summary, model.critic(np, np.ones((1, 2)))
    ratios = model.density_ratio(np.repeat(outputs, len(grid.means), 1), grid.means)
    wanted = (
        0.999 * np.diff(model.cumulative(np, outputs, grid.edge_scores)[0]) / grid.shares + 0.001
    )
    np.testing.assert_allclose(ratios, wanted, rtol=1e-6)


def test_a_wrong_argument_is_named():
    with pytest.raises(ValueError, match="1 rows but `y` has 2"):
        _law("normal", 0).cdf([1.0, 2.0])
    with pytest.raises(ValueError, match="draws"):
        _law("normal", 0).sample(0)


def test_ties_and_classes_do_not_weaken_the_learned_correlation():
    rng = np.random.default_rng(0)
    z = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 3000)
    y = pd.DataFrame({"amount": np.maximum(z[:, 0], 0), "kind": np.where(z[:, 1] > 0.5, "b", "a")})
    response, inputs = learn_response(y), np.zeros((3000, 1))
    # With weights of zero, each law is near the marginal one.
    densities = [np.zeros(each) for each in perceptron_shapes((1, MIXTURE_WIDTH))]
    densities[-1][-2] = 0.3
    classes = [np.zeros(each) for each in ((2, 1), (2, 1), (2, 1), (1, 2, 1), (2, 1))]
    models = list(map(ColumnModel, response.summaries, (densities, classes)))
    correlation = learn_correlation(models, inputs, response.read(y), None)
    assert correlation[0, 1] == pytest.approx(0.7, abs=0.04)
    draws = Conditional(response, models, inputs[:1], None, correlation).sample(20_000, seed=1)[0]
    found, wanted = (np.mean((a > 0) & (b == "b")) for a, b in (draws, y.to_numpy().T))
    assert found == pytest.approx(wanted, abs=0.02)
