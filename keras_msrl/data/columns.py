"""Users' arrays and data frames as typed columns: float64 with NaN for a gap, or text."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from keras_msrl.data.containers import unwrapped

_INFERRED_KINDS = {
    "boolean": "boolean",
    "floating": "number",
    "integer": "number",
    "mixed-integer-float": "number",
    "decimal": "number",
    "timedelta": "number",
    "timedelta64": "number",
    "date": "date",
    "datetime": "date",
    "datetime64": "date",
    "string": "category",
    "bytes": "category",
    "categorical": "category",
    "interval": "category",
    "time": "category",
    "empty": "number",
}

type Table = np.ndarray | pd.DataFrame  # Raw values, as the user has them.


def as_table(data: Any, name: str = "x") -> Table:
    """A numeric array of at least two axes, or a pandas frame. One axis means one column."""
    data = unwrapped(data)
    if isinstance(data, pd.Series | pd.Categorical | pd.Index):
        data = pd.DataFrame(data)
    if isinstance(data, pd.DataFrame):
        if not data.columns.is_unique:
            repeated = data.columns[data.columns.duplicated()][0]
            raise ValueError(f"`{name}` has more than one column named {repeated!r}.")
        return data
    array = np.asarray(data)
    if array.ndim == 0:
        raise ValueError(
            f"`{name}` must be one array or data frame. Received: {type(data).__name__}"
        )
    array = array[:, None] if array.ndim == 1 else array
    return array if array.dtype.kind in "biuf" else pd.DataFrame(array)


def names_of(table: Table) -> list[str] | None:
    """The column names, or None where columns are known by position, as 0, 1, 2 ... are."""
    if not isinstance(table, pd.DataFrame) or table.columns.equals(pd.RangeIndex(table.shape[1])):
        return None
    return [str(name) for name in table.columns.tolist()]


def take_rows(table: Table, rows: np.ndarray | slice) -> Table:
    return table.iloc[rows] if isinstance(table, pd.DataFrame | pd.Series) else table[rows]


def row_slices(rows: int, size: int) -> Iterator[slice]:
    """At most `size` rows at a time. No rows make one empty slice."""
    return (slice(start, start + size) for start in range(0, max(rows, 1), size))


def sample_rows(table: Table, most: int) -> Table:
    """At most `most` rows. Tables of one length give the same rows, so pairs stay together."""
    if len(table) <= most:
        return table
    return take_rows(table, np.sort(np.random.default_rng(0).choice(len(table), most, False)))


def stack_rows(tables: list[Table]) -> Table:
    if all(isinstance(table, np.ndarray) for table in tables):
        return np.concatenate(tables)
    return pd.concat([pd.DataFrame(t) if isinstance(t, np.ndarray) else t for t in tables])


def kind_of(values: pd.Series) -> str:
    """One of "number", "boolean", "date" and "category"."""
    inferred = types.infer_dtype(values, skipna=True)
    if inferred not in _INFERRED_KINDS:
        raise TypeError(
            f"Column {values.name!r} holds {inferred} values. The argument must be a string, "
            "a number, a boolean or a date in every row of a column."
        )
    return _INFERRED_KINDS[inferred]


def to_numbers(values: pd.Series) -> np.ndarray:
    """Booleans become 0 or 1, durations seconds, and dates Unix seconds (UTC if naive)."""
    if kind_of(values) == "date":
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if values.dtype == object and types.infer_dtype(values, skipna=True) == "timedelta":
        values = pd.to_timedelta(values)
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    return values.to_numpy(dtype=np.float64, na_value=np.nan)


def clock_of(dates: pd.Series) -> str:
    """ "naive" or "zoned", or "" where the two are the same, as in UTC, or there is no date."""
    given = dates.dropna()
    if given.empty:
        return ""
    if given.dtype == object:
        offsets = {getattr(date, "utcoffset", lambda: None)() for date in given}
        return "naive" if offsets == {None} else "zoned" if any(offsets) else ""
    if given.dt.tz is None:
        return "naive"
    return "zoned" if (given.dt.tz_localize(None) != given.dt.tz_convert(None)).any() else ""


def to_labels(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position in a list of texts, whose last entry is "" for a gap."""
    positions, distinct = pd.factorize(values)
    return positions, [*map(_label_text, distinct), ""]


def _label_text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        # A gap turns a column of integers into floats, which must not rename its categories.
        if value.is_integer():
            return str(int(value))
        with np.errstate(over="ignore"):
            return str(np.float32(value) if float(np.float32(value)) == value else value)
    return value.decode() if isinstance(value, bytes) else str(value)
