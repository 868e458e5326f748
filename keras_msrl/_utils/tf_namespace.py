"""NumPy's names for the TensorFlow operations that the formulas use.

`keras.ops` would do, but for its habit of turning float64 into float32.
"""

from types import SimpleNamespace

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
