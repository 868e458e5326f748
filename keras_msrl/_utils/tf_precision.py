"""Matrix products in full float32, which a recent GPU would otherwise round to 10 bits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

_lock = threading.Lock()
_earlier: list[bool] = []  # The setting that each open block found. The first is the user's.


@contextmanager
def full_precision_products() -> Iterator[None]:
    """So that predictions agree with an exported file. The setting belongs to the whole process."""
    settings = tf.config.experimental
    with _lock:
        _earlier.append(settings.tensor_float_32_execution_enabled())
        settings.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        with _lock:
            settings.enable_tensor_float_32_execution(_earlier.pop())
