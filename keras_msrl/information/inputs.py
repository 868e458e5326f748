"""Tables of numbers, categories and gaps, as the columns that estimates are made from."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from keras_msrl.data.columns import as_table, kind_of, names_of, to_labels, to_numbers
from keras_msrl.tsp.columns import MAX_COLUMNS, Column, read_columns


def read_sides(most_columns: float = MAX_COLUMNS, **sides: Any) -> list[list[Column]]:
    """The columns of each argument. None has none."""
    read = {name: _read_side(data, name, most_columns) for name, data in sides.items()}
    rows = {name: len(columns[0].codes) for name, columns in read.items() if columns}
    (first, n_rows), *others = rows.items()
    for name, count in others:
        if count != n_rows:
            raise ValueError(f"`{first}` has {n_rows} rows but `{name}` has {count}.")
    return list(read.values())


def varying(columns: list[Column]) -> list[Column]:
    return [column for column in columns if len(column.values) > 1]


def _read_side(data: Any, argument: str, most_columns: float) -> list[Column]:
    if data is None and argument == "given":
        return []
    if isinstance(data, list | tuple) and np.asarray(data).dtype.kind in "US":
        data = np.array(data, object)  # Keeps the numbers that stand beside text.
    table = as_table(data, argument)
    if table.ndim != 2 or 0 in table.shape:
        raise ValueError(
            f"`{argument}` must have shape (rows,) or (rows, columns) and not be empty. "
            f"Received shape: {table.shape}"
        )
    if table.shape[1] > most_columns:
        raise ValueError(
            f"`{argument}` may have at most {most_columns:,} columns. Received shape: {table.shape}"
        )
    names = names_of(table) or [str(at) for at in range(table.shape[1])]
    if isinstance(table, np.ndarray):
        columns = map(_of_numbers, table.T.astype(np.float64, copy=False))
    else:
        columns = map(_of_series, (values for _, values in table.items()))
    return [replace(column, name=name) for column, name in zip(columns, names, strict=True)]


def _of_series(values: pd.Series) -> Column:
    if getattr(values.dtype, "ordered", False):
        return _of_numbers(np.where(values.isna(), np.nan, values.cat.codes))
    if kind_of(values) != "category":
        return _of_numbers(to_numbers(values))
    positions, labels = to_labels(values)
    (distinct,) = read_columns(np.array(labels), "labels")
    return Column("", distinct.codes, distinct.values, "labels").take(positions)


def _of_numbers(numbers: np.ndarray) -> Column:
    is_gap = np.isnan(numbers)
    # Infinities keep their rank, and make way for the gaps.
    ranked = np.where(is_gap, -np.inf, np.nan_to_num(numbers))
    scale: Any = "ranks" if np.isinf(numbers).any() else "numbers"
    return replace(Column.of(ranked, scale), has_gaps=bool(is_gap.any()))
