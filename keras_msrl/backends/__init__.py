"""Gradients, compilation and distribution: the only code that differs between back ends."""

from importlib import import_module
from typing import Any

import keras

if keras.backend.backend() not in ("tensorflow", "jax"):
    raise ImportError(
        f"keras-msrl runs on Keras's tensorflow and jax back ends, not {keras.backend.backend()}."
    )
backend: Any = import_module(f"{__name__}.{keras.backend.backend()}")
