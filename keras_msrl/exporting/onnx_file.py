"""ONNX: the numeric graph from tf2onnx, behind one standard LabelEncoder per text column."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tf2onnx
from onnx import helper

from keras_msrl._utils.own_files import METADATA_KEY
from keras_msrl.exporting.graph import Graph
from keras_msrl.exporting.onnx_lookups import (
    ML_DOMAIN,
    ML_OPSET,
    find_lookups,
    lookup_handlers,
    take_text,
)
from keras_msrl.exporting.onnx_rewrites import graphs_in, rewrite

OPSET = 18
TEXT_OPSET = 20  # The first that can trim text.
_converter_lock = threading.Lock()  # Logging is silenced for the whole process.


def write(graph: Graph, path: Path) -> None:
    frozen, output_names = graph.frozen
    input_names = [port.name for port in graph.ports]
    sources = [tensor.name for tensor in frozen.inputs[: len(input_names)]]
    results = [tensor.name for tensor in frozen.outputs]
    with _converter_lock, _quiet_converter():
        model, _ = tf2onnx.convert.from_graph_def(
            frozen.graph.as_graph_def(),
            input_names=sources,
            output_names=results,
            opset=OPSET,
            custom_op_handlers=lookup_handlers(find_lookups(graph)),
            tensors_to_rename=dict(zip(sources + results, input_names + output_names, strict=True)),
        )
    rewrite(model)
    _refuse_unknown_operators(model, graph)
    take_text(model, graph)
    del model.opset_import[:]
    trims = any(node.op_type == "StringSplit" for node in model.graph.node)
    model.opset_import.append(helper.make_opsetid("", TEXT_OPSET if trims else OPSET))
    model.ir_version = max(model.ir_version, helper.find_min_ir_version_for(model.opset_import))
    if any(node.domain == ML_DOMAIN for node in model.graph.node):
        model.opset_import.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    helper.set_model_props(model, {METADATA_KEY: graph.metadata()})
    model.graph.doc_string = ""
    _refuse_unloadable(model, graph)
    path.write_bytes(model.SerializeToString())  # `onnx.save` would write text for some suffixes.


def load(path: Path) -> Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    session = _session(path.read_bytes())
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed), strict=True))


def _refuse_unknown_operators(model: onnx.ModelProto, graph: Graph) -> None:
    for node in (node for each in graphs_in(model.graph) for node in each.node):
        if not onnx.defs.has(node.op_type, node.domain):
            raise graph.refusal(node.name, f"uses the operation {node.op_type}, which ONNX lacks")


def _refuse_unloadable(model: onnx.ModelProto, graph: Graph) -> None:
    """An operator can exist and yet refuse these types or attributes."""
    try:
        onnx.checker.check_model(model, full_check=True)
        _session(model.SerializeToString())
    except Exception as error:  # The two libraries' errors have no narrower base in common.
        raise graph.refusal(str(error), f"does not convert to ONNX ({error})") from error


def _session(model: bytes) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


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
