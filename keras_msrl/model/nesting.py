"""Keeping a fitted model's weights from the training of a larger model that holds it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import keras


class Hold:
    """Marks variables as not trainable, and knows which, so that `MSRL.fit` can still train them.

    Stopping their gradient would not do: weight decay would shrink them all the same.
    """

    def __init__(self) -> None:
        self.is_in_use = False
        self._held: list[keras.Variable] = []

    def take(self, variables: Sequence[keras.Variable]) -> None:
        self.is_in_use = True
        for variable in variables:
            if variable.trainable:
                variable.trainable = False
                self._held.append(variable)

    def release(self) -> None:
        for variable in self._held:
            variable.trainable = True
        self._held = []

    @contextmanager
    def released(self) -> Iterator[None]:
        held = self._held
        self.release()
        try:
            yield
        finally:
            if held:
                self.take(held)
