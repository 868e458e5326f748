"""The column encoding: one specification, read by training, `transform` and both exports."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from keras_msrl.columns import Table, as_table, kind_of, names_of, take_rows, to_labels, to_numbers
from keras_msrl.formulas import Namespace, Tensor
from keras_msrl.records import record

LINEAR_RANGE = 4.0  # Spreads from the centre, beyond which a value grows as its logarithm.
CHUNK_VALUES = 2**18  # Values encoded at a time: keeps the float64 temporaries in cache.


@record
@dataclass
class Column:
    """One raw column. A category's code is its position in `labels`; any other is one past."""

    name: str
    kind: str
    labels: list[str] = field(default_factory=list)
    vectors: np.ndarray | None = None  # One row for each code.
    accepts_numbers: bool = False  # For categories that were numbers in training.
    is_context: bool = False  # Conditioned on: seen by the critics, not by the representer.
    levels: np.ndarray | None = None  # The values of a numeric column that is conditioned on.

    def lookup(self) -> tuple[list[str], list[int], int]:
        """Labels, their codes, and the code of any other. Runtimes refuse an empty table."""
        return self.labels or [""], list(range(max(1, len(self.labels)))), len(self.labels)

    def read(self, values: pd.Series) -> np.ndarray:
        kind = kind_of(values)
        convertible = kind == "number" and (
            self.accepts_numbers or (self.kind == "boolean" and values.dropna().isin([0, 1]).all())
        )
        if kind != self.kind and not convertible:
            if values.notna().any():
                raise ValueError(
                    f"Column {self.name!r} held {self.kind} values in training, "
                    f"but now holds {kind} values, such as {values.dropna().iloc[0]!r}."
                )
            values = pd.Series(np.full(len(values), np.nan))
        if self.kind != "category":
            return to_numbers(values)
        positions, texts = to_labels(values)
        code_of = {label: code for code, label in enumerate(self.labels)}
        return np.array([code_of.get(text, len(self.labels)) for text in texts])[positions]


