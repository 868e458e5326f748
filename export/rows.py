"""JSON rows to the inputs of an exported file, and its outputs back to JSON rows."""

import json
import math
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import numpy as np

FORMAT_VERSION = 1
BATCH_ROWS = 512  # A runtime's memory grows with the batch, and larger ones are no faster.

Arrays = dict[str, np.ndarray]


def serve(metadata: dict[str, Any], run: Callable[[Arrays], Arrays]) -> None:
    """Answer each line of standard input with one line of standard output."""
    if metadata["format_version"] > FORMAT_VERSION:
        sys.exit("This file is from a newer keras-msrl. Use that version's kit.")
    lines = (line for line in sys.stdin.buffer if line.strip())
    while batch := list(islice(lines, BATCH_ROWS)):
        try:
            feed = to_inputs(metadata, [json.loads(line) for line in batch])
        except ValueError as error:
            sys.exit(str(error))
        for result in to_rows(metadata, run(feed)):
            print(json.dumps(result))


def to_inputs(metadata: dict[str, Any], rows: list[Any]) -> Arrays:
    """A row is an object keyed by column name or, for the single input "x", an array."""
    shape, columns = metadata["row_shape"], metadata["columns"]
    allows_gaps = metadata["allows_gaps"]
    if shape is None:
        return {
            column["input"]: np.array(
                [_cell(row, column, allows_gaps) for row in rows],
                object if column["kind"] == "category" else np.float64,
            )
            for column in columns
        }
    lists = [
        [_cell(row, column, allows_gaps) for column in columns] if isinstance(row, dict) else row
        for row in rows
    ]
    cells = np.array(lists, object)
    if list(cells.shape[1:]) != shape:
        raise ValueError(f"Each row must have shape {shape}.")
    column = {"column": "x", "kind": "number"}
    return {"x": np.reshape([_convert(c, column, allows_gaps) for c in cells.flat], cells.shape)}


def to_rows(metadata: dict[str, Any], outputs: Arrays) -> list[dict[str, Any]]:
    lists = {name: values.tolist() for name, values in outputs.items()}
    if "probabilities" in outputs:
        lists["class"] = [metadata["classes"][best] for best in outputs["probabilities"].argmax(1)]
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _cell(row: Any, column: dict[str, Any], allows_gaps: bool) -> float | str:
    if not isinstance(row, dict) or column["column"] not in row:
        raise ValueError(f'Column "{column["column"]}" is missing. Write null for a gap.')
    return _convert(row[column["column"]], column, allows_gaps)


def _convert(value: Any, column: dict[str, Any], allows_gaps: bool) -> float | str:
    kind, is_number = column["kind"], isinstance(value, int | float)
    if kind == "category":
        if value is None or isinstance(value, str):
            return value or ""
    elif value is None or (is_number and math.isnan(value)):
        if allows_gaps:
            return math.nan
    elif is_number:
        if math.isfinite(value) and (kind != "boolean" or value in (0, 1)):
            return float(value)
    elif kind == "date" and isinstance(value, str):
        try:
            date = datetime.fromisoformat(value)
            return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
        except ValueError:
            pass
    raise ValueError(f'Column "{column["column"]}" ({kind}) cannot take {json.dumps(value)}.')
