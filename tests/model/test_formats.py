"""Files of every released format give their old outputs, and can be trained further."""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest

from keras_msrl import MSRL, load
from tests.support.saved_cases import CASES, outputs, sampler

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")


def opened(path, make):
    if path.suffix == ".h5":
        model = make()
        model.load_weights(path)
        return model
    return (keras.saving.load_model if path.suffix == ".keras" else load)(path)


def assert_same(found, wanted, tolerance):
    assert found.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("folder", sorted(FIXTURES.iterdir()), ids=lambda folder: folder.name)
def test_a_file_gives_its_old_outputs_survives_saving_and_trains_on(folder, name, tmp_path):
    (make, x, y), wanted = CASES[name], json.loads((folder / "expected.json").read_text())[name]
    model = opened(folder / name, make)
    is_keras = isinstance(model, MSRL)
    assert_same(outputs(model, x, y), wanted, 1e-4 if is_keras else 1e-9)
    (model.save_weights if name.endswith(".h5") else model.save)(tmp_path / name)
    assert_same(outputs(opened(tmp_path / name, make), x, y), outputs(model, x, y), 0)
    if not is_keras:
        model.set_params(reference=sampler, max_steps=32).fit(x, y)
        assert model.transform(x).shape == (len(x), 2)
        return
    steps, before = int(model.optimizer.iterations), model.evaluate(x, y, verbose=0)[2]
    assert steps == int(model.role_optimizers[0].iterations) == 120
    model.fit(x, y, epochs=60, verbose=0)
    assert int(model.optimizer.iterations) == 240
    assert model.evaluate(x, y, verbose=0)[2] > before


def test_the_first_files_of_format_1():
    folder = FIXTURES / "format-1"
    expected = json.loads((folder / "first.json").read_text())
    rows = pd.DataFrame(expected["rows"]).astype({"when": "datetime64[s]"})
    estimator = load(folder / "first.msrl")
    law = estimator.conditional(rows)
    np.testing.assert_allclose(estimator.transform(rows), expected["representation"])
    np.testing.assert_allclose(law.mean(), expected["mean"])
    np.testing.assert_allclose(law.probabilities(), expected["probabilities"])
    model = keras.saving.load_model(folder / "first.keras")
    np.testing.assert_allclose(model.predict(rows[["size"]]), expected["keras"], atol=1e-5)
    model.fit(1e9 + np.linspace(-2, 2, 64), np.linspace(-2, 2, 64), epochs=1, verbose=0)
