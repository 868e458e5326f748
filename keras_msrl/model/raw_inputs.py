"""Which inputs of a user's network may be scaled.

Scaling is safe only where the values are merely moved about until a trainable layer mixes them
linearly, as that layer can undo it. Any other layer or operation may depend on the raw values.
"""

import re
from collections.abc import Iterator
from typing import Any

import keras
from keras import KerasTensor, tree

from keras_msrl._utils.keras_private import Call, calls_reading

# By class name, for both layers and the functions of `keras.ops`.
_MIXING = re.compile(
    r"(Einsum)?Dense|Matmul|Einsum|(Depthwise|Separable)?Conv(LSTM)?(\dD)?(Transpose)?"
    r"|LSTM|GRU|(Simple)?RNN|Bidirectional|MultiHeadAttention|(Batch|Layer|Group|RMS)Normalization"
)
_MOVING = re.compile(
    r"Identity|Cast|ConvertToTensor|Reshape|Flatten|Permute|Transpose|Moveaxis|ExpandDims|Squeeze"
    r"|Concatenate|Stack|Unstack|Split|GetItem|RepeatVector|Add|Average|Mean"
    r"|(Spatial|Gaussian|Alpha)?Dropout(\dD)?|GaussianNoise|(Global)?(Max|Average)Pool(ing\dD)?"
    r"|(ZeroPadding|Cropping|UpSampling)\dD|Resizing|Resize|CenterCrop"
    r"|Random(Crop|Flip|Rotation|Translation|Zoom)"
)


def needing_raw_values(
    network: keras.Layer, inputs: Any, sources: dict[str, KerasTensor]
) -> set[str]:
    """Of the named `sources`, from which the symbolic `inputs` of the built `network` were made."""
    flow = _Flow()
    flow.open(Call(network, (inputs,), {}, []))
    return {name for name, source in sources.items() if not flow.is_safe(source)}


class _Flow:
    """Follows values through a network, and into the layers that are made of other operations."""

    def __init__(self) -> None:
        self._opened: list[Call] = []
        self._returned_as: dict[int, tuple[KerasTensor, list[KerasTensor]]] = {}

    def open(self, call: Call) -> None:
        """Run the layer's own code on its symbolic inputs, so that its operations show."""
        if any(call.outputs is other.outputs for other in self._opened):
            return
        self._opened.append(call)
        try:
            results = tree.flatten(call.operation.call(*call.args, **call.kwargs))
        except Exception:  # Code for one back end can fail in any way. What it read stays unread.
            return
        for result in results:
            self._returned_as.setdefault(id(result), (result, []))[1].extend(call.outputs)

    def is_safe(self, source: KerasTensor) -> bool:
        waiting, seen = [source], set()
        while waiting:
            if id(tensor := waiting.pop()) in seen:
                continue
            seen.add(id(tensor))
            readers = list(self._readers(tensor))
            _, outer = self._returned_as.get(id(tensor), (None, None))
            if not keras.backend.is_float_dtype(tensor.dtype) or (not readers and outer is None):
                return False
            waiting += outer or []
            for call in readers:
                operation = getattr(call.operation, "layer", call.operation)  # `TimeDistributed`.
                name = type(operation).__name__
                if _MOVING.fullmatch(name):
                    waiting += call.outputs
                elif not (_MIXING.fullmatch(name) and getattr(operation, "trainable", True)):
                    return False
        return True

    def _readers(self, tensor: KerasTensor) -> Iterator[Call]:
        """Keras's own operations that read `tensor`, once every other has been opened."""
        for call in calls_reading(tensor):
            operation = call.operation
            is_stock = type(operation).__module__.startswith("keras.")
            if is_stock and not isinstance(operation, keras.Model | keras.layers.Lambda):
                yield call
                continue
            before = sum(1 for _ in calls_reading(tensor))
            is_new = not any(call.outputs is other.outputs for other in self._opened)
            self.open(call)
            has_shown = sum(1 for _ in calls_reading(tensor)) > before
            if is_new and not has_shown and id(tensor) not in self._returned_as:
                yield call
