"""The networks and the regression, against naive versions."""

import numpy as np
import pytest
from scipy.special import log_softmax

from keras_msrl.information.contrast import Contrast
from keras_msrl.information.regression import RIDGES, Regression
from keras_msrl.information.towers import Tower
from keras_msrl.tsp.columns import Column
from keras_msrl.tsp.features import straight


def naive_shares(f, g):
    distances = np.sum((f[:, None, 1:] - g[None, :, 1:]) ** 2, axis=2)
    scores = f[:, :1] + g[:, 0] - distances / 2
    return np.diag(log_softmax(scores, 0) + log_softmax(scores, 1)) / 2 + np.log(len(f))


def test_the_bound_and_its_gradient():
    rng = np.random.default_rng(0)
    sides = rng.normal(size=(1, 9, 3)), rng.normal(size=(1, 9, 2))
    towers = [
        Tower([w + 0.05 * rng.normal(size=w.shape) for w in Tower.draw(1, width, rng).weights])
        for width in (3, 2)
    ]

    def passes():
        return [tower.forward(side) for tower, side in zip(towers, sides, strict=True)]

    def bound():
        return naive_shares(*(outputs[0] for outputs, _ in passes()))

    (f, left), (g, right) = passes()
    assert Contrast(f, g).shares()[0] == pytest.approx(bound())
    for tower, trace, pull in zip(towers, (left, right), Contrast(f, g).gradients(), strict=True):
        for weight, slope in zip(tower.weights, tower.backward(trace, pull), strict=True):
            before, step = bound().mean(), 1e-7 * rng.normal(size=weight.shape)
            weight += step
            assert bound().mean() - before == pytest.approx(np.sum(slope * step), rel=1e-3)
            weight -= step


def test_each_residual_comes_from_a_fit_without_its_row():
    rng = np.random.default_rng(1)
    codes = rng.integers(5, size=60)
    given = [Column("", codes, np.arange(5), "labels")]
    y = codes % 2 + rng.normal(size=60)
    x, centred = straight(given).astype(float), y - y.mean()

    def naive(ridge):
        for row in range(60):
            others, values = np.delete(x, row, 0), np.delete(centred, row)
            weights = np.linalg.solve(others.T @ others + ridge * np.eye(5), others.T @ values)
            yield centred[row] - x[row] @ weights

    found = Regression(given, []).residuals(y[:, None])[:, 0]
    assert found.var() < y.var()
    assert min(np.abs(found - list(naive(ridge))).max() for ridge in RIDGES) < 1e-5


@pytest.mark.parametrize("warp", [np.asarray, lambda y: np.exp(2 * y)])
def test_freeing_recovers_the_noise(warp):
    z, noise = np.random.default_rng(2).normal(size=(2, 3000))
    column = Column.of(warp(z + np.sin(2 * z) + np.exp(z / 3) * noise / 2), "numbers")
    freed = Regression([Column.of(z, "numbers")], [column]).freed(column)
    assert np.corrcoef(freed.values[freed.codes], noise)[0, 1] > 0.96
