"""Invented rows on which a file is compared with its model. No training row is kept to use."""

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_msrl.columns import Table
from keras_msrl.exporting.graph import Graph

ROWS = 32
UNSEEN = "a label that training never saw"
MAX_SECONDS = 9e9  # Dates within this reach of 1970 fit every unit of pandas.


def probe(graph: Graph) -> tuple[Table, dict[str, np.ndarray]]:
    """The same rows twice: as the model takes them, and as the file does."""
    rng = np.random.default_rng(0)
    numbers = _numbers(graph, rng)
    if len(graph.encoding.row_shape) > 1:
        return numbers, {"x": numbers}
    feed, table, remaining = {}, {}, iter(numbers.T)
    for name, column in graph.inputs.items():
        if column.kind == "category":
            feed[name] = rng.choice(np.array([*column.labels, "", UNSEEN], object), ROWS)
        else:
            feed[name] = next(remaining).copy()
        is_date = column.kind == "date"
        table[column.name] = pd.to_datetime(feed[name], unit="s") if is_date else feed[name]
    return pd.DataFrame(table), feed if graph.by_column else {"x": numbers}


def _numbers(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    encoding = graph.encoding
    shape = (ROWS, *encoding.row_shape[:-1], len(encoding.numeric))
    if not encoding.scaled and _makes_indices(graph):
        numbers = encoding.centre * rng.uniform(size=shape)  # Within an embedding's range.
    else:
        with np.errstate(over="ignore"):
            numbers = np.nan_to_num(encoding.centre + encoding.spread * rng.normal(size=shape))
    for index, column in enumerate(encoding.numeric):
        if column.levels is not None or column.kind == "boolean":
            known = [0, 1] if column.levels is None else column.levels
            numbers[..., index] = rng.choice(known, shape[:-1])
        elif column.kind == "date":
            numbers[..., index] = numbers[..., index].round().clip(-MAX_SECONDS, MAX_SECONDS)
    if encoding.allows_gaps:
        numbers[rng.random(shape) < 0.05] = np.nan
    return numbers


def _makes_indices(graph: Graph) -> bool:
    return any(
        tf.as_dtype(cast.attr["SrcT"].type).is_floating
        and tf.as_dtype(cast.attr["DstT"].type).is_integer
        for cast in graph.operations
        if cast.op == "Cast"
    )
