"""NumPy's work between blocks of compiled steps."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()  # The limit is the whole process's, so two uses must not overlap.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """OpenBLAS's other threads spin on after a product, which slows the next block."""
    with _lock, _controller().limit(limits=1, user_api="blas"):
        yield
