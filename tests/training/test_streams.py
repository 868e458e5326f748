"""Training `MSRL` on datasets and generators."""

import numpy as np
import pytest
import tensorflow as tf

from keras_msrl.data.schema import Schema
from keras_msrl.training import sources, streams
from tests.support.small_models import X, Y, correlation, small

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")


def test_streams_are_held_a_buffer_at_a_time(model, monkeypatch):
    monkeypatch.setattr(sources, "BUFFER_VALUES", 1024)
    stream = tf.data.Dataset.from_tensor_slices((X, Y)).batch(64).filter(lambda x, y: True)
    sizes, encode = [], Schema.encode
    monkeypatch.setattr(
        Schema, "encode", lambda own, rows, **kw: sizes.append(len(rows)) or encode(own, rows, **kw)
    )
    model.fit(stream, epochs=15, validation_data=stream, verbose=0)
    assert max(sizes) == 256
    assert correlation(model) > 0.9
    np.testing.assert_allclose(model.predict(stream), model.predict(X), atol=1e-5)
    found = model.evaluate(stream, verbose=0)[1]
    assert found == pytest.approx(model.evaluate(X, Y, verbose=0)[1], abs=0.02)


def test_endless_streams_and_generators_need_steps(model):
    stream = tf.data.Dataset.from_tensor_slices((X, Y)).batch(64).repeat()
    with pytest.raises(ValueError, match="steps_per_epoch"):
        model.fit(stream)
    for source in (stream, stream.as_numpy_iterator()):
        model.restart(0)
        model.fit(source, steps_per_epoch=5, epochs=3, verbose=0)
        assert model.optimizer.iterations.numpy() == 15


def test_a_stream_keeps_a_label_that_its_sample_would_miss(monkeypatch):
    monkeypatch.setattr(streams, "SURVEY_ROWS", 20)
    labels = np.where(np.arange(600) == 333, "rare", np.where(Y > 0, "high", "low"))
    model = small()
    model.fit(tf.data.Dataset.from_tensor_slices((X, labels)).batch(64), epochs=1, verbose=0)
    assert list(model.conditional(X).classes) == ["high", "low", "rare"]
