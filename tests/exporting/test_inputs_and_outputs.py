"""Exports of several inputs, and of every output for every kind of response."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers

from keras_msrl import MSRLTransformer
from keras_msrl.exporting import ExportError, saved_model
from tests.support.exports import LEVELS, ROWS
from tests.support.networks import feature_space, image_and_dose, shops, with_images
from tests.support.small_models import small

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")
FOR_NUMBERS = {"outputs": ["representation", "prediction", "quantiles"], "quantiles": LEVELS}


def trained(x, y, **options):
    model = small(run_eagerly=True, **options)
    model.fit(x, y, epochs=2, verbose=0)
    return model


def expected_of(model, x):
    law = model.conditional(x)
    found = {"prediction": law.mean(), "quantiles": law.quantiles(LEVELS)}
    return found | {"representation": model.predict(x)}


@pytest.mark.parametrize("as_list", [False, True])
def test_named_inputs_keep_their_names_and_shapes(check, as_list):
    pack = (lambda x: list(x.values())) if as_list else dict
    (x, y), new = with_images(200), with_images(ROWS, seed=1)[0]
    model = trained(pack(x), y, representer=image_and_dose(as_list=as_list))
    feed = {name: values.astype(np.float64) for name, values in new.items()}
    metadata = check(model, feed, expected_of(model, pack(new)), **FOR_NUMBERS)
    assert [(c["input"], c.get("shape")) for c in metadata["columns"]] == [
        ("image", [6, 6, 1]),
        ("dose", None),
    ]


def test_a_raw_frame_and_a_network_of_your_own(check):
    new = shops(ROWS, seed=1)[0]
    model = trained(*shops(400), representer=keras.Sequential([layers.Dense(2)]))
    assert check(model, new, expected_of(model, new), **FOR_NUMBERS)["format_version"] == 1


def test_two_frames_with_the_same_columns(check):
    def both(rows, seed):
        return {name: shops(rows, seed + at)[0][["size", "site"]] for at, name in enumerate("ab")}

    model, new = trained(both(200, 0), shops(200)[1]), both(ROWS, 5)
    feed = pd.concat([table.add_prefix(f"{name}.") for name, table in new.items()], axis=1)
    expected = {"representation": model.predict(new), "novelty": model.novelty(new)}
    check(model, feed, expected, outputs=list(expected))


def test_codes_and_novelty(check):
    x = np.random.default_rng(0).normal(5, 1, size=(ROWS, 3))
    x[::3, 0], x[1::3, 0], x[300::7, 1], x[300::11, 2] = -999, np.nan, np.nan, 0
    model = trained(x[:300], x[:300, 1])
    assert model.schema.encodings[0].codes == [-999]
    expected = {"representation": model.predict(x), "novelty": model.novelty(x)}
    check(model, {"x": x}, expected, outputs=list(expected))


@pytest.mark.parametrize("is_functional", [True, False])
def test_a_feature_space_is_inside_the_file(check, is_functional):
    network, table, y = feature_space(is_functional=is_functional)
    model, new = (
        trained(table, y, representer=network),
        table.sample(ROWS, replace=True, random_state=0),
    )
    new.iloc[:3, 1:] = ["unseen", 8]
    check(model, new, expected_of(model, new), **FOR_NUMBERS)


def test_bins_and_counts_convert(check, caplog):
    bins = layers.Discretization([-1, 0, 0.5], output_mode="count")
    x = np.random.default_rng(0).normal(size=(ROWS, 3)).round(1)  # Some lie on a boundary.
    model = trained(x[:200], x[:200, 0], representer=keras.Sequential([bins, layers.Dense(2)]))
    check(model, {"x": x}, {"representation": model.predict(x)})
    assert "table_initializer" not in caplog.text


def test_free_text_trains_and_goes_into_a_saved_model(tmp_path):
    words = layers.TextVectorization(output_sequence_length=2, vocabulary=["good", "bad"])
    network = [keras.Input((1,), dtype="string"), words, layers.Embedding(4, 2), layers.Flatten()]
    model = small(representer=keras.Sequential([*network, layers.Dense(2)]), jit_compile="auto")
    texts = np.array(["Good food!", "bad, sadly", "so so"], object)
    model.fit(np.resize(texts, 99), np.arange(99.0) % 3, epochs=1, verbose=0)
    model.export(tmp_path / "saved")
    served = saved_model.load(tmp_path / "saved")({"x": texts[:, None]})["representation"]
    np.testing.assert_allclose(served, model.predict(texts), atol=1e-5)
    assert len(np.unique(served, axis=0)) == 3


def test_hashing_goes_into_a_saved_model_and_is_named_for_onnx(tmp_path):
    text = keras.Input((1,), dtype="string")
    hashed = layers.Hashing(8, output_mode="one_hot", name="hashed")(text)
    labels = np.resize(np.array(["a", "b", "c"], object), 64)
    model = trained(
        labels, np.arange(64.0) % 3, representer=keras.Model(text, layers.Dense(2)(hashed))
    )
    model.export(tmp_path / "saved")
    assert (tmp_path / "saved" / "saved_model.pb").exists()
    with pytest.raises(ExportError, match="Layer 'hashed'"):
        model.export(tmp_path / "m.onnx", "onnx")


def test_text_columns_alone(check):
    (table, y), new = shops(200), shops(ROWS, seed=1)[0][["site", "shop"]]
    model = trained(table[["site", "shop"]], y)
    expected = {"representation": model.predict(new), "novelty": model.novelty(new)}
    check(model, new, expected, outputs=list(expected), verbose=False)


@pytest.mark.parametrize("is_keras", [True, False])
def test_a_mixed_response(check, is_keras):
    (table, y), new = shops(300), shops(ROWS, seed=1)[0]
    y = pd.DataFrame(
        {"is big": y > 0, "size": 1e9 + y, "größe": np.digitize(y, [-1, 1]).astype(str)}
    )
    model = trained(table, y) if is_keras else MSRLTransformer(max_steps=8).fit(table, y)
    law = model.conditional(new)
    names = ["probabilities_is_big", "probabilities_grosse"]
    expected = dict(zip(names, law.probabilities(), strict=True)) | {"prediction": law.mean()}
    metadata = check(model, new, expected, outputs=["prediction", "probabilities"])
    assert metadata["classes"] == dict(zip(names, ([False, True], ["0", "1", "2"]), strict=True))
    assert metadata["predicted"] == ["size"]


def test_an_output_that_the_response_lacks_is_refused(tmp_path):
    table, y = shops(64)
    for response, outputs, message in (
        (y, ["probabilities"], "no classes"),
        (np.where(y > 0, "a", "b"), "quantiles", "no mean"),
        (y, ["mean"], "`outputs` must be one of"),
        (y, [], "at least one"),
    ):
        with pytest.raises(ValueError, match=message):
            trained(table, response).export(tmp_path / "m", outputs=outputs)
    assert not list(tmp_path.iterdir())
