"""The default representer once it is trained: plain arrays, which need no TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.schema import Features
from keras_msrl.prediction import formulas

Shuffler = Callable[[np.ndarray, np.ndarray], np.ndarray]


@record
@dataclass
class TableNetwork:
    weights: list[np.ndarray]

    @property
    def chunk_rows(self) -> int:
        return 512  # Few, so that the layers stay in cache.

    def __call__(self, xp: Namespace, features: Features) -> Tensor:
        (table,) = features.values()
        return xp.transpose(formulas.represent(xp, self.weights, table))

    def shuffler(self, features: np.ndarray) -> Shuffler:
        """From some features' positions and a new order of their rows to the outputs, in float32.

        A call costs the same at any width of the table.
        """
        shortcut, kernel, *rest = (each.astype(np.float32) for each in self.weights)
        inputs = formulas.widened(np, features.astype(np.float32))
        # What the unshuffled rows give through the shortcut and the first layer joins the biases.
        rest[0] = rest[0] + kernel @ inputs
        rest[-1] = rest[-1] + shortcut @ inputs

        def with_shuffled(positions: np.ndarray, order: np.ndarray) -> np.ndarray:
            own = np.concatenate([positions, positions + features.shape[1]])
            change = inputs[own][:, order] - inputs[own]
            return formulas.perceptron(np, [shortcut[:, own], kernel[:, own], *rest], change).T

        return with_shuffled
