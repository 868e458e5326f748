"""LiteRT: the float32 graph in built-in operators, followed by a zip archive of its metadata."""

import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_msrl._utils.own_files import METADATA_KEY
from keras_msrl._utils.tensors import Tensor
from keras_msrl.exporting.graph import Graph

NEARLY_ZERO = 1e-35


def write(graph: Graph, path: Path) -> None:
    if graph.lookup_tables or any(port.dtype == "string" for port in graph.ports):
        raise graph.refusal("", "reads text or looks values up, which LiteRT cannot")
    (frozen, output_names), specs, module = graph.frozen, graph.specs, tf.Module()

    definition = _without_zero_factors(frozen.graph)

    def serve(**feed: Tensor) -> dict[str, Tensor]:
        inputs = {own.name: feed[name] for own, name in zip(frozen.inputs, specs, strict=True)}
        results = [own.name for own in frozen.outputs]
        outputs = tf.graph_util.import_graph_def(definition, inputs, results, name="")
        return dict(zip(output_names, outputs, strict=True))

    module.serve = tf.function(serve, autograph=False)
    signature = module.serve.get_concrete_function(**specs)
    try:
        model = tf.lite.TFLiteConverter.from_concrete_functions([signature], module).convert()
    except Exception as error:  # The converter's own class is private.
        lacking = re.findall(r"'tf\.(\w+)' op", str(error))
        for operation in (each for each in graph.operations if each.type in lacking):
            problem = f"uses {operation.type}, which LiteRT lacks"
            raise graph.refusal(operation.name, problem) from error
        raise graph.refusal("", "does not convert to LiteRT") from error
    path.write_bytes(model)
    # That is where LiteRT's own tools put a model's associated files.
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo(f"{METADATA_KEY}.json"), graph.metadata())


def _without_zero_factors(graph: tf.Graph) -> tf.compat.v1.GraphDef:
    """The converter folds a product with 0 into a constant, and loses the batch axis on the way."""
    definition = graph.as_graph_def()
    factors = {name for node in definition.node if node.op == "Mul" for name in node.input}
    for node in definition.node:
        if node.op == "Const" and node.name in factors:
            values = tf.make_ndarray(tensor := node.attr["value"].tensor)
            if values.dtype == np.float32 and not values.any():
                tensor.CopyFrom(tf.make_tensor_proto(np.full_like(values, NEARLY_ZERO)))
    return definition


def load(path: Path) -> Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    with warnings.catch_warnings(action="ignore"):  # It recommends a package that we do not need.
        runner = tf.lite.Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda feed: runner(**feed)
