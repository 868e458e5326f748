"""Tables of numbers, categories and gaps, as the columns that estimates are made from."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from keras_msrl.data.columns import as_table, kind_of, to_labels, to_numbers
from keras_msrl.tsp.columns import MAX_COLUMNS, Column, Scale

MAX_GIVEN_COLUMNS = 200
MIN_DISTINCT = 20
HEAP = 10  # A value this many times as common as most, such as 0, recurs by its nature.
FINE = 0.8  # A measurement with this many values for each distinct row names the row.


def read_sides(most_columns: float = MAX_COLUMNS, **sides: Any) -> list[list[Column]]:
    """The columns of each argument. None has none."""
    limits = {"y": MAX_COLUMNS, "given": MAX_GIVEN_COLUMNS}
    read = {k: _read_side(data, k, limits.get(k, most_columns)) for k, data in sides.items()}
    rows = {name: len(columns[0].codes) for name, columns in read.items() if columns}
    (first, n_rows), *others = rows.items()
    for name, count in others:
        if count != n_rows:
            raise ValueError(f"`{first}` has {n_rows} rows but `{name}` has {count}.")
    if (kept := _without_copies([c for columns in read.values() for c in columns])) is not None:
        return [[column.take(kept) for column in columns] for columns in read.values()]
    return list(read.values())


def _without_copies(columns: list[Column]) -> np.ndarray | None:
    """One of each set of equal rows, where a measurement is too fine for them to agree by chance.

    Copies of a row agree on both sides, which would pass for dependence.
    """
    if not all(column.has_ties for column in columns):
        return None
    measured = [
        column for column in columns if column.scale == "numbers" and _has_fractions(column)
    ]
    finest = max(measured, key=lambda column: len(column.values), default=None)
    if finest is None or len(finest.values) < MIN_DISTINCT:
        return None
    counts = np.bincount(finest.codes)
    is_fine = (counts <= HEAP * np.median(counts))[finest.codes] & (finest.codes >= finest.has_gaps)
    frame = pd.DataFrame(dict(enumerate(column.codes for column in columns)))
    is_copy = frame.duplicated().to_numpy() & is_fine
    if is_copy.any() and len(counts) >= FINE * np.sum(is_fine & ~is_copy):
        return np.flatnonzero(~is_copy)
    return None


def _has_fractions(column: Column) -> bool:
    return bool(np.any(column.values[column.has_gaps :] % 1))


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
    if isinstance(table, np.ndarray):
        return [_of_numbers(numbers) for numbers in table.T]
    return [_of_series(values) for _, values in table.items()]


def _of_series(values: pd.Series) -> Column:
    if getattr(values.dtype, "ordered", False):
        return _of_numbers(np.where(values.isna(), np.nan, values.cat.codes))
    if values.dtype.kind in "iu" and not values.hasnans:
        return _of_numbers(values.to_numpy())
    if kind_of(values) != "category":
        return _of_numbers(to_numbers(values))
    positions, labels = to_labels(values)
    return Column.of(np.array(labels), "labels").take(positions)


def _of_numbers(numbers: np.ndarray) -> Column:
    if numbers.dtype.kind in "iu" and numbers.dtype.itemsize == 8:  # Floats cannot hold them all.
        numbers = (numbers - numbers.min()).view(np.uint64)
    numbers = numbers.astype(np.float64, copy=False)
    is_gap = np.isnan(numbers)
    # Infinities keep their rank, and make way for the gaps.
    ranked = np.where(is_gap, -np.inf, np.nan_to_num(numbers))
    scale: Scale = "ranks" if np.isinf(numbers).any() else "numbers"
    return replace(Column.of(ranked, scale), has_gaps=bool(is_gap.any()))
