import numpy as np
import pytest

from keras_msrl.data.learn_response import learn_response
from keras_msrl.prediction.column_model import ColumnModel
from keras_msrl.prediction.conditional import Conditional
from keras_msrl.prediction.formulas import MIXTURE_WIDTH, perceptron_shapes
from keras_msrl.prediction.shift import Shift

DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "claims": lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.05),
    "classes": lambda rng, n: rng.choice(np.arange(300).astype(str), n),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_rows_of_the_same_kind_are_rarely_suspected(draw):
    rng = np.random.default_rng(0)
    response = learn_response(draw(rng, 50_000))
    shifts = [
        Shift.of(*response.summaries, *response.read(draw(rng, 300)), None) for _ in range(200)
    ]
    assert 0.005 < np.mean([shift.is_suspected for shift in shifts]) < 0.1


@pytest.mark.parametrize(("mean", "deviation"), [(0.5, 1), (0, 1.5), (0, 0.6), (9, 1)])
def test_a_shift_of_place_or_width_is_seen(mean, deviation):
    rng = np.random.default_rng(0)
    (grid,) = learn_response(rng.normal(size=5000)).summaries
    assert Shift.of(grid, rng.normal(mean, deviation, 300), None).p_value() < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_under_a_shift_information_compares_each_row_with_all_others(seed):
    rng = np.random.default_rng(seed)
    response = learn_response(rng.normal(size=2000))
    weights = [rng.normal(0, 0.15, shape) for shape in perceptron_shapes((2, MIXTURE_WIDTH))]
    models, r = [ColumnModel(*response.summaries, weights)], rng.normal(size=(70, 2))
    y, weight, law = rng.normal(2, 1, 70), rng.uniform(1, 3, 70), Conditional(response, models, r)
    pairs = np.hstack([np.exp(law.log_prob(np.full(70, value)))[:, None] for value in y])
    naive = np.log(0.999 * np.diag(pairs) / np.average(pairs, axis=0, weights=weight) + 0.001)
    assert law.information(y, weight) == pytest.approx(np.average(naive, weights=weight), abs=1e-3)
