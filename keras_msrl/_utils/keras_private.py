"""Every private name of Keras that the package uses. tests/_utils has a test for each."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
from keras.src.backend.common import global_state
from keras.src.trainers.compile_utils import MetricsList


class Call(NamedTuple):
    """One symbolic use of a layer or of a function of `keras.ops`."""

    operation: keras.Operation
    args: tuple
    kwargs: dict[str, Any]
    outputs: list[keras.KerasTensor]


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """`layer`, and every layer inside it."""
    return layer._flatten_layers()


def set_layer(owner: keras.Layer, name: str, layer: keras.Layer | None) -> None:
    """Also on a built owner. A replacement takes its forerunner's place among the weights."""
    owner._tracker.unlock()
    if (old := getattr(owner, name, None)) is not None:
        owner._tracker.replace_tracked_value("layers", old, layer)
    setattr(owner, name, layer)


def is_called_by_another(layer: keras.Layer) -> bool:
    """From inside `layer.call`: whether another layer's call led to it."""
    return layer._get_call_context().entry_layer is not layer


def is_loading() -> bool:
    """Whether Keras is rebuilding a model from a file."""
    return global_state.get_global_attribute("shared_objects/id_to_obj_map") is not None


def calls_reading(tensor: keras.KerasTensor) -> Iterator[Call]:
    """The calls that take `tensor`, those made during the iteration included."""
    for node in tensor._keras_history.operation._outbound_nodes:
        if any(tensor is each for each in node.input_tensors):
            yield Call(node.operation, node.arguments.args, node.arguments.kwargs, node.outputs)


def strategy_of(model: keras.Model) -> Any:
    """The `tf.distribute` strategy in whose scope `model` was made, or None."""
    return model._distribute_strategy if keras.backend.backend() == "tensorflow" else None


def set_jit_compile(model: keras.Model, value: bool) -> None:
    """The public setter looks at the layers, and warns under a strategy."""
    model._jit_compile = value


def set_resumed_epoch(model: keras.Model, epoch: int | None) -> None:
    """As `BackupAndRestore` does, to tell `fit` where to go on."""
    model._initial_epoch = epoch


def resumed_epoch(model: keras.Model) -> int | None:
    return model._initial_epoch


def call_in_order(callbacks: keras.callbacks.CallbackList) -> None:
    """Logs are already on the host, so handing them to a thread would only cost time."""
    callbacks._async_train = callbacks._async_test = callbacks._async_predict = False


def as_compiled(metrics: list[keras.Metric]) -> keras.Metric:
    """In the only form in which a callback finds whether a metric should rise or fall."""
    return MetricsList(metrics)


def copy_optimizer(optimizer: keras.Optimizer, name: str) -> keras.Optimizer:
    """An unbuilt copy. It shares any schedule, which need be neither registered nor savable."""
    rate, stand_in = optimizer._learning_rate, object.__new__(type(optimizer))
    vars(stand_in).update(vars(optimizer), _learning_rate=None if callable(rate) else rate)
    changes = {"name": name} | ({"learning_rate": copy.copy(rate)} if callable(rate) else {})
    return type(optimizer).from_config(stand_in.get_config() | changes)


def stop_summing_over_replicas(optimizer: keras.Optimizer) -> None:
    """For gradients that are whole already. Keras would clip each, and then add them up."""
    optimizer._all_reduce_sum_gradients = list