@record
@dataclass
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

    @property
    def numeric(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "category"]

    @property
    def categorical(self) -> list[Column]:
        return [column for column in self.columns if column.kind == "category"]

    @property
    def widths(self) -> tuple[int, int]:
        """The number of features, and of context values that follow them in an encoded row."""
        features, context = self.owners
        return len(features), len(context)

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return (*self.row_shape[:-1], sum(self.widths))

    @property
    def owners(self) -> tuple[list[str], list[str]]:
        """The name of the column behind each feature of `apply`, and behind each context value."""
        numeric = self.numeric
        features = [column.name for column in numeric if not column.is_context]
        if features:
            features += [numeric[at].name for at in (*self.flagged, *self.cycle_columns * 2)]
        context: list[str] = []
        for column in (*(each for each in numeric if each.is_context), *self.categorical):
            values = column.levels if column.vectors is None else column.vectors[0]
            names = [column.name] * (1 if values is None else len(values))
            (context if column.is_context else features).extend(names)
        return features, context

    def apply(
        self, xp: Namespace, numbers: Tensor, codes: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """The representer's features and the critics' context, in float64."""
        parts, context = self._numeric_features(xp, numbers), []
        for index, column in enumerate(self.numeric):
            if column.is_context:
                values = numbers[:, index : index + 1]
                known = column.levels
                context.append(values if known is None else _indicator(xp, xp.equal(values, known)))
        for column, code in zip(self.categorical, codes, strict=True):
            (context if column.is_context else parts).append(xp.take(column.vectors, code, axis=0))
        return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=-1), context

    def _numeric_features(self, xp: Namespace, numbers: Tensor) -> list[Tensor]:
        free = [index for index, column in enumerate(self.numeric) if not column.is_context]
        if not free:
            return []
        values = numbers
        if self.scaled:
            filled = xp.where(xp.isnan(numbers), self.centre, numbers)
            with np.errstate(over="ignore"):  # `soften` brings an overflow back.
                values = soften(xp, (filled - self.centre) / self.spread) * self.gain
        parts = [values if len(free) == len(self.numeric) else xp.take(values, free, axis=-1)]
        if self.flagged:
            parts.append(_indicator(xp, xp.isnan(xp.take(numbers, self.flagged, axis=-1))))
        if self.cycle_columns:
            seconds = xp.clip(xp.take(filled, self.cycle_columns, axis=-1), -1e13, 1e13)
            turns = seconds / np.array(self.cycle_periods)
            angles = (turns - xp.floor(turns)) * np.array([2 * np.pi])
            parts += [xp.sin(angles), xp.sin(angles + np.array([np.pi / 2]))]
        return parts

    def select(self, data: Any) -> Table:
        """The training columns of `data`, in their training order."""
        table = as_table(data)
        names = names_of(table)
        if self.named and names is not None:
            expected = [column.name for column in self.columns]
            position = {name: index for index, name in enumerate(names)}
            if missing := [name for name in expected if name not in position]:
                raise ValueError(f"Columns seen in training are missing: {missing}")
            if names != expected:
                table = pd.DataFrame(table).iloc[:, [position[name] for name in expected]]
        if list(table.shape[1:]) != self.row_shape:
            raise ValueError(
                f"Rows had shape {tuple(self.row_shape)} in training, "
                f"but `x` has shape {table.shape}."
            )
        return table

    def read(self, table: Table) -> tuple[np.ndarray, list[np.ndarray]]:
        """The numbers and category codes of a table that `select` returned."""
        codes = []
        if all(column.kind == "number" for column in self.columns) and _is_numeric(table):
            numbers = np.asarray(table, dtype=np.float64)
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
        self._check_finite(numbers)
        return numbers, codes

    def encode(self, data: Any, rows: np.ndarray | None = None) -> np.ndarray:
        """Float32 rows for training: the features, then the context."""
        table = self.select(data)
        count = len(table) if rows is None else len(rows)
        step = max(16, CHUNK_VALUES // int(np.prod(self.row_shape)))
        chunks = [slice(start, start + step) for start in range(0, count, step)]
        if rows is None and self._leaves_unchanged(table):
            for chunk in chunks:
                self._check_finite(table[chunk])
            return np.asarray(table)
        encoded = np.empty((count, *self.encoded_shape), np.float32)
        for chunk in chunks:
            part = take_rows(table, chunk if rows is None else rows[chunk])
            features, context = self.apply(np, *self.read(part))
            encoded[chunk] = np.concatenate([features, *context], axis=-1)
        return encoded

    def _leaves_unchanged(self, table: Table) -> bool:
        is_context = [column.is_context for column in self.columns]
        is_float32 = isinstance(table, np.ndarray) and table.dtype == np.float32
        return not self.scaled and is_float32 and is_context == sorted(is_context)

    def _check_finite(self, numbers: np.ndarray) -> None:
        bad = np.isinf(numbers) if self.allows_gaps else ~np.isfinite(numbers)
        if bad.any():
            where = tuple(np.argwhere(bad)[0])
            name = self.numeric[where[-1]].name
            if np.isinf(numbers[where]):
                raise ValueError(f"Column {name!r} of `x` holds an infinite value.")
            raise ValueError(
                f"Column {name!r} of `x` holds NaN. Fill the gaps, or use MSRLTransformer, "
                "MSRLRegressor or MSRLClassifier, which accept them."
            )


def soften(xp: Namespace, standard: Tensor) -> Tensor:
    """The identity near zero and logarithmic beyond, so that every input has a finite result."""
    bounded = xp.clip(standard, -1e9, 1e9)
    core = xp.clip(bounded, -LINEAR_RANGE, LINEAR_RANGE)
    excess = bounded - core
    return core + xp.sign(excess) * xp.log(1 + xp.abs(excess))


def _indicator(xp: Namespace, condition: Tensor) -> Tensor:
    return xp.astype(condition, "float64")


def _is_numeric(table: Table) -> bool:
    if isinstance(table, np.ndarray):
        return True
    return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in table.dtypes)
