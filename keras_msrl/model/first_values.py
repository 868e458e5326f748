"""What `restart` goes back to."""

from collections.abc import Iterable

import keras
import numpy as np


class FirstValues:
    def __init__(self) -> None:
        self._values: dict[int, tuple[keras.Variable, np.ndarray]] = {}

    def note(self, variables: Iterable[keras.Variable]) -> None:
        """Keep the present value of each variable that has none kept yet."""
        for variable in variables:
            if id(variable) not in self._values:
                self._values[id(variable)] = variable, variable.numpy()

    def restore(self, variables: Iterable[keras.Variable]) -> None:
        for variable in variables:
            if id(variable) in self._values:
                variable.assign(self._values[id(variable)][1])
