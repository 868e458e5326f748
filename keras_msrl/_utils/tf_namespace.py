"""NumPy's names for the TensorFlow operations that the formulas use.

`keras.ops` would do, but for its habit of turning float64 into float32.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

xp = SimpleNamespace(
    abs=tf.abs,
    astype=tf.cast,
    clip=tf.clip_by_value,
    concatenate=lambda parts, axis: tf.concat(parts, axis),
    cumsum=tf.cumsum,
    equal=tf.equal,
    exp=tf.exp,
    expand_dims=tf.expand_dims,
    floor=tf.floor,
    inner=lambda left, right: tf.matmul(left, right, transpose_b=True),
    isnan=tf.math.is_nan,
    log=tf.math.log,
    matmul=lambda left, right: tf.matmul(tf.convert_to_tensor(left, right.dtype), right),
    max=tf.reduce_max,
    maximum=tf.maximum,
    mean=tf.reduce_mean,
    minimum=tf.minimum,
    reshape=tf.reshape,
    sign=tf.sign,
    sin=tf.sin,
    split=lambda values, starts, axis: tf.split(
        values,
        [b - a for a, b in zip([0, *starts], [*starts, values.shape[axis]], strict=True)],
        axis,
    ),
    sqrt=tf.sqrt,
    sum=tf.reduce_sum,
    take=lambda values, indices, axis: tf.gather(values, indices, axis=axis % len(values.shape)),
    tanh=tf.tanh,
    transpose=tf.transpose,
    where=tf.where,
    zeros_like=tf.zeros_like,
)


def _narrowed(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype == np.float64:
        return to_float32(value)
    return "float32" if isinstance(value, str) and value == "float64" else value


def to_float32(values: np.ndarray) -> np.ndarray:
    largest = np.finfo(np.float32).max
    return np.where(np.isinf(values), values, np.clip(values, -largest, largest)).astype(np.float32)


def _in_float32(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: function(*map(_narrowed, arguments), **options)


# The same, with float32 wherever a formula has a float64 constant or asks for that type.
xp_float32 = SimpleNamespace(**{name: _in_float32(own) for name, own in vars(xp).items()})
