"""Raw rows as users pass them: one or several inputs, a response, and weights."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from keras_msrl.data.columns import Table, as_table, row_slices, sample_rows, stack_rows, take_rows
from keras_msrl.data.containers import unwrapped
from keras_msrl.data.responses import check_complete, label_column
from keras_msrl.data.weights import Weights, as_weights, effective_rows, or_ones, weights_by_class

MIN_ROWS = 8
MIN_INDEPENDENT = 200  # Else a few large groups could never show anything.
ONLY_INPUT = "x"

type Packing = Literal["single", "dict", "list"]
type ClassWeights = Mapping[Hashable, float] | None


@dataclass(frozen=True)
class Inputs:
    """Tables of one length, by name. Rows are chosen by `index`, so that no table is copied."""

    tables: dict[str, Table]
    packing: Packing = "single"
    flat: frozenset[str] = frozenset()  # Those of several inputs that came with one axis.
    index: np.ndarray | None = None

    def __len__(self) -> int:
        return len(next(iter(self.tables.values())) if self.index is None else self.index)

    @property
    def chosen(self) -> np.ndarray | slice:
        """The positions of these rows in the tables."""
        return slice(None) if self.index is None else self.index

    def take(self, rows: np.ndarray | slice) -> "Inputs":
        if self.index is not None:
            return replace(self, index=self.index[rows])
        if isinstance(rows, slice):
            return replace(self, tables={k: take_rows(v, rows) for k, v in self.tables.items()})
        return replace(self, index=rows)

    def gathered(self) -> "Inputs":
        """With tables that hold the chosen rows and no others."""
        if self.index is None:
            return self
        tables = {name: take_rows(table, self.index) for name, table in self.tables.items()}
        return replace(self, tables=tables, index=None)

    def chunks(self, size: int) -> Iterator["Inputs"]:
        if len(self) <= size:
            return iter([self.gathered()])
        return (self.take(rows).gathered() for rows in row_slices(len(self), size))

    @property
    def values_per_row(self) -> int:
        return sum(int(np.prod(table.shape[1:])) for table in self.tables.values())


@dataclass(frozen=True)
class Rest:
    """What a table holds beyond the random sample that is in memory: more samples like it."""

    rows: int
    samples: int
    load: Callable[[int], Any]  # One of those, by its number.


@dataclass(frozen=True)
class Rows:
    """Every row has a positive weight and at least one response."""

    x: Inputs
    y: Table  # With the number of axes that the user's had.
    weight: Weights = None
    units: np.ndarray | None = None  # Rows with equal numbers stay on one side of any split.
    folds: np.ndarray | None = None  # The member that leaves each row out, or -1 for none.
    rest: Rest | None = None  # Of `Rows`, whose units are those of these rows, or else -1.

    def __len__(self) -> int:
        return len(self.y)

    @property
    def total(self) -> int:
        return len(self) + (self.rest.rows if self.rest else 0)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        weight, units, folds = (
            None if own is None else own[rows] for own in (self.weight, self.units, self.folds)
        )
        return Rows(self.x.take(rows), take_rows(self.y, rows), weight, units, folds)

    @property
    def independent_count(self) -> float:
        """For a test. Rows of a unit are alike, so they count as one, down to a floor."""
        rows = effective_rows(self.weight, len(self))
        if self.units is None:
            return rows
        masses = np.bincount(pd.factorize(self.units)[0], self.weight)
        return min(rows, max(round(effective_rows(masses, len(masses)), 6), MIN_INDEPENDENT))

    def gathered(self) -> "Rows":
        return replace(self, x=self.x.gathered())

    def sample(self, most: int) -> "Rows":
        return self if len(self) <= most else self.take(sample_rows(np.arange(len(self)), most))


def as_inputs(x: Any, *, is_several: bool = False, name: str = "x") -> Inputs:
    """A list is one array, unless `is_several`. A dict is always several inputs."""
    if isinstance(x, Inputs):
        return x
    if isinstance(x, Mapping):
        given = dict(x)
    elif is_several and isinstance(x, list | tuple):
        given = {f"x{position}": part for position, part in enumerate(x)}
    else:
        return Inputs({ONLY_INPUT: as_table(x, name)})
    if not given or not all(isinstance(key, str) for key in given):
        raise ValueError(f"`{name}` must have at least one input, and text for keys: {list(given)}")
    tables = {key: as_table(part, key) for key, part in given.items()}
    if len({len(table) for table in tables.values()}) > 1:
        lengths = {key: len(table) for key, table in tables.items()}
        raise ValueError(f"The inputs of `{name}` differ in their number of rows: {lengths}")
    flat = frozenset(key for key, part in given.items() if np.ndim(part) == 1)
    return Inputs(tables, "dict" if isinstance(x, Mapping) else "list", flat)


def as_response(y: Any) -> Table:
    """A pandas object or an array, with the number of axes that `y` has."""
    y = unwrapped(y)
    if isinstance(y, Mapping):
        return pd.DataFrame({name: np.ravel(unwrapped(values)) for name, values in y.items()})
    return y if isinstance(y, pd.Series | pd.DataFrame) else np.asarray(y)


def as_rows(x: Any, y: Any, weight: Any = None, class_weight: ClassWeights = None) -> Rows:
    """Checked, and without the rows that weigh nothing or have none of several responses."""
    if isinstance(x, Rows):
        return x
    if y is None:
        raise ValueError("`y` is required, unless `x` is a dataset of (x, y) batches.")
    y = as_response(y)
    response = as_table(y, "y")
    if response.ndim != 2:
        raise ValueError(f"`y` must have one or two axes. Received shape: {response.shape}")
    # A list of arrays is a list of rows if it has one for each y, and else a list of inputs.
    holds_arrays = isinstance(x, list | tuple) and all(hasattr(part, "shape") for part in x)
    inputs = as_inputs(x, is_several=holds_arrays and 0 < len(x) != len(y))
    if len(inputs) != len(y):
        raise ValueError(f"`x` has {len(inputs)} rows but `y` has {len(y)}: their lengths differ.")
    weight = as_weights(weight, len(y))
    if class_weight is not None:
        weight = or_ones(weight, len(y)) * weights_by_class(label_column(response), class_weight)
    counts = or_ones(weight, len(y)) > 0
    gaps = np.asarray(pd.isna(response))
    if response.shape[1] == 1:
        check_complete(gaps[:, 0] & counts)
    counts &= ~gaps.all(axis=1)
    rows = Rows(inputs, y, weight)
    return rows if counts.all() else rows.take(np.flatnonzero(counts))


def as_validation(data: Any, class_weight: ClassWeights = None) -> Rows:
    if isinstance(data, Rows):
        return data
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError("`validation_data` must be a pair (x, y), or (x, y, sample_weight).")
    rows = as_rows(data[0], data[1], data[2] if len(data) == 3 else None, class_weight)
    if not len(rows):
        raise ValueError("`validation_data` has no rows.")
    return rows


def join_rows(parts: list[Rows]) -> Rows:
    inputs = [part.x.gathered() for part in parts]
    tables = {name: stack_rows([x.tables[name] for x in inputs]) for name in inputs[0].tables}
    weight = None
    if any(part.weight is not None for part in parts):
        weight = np.concatenate([or_ones(part.weight, len(part)) for part in parts])
    return Rows(replace(inputs[0], tables=tables), stack_rows([part.y for part in parts]), weight)


def check_class_weight(rows: Rows, class_weight: ClassWeights) -> None:
    """Keys that match no label would otherwise leave every row with weight 1."""
    if listed := {label for label, weight in (class_weight or {}).items() if weight}:
        labels = label_column(as_table(rows.y, "y")).unique().tolist()
        if not listed.intersection(labels):
            raise ValueError(
                f"`class_weight` names {list(listed)}, but `y` has labels such as {labels[:5]}."
            )


def check_row_count(rows: int) -> None:
    if rows < MIN_ROWS:
        raise ValueError(
            f"Training needs at least {MIN_ROWS} rows, not counting those whose weight is zero "
            f"or whose class or value is missing. Received: n_samples={rows}"
        )
