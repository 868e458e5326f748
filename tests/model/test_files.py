"""Where a Keras model's files may go, and what a damaged one says."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_msrl
from keras_msrl.callbacks import Resume
from keras_msrl.tensorboard import TensorBoard

X = np.random.default_rng(0).normal(size=(300, 4))
SHORT = {"epochs": 2, "verbose": 0}


def test_a_url_is_written_to_or_refused_but_never_taken_for_a_folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.fit(X, X[:, 0], callbacks=[TensorBoard("ram://logs", X, X[:, 0])], **SHORT)
    assert tf.io.gfile.exists("ram://logs/train/labels.tsv")
    attempts = [
        lambda: model.save("ram://m.keras"),
        lambda: model.export("ram://served"),
        lambda: Resume("ram://run"),
        lambda: model.fit(
            X, X[:, 0], callbacks=[keras.callbacks.BackupAndRestore("ram://b")], **SHORT
        ),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match="is a URL"):
            attempt()
    assert not list(tmp_path.iterdir())


def test_a_truncated_file_is_named_as_one(model, tmp_path):
    model.fit(X, X[:, 0], **SHORT)
    model.save(path := tmp_path / "m.keras")
    np.testing.assert_array_equal(keras_msrl.load(path).predict(X), model.predict(X))
    path.write_bytes(path.read_bytes()[:5000])
    for load in (keras_msrl.load, model.load_weights):
        with pytest.raises(ValueError, match="truncated"):
            load(path)
