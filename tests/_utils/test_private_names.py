"""Each private name of Keras and TensorFlow. A failure here means that the library changed it."""

import gc
import re
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import keras_msrl
from keras_msrl._utils import forks, keras_private, tf_private


def test_no_other_module_reads_a_private_attribute_of_another_object():
    package, found = Path(keras_msrl.__file__).parent, []
    # A named tuple's `_replace` and `_asdict` are public. `_state` is the package's own.
    foreign = re.compile(
        r"\b(?!self\b|keras_msrl\b|cls\b)\w+\._(?!_|replace\b|asdict\b|state\b)\w+"
    )
    for path in sorted({*package.rglob("*.py")} - {*package.glob("_utils/*.py")}):
        found += [f"{path.name}: {name}" for name in foreign.findall(path.read_text("utf-8"))]
    package_text = "".join(path.read_text("utf-8") for path in package.rglob("*.py"))
    assert [each for each in found if f"def {each.rpartition('.')[2]}(" not in package_text] == []


def test_all_layers():
    inner = layers.Dense(1)
    assert inner in keras_private.all_layers(keras.Sequential([keras.Sequential([inner])]))


def test_set_layer_keeps_the_order_of_a_built_owner():
    owner, (a, b, c) = layers.Layer(), (layers.Identity() for _ in range(3))
    keras_private.set_layer(owner, "first", a)
    owner.build(None)
    keras_private.set_layer(owner, "second", b)
    keras_private.set_layer(owner, "first", c)
    assert keras_private.all_layers(owner) == [owner, c, b]


def test_is_called_by_another():
    seen = []

    class Asking(layers.Layer):
        def call(self, x):
            seen.append(keras_private.is_called_by_another(self))
            return x

    inner = Asking()
    inner(tf.ones((1, 1)))
    alone = seen[-1]
    keras.Sequential([inner])(tf.ones((1, 1)))
    assert (alone, seen[-1]) == (False, True)


def test_is_loading(tmp_path):
    class Asking(layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.was_loaded = keras_private.is_loading()

        def call(self, x):
            return x

    (model := keras.Sequential([keras.Input((1,)), Asking()])).save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras", {"Asking": Asking})
    assert [each.layers[0].was_loaded for each in (model, loaded)] == [False, True]


def test_calls_reading():
    x, dense = keras.Input((2,)), layers.Dense(1)
    output = dense(x)
    (call,) = keras_private.calls_reading(x)
    assert call.operation is dense and call.args[0] is x and call.outputs[0] is output


def test_strategy_jit_and_resumed_epoch(tmp_path):
    with (strategy := tf.distribute.OneDeviceStrategy("CPU:0")).scope():
        assert keras_private.strategy_of(keras.Sequential()) is strategy
    model = keras.Sequential([layers.Dense(1)])
    model.compile(loss="mse")
    assert (keras_private.strategy_of(model), keras_private.resumed_epoch(model)) == (None, None)
    keras_private.set_resumed_epoch(model, 2)
    assert model.fit(np.ones((2, 1)), np.ones(2), epochs=3, verbose=0).epoch == [2]
    keras_private.set_jit_compile(model, True)
    assert model.jit_compile is True


def test_call_in_order():
    listed = keras.callbacks.CallbackList()
    names = set(vars(listed))
    keras_private.call_in_order(listed)
    assert set(vars(listed)) == names
    assert not any(value is True for name, value in vars(listed).items() if "async" in name)


def test_as_compiled():
    stopper, metric = keras.callbacks.EarlyStopping("auc"), keras.metrics.AUC(name="auc")
    stopper.set_model(SimpleNamespace(metrics=[keras_private.as_compiled([metric])]))
    for epoch, value in enumerate([0.6, 0.7]):
        stopper.on_epoch_end(epoch, {"auc": value})
    assert stopper.best == 0.7


def test_copy_optimizer():
    for rate in (0.25, keras.optimizers.schedules.CosineDecay(0.25, 9), lambda: 0.25):
        original = keras.optimizers.Adam(rate, beta_1=0.5)
        copy = keras_private.copy_optimizer(original, "copy")
        assert (copy.name, copy.beta_1, float(copy.learning_rate)) == ("copy", 0.5, 0.25)
        assert copy.iterations is not original.iterations


def test_traces_and_their_custom_gradients():
    weight = tf.Variable(2.0)
    double = tf.custom_gradient(lambda x: (2 * x, lambda upstream: upstream))
    trace = tf.function(lambda x: weight * double(x)).get_concrete_function(tf.TensorSpec(()))
    assert float(tf_private.call_flat(trace, [tf.constant(3.0)])) == 12
    registry = tf_private.framework._gradient_registry
    before = len(registry.list())
    tf_private.release_custom_gradients(trace.graph)
    assert len(registry.list()) == before - 1
    tf_private.strip_custom_gradients(trace.graph)
    assert "CustomGradient" not in str(trace.graph.as_graph_def())
    assert not tf_private.with_constant_weights(trace).variables


def test_a_detached_function_outlives_its_trace_and_takes_other_variables():
    first, second = tf.Variable(2.0), tf.Variable(5.0)
    inner = tf.function(lambda x: first * x)
    trace = tf.function(lambda x: inner(x) + 1).get_concrete_function(tf.TensorSpec(()))
    function = tf_private.DetachedFunction(trace)
    trace = inner = None
    gc.collect()
    assert float(function([tf.constant(3.0), second.handle])[0]) == 16
    assert len(function.definitions()) == 2


def test_operations_inside_a_loop_are_found():
    loop = tf.function(lambda x: tf.while_loop(lambda v: v < 9, lambda v: [tf.exp(v)], [x]))
    graph = loop.get_concrete_function(tf.TensorSpec(())).graph
    assert "Exp" in {operation.type for operation in tf_private.operations_of(graph)}


def test_a_running_tensorflow_is_noticed():
    tf.ones(1)
    assert forks.is_runtime_started()


def test_stop_summing_over_replicas():
    optimizer, variable = keras.optimizers.SGD(1.0), keras.Variable([1.0])
    with mock.patch.object(type(optimizer), "_all_reduce_sum_gradients") as summing:
        keras_private.stop_summing_over_replicas(optimizer)
        optimizer.apply([tf.constant([0.25])], [variable])
    assert variable.numpy() == 0.75 and not summing.called
