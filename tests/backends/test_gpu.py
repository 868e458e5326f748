"""Training on an accelerator, with either back end. `make gpu` runs these."""

import keras
import numpy as np
import pytest

from keras_msrl import MSRL, MSRLClassifier, metrics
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


def test_an_estimator_trained_there_predicts_in_numpy():
    x, y = make_simulation("IV", "ii", n=6000)
    classifier = MSRLClassifier(random_state=0).fit(x[:4000], y[:4000] > np.median(y))
    assert classifier.score(x[4000:], y[4000:] > np.median(y)) > 0.85


def test_a_failed_run_keeps_good_weights_that_can_be_saved(tmp_path):
    x, y = make_simulation("I", "ii", n=600)
    model = MSRL(seed=0)
    model.compile()
    ruin = keras.callbacks.LearningRateScheduler(lambda epoch, old: 1e30 if epoch >= 80 else old)
    with pytest.raises(FloatingPointError, match="not finite"):
        model.fit(x, y, epochs=200, callbacks=[ruin], verbose=0)
    model.save(tmp_path / "m.keras")
    law = keras.saving.load_model(tmp_path / "m.keras").conditional(x)
    assert np.corrcoef(law.mean(), y)[0, 1] > 0.9
