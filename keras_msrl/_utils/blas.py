"""NumPy's small matrix products, on one thread.

OpenBLAS's threads gain nothing on them. They spin on afterwards, which slows any compiled steps,
and on a busy machine they wait so long for each other that a prediction takes 40 times as long.
"""

import threading
from contextlib import ContextDecorator
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _OneThread(ContextDecorator):
    """The limit is the whole process's, so it lasts until the last of any overlapping uses ends."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _libraries().limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneThread()
