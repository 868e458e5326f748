"""The built-in networks. Each keeps its weights in one variable.

One variable means one optimizer update, which halves the time to trace and compile a step.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_msrl import fast_paths, formulas, objective
from keras_msrl.backends import backend
from keras_msrl.fast_paths import FAST
from keras_msrl.formulas import Tensor


class PackedNetwork(keras.layers.Layer):
    """Weights of the given shapes, drawn with the given standard deviations."""

    def __init__(
        self, shapes: Sequence[tuple[int, ...]], deviations: Sequence[float], **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **{"dtype": "float32", **kwargs})
        sizes = [int(np.prod(shape)) for shape in shapes]
        self._shapes, self._ends = tuple(shapes), np.cumsum(sizes)
        self._deviations = np.repeat(deviations, sizes)
        self.packed = self.add_weight((sum(sizes),), "zeros", name="packed", autocast=False)
        self.built = True

    def initialise(self, rng: np.random.Generator) -> None:
        self.packed.assign(self._deviations * rng.normal(size=len(self._deviations)))

    def unpack(self, dtype: str = "float32") -> list[Tensor]:
        return self._split(backend.xp, ops.cast(self.packed.value, dtype))

    def arrays(self) -> list[np.ndarray]:
        return self._split(np, self.packed.numpy().astype(np.float64))

    def _split(self, xp: formulas.Namespace, packed: Tensor) -> list[Tensor]:
        parts = xp.split(packed, self._ends[:-1].tolist(), axis=0)
        return [
            xp.reshape(part, tuple(shape)) for part, shape in zip(parts, self._shapes, strict=True)
        ]


class Perceptron(PackedNetwork):
    """SiLU layers beside a linear shortcut. `gains` scale the first and last layers' draws."""

    def __init__(
        self, sizes: Sequence[int], gains: tuple[float, float] = (1.0, 0.1), **kwargs: Any
    ) -> None:
        kernels = np.sqrt(2 / np.array(sizes[:-1]))
        kernels[0] *= gains[0] / np.sqrt(2)
        kernels[-1] *= gains[1]
        deviations = [0.0, *(value for kernel in kernels for value in (kernel, 0.1))]
        super().__init__(formulas.perceptron_shapes(sizes), [*deviations[:-1], 0.0], **kwargs)
        places = self._split(np, np.arange(self._ends[-1], dtype=np.int32))
        self._fast = fast_paths.FastPerceptron(places)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.transpose(self.of_columns(ops.transpose(inputs)))

    def of_columns(self, inputs: Tensor) -> Tensor:
        return self._fast(ops.cast(self.packed.value, inputs.dtype), inputs)


class Representer(Perceptron):
    """The default R, with a penalty that switches off the inputs that only fit noise."""

    def __init__(self, width: int, hidden: Sequence[int], dim: int, **kwargs: Any) -> None:
        super().__init__((2 * width, *hidden, dim), gains=(1.0, 1.0), **kwargs)
        self.input_penalties = self.add_weight((width,), "ones", trainable=False, autocast=False)
        self.sparsity = self.add_weight((), "zeros", trainable=False, autocast=False)

    def call(self, features: Tensor, training: bool = False) -> Tensor:
        xp, features = backend.xp, ops.cast(features, self.compute_dtype)
        if training:
            return ops.transpose(self.of_columns(formulas.widened(xp, features)))
        return ops.transpose(formulas.represent(xp, self.unpack(features.dtype), features))

    def penalty(self) -> Tensor:
        shortcut, kernel = self.unpack()[:2]
        squares = ops.sum(ops.square(shortcut), axis=0) + ops.sum(ops.square(kernel), axis=0)
        per_feature = ops.sum(ops.reshape(squares, (2, -1)), axis=0)
        return self.sparsity * objective.selection_penalty(per_feature, self.input_penalties.value)


class ClassCritics(PackedNetwork):
    """One small network for each class, and the class frequencies that weight them."""

    def __init__(self, width: int, classes: int, **kwargs: Any) -> None:
        units = int(np.clip(256 // classes, 2, 32))
        hidden = units * classes
        shapes = [(classes, width), (hidden, width), (hidden, 1), (units, classes, 1), (classes, 1)]
        super().__init__(shapes, [0.3, 1.0, 1.0, 0.3 / units, 0.0], **kwargs)
        self.log_shares = self.add_weight((classes, 1), "zeros", trainable=False)

    def of_columns(self, inputs: Tensor) -> Tensor:
        return formulas.class_scores(FAST, self.unpack(), inputs)


class LinearReadout(PackedNetwork):
    """Starts with the first coordinates aimed at the first response columns."""

    def __init__(self, width: int, outputs: int, **kwargs: Any) -> None:
        super().__init__([(outputs, width), (outputs, 1)], [0.0, 0.0], **kwargs)

    def initialise(self, rng: np.random.Generator) -> None:
        outputs, width = self._shapes[0]
        self.packed.assign(np.append(0.5 * np.eye(outputs, width), np.zeros(outputs)))

    def of_columns(self, inputs: Tensor) -> Tensor:
        kernel, bias = self.unpack()
        return fast_paths.matmul(kernel, inputs) + bias
