"""Any table as rank codes: all that a partition needs to know about the data."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

MAX_ROWS = 500_000_000
MAX_COLUMNS = 1000

type Scale = Literal["labels", "ranks", "numbers"]


@dataclass(frozen=True, eq=False)
class Column:
    """`values[codes]` is the column, and `values` is sorted and distinct.

    Trees read the codes alone. Reductions also heed `scale`: whether the order of the values means
    nothing ("labels"), is all that may be used ("ranks"), or comes with distances ("numbers").
    """

    name: str
    codes: np.ndarray
    values: np.ndarray
    scale: Scale = "ranks"
    has_gaps: bool = False  # Code 0 then stands for a gap.

    @classmethod
    def of(cls, numbers: np.ndarray, scale: Scale = "ranks") -> "Column":
        values, codes = _rank(numbers)
        return cls("", codes, values, scale)

    def take(self, rows: np.ndarray) -> "Column":
        codes = self.codes[rows]
        is_used = np.bincount(codes, minlength=len(self.values)) > 0
        codes = (np.cumsum(is_used, dtype=np.int32) - 1)[codes]
        has_gaps = self.has_gaps and bool(is_used[0])
        return Column(self.name, codes, self.values[is_used], self.scale, has_gaps)

    @property
    def has_ties(self) -> bool:
        return len(self.values) < len(self.codes)

    def rows_below(self, codes: np.ndarray) -> np.ndarray:
        return self._cumulative_counts[codes] if self.has_ties else codes.astype(np.int64)

    @cached_property
    def _cumulative_counts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(np.bincount(self.codes))])

    @cached_property
    def order(self) -> np.ndarray:
        return np.argsort(self.codes)


@dataclass(frozen=True, eq=False)
class Sample:
    """Paired rows. An axis is a position in `columns`, which holds x's and then y's."""

    columns: list[Column]
    x_width: int

    @classmethod
    def of(cls, x: list[Column], y: list[Column]) -> "Sample":
        if len(x[0].codes) != len(y[0].codes):
            raise ValueError(f"`x` has {len(x[0].codes)} rows but `y` has {len(y[0].codes)}.")
        return cls(x + y, len(x))

    @property
    def n_rows(self) -> int:
        return len(self.columns[0].codes)

    @property
    def sides(self) -> tuple[range, range]:
        return range(self.x_width), range(self.x_width, len(self.columns))

    def side_of(self, axis: int) -> int:
        return int(axis >= self.x_width)

    def varying(self, side: int) -> list[int]:
        return [axis for axis in self.sides[side] if len(self.columns[axis].values) > 1]

    def side(self, side: int) -> list[Column]:
        return [self.columns[axis] for axis in self.varying(side)]

    def only(self, axes: list[int]) -> "Sample":
        return Sample([self.columns[a] for a in sorted(axes)], sum(a < self.x_width for a in axes))

    def shuffled(self, most_rows: int, seed: int | None = 0) -> "Sample":
        return Sample(shuffle(self.columns, most_rows, seed), self.x_width)


def shuffle(columns: list[Column], most_rows: int, seed: int | None) -> list[Column]:
    """At most `most_rows` rows, in a random order that does not depend on how they came."""
    distinct = [column for column in columns if not column.has_ties]
    order = distinct[0].order if distinct else np.lexsort([column.codes for column in columns])
    rows = order[np.random.default_rng(seed).choice(len(order), min(len(order), most_rows), False)]
    return [column.take(rows) for column in columns]


def read_sample(x: Any, y: Any) -> Sample:
    return Sample.of(read_columns(x, "x"), read_columns(y, "y"))


def read_columns(table: Any, argument: str, max_columns: float = MAX_COLUMNS) -> list[Column]:
    """The columns of an array, a list, or a pandas or polars frame or series."""
    if hasattr(table, "toarray"):
        raise TypeError(f"`{argument}` is a sparse matrix. Pass `{argument}.toarray()`.")
    is_frame = hasattr(table, "columns") and hasattr(table, "shape")
    if not is_frame and not hasattr(table, "to_numpy"):
        table = _as_array(table, argument)
    shape = np.shape(table)
    if len(shape) not in (1, 2) or 0 in shape:
        raise ValueError(
            f"`{argument}` must have shape (rows,) or (rows, columns) and not be empty. "
            f"Received shape: {shape}"
        )
    if shape[0] > MAX_ROWS or (len(shape) == 2 and shape[1] > max_columns):
        raise ValueError(
            f"`{argument}` may have at most {MAX_ROWS:,} rows and {max_columns:,} columns. "
            f"Received shape: {shape}"
        )
    if is_frame:
        parts = table.items() if hasattr(table, "items") else ((s.name, s) for s in table)
        return [_encode(part, str(name), argument) for name, part in parts]
    if len(shape) == 1:
        name = getattr(table, "name", None)
        return [_encode(table, argument if name in (None, "") else str(name), argument)]
    return [_encode(table[:, j], f"{argument}[{j}]", argument) for j in range(shape[1])]


def _as_array(table: Any, argument: str) -> np.ndarray:
    if np.ma.is_masked(table):
        raise ValueError(f"`{argument}` has masked values. Drop or fill those rows first.")
    try:
        array = np.asarray(table)
    except ValueError as error:
        raise ValueError(f"The rows of `{argument}` differ in length.") from error
    if array.dtype.kind in "US" and not isinstance(table, np.ndarray):
        return np.array(table, dtype=object)  # Keeps the numbers that stand beside text.
    return array


def _encode(part: Any, name: str, argument: str) -> Column:
    label = f"Column {name!r} of `{argument}`"
    missing = _missing(part)
    if missing.any():
        raise ValueError(
            f"{label} has NaN or missing values in {missing.sum():,} of its rows, first in row "
            f"{missing.argmax()}. Drop or fill those rows first."
        )
    if (ordered := _ordered_categories(part)) is not None:
        used, codes = _rank(np.asarray(ordered[0]))
        return Column(name, codes, np.asarray(ordered[1])[used])
    if getattr(part.dtype, "tz", None) is not None:
        part = getattr(part, "array", part).tz_convert(None)
    array = np.asarray(part)
    if array.ndim != 1 or array.dtype.kind in "cV":
        raise TypeError(f"{label} has type {part.dtype}, whose values have no order.")
    values, codes = _rank_objects(array, label) if array.dtype == object else _rank(array)
    is_text = values.dtype.kind in "US" or isinstance(values[-1], str | bytes)
    is_labels = is_text or str(part.dtype).lower().startswith("categor")
    return Column(name, codes, values, "labels" if is_labels else "ranks")


def _ordered_categories(part: Any) -> tuple[Any, Any] | None:
    """The positions and categories of a pandas ordered categorical or a polars Enum."""
    if getattr(part.dtype, "ordered", False):
        return getattr(part, "array", part).codes, part.dtype.categories
    if type(part.dtype).__name__ == "Enum":
        return part.to_physical(), part.dtype.categories
    return None


def _missing(part: Any) -> np.ndarray:
    if hasattr(part, "isna"):
        return np.asarray(part.isna())
    if hasattr(part, "is_null"):
        return np.asarray((part.fill_nan(None) if part.dtype.is_float() else part).is_null())
    if part.dtype == object:
        return np.array([_is_missing(value) for value in part])
    return part != part


def _is_missing(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return False
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA has no truth value.
        return True


def _rank_objects(array: np.ndarray, label: str) -> tuple[np.ndarray, np.ndarray]:
    items = array.tolist()
    try:
        distinct = sorted(set(items), key=lambda value: (not isinstance(value, Real), value))
    except TypeError as error:
        raise TypeError(f"{label} holds values that cannot be put in order: {error}") from error
    code_of = {value: code for code, value in enumerate(distinct)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
    return np.fromiter(distinct, object, len(distinct)), codes


def _rank(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order, ordered = _sort(array)
    is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    codes = np.empty(len(array), np.int32)
    if is_new.all():
        codes[order] = np.arange(len(array), dtype=np.int32)
        return ordered, codes
    codes[order] = np.cumsum(is_new, dtype=np.int32) - 1
    return ordered[is_new], codes


def _sort(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorting order and the sorted values."""
    if array.dtype not in (np.float32, np.float64):
        order = np.argsort(array)
        return order, array[order]
    # Sorting integers is several times faster than argsort, so the row number replaces each
    # float's last bits. The few rows which that leaves out of order are repaired afterwards.
    row_mask = (1 << len(array).bit_length()) - 1
    keys = array.astype(np.float64).view(np.int64)
    np.bitwise_xor(keys, np.iinfo(np.int64).max, out=keys, where=keys < 0)
    keys &= ~row_mask
    keys |= np.arange(len(array))
    keys.sort()
    keys &= row_mask
    ordered = array[keys]
    if (ordered[1:] < ordered[:-1]).any():
        repair = np.argsort(ordered, kind="stable")  # Linear time on nearly sorted input.
        return keys[repair], ordered[repair]
    return keys, ordered
