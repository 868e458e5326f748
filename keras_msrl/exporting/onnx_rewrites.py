"""Rewrites of tf2onnx's output that mend it or shorten it.

For one row, a runtime spends longer on reaching each node than on its arithmetic.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.helper import make_node

type Nodes = list[NodeProto]


def rewrite(model: onnx.ModelProto) -> None:
    for graph in graphs_in(model.graph):
        _set_nodes(graph, [new for node in graph.node for new in _erfc(node) or [node]])
    index = _Index(model)
    rules = (_float64_log, _float64_product, _clip, _gemm, _silu)
    nodes: Nodes = []
    for node in model.graph.node:
        nodes += next(filter(None, (rule(node, index) for rule in rules)), [node])
    _set_nodes(model.graph, nodes)
    _drop_unused(model.graph)


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and the bodies of its loops and branches."""
    yield graph
    for node in graph.node:
        for body in _bodies(node):
            yield from graphs_in(body)


class _Index:
    """What is known about each value of the top-level graph."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = onnx.shape_inference.infer_shapes(model).graph
        self._sources = {name: node for node in graph.node for name in node.output}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        values = (*graph.input, *graph.value_info, *graph.output)
        self._types = {value.name: value.type.tensor_type for value in values}

    def operands(self, name: str, op_type: str) -> list[str]:
        """The inputs of the node that computes `name`, or none if it is another operator."""
        node = self._sources.get(name)
        return list(node.input) if node is not None and node.op_type == op_type else []

    def constant(self, name: str) -> np.ndarray | None:
        return numpy_helper.to_array(self._constants[name]) if name in self._constants else None

    def scalar(self, name: str) -> float | None:
        value = self.constant(name)
        return value.item() if value is not None and value.ndim == 0 else None

    def element_type(self, name: str) -> int | None:
        return self._types[name].elem_type if name in self._types else None

    def shape(self, name: str) -> tuple[int, ...]:
        """With 0 for a size that is not known."""
        if name in self._constants:
            return tuple(self._constants[name].dims)
        return (
            tuple(d.dim_value for d in self._types[name].shape.dim) if name in self._types else ()
        )


def _erfc(node: NodeProto) -> Nodes:
    """Exact GELU uses erfc, which ONNX lacks: erfc(x) = 1 - erf(x)."""
    if node.op_type != "Erfc":
        return []
    erf, one, typed_one = (f"{node.output[0]}/{part}" for part in ("erf", "one", "typed_one"))
    return [
        make_node("Erf", node.input, [erf]),
        make_node("Constant", [], [one], value_float=1.0),
        make_node("CastLike", [one, erf], [typed_one]),
        make_node("Sub", [typed_one, erf], node.output),
    ]


def _float64_log(node: NodeProto, index: _Index) -> Nodes:
    """tf2onnx takes a float64 logarithm in float32, between two casts."""
    if node.op_type != "Cast" or index.element_type(node.output[0]) != TensorProto.DOUBLE:
        return []
    for narrowed in index.operands(node.input[0], "Log"):
        for value in index.operands(narrowed, "Cast"):
            if index.element_type(value) == TensorProto.DOUBLE:
                return [make_node("Log", [value], node.output)]
    return []


def _float64_product(node: NodeProto, index: _Index) -> Nodes:
    """onnxruntime 1.20 fuses a transpose into MatMul, and then lacks the float64 kernel."""
    if node.op_type != "MatMul" or index.element_type(node.output[0]) != TensorProto.DOUBLE:
        return []
    match [len(index.shape(factor)) for factor in node.input]:
        case [2, 2]:
            return [make_node("Gemm", node.input, node.output)]
        case [3, 3] if any(index.operands(factor, "Transpose") for factor in node.input):
            return [make_node("Einsum", node.input, node.output, equation="bij,bjk->bik")]
    return []


def _clip(node: NodeProto, index: _Index) -> Nodes:
    """max(min(x, high), low) or min(max(x, low), high), with constant bounds."""
    if node.op_type not in ("Max", "Min") or len(node.input) != 2:
        return []
    match index.operands(node.input[0], "Min" if node.op_type == "Max" else "Max"), node.op_type:
        case [value, upper], "Max":
            return _clip_between(value, node.input[1], upper, node, index)
        case [value, lower], "Min":
            return _clip_between(value, lower, node.input[1], node, index)
    return []


def _clip_between(value: str, lower: str, upper: str, node: NodeProto, index: _Index) -> Nodes:
    low, high = index.constant(lower), index.constant(upper)
    if low is None or high is None or (low.size, high.size) != (1, 1) or not low <= high:
        return []
    if max(low.ndim, high.ndim) > len(index.shape(value)):
        return []
    bounds = [
        make_node(
            "Constant",
            [],
            [f"{node.output[0]}/{name}"],
            value=numpy_helper.from_array(bound.reshape(())),
        )
        for name, bound in (("low", low), ("high", high))
    ]
    return [*bounds, make_node("Clip", [value, *(each.output[0] for each in bounds)], node.output)]


def _gemm(node: NodeProto, index: _Index) -> Nodes:
    """kernel @ x + b, which onnxruntime joins by itself in float32 but not in float64."""
    is_real = index.element_type(node.output[0]) in (TensorProto.FLOAT, TensorProto.DOUBLE)
    if node.op_type != "Add" or not is_real:
        return []
    product, bias = node.input
    factors = index.operands(product, "MatMul")
    match [index.shape(name) for name in (*factors, bias)]:
        case [(rows, _), (_, _), (bias_rows, 1)] if rows == bias_rows > 0:
            return [make_node("Gemm", [*factors, bias], node.output)]
    return []


def _silu(node: NodeProto, index: _Index) -> Nodes:
    """h + h tanh(h) with h = x / 2 is x sigmoid(x). In float64, Tanh is the faster."""
    if node.op_type != "Add" or index.element_type(node.output[0]) != TensorProto.FLOAT:
        return []
    half, product = node.input
    match index.operands(product, "Mul"), index.operands(half, "Mul"):
        case [factor, curve], [first, second]:
            if factor != half or index.operands(curve, "Tanh") != [half]:
                return []
            for scale, value in ((first, second), (second, first)):
                if index.scalar(scale) == 0.5:
                    gate = f"{node.output[0]}/gate"
                    return [
                        make_node("Sigmoid", [value], [gate]),
                        make_node("Mul", [value, gate], node.output),
                    ]
    return []


def _drop_unused(graph: onnx.GraphProto) -> None:
    used, kept = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if used.intersection(node.output):
            kept.append(node)
            inner = [n for body in _bodies(node) for each in graphs_in(body) for n in each.node]
            used.update(name for reader in (node, *inner) for name in reader.input)
    _set_nodes(graph, kept[::-1])
    for position in reversed(range(len(graph.initializer))):
        if graph.initializer[position].name not in used:
            del graph.initializer[position]


def _bodies(node: NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _set_nodes(graph: onnx.GraphProto, nodes: Nodes) -> None:
    graph.ClearField("node")
    graph.node.extend(nodes)
