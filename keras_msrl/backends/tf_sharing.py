"""One XLA compilation for all models whose steps are the same computation.

TensorFlow keeps every compiled function, at about 25 MB, for the life of the process, and knows
it by a name that each trace makes anew. A trace takes its variables as arguments, so an earlier
function with the same operations can run on another model's, and nothing is compiled again.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from keras_msrl._utils import tf_private
from keras_msrl._utils.tensors import Tensor

_NAMES_ONLY = ("_gradient_op_type", "_user_specified_name")


class _Function:
    def __init__(self, trace: tf_private.Trace) -> None:
        self.detached = tf_private.DetachedFunction(trace)
        self.argument_count = len(trace.inputs)

    @cached_property
    def digest(self) -> bytes:
        return _digest(self.detached.name, self.detached.definitions())


_compiled: list[_Function] = []


def shared(trace: tf_private.Trace) -> Callable[[Sequence[Tensor]], Sequence[Tensor]]:
    """A function that does what `trace` does, on the same variables."""
    own, captured = _Function(trace), trace.captured_inputs
    alike = (each for each in _compiled if each.argument_count == own.argument_count)
    function = next((each for each in alike if each.digest == own.digest), own)
    if function is own:
        _compiled.append(own)
    return lambda inputs: function.detached([*inputs, *captured])


def _digest(name: str, definitions: dict[str, Any]) -> bytes:
    """Of all that a `FunctionDef` says, and those that it calls, apart from names."""
    function = definitions[name]
    arguments, nodes = function.signature.input_arg, function.node_def
    places = {each.name: at for at, each in enumerate([*arguments, *nodes])}

    def source(text: str) -> tuple[bool, int, str]:
        node, _, output = text.removeprefix("^").partition(":")
        return text.startswith("^"), places[node], output

    def settings(attributes: Any) -> list[tuple[str, bytes]]:
        return [
            (key, _digest(value.func.name, definitions))
            if value.HasField("func")
            else (key, value.SerializeToString(deterministic=True))
            for key, value in sorted(attributes.items())
            if key not in _NAMES_ONLY
        ]

    def inputs(node: Any) -> list[tuple[bool, int, str]]:
        # Control inputs come last, in no fixed order.
        return sorted(map(source, node.input), key=lambda each: each if each[0] else (False,))

    content = (
        [(each.type, str(each.handle_data)) for each in arguments],
        [settings(function.arg_attr[at].attr) for at in range(len(arguments))],
        [(node.op, node.device, inputs(node), settings(node.attr)) for node in nodes],
        [source(function.ret[each.name]) for each in function.signature.output_arg],
        sorted(map(source, function.control_ret.values())),
        settings(function.attr),
    )
    return hashlib.sha256(repr(content).encode()).digest()
