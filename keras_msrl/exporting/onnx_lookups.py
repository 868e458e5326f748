"""Categories, and Keras's lookup, binning and encoding layers, in ONNX's standard operators."""

from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper
from tf2onnx.utils import make_name

from keras_msrl.exporting.graph import Graph

ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2
_FIND = "LookupTableFindV2"

type Attributes = dict[str, Any]


def take_text(model: onnx.ModelProto, graph: Graph) -> None:
    """Put a lookup before each input that the numeric graph takes as codes."""
    categories = graph.categories
    for node in model.graph.node:
        node.input[:] = [f"{name}/code" if name in categories else name for name in node.input]
    for value in model.graph.input:
        if value.name in categories:
            value.type.tensor_type.elem_type = onnx.TensorProto.STRING
            attributes = _attributes(*categories[value.name].lookup())
            nodes = _trimming(value.name) if categories[value.name].is_trimmed else []
            ends = [nodes[-1].output[0] if nodes else value.name], [f"{value.name}/code"]
            nodes.append(helper.make_node("LabelEncoder", *ends, domain=ML_DOMAIN, **attributes))
            for node in reversed(nodes):
                model.graph.node.insert(0, node)


def _trimming(name: str) -> list[onnx.NodeProto]:
    """Splitting at spaces at most 0 times trims. An added label keeps blanks from vanishing."""
    steps: list[tuple[str, list[str], list[str], Attributes]] = [
        ("Constant", [], ["added"], {"value_strings": ["-"]}),
        ("Constant", [], ["start"], {"value_ints": [0]}),
        ("Constant", [], ["end"], {"value_ints": [-1]}),
        ("Concat", ["", "added"], ["longer"], {"axis": 0}),
        ("StringSplit", ["longer"], ["pieces", "counts"], {"maxsplit": 0}),
        ("Reshape", ["pieces", "end"], ["flat"], {}),
        ("Slice", ["flat", "start", "end"], ["trimmed"], {}),
    ]

    def named(ends: list[str]) -> list[str]:
        return [f"{name}/{end}" if end else name for end in ends]

    return [
        helper.make_node(kind, named(ins), named(outs), **own) for kind, ins, outs, own in steps
    ]


def find_lookups(graph: Graph) -> dict[str, Attributes]:
    """By the name of each lookup in a user's network, the content of its table."""
    traced = graph.frozen[0].graph
    by_handle = {id(table.resource_handle): table for table in graph.lookup_tables}
    tables = {inner.name: by_handle.get(id(outer)) for outer, inner in traced.captures}
    lookups = {}
    for each in traced.get_operations():
        if each.type == _FIND and (table := tables.get(each.inputs[0].name)) is not None:
            keys, codes = (part.numpy().tolist() for part in table.export())
            unseen = np.asarray(tf.get_static_value(each.inputs[2])).item()
            lookups[each.name] = _attributes(keys, codes, unseen)
    return lookups


def lookup_handlers(lookups: dict[str, Attributes]) -> dict[str, tuple]:
    """For tf2onnx, whose own conversion takes no integer keys."""

    def convert(context: Any, node: Any, *_: Any) -> None:
        if node.name in lookups:
            build = _Builder(context, node)
            build.finish("LabelEncoder", [node.input[1]], lookups[node.name], domain=ML_DOMAIN)

    handlers = {_FIND: convert, "DenseBincount": _count_by_row, "Bucketize": _bucketize}
    return {operation: (handler, []) for operation, handler in handlers.items()}


def _count_by_row(context: Any, node: Any, *_: Any) -> None:
    """One-hot and multi-hot encodings use this operation, which tf2onnx gets wrong for a matrix."""
    (values, size, weights), build = node.input, _Builder(context, node)
    if 0 not in (context.get_shape(weights) or ()):
        return  # Left as it is, it is refused by name.
    values, size = (build.add("Cast", each, to=onnx.TensorProto.INT64) for each in (values, size))
    bins = build.add("Range", build.constant(0), size, build.constant(1))
    kind = "ReduceMax" if node.get_attr_value("binary_output") else "ReduceSum"
    build.reduce(kind, build.compare("Equal", values, bins), axis=-2)


def _bucketize(context: Any, node: Any, *_: Any) -> None:
    """`Discretization`: the number of boundaries at or below each value."""
    build = _Builder(context, node)
    values = build.add("Cast", node.input[0], to=onnx.TensorProto.DOUBLE)
    boundaries = build.constant(node.get_attr_value("boundaries"), np.float64)
    build.reduce("ReduceSum", build.compare("GreaterOrEqual", values, boundaries), axis=-1)


class _Builder:
    """Nodes of tf2onnx's graph that replace one of TensorFlow's."""

    def __init__(self, context: Any, node: Any) -> None:
        self._context, self._node = context, node

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self._context.make_node(kind, list(inputs), attributes).output[0]

    def constant(self, value: Any, dtype: type = np.int64) -> str:
        return self._context.make_const(make_name("constant"), np.array(value, dtype)).output[0]

    def compare(self, kind: str, values: str, others: str) -> str:
        """Each of `values` with all `others`, on a new last axis, in the type of the result."""
        hits = self.add(kind, self.add("Unsqueeze", values, self.constant([-1])), others)
        return self.add("Cast", hits, to=self._node.output_dtypes[0])

    def reduce(self, kind: str, values: str, *, axis: int) -> None:
        self.finish(kind, [values, self.constant([axis])], {"keepdims": 0})

    def finish(self, kind: str, inputs: list[str], attributes: Attributes, **options: Any) -> None:
        node = self._node
        like = {"shapes": node.output_shapes, "dtypes": node.output_dtypes, "outputs": node.output}
        self._context.remove_node(node.name)
        self._context.make_node(kind, inputs, attributes, name=node.name, **like, **options)


def _attributes(keys: list, codes: list[int], unseen: int) -> Attributes:
    kind = "int64s" if isinstance(keys[0], int) else "strings"
    return {f"keys_{kind}": keys, "values_int64s": codes, "default_int64": unseen}
