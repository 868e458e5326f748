"""Models share an XLA compilation only where their steps are the same computation."""

import numpy as np
import tensorflow as tf

from keras_msrl.backends import tf_sharing
from tests.support.small_models import X, Y, small


def test_a_second_model_compiles_nothing_and_trains_its_own_weights():
    first, second, plain = (
        small(seed=seed, hidden=(5,), jit_compile=jit)
        for seed, jit in ((0, True), (1, True), (1, False))
    )
    first.fit(X, Y, epochs=2, verbose=0)
    before, count = first.get_weights(), len(tf_sharing._compiled)
    for model in (second, plain):
        model.fit(X, Y, epochs=2, verbose=0)
    assert len(tf_sharing._compiled) == count
    np.testing.assert_array_equal(first.get_weights()[0], before[0])
    np.testing.assert_allclose(second.get_weights()[0], plain.get_weights()[0], atol=2e-4)


def test_any_difference_but_a_name_or_a_variable_makes_another_function():
    def run(inner, value=2.0, shape=()):
        weight, nested = tf.Variable(value), tf.function(inner, autograph=False)
        outer = tf.function(lambda x: [nested(x, weight)], jit_compile=True, autograph=False)
        trace, count = outer.get_concrete_function(tf.TensorSpec(shape)), len(tf_sharing._compiled)
        result = tf_sharing.shared(trace)([tf.fill(shape, 7.0)])[0]
        return float(np.sum(result)), len(tf_sharing._compiled) > count

    assert run(lambda x, w: x - w + 1) == (6, True)
    assert run(lambda a, b: tf.subtract(a, b, name="other") + 1, value=3.0) == (5, False)
    assert run(lambda x, w: x - w + 2) == (7, True)
    assert run(lambda x, w: w - x + 1) == (-4, True)
    assert run(lambda x, w: x * w + 1) == (15, True)
    assert run(lambda x, w: x - w + 1, shape=(2,)) == (12, True)
