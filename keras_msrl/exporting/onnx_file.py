"""ONNX: the numeric graph from tf2onnx, behind one standard LabelEncoder per text column."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tf2onnx
from onnx import helper

from keras_msrl.exporting.graph import METADATA_KEY, ExportError, Graph

OPSET = 18
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2


def write(graph: Graph, path: Path) -> None:
    frozen, output_names = graph.frozen
    input_names = list(graph.inputs) if graph.by_column else ["x"]
    sources = [tensor.name for tensor in frozen.inputs[: len(input_names)]]
    results = [tensor.name for tensor in frozen.outputs]
    with _quiet_converter():
        model, _ = tf2onnx.convert.from_graph_def(
            frozen.graph.as_graph_def(),
            input_names=sources,
            output_names=results,
            opset=OPSET,
            tensors_to_rename=dict(zip(sources + results, input_names + output_names, strict=True)),
        )
    _replace_erfc(model.graph)
    _refuse_unknown_operators(model.graph, graph)
    _take_text(model, graph)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    helper.set_model_props(model, {METADATA_KEY: graph.metadata()})
    model.graph.doc_string = ""
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


def load(path: Path) -> Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed), strict=True))


def _replace_erfc(graph: onnx.GraphProto) -> None:
    """Exact GELU uses erfc, which ONNX lacks: erfc(x) = 1 - erf(x)."""
    nodes = []
    for node in graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        erf, one, typed_one = (f"{node.output[0]}/{part}" for part in ("erf", "one", "typed_one"))
        nodes += [
            helper.make_node("Erf", node.input, [erf]),
            helper.make_node("Constant", [], [one], value_float=1.0),
            helper.make_node("CastLike", [one, erf], [typed_one]),
            helper.make_node("Sub", [typed_one, erf], node.output),
        ]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _refuse_unknown_operators(converted: onnx.GraphProto, graph: Graph) -> None:
    for node in converted.node:
        if not onnx.defs.has(node.op_type, node.domain):
            # Keras names an operation's scope after its layer, with a counter on the end.
            scopes = reversed(node.name.split("/")[:-1])
            names = (name for scope in scopes for name in (scope, scope.rpartition("_")[0]))
            layer = next((name for name in names if name in graph.layer_names), node.name)
            raise ExportError(
                f"Layer {layer!r} uses the operation {node.op_type}, which ONNX lacks. "
                'Replace the layer, or export with format="tf_saved_model".'
            )


def _take_text(model: onnx.ModelProto, graph: Graph) -> None:
    categories = graph.category_inputs
    for node in model.graph.node:
        node.input[:] = [f"{name}/code" if name in categories else name for name in node.input]
    for value in model.graph.input:
        if value.name in categories:
            value.type.tensor_type.elem_type = onnx.TensorProto.STRING
            keys, codes, unseen = categories[value.name].lookup()
            lookup = helper.make_node(
                "LabelEncoder",
                [value.name],
                [f"{value.name}/code"],
                domain=ML_DOMAIN,
                keys_strings=keys,
                values_int64s=codes,
                default_int64=unseen,
            )
            model.graph.node.insert(0, lookup)
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("", OPSET))
    if categories:
        model.opset_import.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET))


@contextmanager
def _quiet_converter() -> Iterator[None]:
    """tf2onnx logs an error for each operation that it skips. Those are mended or raised here."""
    # Without a handler, its calls of `logging.warning` would configure the user's root logger.
    root, handler = logging.getLogger(), logging.NullHandler()
    disabled = root.manager.disable
    root.addHandler(handler)
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(disabled)
        root.removeHandler(handler)
