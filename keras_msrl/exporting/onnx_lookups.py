"""Categories, and the lookup tables of a user's network, as ONNX's standard LabelEncoder."""

from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper
from tf2onnx.utils import make_name

from keras_msrl.exporting.graph import Graph

ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2
_FIND = "LookupTableFindV2"

Attributes = dict[str, Any]


def take_text(model: onnx.ModelProto, graph: Graph) -> None:
    """Put a lookup before each input that the numeric graph takes as codes."""
    categories = graph.categories
    for node in model.graph.node:
        node.input[:] = [f"{name}/code" if name in categories else name for name in node.input]
    for value in model.graph.input:
        if value.name in categories:
            value.type.tensor_type.elem_type = onnx.TensorProto.STRING
            attributes = _attributes(*categories[value.name].lookup())
            ends = [value.name], [f"{value.name}/code"]
            lookup = helper.make_node("LabelEncoder", *ends, domain=ML_DOMAIN, **attributes)
            model.graph.node.insert(0, lookup)


def detach_tables(graph: Graph) -> tuple[tf.compat.v1.GraphDef, dict[str, Attributes]]:
    """The graph without its tables' handles, and what each lookup needs in their place."""
    traced = graph.frozen[0].graph
    by_handle = {id(table.resource_handle): table for table in graph.lookup_tables}
    handles = {inner.op.name: by_handle.get(id(outer)) for outer, inner in traced.captures}
    definition, lookups = traced.as_graph_def(), {}
    for node in definition.node:
        if node.op == _FIND and (table := handles.get(node.input[0])) is not None:
            keys, codes = (part.numpy().tolist() for part in table.export())
            unseen = tf.get_static_value(traced.get_operation_by_name(node.name).inputs[2])
            lookups[node.name] = _attributes(keys, codes, np.asarray(unseen).item())
    return definition, lookups


def lookup_handlers(lookups: dict[str, Attributes]) -> dict[str, tuple]:
    """For tf2onnx, whose own conversion takes no integer keys."""

    def convert(context: Any, node: Any, *_: Any) -> None:
        if node.name in lookups:
            keys, outputs = node.input[1], node.output
            like = {"shapes": node.output_shapes, "dtypes": node.output_dtypes}
            context.remove_node(node.name)
            named = {"name": node.name, "outputs": outputs, "domain": ML_DOMAIN}
            context.make_node("LabelEncoder", [keys], lookups[node.name], **named, **like)

    return {_FIND: (convert, []), "DenseBincount": (_count_by_row, [])}


def _count_by_row(context: Any, node: Any, *_: Any) -> None:
    """One-hot and multi-hot encodings use this operation, which tf2onnx gets wrong for a matrix."""
    (values, size, weights), outputs, (dtype,) = node.input, node.output, node.output_dtypes
    if 0 not in (context.get_shape(weights) or ()):
        return  # Left as it is, it is refused by name.

    def add(kind: str, *inputs: str, **attributes: Any) -> str:
        return context.make_node(kind, list(inputs), attributes).output[0]

    def constant(value: Any) -> str:
        return context.make_const(make_name("constant"), np.array(value, np.int64)).output[0]

    values, size = (add("Cast", each, to=onnx.TensorProto.INT64) for each in (values, size))
    bins = add("Range", constant(0), size, constant(1))
    hits = add("Cast", add("Equal", add("Unsqueeze", values, constant([-1])), bins), to=dtype)
    kind = "ReduceMax" if node.get_attr_value("binary_output") else "ReduceSum"
    like = {"shapes": node.output_shapes, "dtypes": [dtype], "name": node.name, "outputs": outputs}
    context.remove_node(node.name)
    context.make_node(kind, [hits, constant([-2])], {"keepdims": 0}, **like)


def _attributes(keys: list, codes: list[int], unseen: int) -> Attributes:
    kind = "int64s" if isinstance(keys[0], int) else "strings"
    return {f"keys_{kind}": keys, "values_int64s": codes, "default_int64": unseen}
