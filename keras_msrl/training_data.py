"""A checked table and response, with the rows that must stay together in any split."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from keras_msrl.columns import Table, as_table, kind_of, take_rows
from keras_msrl.responses import Classes, learn_response
from keras_msrl.splits import hold_out, split_units

MIN_ROWS = 8


@dataclass
class Split:
    """Training rows of a table, by number so that the table is never copied, and held-out data."""

    table: Table
    y: Any
    kinds: str | list[str]
    rows: np.ndarray
    held_out: tuple[Table, Any]

    def training_data(self) -> tuple[Table, Any]:
        return take_rows(self.table, self.rows), take_rows(self.y, self.rows)


class Dataset:
    def __init__(self, x: Any, y: Any, response: Any, groups: Any = None) -> None:
        self.table, self.y = as_table(x, "X"), as_response(y)
        if self.table.ndim != 2:
            raise ValueError(f"`X` must be a table. Received shape: {self.table.shape}")
        check_lengths(self.table, self.y)
        check_row_count(len(self.table))
        if isinstance(self.table, pd.DataFrame):
            for _, values in self.table.items():
                kind_of(values)  # Names a column that cannot be used, before anything trips on it.
        summary = learn_response(self.y, response)
        # Decided once, from all rows, so that no split reads the response in another way.
        self.kinds = "categorical" if summary.is_one_hot else summary.kinds
        # Training must see every class, and more than one value of a nearly constant column.
        self._labels = [
            values if isinstance(kind, Classes) else values != np.sort(values)[len(values) // 2]
            for kind, values in zip(summary.summaries, summary.read(self.y), strict=True)
        ]
        self._labels = [
            codes for codes in self._labels if codes.dtype != bool or codes.mean() < 0.5
        ]
        self.units = split_units(self.table, groups)

    def split(
        self, rng: np.random.Generator, validation_data: Any = None, rows: np.ndarray | None = None
    ) -> Split:
        """Hold out some of `rows` (by default all rows), unless `validation_data` is given."""
        rows = np.arange(len(self.table)) if rows is None else rows
        if validation_data is not None:
            if not isinstance(validation_data, tuple | list) or len(validation_data) != 2:
                raise ValueError("`validation_data` must be a pair (X, y).")
            given = as_table(validation_data[0], "X"), as_response(validation_data[1])
            check_lengths(*given)
            return Split(self.table, self.y, self.kinds, rows, given)
        kept, held = hold_out(self.units[rows], [codes[rows] for codes in self._labels], rng)
        if len(held) == 0:
            raise ValueError(
                "No row can be held out: each class occurs in only one row or group. If the "
                "response is a measurement, treat it as continuous."
            )
        return Split(self.table, self.y, self.kinds, rows[kept], self.take(rows[held]))

    def take(self, rows: np.ndarray) -> tuple[Table, Any]:
        return take_rows(self.table, rows), take_rows(self.y, rows)


def as_response(y: Any) -> Any:
    """A pandas object or an array, with the number of axes that `y` has."""
    if type(y).__module__.startswith("polars"):
        return y.to_pandas()
    return y if isinstance(y, pd.Series | pd.DataFrame) else np.asarray(y)


def check_lengths(x: Any, y: Any) -> None:
    if len(x) != len(y):
        raise ValueError(f"`x` has {len(x)} rows but `y` has {len(y)}: their lengths differ.")


def check_row_count(rows: int) -> None:
    if rows < MIN_ROWS:
        raise ValueError(f"Training needs at least {MIN_ROWS} rows. Received: n_samples={rows}")
