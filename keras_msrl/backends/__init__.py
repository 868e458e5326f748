"""Gradients, compilation and distribution: the only code that differs between back ends."""

from importlib import import_module
from typing import TYPE_CHECKING

import keras

if keras.backend.backend() not in ("tensorflow", "jax"):
    raise ImportError(
        f"keras-msrl runs on Keras's tensorflow and jax back ends, not {keras.backend.backend()}."
    )
if TYPE_CHECKING:  # The two modules have the same names.
    from keras_msrl.backends import tensorflow as backend
else:
    backend = import_module(f"{__name__}.{keras.backend.backend()}")

__all__ = ["backend"]
