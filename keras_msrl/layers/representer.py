"""The default representer."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.backends import backend
from keras_msrl.layers import objective, recipe
from keras_msrl.layers.networks import Perceptron
from keras_msrl.prediction import formulas
from keras_msrl.prediction.table_network import TableNetwork


@keras.saving.register_keras_serializable(package="keras_msrl")
class Representer(Perceptron):
    """From one or several tables of features to `dim` numbers.

    In training it adds a loss that switches off the inputs that only fit noise.
    """

    def __init__(self, dim: int, hidden: Sequence[int], **kwargs: Any) -> None:
        super().__init__(None, gains=(1.0, 1.0), **kwargs)
        self.dim, self.hidden = dim, tuple(hidden)

    def build(self, input_shape: Any) -> None:
        width = sum(keras.tree.flatten(keras.tree.map_shape_structure(_width_of, input_shape)))
        self.add_layers((2 * width, *self.hidden, self.dim))
        self.input_penalties = self.add_weight((width,), "ones", trainable=False, autocast=False)
        self.sparsity = self.add_weight((), "zeros", trainable=False, autocast=False)

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        xp = backend.xp
        features = _joined(
            xp, [ops.cast(p, self.compute_dtype) for p in keras.tree.flatten(inputs)]
        )
        if not training:
            return ops.transpose(formulas.represent(xp, self.unpack(features.dtype), features))
        self.add_loss(self._penalty())
        return ops.transpose(self.of_columns(formulas.widened(xp, features)))

    def adapt(self, sample: Any, rows: int, *, is_continuous: bool) -> None:
        """Set the penalty, from a sample of the inputs and the number of training rows."""
        features = _joined(np, keras.tree.flatten(sample))
        self.input_penalties.assign(recipe.input_penalties(features, rows))
        self.sparsity.assign(recipe.sparsity(rows, is_continuous))

    def as_arrays(self) -> TableNetwork:
        return TableNetwork(self.arrays())

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"dim": self.dim, "hidden": list(self.hidden)}

    def _penalty(self) -> Tensor:
        shortcut, kernel = self.unpack()[:2]
        squares = ops.sum(ops.square(shortcut), axis=0) + ops.sum(ops.square(kernel), axis=0)
        per_feature = ops.sum(ops.reshape(squares, (2, -1)), axis=0)
        return self.sparsity * objective.selection_penalty(per_feature, self.input_penalties.value)


def _width_of(shape: tuple) -> int:
    if len(shape) > 2:
        raise ValueError(
            f"Rows of shape {tuple(shape[1:])} need a network of your own: pass `representer`."
        )
    return (1, *shape[1:])[-1]


def _joined(xp: Namespace, parts: list[Tensor]) -> Tensor:
    tables = [part if len(part.shape) == 2 else part[:, None] for part in parts]
    return tables[0] if len(tables) == 1 else xp.concatenate(tables, axis=1)
