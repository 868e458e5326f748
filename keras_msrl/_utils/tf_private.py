"""Every private name of TensorFlow that training and export use. tests/_utils has their tests."""

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import ops as framework
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from keras_msrl._utils.tensors import Tensor

type Trace = tf.types.experimental.ConcreteFunction
_CUSTOM_GRADIENT = "_gradient_op_type"


def call_flat(trace: Trace, inputs: Sequence[Tensor]) -> Tensor:
    """Without `tf.function`'s dispatch, which costs as much as a training step or two."""
    return trace._call_flat(inputs, trace.captured_inputs)


class DetachedFunction:
    """What the runtime has of a trace. It holds neither the trace's graph nor its variables."""

    def __init__(self, trace: Trace) -> None:
        # The runtime keeps a function for as long as any such object has its name.
        self._functions = [
            AtomicFunction(each.name, each._bound_context, each.function_type)
            for each in (trace._inference_function, *trace.graph._functions.values())
        ]
        self.name: str = self._functions[0].name.decode()

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """`inputs` are those of the trace, and then what it captured."""
        return self._functions[0].call_flat(*inputs)

    def definitions(self) -> dict[str, Any]:
        """The `FunctionDef` of this function, and of each that it calls, by name."""
        return {each.name.decode(): each.definition for each in self._functions}


def operations_of(graph: tf.Graph) -> Iterator[tf.Operation]:
    """Those inside loops, branches and called functions included."""
    yield from graph.get_operations()
    for function in graph._functions.values():
        yield from function.graph.get_operations()


def release_custom_gradients(graph: tf.Graph) -> None:
    """For a graph that will not be differentiated again.

    TensorFlow keeps each custom gradient for the life of the process, and with it the whole graph.
    """
    for operation in _with_custom_gradient(graph):
        framework._gradient_registry._registry.pop(
            operation.get_attr(_CUSTOM_GRADIENT).decode(), None
        )


def strip_custom_gradients(graph: tf.Graph) -> None:
    """One in a file, such as that of Keras's tanh, would cause a warning at every load."""
    release_custom_gradients(graph)
    for operation in _with_custom_gradient(graph):
        operation._clear_attr(_CUSTOM_GRADIENT)


def with_constant_weights(trace: Trace) -> Trace:
    return convert_variables_to_constants_v2(trace, lower_control_flow=False)


def _with_custom_gradient(graph: tf.Graph) -> list[tf.Operation]:
    return [
        operation
        for operation in operations_of(graph)
        if operation.type == "IdentityN" and _CUSTOM_GRADIENT in operation.node_def.attr
    ]
