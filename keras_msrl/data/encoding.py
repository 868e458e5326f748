"""The encoding of one input: one specification, read by training, prediction and the exports."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.columns import (
    Table,
    names_of,
    row_slices,
    take_rows,
)
from keras_msrl.data.raw_column import Column

LINEAR_RANGE = 4.0  # Spreads from the centre, beyond which a value grows as its logarithm.
LARGEST = 1e9  # In spreads. Any value further out counts as this.
LOOK_BACK = 0.25  # At most, as a share of the span of a column of dates.
CHUNK_VALUES = 2**18  # Values encoded at a time: keeps the float64 temporaries in cache.


class Values(NamedTuple):
    """An input's rows once they are read, as an exported file also takes them."""

    numbers: Tensor  # Every column that is not a category, on the last axis.
    codes: list[Tensor]  # One for each category.

    def take(self, rows: np.ndarray | slice) -> "Values":
        return Values(self.numbers[rows], [codes[rows] for codes in self.codes])


class Block(NamedTuple):
    """Adjacent features, or adjacent values of the context."""

    owners: list[str]  # The name of the column behind each.
    is_context: bool
    compute: Callable[[Namespace, Values], Tensor]


@record
@dataclass(frozen=True)
class Encoding:
    """How raw rows become features. `centre`, `spread` and `gain` cover the numeric columns."""

    columns: list[Column]
    named: bool
    row_shape: list[int]  # Of an array's row. For an image the "columns" are its channels.
    scaled: bool  # If False, numbers pass unchanged.
    allows_gaps: bool
    centre: np.ndarray
    spread: np.ndarray
    gain: np.ndarray
    flagged: list[int] = field(default_factory=list)  # Numeric columns with a gap indicator.
    cycle_columns: list[int] = field(default_factory=list)
    cycle_periods: list[float] = field(default_factory=list)
    name: str = "x"
    is_flat: bool = False  # One of several inputs, which came with one axis.
    had_gaps: bool = False  # In training.
    dtype: str = "float32"  # Of the features, as Keras names it.
    coded: list[int] = field(default_factory=list)  # The numeric column of each of the `codes`.
    codes: list[float] = field(default_factory=list)  # Gaps of their own kind, such as -999.
    # (2, numeric columns), in spreads from the centre. A feature goes no further.
    bounds: np.ndarray | None = None

    @cached_property
    def numeric(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "category"]

    @cached_property
    def categorical(self) -> list[Column]:
        return [column for column in self.columns if column.kind == "category"]

    @cached_property
    def blocks(self) -> list[Block]:
        """The features and the context, in order."""
        names = [column.name for column in self.numeric]
        free = [at for at, column in enumerate(self.numeric) if not column.is_context]
        numeric = (
            (free, partial(self._numbers, free)),
            (self.flagged, self._gaps),
            (self.coded, self._codes),
            (self.cycle_columns * 2, self._cycles),
        )
        blocks = [Block([names[at] for at in own], False, how) for own, how in numeric if own]
        for at, column in enumerate(self.numeric):
            if column.is_context:
                width = 1 if column.levels is None else len(column.levels)
                blocks.append(Block([column.name] * width, True, partial(_levels, column, at)))
        for at, column in enumerate(self.categorical):
            owners = [column.name] * np.shape(column.vectors)[1]  # type: ignore[arg-type]
            blocks.append(Block(owners, column.is_context, partial(_vectors, column, at)))
        return blocks

    @cached_property
    def owners(self) -> tuple[list[str], list[str]]:
        """The name of the column behind each feature, and behind each value of the context."""
        features, context = (
            [name for block in self.blocks if block.is_context == side for name in block.owners]
            for side in (False, True)
        )
        return features, context

    @cached_property
    def unbounded(self) -> "Encoding":
        return replace(self, bounds=None)

    @property
    def widths(self) -> tuple[int, int]:
        return len(self.owners[0]), len(self.owners[1])

    @property
    def feature_shape(self) -> tuple[int, ...]:
        return (*self.row_shape[:-1], self.widths[0])

    @property
    def has_flat_features(self) -> bool:
        return self.is_flat and self.widths[0] == 1

    @property
    def numpy_dtype(self) -> np.dtype:
        return np.dtype(object if self.dtype == "string" else self.dtype)

    def apply(self, xp: Namespace, values: Values) -> tuple[Tensor | None, list[Tensor]]:
        """The representer's features, and the parts of the critics' context."""
        parts: tuple[list[Tensor], list[Tensor]] = [], []
        for block in self.blocks:
            parts[block.is_context].append(block.compute(xp, values))
        features, context = parts
        if len(features) > 1:
            return xp.concatenate(features, axis=-1), context
        return features[0] if features else None, context

    def select(self, table: Table) -> Table:
        """The training columns of `table`, in their training order."""
        names = names_of(table)
        if self.named and names is not None:
            expected = [column.name for column in self.columns]
            position = {name: index for index, name in enumerate(names)}
            if missing := [name for name in expected if name not in position]:
                raise ValueError(f"Columns seen in training are missing: {missing}")
            if names != expected:
                table = pd.DataFrame(table).iloc[:, [position[name] for name in expected]]
        elif names is not None and sorted(names) == sorted(map(str, range(len(names)))):
            table = pd.DataFrame(table).iloc[:, np.argsort(list(map(int, names)))]
        if list(table.shape[1:]) != self.row_shape:
            raise ValueError(
                f"Rows had shape {tuple(self.row_shape)} in training, "
                f"but `{self.name}` has shape {table.shape}."
            )
        if self.named and names is None and len(self.columns) > 1:
            warnings.warn(
                f"`{self.name}` does not have valid feature names, but training had them. Its "
                f"columns are taken in this order: {[column.name for column in self.columns][:8]}",
                stacklevel=2,
            )
        return table

    def read(self, table: Table) -> Values:
        """Of a table that `select` returned."""
        codes = []
        if self._holds_only_numbers and _is_numeric(table):
            numbers = np.asarray(table, dtype=np.float64 if self.scaled else None)
        else:
            read = [
                (column.kind == "category", column.read(values))
                for column, (_, values) in zip(
                    self.columns, pd.DataFrame(table).items(), strict=True
                )
            ]
            codes = [values for is_code, values in read if is_code]
            numbers = np.array([values for is_code, values in read if not is_code])
            numbers = numbers.reshape(len(self.numeric), len(table)).T
        if numbers.dtype.kind == "f":
            self._check_finite(numbers)
        return Values(numbers, codes)

    def encode(self, table: Table, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The features and the context of `rows`, or of all rows, in the types that train."""
        table = self.select(table)
        count = len(table) if rows is None else len(rows)
        chunks = row_slices(count, max(16, CHUNK_VALUES // int(np.prod(self.row_shape))))
        context = np.empty((count, self.widths[1]), np.float32)
        if rows is None and self._leaves_unchanged(table):
            for chunk in chunks:
                self.read(table[chunk])  # For its checks.
            return np.asarray(table), context
        features = np.empty((count, *self.feature_shape), self.numpy_dtype)
        for chunk in chunks:
            part = take_rows(table, chunk if rows is None else rows[chunk])
            own, conditioned = self.apply(np, self.read(part))
            if own is not None:
                features[chunk] = own
            if conditioned:
                context[chunk] = np.hstack(conditioned)
        return features, context

    @cached_property
    def _holds_only_numbers(self) -> bool:
        return all(column.kind == "number" and not column.is_ignored for column in self.columns)

    def _leaves_unchanged(self, table: Table) -> bool:
        is_ready = isinstance(table, np.ndarray) and table.dtype == self.numpy_dtype
        is_plain = not (self.scaled or self.allows_gaps) and self.widths == (table.shape[-1], 0)
        return is_ready and is_plain

    def filled(self, xp: Namespace, numbers: Tensor) -> Tensor:
        """With the centre in place of each gap, and of each code if the input is scaled."""
        if self.scaled or self.allows_gaps:
            numbers = xp.where(xp.isnan(numbers), self.centre, numbers)
        for codes in self._code_rows if self.scaled else ():
            numbers = xp.where(xp.equal(numbers, codes), self.centre, numbers)
        return numbers

    def softened(self, xp: Namespace, filled: Tensor) -> Tensor:
        return soften(xp, self.standard(filled))

    def standard(self, filled: Tensor) -> Tensor:
        """An overflow is left to the caller's clipping."""
        with np.errstate(over="ignore"):
            return self.centred(filled) / self.spread

    def centred(self, filled: Tensor) -> Tensor:
        return filled - self.centre

    def bounded(self, xp: Namespace, standard: Tensor) -> Tensor:
        """The last days may be unusual ones, so a date looks as far back as it lies ahead."""
        if self.bounds is None:
            return xp.clip(standard, -LARGEST, LARGEST)
        inside = xp.minimum(xp.maximum(standard, self.bounds[0]), self.bounds[1])
        if not (most := self._look_back).any():
            return inside
        return inside - xp.minimum(xp.maximum(standard - inside, -most), most)

    @cached_property
    def _look_back(self) -> np.ndarray:
        is_date = np.array([column.kind == "date" for column in self.numeric])
        return LOOK_BACK * np.ptp(np.asarray(self.bounds), axis=0) * is_date

    def _numbers(self, free: list[int], xp: Namespace, values: Values) -> Tensor:
        numbers = self.filled(xp, values.numbers)
        if self.scaled:
            numbers = _soften_finite(xp, self.bounded(xp, self.standard(numbers))) * self.gain
        return numbers if len(free) == len(self.numeric) else xp.take(numbers, free, axis=-1)

    def _gaps(self, xp: Namespace, values: Values) -> Tensor:
        return _indicator(xp, xp.isnan(xp.take(values.numbers, self.flagged, axis=-1)))

    def _codes(self, xp: Namespace, values: Values) -> Tensor:
        own = xp.take(values.numbers, self.coded, axis=-1)
        return _indicator(xp, xp.equal(own, np.array(self.codes)))

    @cached_property
    def _code_rows(self) -> np.ndarray:
        """Each column's first code, its second, and so on, or else NaN, which equals nothing."""
        places = [self.coded[:at].count(column) for at, column in enumerate(self.coded)]
        rows = np.full((max(places, default=-1) + 1, len(self.numeric)), np.nan)
        rows[places, self.coded] = self.codes
        return rows

    def _cycles(self, xp: Namespace, values: Values) -> Tensor:
        # Counted from the centre, so that single precision keeps the time of day.
        since = xp.take(self.centred(self.filled(xp, values.numbers)), self.cycle_columns, axis=-1)
        periods = np.array(self.cycle_periods)
        turns = (
            xp.clip(since, -1e13, 1e13) / periods + self.centre[self.cycle_columns] / periods % 1
        )
        angles = (turns - xp.floor(turns)) * np.array([2 * np.pi])
        return xp.concatenate([xp.sin(angles), xp.sin(angles + np.array([np.pi / 2]))], axis=-1)

    def _check_finite(self, numbers: np.ndarray) -> None:
        bad = np.isinf(numbers) if self.allows_gaps else ~np.isfinite(numbers)
        if bad.any():
            where = tuple(np.argwhere(bad)[0])
            culprit = f"Column {self.numeric[where[-1]].name!r} of `{self.name}`"
            if np.isinf(numbers[where]):
                raise ValueError(f"{culprit} holds an infinite value.")
            raise ValueError(f"{culprit} holds NaN, and this input takes no gaps. Fill them.")


def _levels(column: Column, at: int, xp: Namespace, values: Values) -> Tensor:
    own = values.numbers[:, at : at + 1]
    return own if column.levels is None else _indicator(xp, xp.equal(own, column.levels))


def _vectors(column: Column, at: int, xp: Namespace, values: Values) -> Tensor:
    return xp.take(column.vectors, values.codes[at], axis=0)


def soften(xp: Namespace, standard: Tensor) -> Tensor:
    """The identity near zero and logarithmic beyond, so that every input has a finite result."""
    return _soften_finite(xp, xp.clip(standard, -LARGEST, LARGEST))


def _soften_finite(xp: Namespace, bounded: Tensor) -> Tensor:
    core = xp.clip(bounded, -LINEAR_RANGE, LINEAR_RANGE)
    excess = bounded - core
    return core + xp.sign(excess) * xp.log(1 + xp.abs(excess))


def _indicator(xp: Namespace, condition: Tensor) -> Tensor:
    return xp.astype(condition, "float64")


def _is_numeric(table: Table) -> bool:
    if isinstance(table, np.ndarray):
        return True
    return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in table.dtypes)
