"""A bounded summary of the response: a grid for each continuous column, classes for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from keras_msrl.columns import Table, as_table, kind_of, names_of, to_numbers
from keras_msrl.grid import Grid, learn_grid
from keras_msrl.records import record

KINDS = ("continuous", "categorical")
MAX_CLASSES = 10_000
MAX_RESPONSES = 256
GRID_FIELDS = 5  # Encoded values for each continuous column: see `Response.encode`.


@record
@dataclass
class Classes:
    labels: np.ndarray
    shares: np.ndarray


@record
@dataclass
class Response:
    names: list[str]
    summaries: list[Grid | Classes]
    named: bool
    is_flat: bool  # Whether y had one axis, as results then do.
    is_one_hot: bool

    @property
    def kinds(self) -> list[str]:
        return [KINDS[isinstance(summary, Classes)] for summary in self.summaries]

    @property
    def grids(self) -> list[Grid]:
        return [summary for summary in self.summaries if isinstance(summary, Grid)]

    @property
    def classes(self) -> list[Classes]:
        return [summary for summary in self.summaries if isinstance(summary, Classes)]

    @property
    def layout(self) -> tuple[int, tuple[int, ...]]:
        """The number of continuous columns, and of classes in each categorical one."""
        return len(self.grids), tuple(len(classes.labels) for classes in self.classes)

    @property
    def encoded_width(self) -> int:
        return GRID_FIELDS * len(self.grids) + len(self.classes)

    def read(self, y: Any, *, unseen_ok: bool = True) -> list[np.ndarray]:
        """Each column as numbers, or as class positions with -1 for an unseen label."""
        table = as_table(y, "y")
        if self.is_one_hot and table.shape[1] > 1:
            if not _is_one_hot(table):
                raise ValueError("`y` was one-hot in training, but is not now.")
            table = np.asarray(table).argmax(axis=1)[:, None]
        frame = _complete_frame(table)
        if self.named and set(names_of(frame) or ()) == set(self.names):
            frame = frame.rename(columns=str)[self.names]
        if frame.shape[1] != len(self.summaries):
            raise ValueError(
                f"`y` had {len(self.summaries)} columns in training, but now has {frame.shape[1]}."
            )
        columns = []
        for name, summary, (_, values) in zip(
            self.names, self.summaries, frame.items(), strict=True
        ):
            if isinstance(summary, Grid):
                columns.append(_finite_numbers(values, name))
                continue
            columns.append(pd.Index(summary.labels).get_indexer(_labels(values)))
            unseen = values[columns[-1] < 0]
            if len(unseen) and (len(unseen) == len(values) or not unseen_ok):
                raise ValueError(
                    f"Response {name!r} has a label unseen in training: {unseen.iloc[0]!r}"
                )
        return columns

    def encode(self, y: Any, *, unseen_ok: bool = True) -> np.ndarray:
        """Float32 rows: five blocks with one entry per continuous column, then class positions.

        The blocks are the lower and upper normal scores of the value's bin, the log of the bin's
        share, the bin's central score, and the standardised value.
        """
        pairs = list(zip(self.summaries, self.read(y, unseen_ok=unseen_ok), strict=True))
        fields = [grid.describe(values) for grid, values in pairs if isinstance(grid, Grid)]
        codes = [values for classes, values in pairs if isinstance(classes, Classes)]
        blocks = [column[block] for block in range(GRID_FIELDS) for column in fields]
        return np.stack([*blocks, *codes], axis=1, dtype=np.float32)

    def linear_targets(self, encoded: np.ndarray, most_classes: int = 32) -> np.ndarray:
        """Standardised values and indicators of the commonest classes, from encoded rows."""
        count = len(self.grids)
        parts = [encoded[:, (GRID_FIELDS - 1) * count : GRID_FIELDS * count]]
        for classes, codes in zip(self.classes, encoded[:, GRID_FIELDS * count :].T, strict=True):
            parts.append(codes[:, None] == np.argsort(-classes.shares)[:most_classes])
        return np.hstack(parts, dtype=np.float32)

    def slices(self, encoded: np.ndarray) -> list[np.ndarray]:
        """For each column, the decile or class of each encoded row."""
        count = len(self.grids)
        deciles = ndtri(np.linspace(0.1, 0.9, 9))
        scores, codes = encoded[:, 3 * count : 4 * count], encoded[:, GRID_FIELDS * count :]
        return [*np.searchsorted(deciles, scores.T), *(codes.T.astype(int) + 1)]


def learn_response(y: Any, kinds: str | Sequence[str] = "auto") -> Response:
    table = as_table(y, "y")
    is_one_hot = kinds in ("auto", "categorical") and _is_one_hot(table)
    if is_one_hot:
        counts = np.asarray(table, dtype=np.float64).sum(axis=0)
        _check_varies("y", int(np.count_nonzero(counts)))
        shares = np.maximum(counts, 0.5) / np.maximum(counts, 0.5).sum()
        return Response(["y"], [Classes(np.arange(len(counts)), shares)], False, True, True)
    frame = _complete_frame(table)
    width = frame.shape[1]
    if not 1 <= width <= MAX_RESPONSES:
        raise ValueError(f"`y` must have 1 to {MAX_RESPONSES} columns. Received: {width:,}")
    wanted = [kinds] * width if isinstance(kinds, str) else list(kinds)
    if len(wanted) != width:
        raise ValueError(f"`response` lists {len(wanted)} kinds, but `y` has {width} columns.")
    given = names_of(frame)
    names = given or (["y"] if width == 1 else [f"y{index}" for index in range(width)])
    summaries = [
        _summarise(values, name, choose_kind(values) if kind == "auto" else kind)
        for name, kind, (_, values) in zip(names, wanted, frame.items(), strict=True)
    ]
    return Response(names, summaries, given is not None, np.ndim(y) == 1, False)


def choose_kind(values: pd.Series) -> str:
    """Text, booleans and class codes are categorical. Any other number is continuous.

    Class codes are integers that fill 0..K-1. Counts do too, but thin out, so beyond two values
    each code must be at least a tenth as frequent as the average one.
    """
    if kind_of(values) in ("category", "boolean"):
        return "categorical"
    if values.dtype.kind in "iu" and values.min() == 0 and values.max() < MAX_CLASSES:
        counts = np.bincount(values.to_numpy(dtype=np.int64))
        if len(counts) == 2 or counts.min() >= max(2, counts.mean() / 10):
            return "categorical"
    return "continuous"


def _summarise(values: pd.Series, name: str, kind: str) -> Grid | Classes:
    if kind == "continuous":
        numbers = _finite_numbers(values, name)
        _check_varies(name, 1 + (numbers.min() < numbers.max()))
        return learn_grid(numbers)
    positions, labels = pd.factorize(_labels(values), sort=True)
    _check_varies(name, len(labels))
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"Response {name!r} has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}."
        )
    return Classes(labels, np.bincount(positions) / len(positions))


def _labels(values: pd.Series) -> np.ndarray:
    return np.asarray(values.astype(object).infer_objects())


def _check_varies(name: str, distinct: int) -> None:
    if distinct < 2:
        raise ValueError(
            f"Response {name!r} is constant (one class or value), so there is nothing to learn."
        )


def _finite_numbers(values: pd.Series, name: str) -> np.ndarray:
    if kind_of(values) == "category" and _labels(values).dtype.kind not in "iuf":
        raise ValueError(f"Response {name!r} holds text, so it cannot be continuous.")
    numbers = to_numbers(values)
    if not np.isfinite(numbers).all():
        raise ValueError(f"Response {name!r} holds an infinite value.")
    return numbers


def _complete_frame(table: Table) -> pd.DataFrame:
    if table.ndim != 2:
        raise ValueError(f"`y` must have one or two axes. Received shape: {table.shape}")
    frame = pd.DataFrame(table)
    gaps = np.argwhere(frame.isna().to_numpy())
    if len(gaps):
        row, column = gaps[0]
        raise ValueError(
            f"`y` holds NaN or a missing value in row {row}, column {frame.columns[column]!r}."
        )
    return frame


def _is_one_hot(table: Table) -> bool:
    if table.ndim != 2 or table.shape[1] < 2:
        return False
    values = np.asarray(table)
    if values.dtype.kind not in "biuf":
        return False
    return bool(((values == 0) | (values == 1)).all() and (values.sum(axis=1) == 1).all())
