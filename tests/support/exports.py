"""Reading exported files as a user would."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd

import keras_msrl

FORMATS = {"onnx": "model.onnx", "tf_saved_model": "saved_model"}
BATCH_SIZES = (1, 7, 10_000)
ROWS = max(BATCH_SIZES)
LEVELS = [0.1, 0.5, 0.9]
LOCAL_PATHS = (sys.prefix, str(Path(keras_msrl.__file__).parent), "site-packages", ".partial-")


def assert_close(found, wanted, scale):
    np.testing.assert_allclose(found, wanted, 0, 1e-5 * scale, equal_nan=False, strict=True)


def read_metadata(folder):
    (entry,) = onnx.load(folder / "model.onnx").metadata_props
    assert entry.key == "keras_msrl"
    assert entry.value == (folder / "saved_model/assets.extra/keras_msrl.json").read_text()
    return json.loads(entry.value)


def contents(path):
    return {file: file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


def raw_input(values):
    """The documented input rules, written without the package's help."""
    if values.dtype.kind == "M":
        return np.array([np.nan if pd.isna(date) else date.timestamp() for date in values])
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(np.float64, na_value=np.nan)
    return np.array(["" if pd.isna(label) else str(label) for label in values])
