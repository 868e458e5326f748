"""Training on an accelerator, with either back end. `make gpu` runs these."""

import keras
import numpy as np
import pytest

from keras_msrl import MSRL, metrics
from keras_msrl.datasets import make_simulation

pytestmark = pytest.mark.skipif(
    not any(device.startswith("gpu") for device in keras.distribution.list_devices()),
    reason="there is no GPU",
)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_defaults_reach_the_noise_floor_and_the_reference(policy):
    x, y = make_simulation("II", "i", n=9000)
    model = MSRL(seed=0, dtype=policy)
    model.compile()
    model.fit(x[:4000], y[:4000], verbose=0)
    assert np.std(model.conditional(x[4000:]).mean() - y[4000:]) < 0.28
    assert metrics.reference_distance(model.predict(x[4000:])).max() < 0.05
