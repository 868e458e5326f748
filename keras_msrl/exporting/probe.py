"""Invented rows on which a file is compared with its model. No training row is kept to use."""

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_msrl.data.columns import Table
from keras_msrl.data.encoding import Encoding
from keras_msrl.data.rows import Inputs
from keras_msrl.exporting.graph import Graph
from keras_msrl.exporting.ports import Port

ROWS = 32
COARSE = 16
UNSEEN = "a label that training never saw"
MAX_SECONDS = 9e9  # Dates within this reach of 1970 fit every unit of pandas.


def probe(graph: Graph) -> tuple[Inputs, dict[str, np.ndarray]]:
    """The same rows twice: as the model takes them, and as the file does."""
    rng, tables = np.random.default_rng(0), {}
    feed: dict[str, np.ndarray] = {}
    for encoding in graph.schema.encodings:
        numbers = _numbers(graph, encoding, rng)
        remaining = iter(np.moveaxis(numbers, -1, 0))
        columns = [
            rng.choice(
                np.array(
                    [*column.labels, *(f" {own}  " for own in column.labels), "", UNSEEN], object
                ),
                ROWS,
            )
            if column.kind == "category"
            else next(remaining).copy()
            for column in encoding.columns
        ]
        tables[encoding.name] = numbers if numbers.ndim > 2 else _frame(encoding, columns)
        ports = [port for port in graph.ports if port.encoding is encoding]
        values = [numbers] if ports[0].column is None else columns
        feed |= {port.name: _typed(port, own) for port, own in zip(ports, values, strict=True)}
    return Inputs(tables, graph.schema.packing), feed


def _typed(port: Port, values: np.ndarray) -> np.ndarray:
    if port.column is not None and port.dtype == "int32":
        values = port.column.read(pd.Series(values))
    return values if port.dtype == "string" else values.astype(port.dtype)


def _frame(encoding: Encoding, columns: list[np.ndarray]) -> Table:
    return pd.DataFrame(
        {
            column.name: pd.to_datetime(values, unit="s", utc=True)
            if column.kind == "date"
            else values
            for column, values in zip(encoding.columns, columns, strict=True)
        }
    )


def _numbers(graph: Graph, encoding: Encoding, rng: np.random.Generator) -> np.ndarray:
    shape = (ROWS, *encoding.row_shape[:-1], len(encoding.numeric))
    if encoding.dtype == "string":
        return rng.choice(
            np.array([key.decode() for key in _keys(graph, tf.string)] or [""], object), shape
        )
    if not encoding.scaled and _makes_indices(graph):
        keys = np.array(_keys(graph, tf.int64))
        columns = [_indices(keys, median, shape[:-1], rng) for median in encoding.centre]
        numbers = np.stack(columns, axis=-1, dtype=np.float64)
    else:
        with np.errstate(over="ignore"):
            numbers = np.nan_to_num(encoding.centre + encoding.spread * rng.normal(size=shape))
    for index, column in enumerate(encoding.numeric):
        if column.is_ignored:
            numbers[..., index] = np.nan
        elif column.levels is not None or column.kind == "boolean":
            known = [0, 1] if column.levels is None else column.levels
            numbers[..., index] = rng.choice(known, shape[:-1])
        elif column.kind == "date":
            numbers[..., index] = numbers[..., index].round().clip(-MAX_SECONDS, MAX_SECONDS)
        elif encoding.spread[index] > COARSE:  # Float32 would make only some of them whole.
            numbers[..., index] = numbers[..., index].round()
    for index, code in zip(encoding.coded, encoding.codes, strict=True):
        numbers[rng.integers(ROWS), index] = code
    if encoding.allows_gaps:
        numbers[rng.random(shape) < 0.05] = np.nan
    return numbers


def _indices(keys: np.ndarray, median: float, shape: tuple, rng: np.random.Generator) -> np.ndarray:
    """Whole numbers up to the median lie within an embedding's range. A table's keys come first."""
    known = keys[(keys >= min(0, median)) & (keys <= median)]
    return (
        rng.choice(known, shape) if len(known) else np.round(np.trunc(median) * rng.random(shape))
    )


def _keys(graph: Graph, dtype: tf.DType) -> list:
    tables = [table for table in graph.lookup_tables if table.key_dtype == dtype]
    return sorted(key for table in tables for key in table.export()[0].numpy())


def _makes_indices(graph: Graph) -> bool:
    return any(
        cast.get_attr("SrcT").is_floating and cast.get_attr("DstT").is_integer
        for cast in graph.operations
        if cast.type == "Cast"
    )
