"""The built-in networks. Each keeps its weights in one variable.

One variable means one optimizer update, which halves the time to trace and compile a step.
"""

import random
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.backends import backend
from keras_msrl.layers import fast_paths
from keras_msrl.layers.fast_paths import FAST
from keras_msrl.prediction import formulas


class PackedNetwork(keras.layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs, "autocast": False})

    def add_packed(self, shapes: Sequence[tuple[int, ...]], deviations: Sequence[float]) -> None:
        """Weights of the given shapes, drawn with the given standard deviations."""
        sizes = [int(np.prod(shape)) for shape in shapes]
        self._shapes, self._ends = tuple(shapes), np.cumsum(sizes)
        self._deviations = np.repeat(deviations, sizes)
        rng = np.random.default_rng(random.getrandbits(31))  # `set_random_seed` fixes it.
        first = keras.initializers.Constant(self.first_values(rng).astype(np.float32))
        self.packed = self.add_weight((sum(sizes),), first, name="packed", autocast=False)

    def first_values(self, rng: np.random.Generator) -> np.ndarray:
        return self._deviations * rng.normal(size=len(self._deviations))

    def initialise(self, rng: np.random.Generator) -> None:
        self.packed.assign(self.first_values(rng))

    def assign_arrays(self, arrays: Sequence[np.ndarray]) -> None:
        self.packed.assign(np.concatenate(arrays, axis=None))

    def unpack(self) -> list[Tensor]:
        return self._split(backend.xp, ops.convert_to_tensor(self.packed.value))

    def arrays(self) -> list[np.ndarray]:
        return self._split(np, self.packed.numpy().astype(np.float64))

    def _split(self, xp: Namespace, packed: Tensor) -> list[Tensor]:
        parts = xp.split(packed, self._ends[:-1].tolist(), axis=0)
        return [
            xp.reshape(part, tuple(shape)) for part, shape in zip(parts, self._shapes, strict=True)
        ]


def perceptron_deviations(sizes: Sequence[int], gains: tuple[float, float]) -> list[float]:
    """Of the draws of `formulas.perceptron_shapes`. `gains` scale the first and last layers'."""
    kernels = np.sqrt(2 / np.array(sizes[:-1]))
    kernels[0] *= gains[0] / np.sqrt(2)
    kernels[-1] *= gains[1]
    return [0.0, *[value for kernel in kernels for value in (kernel, 0.1)][:-1], 0.0]


class Perceptron(PackedNetwork):
    """SiLU layers beside a linear shortcut."""

    def __init__(self, sizes: Sequence[int], gains: tuple[float, float] = (1.0, 0.1)) -> None:
        super().__init__()
        self.add_packed(formulas.perceptron_shapes(sizes), perceptron_deviations(sizes, gains))
        places = self._split(np, np.arange(self._ends[-1], dtype=np.int32))
        self._fast = fast_paths.FastPerceptron(places)
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        return ops.transpose(self.of_columns(ops.transpose(inputs)))

    def of_columns(self, inputs: Tensor) -> Tensor:
        return self._fast(ops.cast(self.packed.value, inputs.dtype), inputs)


class ClassCritics(PackedNetwork):
    """One small network for each class, and the class frequencies that weight them."""

    def __init__(self, width: int, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        units = int(np.clip(256 // classes, 2, 32))
        hidden = units * classes
        shapes = [(classes, width), (hidden, width), (hidden, 1), (units, classes, 1), (classes, 1)]
        self.add_packed(shapes, [0.3, 1.0, 1.0, 0.3 / units, 0.0])
        self.log_shares = self.add_weight((classes, 1), "zeros", trainable=False)
        self.built = True

    def of_columns(self, inputs: Tensor) -> Tensor:
        return formulas.class_scores(FAST, self.unpack(), inputs)

    def inherit(self, earlier: "ClassCritics", positions: np.ndarray) -> None:
        """Take over the networks of fewer classes, which are now at `positions`."""
        arrays, classes = self.arrays(), len(self.log_shares.numpy())
        for new, old in zip(arrays, earlier.arrays(), strict=True):
            by_unit = new.reshape(-1, classes, new.shape[-1])  # A view.
            by_unit[:, positions] = old.reshape(-1, len(positions), old.shape[-1])[: len(by_unit)]
        self.assign_arrays(arrays)


class LinearReadout(PackedNetwork):
    """Starts with the first coordinates aimed at the first response columns."""

    def __init__(self, width: int, outputs: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_packed([(outputs, width), (outputs, 1)], [0.0, 0.0])
        self.built = True

    def first_values(self, rng: np.random.Generator) -> np.ndarray:
        outputs, width = self._shapes[0]
        return np.append(0.5 * np.eye(outputs, width), np.zeros(outputs))

    def of_columns(self, inputs: Tensor) -> Tensor:
        kernel, bias = self.unpack()
        return fast_paths.matmul(kernel, inputs) + bias

    def inherit(self, earlier: "LinearReadout", positions: np.ndarray) -> None:
        """Take over fewer outputs, which are now at `positions`."""
        arrays = self.arrays()
        for new, old in zip(arrays, earlier.arrays(), strict=True):
            new[positions] = old
        self.assign_arrays(arrays)
