"""A bounded summary of the response: a grid for each continuous column, classes for the rest."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from keras_msrl._utils.records import record
from keras_msrl.data.batch import Binned, Targets
from keras_msrl.data.columns import Table, as_table, kind_of, names_of, to_numbers
from keras_msrl.data.grid import Grid

KINDS = ("continuous", "categorical")
UNSEEN, MISSING = -1, -2  # In place of a position among the labels.


@record
@dataclass
class Classes:
    labels: np.ndarray
    shares: np.ndarray

    def positions_of(self, labels: np.ndarray) -> np.ndarray:
        """`UNSEEN` for a label that is not among the classes."""
        return pd.Index(self.labels).get_indexer(labels)


class Layout(NamedTuple):
    grids: int  # The number of continuous columns.
    classes: tuple[int, ...]  # The number of classes in each categorical one.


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
    def layout(self) -> Layout:
        return Layout(len(self.grids), tuple(len(classes.labels) for classes in self.classes))

    def extends(self, earlier: "Response") -> bool:
        """Whether it has the same kinds of columns, and every class that `earlier` has."""
        pairs = zip(self.classes, earlier.classes, strict=False)
        return self.kinds == earlier.kinds and all(
            (now.positions_of(before.labels) >= 0).all() for now, before in pairs
        )

    def select(self, y: Any) -> list[pd.Series]:
        """The columns of `y`, in their training order."""
        table = as_table(y, "y")
        if self.is_one_hot and table.shape[1] > 1:
            if not is_one_hot(table):
                raise ValueError("`y` was one-hot in training, but is not now.")
            return [label_column(table)]
        frame = response_frame(table)
        if self.named and set(names_of(frame) or ()) == set(self.names):
            frame = frame.rename(columns=str)[self.names]
        if frame.shape[1] != len(self.summaries):
            raise ValueError(
                f"`y` had {len(self.summaries)} columns in training, but now has {frame.shape[1]}."
            )
        return [values for _, values in frame.items()]

    def read(self, y: Any, *, unseen_ok: bool = True) -> list[np.ndarray]:
        """Each column as numbers with NaN for a gap, or as positions, `UNSEEN` or `MISSING`."""
        columns = []
        for name, summary, values in zip(self.names, self.summaries, self.select(y), strict=True):
            if isinstance(summary, Grid):
                columns.append(summary.without_slips(response_numbers(values, name)))
                continue
            is_given = values.notna().to_numpy()
            codes = np.full(len(values), MISSING)
            codes[is_given] = summary.positions_of(plain_labels(values[is_given]))
            unseen = values[codes == UNSEEN]
            if len(unseen) and (len(unseen) == len(values) or not unseen_ok):
                raise ValueError(
                    f"Response {name!r} has a label unseen in training: {unseen.iloc[0]!r}"
                )
            columns.append(codes)
        return columns

    def encode(self, y: Any, *, unseen_ok: bool = True) -> Targets:
        pairs = list(zip(self.summaries, self.read(y, unseen_ok=unseen_ok), strict=True))
        numbers = [(grid, values) for grid, values in pairs if isinstance(grid, Grid)]
        codes = [values for classes, values in pairs if isinstance(classes, Classes)]
        fields = zip(*(grid.describe(values) for grid, values in numbers), strict=True)
        present = [is_present(values) for values in (*(each for _, each in numbers), *codes)]
        return Targets(
            Binned(*(np.stack(own, 1, dtype=np.float32) for own in fields)) if numbers else None,
            np.stack(codes, 1, dtype=np.int32) if codes else None,
            None if np.all(present) else np.stack(present, 1, dtype=np.float32),
        )

    def linear_targets(self, targets: Targets, most_classes: int = 32) -> np.ndarray:
        """Standardised values and indicators of the commonest classes. A gap is average."""
        parts = [] if targets.continuous is None else [targets.continuous.value]
        for classes, codes in zip(self.classes, _columns(targets.classes), strict=True):
            common = np.argsort(-classes.shares)[:most_classes]
            own = codes[:, None]
            parts.append(np.where(own == MISSING, classes.shares[common], own == common))
        return np.hstack(parts, dtype=np.float32)


def slices(targets: Targets) -> list[np.ndarray]:
    """For each column, the decile or class of each row, from 0 up."""
    deciles = ndtri(np.linspace(0.1, 0.9, 9))
    scores = _columns(targets.continuous and targets.continuous.score)
    codes = [own - MISSING for own in _columns(targets.classes)]
    return [*(np.searchsorted(deciles, own) for own in scores), *codes]


def is_present(column: np.ndarray) -> np.ndarray:
    """Of a column that `Response.read` returned."""
    return ~np.isnan(column) if column.dtype.kind == "f" else column != MISSING


def response_frame(table: Table) -> pd.DataFrame:
    if table.ndim != 2:
        raise ValueError(f"`y` must have one or two axes. Received shape: {table.shape}")
    frame = pd.DataFrame(table)
    if frame.shape[1] == 1:
        check_complete(frame.isna().to_numpy()[:, 0])
    return frame


def check_complete(gaps: np.ndarray) -> None:
    """Only one of several columns may have gaps."""
    if gaps.any():
        raise ValueError(f"`y` holds NaN or a missing value in row {gaps.argmax()}.")


def response_numbers(values: pd.Series, name: str) -> np.ndarray:
    if kind_of(values) == "category" and plain_labels(values).dtype.kind not in "iuf":
        raise ValueError(f"Response {name!r} holds text, so it cannot be continuous.")
    numbers = to_numbers(values)
    if np.isinf(numbers).any():
        raise ValueError(f"Response {name!r} holds an infinite value.")
    return numbers


def plain_labels(values: pd.Series) -> np.ndarray:
    return np.asarray(values.astype(object).infer_objects())


def label_column(table: Table) -> pd.Series:
    """The labels of a response that is one column, or one-hot."""
    if is_one_hot(table):
        return pd.Series(np.asarray(table).argmax(axis=1))
    if table.shape[1] != 1:
        raise ValueError("`class_weight` needs a single response. Pass `sample_weight` instead.")
    return pd.DataFrame(table).iloc[:, 0]


def is_one_hot(table: Table) -> bool:
    if table.ndim != 2 or table.shape[1] < 2:
        return False
    values = np.asarray(table)
    if values.dtype.kind not in "biuf":
        return False
    return bool(((values == 0) | (values == 1)).all() and (values.sum(axis=1) == 1).all())


def _columns(matrix: np.ndarray | None) -> list[np.ndarray]:
    return [] if matrix is None else list(matrix.T)
