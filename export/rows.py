"""JSON rows to the inputs of an exported file, and its outputs back to JSON rows."""

import json
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import numpy as np

FORMAT_VERSION = 3
BATCH_ROWS = 512  # A runtime's memory grows with the batch, and larger ones are no faster.
TEXT_KINDS = ("category", "text")
CLOCKS = {"naive": " without a time zone", "zoned": " with a time zone"}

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
            column["input"]: _array([_cell(row, column, allows_gaps) for row in rows], column)
            for column in columns
        }
    lists = [
        [_cell(row, column, allows_gaps) for column in columns] if isinstance(row, dict) else row
        for row in rows
    ]
    whole = {"column": "x", "kind": "text" if columns[0]["kind"] == "text" else "number"}
    values = [_nested(row, whole | {"shape": shape}, allows_gaps) for row in lists]
    return {"x": _array(values, columns[0])}


def to_rows(metadata: dict[str, Any], outputs: Arrays) -> list[dict[str, Any]]:
    lists = {name: values.tolist() for name, values in outputs.items()}
    classes = metadata.get("classes", {})
    for name, labels in (
        {"probabilities": classes} if isinstance(classes, list) else classes
    ).items():
        likeliest = [labels[best] for best in outputs[name].argmax(1)]
        lists[name.replace("probabilities", "class", 1)] = likeliest
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _array(values: list[Any], column: dict[str, Any]) -> np.ndarray:
    if "codes" in column:
        labels = (value.strip(" ") if column["trimmed"] else value for value in values)
        values = [column["codes"].get(label, column["unseen_code"]) for label in labels]
    elif column["kind"] in TEXT_KINDS:
        return np.array(values, object)
    return np.array(values, column.get("dtype", "float64"))


def _cell(row: Any, column: dict[str, Any], allows_gaps: bool) -> Any:
    if not isinstance(row, dict) or column["column"] not in row:
        raise ValueError(f'Column "{column["column"]}" is missing. Write null for a gap.')
    return _nested(row[column["column"]], column, column.get("allows_gaps", allows_gaps))


def _nested(value: Any, column: dict[str, Any], allows_gaps: bool) -> Any:
    if "shape" not in column:
        return _convert(value, column, allows_gaps)
    cells = np.array(value, object)
    if list(cells.shape) != column["shape"]:
        raise ValueError(f'Each row of "{column["column"]}" must have shape {column["shape"]}.')
    converted = [_convert(cell, column, allows_gaps) for cell in cells.flat]
    return np.array(converted, object).reshape(cells.shape).tolist()


def _convert(value: Any, column: dict[str, Any], allows_gaps: bool) -> float | str:
    kind, is_number = column["kind"], isinstance(value, int | float)
    if column.get("ignored"):
        return "" if kind in TEXT_KINDS else math.nan
    if kind in TEXT_KINDS:
        if value is None or isinstance(value, str):
            return value or ""
    elif value is None or (is_number and math.isnan(value)):
        if allows_gaps:
            return math.nan
    elif is_number:
        if math.isfinite(value) and (kind != "boolean" or value in (0, 1)):
            return float(value)
    elif kind == "date" and isinstance(value, str):
        with suppress(ValueError):
            date = datetime.fromisoformat(value)
            clock = "naive" if date.tzinfo is None else "zoned" if date.utcoffset() else None
            if clock in (None, column.get("clock", clock)):
                return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
        kind += CLOCKS.get(column.get("clock", ""), "")
    raise ValueError(f'Column "{column["column"]}" ({kind}) cannot take {json.dumps(value)}.')
