"""Writing a predictor as ONNX, SavedModel or LiteRT, checked."""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from keras_msrl._utils.checks import check_choice
from keras_msrl._utils.files import atomic_path, local_path
from keras_msrl._utils.native_log import without_chatter
from keras_msrl._utils.own_files import strangers_in_saved_model
from keras_msrl._utils.tf_precision import full_precision_products
from keras_msrl.data.grid import Grid
from keras_msrl.exporting.graph import ExportError, Graph
from keras_msrl.exporting.outputs import Outputs
from keras_msrl.exporting.probe import probe

__all__ = ["ExportError", "Graph", "Outputs", "export"]

_WRITERS = {"onnx": "onnx_file", "tf_saved_model": "saved_model", "litert": "litert_file"}
# Ten times the usual agreement, as a deep float32 network rounds differently in each runtime.
TOLERANCES = {"float64": 1e-4, "float32": 1e-3}
MAX_RESPONSE_OFFSET = 2**13  # In spreads. Beyond, float32 rounds to more than 1e-3 of one.


@without_chatter
def export(
    graph: Graph, path: str | os.PathLike[str], format: str, dtype: str | None = None
) -> None:
    """Write, load again and compare with the model. Only then does the result take its name."""
    check_choice("format", format, list(_WRITERS))
    graph = _in_precision(graph, format, dtype)
    _check_replaceable(local_path(path), format)
    _refuse_python_calls(graph)
    writer = import_module(f"{__name__}.{_WRITERS[format]}")
    x, feed = probe(graph)
    expected = graph.outputs.compute(np, graph.schema.read(x))
    with atomic_path(path) as scratch, full_precision_products():
        writer.write(graph, scratch)
        run = writer.load(scratch)
        for rows in (slice(None), slice(1)):
            found = run({name: values[rows] for name, values in feed.items()})
            for name, wanted in expected.items():
                _compare(
                    name, found[name], wanted[rows], TOLERANCES[graph.dtype] * np.abs(wanted).max()
                )


def _in_precision(graph: Graph, format: str, dtype: str | None) -> Graph:
    choices = ["float32"] if format == "litert" else list(TOLERANCES)
    check_choice("dtype", dtype := choices[0] if dtype is None else dtype, choices)
    response = graph.schema.response
    for at in graph.outputs.with_means if dtype == "float32" else ():
        grid = response.summaries[at]
        if isinstance(grid, Grid) and abs(grid.centre) > MAX_RESPONSE_OFFSET * grid.spread:
            raise ExportError(
                f"Response {response.names[at]!r} varies by {grid.spread:.2g} around "
                f"{grid.centre:.2g}, which float32 cannot resolve. Export in float64, or train on "
                "its difference from a round number."
            )
    return replace(graph, dtype=dtype, is_for_litert=format == "litert")


def _compare(name: str, found: np.ndarray, wanted: np.ndarray, allowed: float) -> None:
    gap = np.abs(found - wanted).max() if found.shape == wanted.shape else np.inf
    if not gap <= allowed:
        raise ExportError(
            f"The exported {name!r} differs from the model's by {gap:.2g}, so nothing was written."
        )


def _refuse_python_calls(graph: Graph) -> None:
    """These would pass the comparison, and then fail in any other process."""
    for operation in graph.operations:
        if "PyFunc" in operation.type:
            raise ExportError(
                f"{graph.culprit(operation.name)} calls Python code, which no file can hold. "
                "Write it with `keras.ops`."
            )


def _check_replaceable(path: Path, format: str) -> None:
    is_saved_model = format == "tf_saved_model"
    if path.is_dir():
        if not is_saved_model:
            raise FileExistsError(f"{path} is a folder that this export would destroy.")
        if others := strangers_in_saved_model(path):
            raise FileExistsError(
                f"{path} holds {others[0]!r}, which this export would destroy. Move that away, or "
                "export to another folder."
            )
    elif path.exists() and is_saved_model:
        raise FileExistsError(f"{path} is a file, and a SavedModel is a folder.")
