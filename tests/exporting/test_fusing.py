from types import SimpleNamespace

import numpy as np
import pytest

from keras_msrl.exporting.fusing import FusedNetwork, fused
from keras_msrl.prediction.formulas import perceptron_shapes
from keras_msrl.prediction.table_network import Blend, Embedding, TableNetwork


def random_network(rng, members, width, hidden):
    count, curves, bins, dim = rng.integers(1, [width + 1, 4, 9, 4])
    embedding = Embedding(
        rng.permutation(width)[:count],
        *rng.normal(size=(2, count, bins, 1)),
        rng.normal(size=(members, count, curves, bins)),
    )
    shapes = perceptron_shapes([width + count * curves, *hidden, dim])
    blend = Blend(rng.normal(size=(dim, dim)), rng.normal(size=(members, dim, width + 1)))
    return TableNetwork(
        [rng.normal(size=(members, *shape)) for shape in shapes],
        scales=rng.random((members, width, 1)),
        embedding=embedding,
        blend=blend if rng.random() < 0.5 else None,
    )


def encodings(width, scaled=True):
    return [SimpleNamespace(widths=(width, 0), scaled=scaled)]


@pytest.mark.parametrize("seed", range(12))
def test_a_fused_network_gives_the_same_outputs(seed):
    rng = np.random.default_rng(seed)
    members, width = rng.integers(1, 6, 2)
    network = random_network(rng, members, width, rng.integers(1, 9, 1 + seed % 3))
    features, lean = {"x": 30 * rng.normal(size=(7, width))}, fused(network, encodings(width))
    assert isinstance(lean, FusedNetwork)
    np.testing.assert_allclose(lean(np, features), network(np, features), 1e-9, 1e-9)


def test_wide_or_unbounded_features_stay_unfused():
    rng = np.random.default_rng(0)
    wide, narrow = (random_network(rng, 2, width, [4]) for width in (400, 3))
    assert fused(wide, encodings(400)) is wide
    assert fused(narrow, encodings(3, scaled=False)) is narrow
