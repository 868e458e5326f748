"""A Keras representer as the network of a `Predictor`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import keras
import numpy as np

from keras_msrl._utils.keras_private import all_layers
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.backends import backend
from keras_msrl.data.schema import Features, Schema

TABLE_CHUNK_ROWS = 4096
IMAGE_CHUNK_VALUES = 2**19


@dataclass
class KerasNetwork:
    layer: keras.Layer
    schema: Schema
    compiled: Callable[[Features], np.ndarray]  # `represent`, on arrays.
    # As constants, the weights carry neither the critics nor a strategy into a file.
    constants: list[tuple[keras.Variable, np.ndarray]] | None = None

    @property
    def chunk_rows(self) -> int:
        return chunk_rows(self.schema)

    def __call__(self, xp: Namespace, features: Features) -> Tensor:
        encodings = self.schema.featured
        if xp is np:
            arrays = {e.name: np.asarray(features[e.name], e.numpy_dtype) for e in encodings}
            return self.compiled(arrays).astype(np.float64)
        tensors = {each.name: xp.astype(features[each.name], each.dtype) for each in encodings}
        if self.constants is None:
            outputs = represent(self.layer, self.schema, tensors)
        else:
            with keras.StatelessScope(self.constants):
                outputs = represent(self.layer, self.schema, tensors)
        return xp.astype(outputs, backend.WIDEST_FLOAT)


def chunk_rows(schema: Schema) -> int:
    """How many rows a Keras layer is given at a time."""
    if all(len(encoding.row_shape) == 1 for encoding in schema.featured):
        return TABLE_CHUNK_ROWS
    return max(16, IMAGE_CHUNK_VALUES // schema.values_per_row)


def represent(
    layer: keras.Layer,
    schema: Schema,
    features: Features,
    *,
    training: bool = False,
    **options: bool,
) -> Tensor:
    """The representer's outputs, in float32."""
    with full_precision(layer, active=not training):
        outputs = keras.ops.cast(
            layer(schema.pack(features), training=training, **options), "float32"
        )
    rows = next(iter(features.values())).shape[0]
    is_lost = rows is not None and outputs.shape[0] is None  # As after `TextVectorization`.
    return keras.ops.reshape(outputs, (rows, *outputs.shape[1:])) if is_lost else outputs


@contextmanager
def full_precision(network: keras.Layer, *, active: bool = True) -> Iterator[None]:
    """Mixed precision is for training only, so that `predict` and the exports agree."""
    layers = all_layers(network) if active else []
    mixed = [(layer, layer.dtype_policy) for layer in layers if layer.compute_dtype != layer.dtype]
    for layer, _ in mixed:
        layer.dtype_policy = "float32"
    try:
        yield
    finally:
        for layer, policy in mixed:
            layer.dtype_policy = policy
