"""Columns whose values differ too little, for their size, for float32 to tell them apart.

A file takes those as float64, and splits each value into two float32 parts.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import tensorflow as tf

from keras_msrl._utils.tensors import Tensor
from keras_msrl._utils.tf_namespace import to_float32
from keras_msrl.data.encoding import Encoding

FAR_FROM_ZERO = 256  # In spreads. Nearer, float32 keeps a value to 1e-5 of a spread.
DROPPED_BITS = 29  # Of a float64, in a float32.


def wide_columns(encoding: Encoding) -> set[str]:
    if not encoding.scaled:
        return set()
    is_far = np.abs(encoding.centre) > FAR_FROM_ZERO * encoding.spread
    pairs = zip(encoding.numeric, is_far, strict=True)
    return {column.name for column, far in pairs if far or column.kind == "date"}


def split(values: Tensor, *, has_float64: bool) -> tuple[Tensor, Tensor]:
    """The nearest float32, and what that leaves over."""
    nearest = tf.cast(values, tf.float32)
    rounded = tf.cast(nearest, tf.float64)
    if has_float64:
        return nearest, tf.cast(values - rounded, tf.float32)
    # LiteRT can cast a float64, but not subtract one. Neighbouring floats have neighbouring bits.
    bits = tf.bitcast(rounded, tf.int64)
    step = tf.cast(tf.bitcast(bits + 2**DROPPED_BITS, tf.float64), tf.float32) - nearest
    steps = tf.cast(tf.bitcast(values, tf.int64) - bits, tf.float32) * 2.0**-DROPPED_BITS
    return nearest, steps * step


@dataclass(frozen=True)
class SplitEncoding(Encoding):
    """For one trace, whose `nearest` values come with their `leftovers`."""

    nearest: Any = None
    leftovers: Any = None

    @classmethod
    def of(cls, encoding: Encoding, nearest: Tensor, leftovers: Tensor) -> "SplitEncoding":
        same = {field.name: getattr(encoding, field.name) for field in fields(encoding)}
        return cls(**same, nearest=nearest, leftovers=leftovers)

    def centred(self, filled: Tensor) -> Tensor:
        centre = to_float32(self.centre)
        leftovers = tf.where(tf.math.is_nan(self.leftovers), 0 * centre, self.leftovers)
        # A gap or a code has become the centre, of which nothing is left over.
        is_given = tf.cast(tf.equal(filled, self.nearest), tf.float32)
        return filled - centre + is_given * (leftovers - (self.centre - centre))
