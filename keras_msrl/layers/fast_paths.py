"""Training's forms of the networks, with their gradients written out for XLA on a CPU.

XLA compiles each distinct loop apart, at about 20 ms each, and its fast matrix product refuses a
transposed left operand. tests/layers holds these forms to the plain ones.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from keras import ops

from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends import backend

xp = backend.xp
_CONSTANTS = np.array([0, 1.2784645], np.float32)  # SiLU takes the second to 1.


class FastPerceptron:
    """`formulas.perceptron`, from packed weights.

    Each layer has one more unit, always 1, that carries the next layer's bias. Layers of one width
    then share their loops, and a bias's gradient comes with its kernel's.
    """

    def __init__(self, places: Sequence[np.ndarray]) -> None:
        """`places` are the weights of `formulas.perceptron`, as positions in the packed vector."""
        shortcut, *layers = places
        zero = sum(part.size for part in places)  # Where `_CONSTANTS` start.
        pairs = [*zip(layers[::2], layers[1::2], strict=True), (shortcut, 0 * layers[-1] + zero)]
        joined = [np.hstack(pair) for pair in pairs]
        self._matrices = [np.pad(each, ((0, 1), (0, 0)), constant_values=zero) for each in joined]
        for matrix in self._matrices:
            matrix[-1, -1] = zero + 1
        self._matrices[-2:] = joined[-2:]
        self._transposes = [kernel.T for kernel, _ in pairs]
        order = np.argsort(np.concatenate([each.T.ravel() for each in joined]))
        self._packing = order[:zero].astype(np.int32)

    def __call__(self, packed: Tensor, inputs: Tensor) -> Tensor:
        @ops.custom_gradient
        def apply(packed: Tensor, inputs: Tensor) -> tuple[Tensor, Any]:
            source = xp.concatenate([packed, xp.astype(_CONSTANTS, packed.dtype)], axis=0)
            *hidden, last, shortcut = (xp.take(source, each, axis=0) for each in self._matrices)
            layers, gates = [with_ones(inputs)], []
            for matrix in hidden:
                sums = matrix @ layers[-1]
                gates.append(ops.sigmoid(sums))
                layers.append(sums * gates[-1])
            outputs = last @ layers[-1] + shortcut @ layers[0]
            return outputs, _of_upstream(partial(self._gradients, packed, layers, gates))

        return apply(packed, inputs)

    def _gradients(
        self, packed: Tensor, layers: list[Tensor], gates: list[Tensor], upstream: Tensor
    ) -> tuple[Tensor, Tensor]:
        *kernels, shortcut = (xp.take(packed, each, axis=0) for each in self._transposes)
        found, flowing = [xp.inner(layers[0], upstream)], upstream
        for depth in reversed(range(len(kernels))):
            found.insert(0, xp.inner(layers[depth], flowing))
            flowing = kernels[depth] @ flowing
            if depth:
                gate, value = gates[depth - 1], layers[depth]
                flowing *= (gate + value - gate * value)[:-1]
        unpacked = xp.concatenate([xp.reshape(part, (-1,)) for part in found], axis=0)
        return xp.take(unpacked, self._packing, axis=0), flowing + shortcut @ upstream


def _of_upstream(gradients: Callable[[Tensor], Any]) -> Callable[..., Any]:
    """As `keras.ops.custom_gradient` wants it on every back end."""
    return lambda *args, upstream=None: gradients(*(args or (upstream,)))


def with_ones(columns: Tensor) -> Tensor:
    return ops.pad(columns, [(0, 1), (0, 0)], constant_values=1)


@ops.custom_gradient
def matmul(kernel: Tensor, inputs: Tensor) -> tuple[Tensor, Any]:
    def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
        # XLA would fold a plain transpose into the product. A gather makes a real copy.
        order = np.arange(np.prod(kernel.shape), dtype=np.int32).reshape(kernel.shape).T
        transposed = xp.take(xp.reshape(kernel, (-1,)), order, axis=0)
        return xp.inner(upstream, inputs), transposed @ upstream

    return kernel @ inputs, _of_upstream(gradients)


FAST = SimpleNamespace(
    **vars(xp) | {"matmul": lambda left, right: matmul(ops.convert_to_tensor(left), right)}
)
