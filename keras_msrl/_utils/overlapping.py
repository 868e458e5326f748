"""A setting of the whole process, which several threads may want at once."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ContextDecorator, ExitStack


class Overlapping(ContextDecorator):
    """The setting lasts until the last of any overlapping uses ends."""

    def __init__(self, setting: Callable[[], AbstractContextManager]) -> None:
        self._setting, self._undoing = setting, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undoing.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undoing.close()
