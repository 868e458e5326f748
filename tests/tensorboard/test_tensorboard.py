"""What the callbacks write, read back with TensorBoard's own loaders."""

import io

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from matplotlib.image import imread
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from keras_msrl import MSRL, MSRLClassifier, plots, tsp
from keras_msrl.backends import backend
from keras_msrl.callbacks import KeepBest, TSPInformation
from keras_msrl.tensorboard import TensorBoard

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")

X = np.random.default_rng(0).normal(size=(128, 4))
Y = X[:, 0] + X[:, 1] ** 2


def read(run):
    """Each tag's values by step."""
    events = EventAccumulator(str(run), tensor_size_guidance={"": 0}).Reload()
    return {
        tag: {event.step: tf.make_ndarray(event.tensor_proto) for event in events.Tensors(tag)}
        for tag in events.Tags()["tensors"]
    }


def projected(folder):
    lines = (folder / "train/labels.tsv").read_text(encoding="utf-8").splitlines()
    return np.loadtxt(folder / "train/representation.tsv"), [line.split("\t") for line in lines]


def fit(model, y, *callbacks, epochs=1, **options):
    if not model.compiled:
        model.compile(run_eagerly=True)
    return model.fit(X, y, epochs=epochs, callbacks=list(callbacks), verbose=0, **options).history


@pytest.fixture(scope="module")
def model():
    model = MSRL(seed=0)
    model.compile(jit_compile=False)
    return model


def test_stock_callback(model, tmp_path):
    options = {"update_freq": 1, "histogram_freq": 2, "write_steps_per_second": True}
    board = keras.callbacks.TensorBoard(tmp_path, write_images=True, **options)
    history = fit(model, Y, board, epochs=3, validation_data=(X, Y))
    train, validation = read(tmp_path / "train"), read(tmp_path / "validation")
    for name in ("loss", "information", "reference_divergence"):
        assert list(train[f"epoch_{name}"].values()) == pytest.approx(history[name])
        assert list(train[f"batch_{name}"].values()) == pytest.approx(history[name])
        assert list(validation[f"epoch_{name}"].values()) == pytest.approx(history[f"val_{name}"])
    assert len([tag for tag in train if "learning_rate" in tag]) == 3
    assert list(train[f"{model.representer.packed.path}/histogram"]) == [0, 2]


def test_panels_show_the_final_model_and_stay_few(model, tmp_path):
    board = TensorBoard(tmp_path, X, Y, update_freq=7)
    history = fit(model, Y, KeepBest(), board, epochs=60, validation_data=(X, Y))
    assert list(read(tmp_path / "train")["batch_loss"]) == list(range(7, 60, 7))
    found, r = read(tmp_path / "validation"), model.predict(X)
    assert list(found["epoch_loss"].values()) == pytest.approx(history["val_loss"])
    assert list(found["epoch_tsp_information"]) == [*range(0, 60, 6), 59]
    assert found["epoch_tsp_information"][59] == pytest.approx(tsp.mutual_information(r, Y))
    for index in range(2):
        lefts, rights, counts = found[f"representation/R{index + 1}"][59].T
        assert (lefts[0], rights[-1]) == pytest.approx((r[:, index].min(), r[:, index].max()))
        assert counts.sum() == len(X)
    for tag in ("representation/by y", "representation/reference"):
        assert list(found[tag]) == [0, 20, 40, 59]
        first, last = (imread(io.BytesIO(found[tag][step][2])) for step in (0, 59))
        assert (first != last).any()
    points, labels = projected(tmp_path)
    np.testing.assert_allclose(points, r, atol=1e-6)
    np.testing.assert_array_equal([float(line[0]) for line in labels[1:]], Y)


def test_watching_does_not_change_training(model, tmp_path):
    results = []
    for callbacks in ([], [TensorBoard(tmp_path, X, Y, picture_freq=9)]):
        model.restart(0)
        fit(model, Y, *callbacks, epochs=3, validation_data=(X, Y))
        results.append(model.predict(X))
    np.testing.assert_array_equal(*results)


def test_shares_its_curve_with_the_tsp_callback(model, tmp_path):
    history = fit(model, Y, TSPInformation(X[:64], Y[:64]), TensorBoard(tmp_path, X, Y))
    found = read(tmp_path / "validation")["epoch_tsp_information"]
    assert list(found.values()) == pytest.approx(history["val_tsp_information"])


def test_mixed_response_keeps_its_labels_as_text(tmp_path):
    y = pd.DataFrame({"größe": Y, "kind": np.resize(["a\tb\nc", "$\\bad{$", "<b>東</b>", ""], 128)})
    shown = y.assign(kind=["new", *y["kind"][1:]])
    fit(MSRL(dim=1, reference=None, seed=0), y, TensorBoard(tmp_path, X, shown))
    pictures = {tag for tag in read(tmp_path / "validation") if " " in tag or "reference" in tag}
    assert pictures == {"representation/by größe", "representation/by kind"}
    points, labels = projected(tmp_path)
    assert points.shape == (128, 2) and len(labels) == 129
    kinds = [line[1] for line in labels[:6]]
    assert kinds == ["kind", "(unseen)", "$\\bad{$", "<b>東</b>", "", "a b c"]


def test_loaded_model_with_a_sampler_and_one_hot_classes(tmp_path, monkeypatch):
    y = np.eye(3)[np.digitize(Y, [0, 1])]
    model = MSRL(reference=lambda rng, shape: rng.exponential([1, 5], shape), seed=0)
    fit(model, y)
    model.save(tmp_path / "model.keras")
    samplers, plot = [], plots.plot_reference
    monkeypatch.setattr(plots, "plot_reference", lambda r, s: samplers.append(s) or plot(r, s))
    fit(keras.saving.load_model(tmp_path / "model.keras"), y, TensorBoard(tmp_path, X, y))
    draws = samplers[0](np.random.default_rng(0), (100_000, 2))
    assert draws.mean(axis=0) == pytest.approx([1, 5], rel=0.05)
    assert [int(line[0]) for line in projected(tmp_path)[1][1:]] == list(y.argmax(axis=1))


def test_estimator_shows_its_validation_rows(tmp_path):
    table, y = pd.DataFrame(X).add_prefix("c"), np.where(Y > 1, "high", "low")
    estimator = MSRLClassifier(max_steps=20, random_state=0)
    estimator.fit(table, y, validation_data=(table[:40], y[:40]), callbacks=[TensorBoard(tmp_path)])
    points, labels = projected(tmp_path)
    np.testing.assert_allclose(points, estimator.transform(table[:40]), atol=1e-4)
    assert [line[0] for line in labels[1:]] == list(y[:40])


def test_only_the_chief_writes(model, tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "is_chief", lambda strategy: False)
    board = TensorBoard(tmp_path, X, Y, update_freq=1, histogram_freq=1, embeddings_freq=1)
    fit(model, Y, board, epochs=2, validation_data=(X, Y))
    assert not list(tmp_path.iterdir())


def test_bad_rows_fail_before_training(model, tmp_path):
    with pytest.raises(ValueError, match="128 rows but `y` has 9"):
        TensorBoard(tmp_path, X, Y[:9])
    with pytest.raises(ValueError, match="picture_freq"):
        TensorBoard(tmp_path, picture_freq=0)
    with pytest.raises(ValueError, match="no rows to show"):
        fit(model, Y, TensorBoard(tmp_path))
    with pytest.raises(ValueError, match="Rows had shape"):
        fit(model, Y, TensorBoard(tmp_path, X[:, :2], Y))
    assert not list(tmp_path.iterdir())
