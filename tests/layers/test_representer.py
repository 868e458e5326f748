"""The batched members against one plain loop."""

import keras
import numpy as np
import pytest
from scipy.special import expit

from keras_msrl.layers.architecture import Architecture
from keras_msrl.layers.representer import BINS, Reading, Representer
from keras_msrl.prediction.shuffling import Shuffler
from keras_msrl.prediction.table_network import Blend

KNOTS = np.linspace(-2, 2, BINS + 1)
X = np.random.default_rng(0).normal(size=(12, 6))


@pytest.fixture(scope="module")
def layer():
    rng = np.random.default_rng(1)
    layer = Representer(
        2, Architecture([5, 4], 3, chosen=4, is_scaled=True, embedded=2, components=3)
    )
    layer.build((None, 6))
    layer.packed.assign(0.3 * rng.normal(size=layer.packed.shape))
    reading = Reading(
        np.ones(6),
        1.0,
        chosen=np.stack([rng.permutation(6)[:4] for _ in range(3)]),
        embedded=np.array([4, 1]),
        middles=np.tile((KNOTS[1:] + KNOTS[:-1])[:, None] / 2, (2, 1, 1)),
        slopes=np.tile(1 / np.diff(KNOTS)[:, None], (2, 1, 1)),
        components=0.3 * rng.normal(size=(1, 3, 7)),
    )
    layer.adapt(reading, has_folds=True)
    return layer


def arrays(layer):
    return layer.network(np, keras.Variable.numpy)


def naive(network, member, row):
    curves = [
        np.interp(row[feature], KNOTS, np.r_[0, np.cumsum(steps)]) - steps.sum() / 2
        for feature, mixes in zip([4, 1], network.embedding.mixes[member], strict=True)
        for steps in mixes
    ]
    plain = row[network.chosen[member]] * network.scales[member, :, 0]
    terms = hidden = np.r_[plain, curves, network.components[0] @ np.r_[row, 1]]
    shortcut, *layers = (each[member] for each in network.weights)
    for kernel, bias in zip(layers[::2], layers[1::2], strict=True):
        sums = kernel @ hidden + bias[:, 0]
        hidden = sums * expit(sums)
    return sums + shortcut @ terms


def test_training_gives_each_member_its_own_rows(layer):
    wanted = [naive(arrays(layer), at % 3, row) for at, row in enumerate(X)]
    np.testing.assert_allclose(layer(X, training=True, by_member=True), wanted, atol=1e-5)


def test_prediction_is_the_mean_of_the_blended_members(layer):
    rng = np.random.default_rng(2)
    blend = Blend(rng.normal(size=(2, 2)), rng.normal(size=(3, 2, 7)))
    layer.set_blend(blend)
    network = arrays(layer)
    each = [
        [blend.kept @ naive(network, m, r) + blend.linear[m] @ np.r_[r, 1] for r in X]
        for m in range(3)
    ]
    np.testing.assert_allclose(layer(X), np.mean(each, axis=0), atol=1e-5)
    np.testing.assert_allclose(network.in_chunks(X), np.mean(each, axis=0), atol=1e-5)
    np.testing.assert_allclose(network.member(1).in_chunks(X), each[1], atol=1e-5)


@pytest.mark.parametrize("folds", [None, np.array([0, 2, 2, 1, 0, 0, 0, 2, 1, 0, 2, 0])])
@pytest.mark.parametrize("positions", [[0], [1, 2], [4]])
def test_the_shuffler_equals_shuffling_the_features(layer, positions, folds):
    network, order, shuffled = arrays(layer), np.random.default_rng(0).permutation(12), X.copy()
    shuffled[:, positions] = X[order][:, positions]
    wanted = network.in_chunks(shuffled)
    if folds is not None:
        wanted = [network.member(m).in_chunks(shuffled)[at] for at, m in enumerate(folds)]
    found = Shuffler(network, X, folds)(np.array(positions), order)
    np.testing.assert_allclose(found, wanted, atol=1e-4)
