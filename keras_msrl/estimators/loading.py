"""Opening a saved estimator, or a saved Keras model."""

import os
from typing import Any

from keras_msrl.estimators import archive
from keras_msrl.estimators.base import CLASSES, SAVED, Estimator


def load(path: str | os.PathLike[str]) -> Any:
    """Open what an estimator's or an `MSRL`'s `save` wrote. This runs no code from the file."""
    if os.fspath(path).endswith(".keras"):
        from keras_msrl.model.description import load_model  # Loads TensorFlow.

        return load_model(path)
    return archive.read(path, _estimator_of)


def _estimator_of(content: dict[str, Any]) -> Estimator:
    cls = {cls.__name__: cls for cls in CLASSES}[content["estimator"]]
    estimator = cls(**content["parameters"])
    estimator.__dict__.update({name: content["fitted"][name] for name in SAVED})
    return estimator._describe_fit()
