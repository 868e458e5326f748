"""Tables of counts at several resolutions, and the evidence of dependence in them.

A table has x's cells on axis 0 and y's on axis 1. An axis 2 holds separate tables.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from keras_msrl.tsp.cells import Cells
from keras_msrl.tsp.columns import Sample


@dataclass(frozen=True, eq=False)
class Grid:
    """A partition of one side alone. A row's cell number has one bit for each of `axes`."""

    axes: list[int]
    numbers: np.ndarray

    @classmethod
    def grow(cls, sample: Sample, axes: list[int], depth: int) -> "Grid":
        """Up to `depth` rounds of statistically equivalent cuts, taking `axes` in turn."""
        cells, numbers, done = Cells.whole(sample.columns), np.zeros(1, np.intp), []
        for axis in (axes * depth)[:depth]:
            halves = cells.halve(sample.columns[axis], axis, 1)
            if halves is not None:
                children = 2 * numbers[halves.parents, None] + [0, 1]
                numbers, cells = halves.merge(2 * numbers, children.ravel()), halves.after()
                done.append(axis)
        by_row = np.empty(sample.n_rows, np.intp)
        by_row[cells.rows] = np.repeat(numbers, cells.sizes)
        return cls(done, by_row)

    @property
    def n_cells(self) -> int:
        return 1 << len(self.axes)

    def tabulate(self, other: "Grid", shuffles: np.ndarray | None = None) -> np.ndarray:
        """The table against `other`, or one for each row of `shuffles`, a reordering of `other`."""
        shape = (self.n_cells, other.n_cells)
        if shuffles is None:
            pairs = self.numbers * shape[1] + other.numbers
            return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
        pairs = other.numbers.take(shuffles)
        pairs += self.numbers * shape[1]
        counts = [np.bincount(row, minlength=shape[0] * shape[1]) for row in pairs]
        return np.column_stack(counts).reshape(*shape, -1)


def coarsenings(table: np.ndarray, max_cells: float) -> Iterator[np.ndarray]:
    """The tables of at most `max_cells` that are left by undoing rounds of cuts on either side."""
    while len(table) > 1:
        coarse = table
        while coarse.shape[1] > 1:
            if coarse.shape[0] * coarse.shape[1] <= max(max_cells, 4):
                yield coarse
            coarse = coarse[:, 0::2] + coarse[:, 1::2]
        table = table[0::2] + table[1::2]


def gain_and_freedom(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """n times the table's information, which is G / 2, and its degrees of freedom."""
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    gain = _x_log_x(table).sum(axis=(0, 1)) + _x_log_x(rows.sum(axis=0))
    gain = gain - _x_log_x(rows).sum(axis=0) - _x_log_x(columns).sum(axis=0)
    return gain, (np.count_nonzero(rows, axis=0) - 1) * (np.count_nonzero(columns, axis=0) - 1)


def chi_square_score(gain: ArrayLike, freedom: ArrayLike) -> np.ndarray:
    """Half a chi-square variable, on the standard normal scale (Wilson and Hilferty)."""
    is_random = np.greater(freedom, 0)
    freedom = np.maximum(freedom, 1.0)  # The approximation fails below one degree.
    spread = 2 / (9 * freedom)
    # The cube root would blow a rounding error up, so a gain that small counts as none.
    root = np.cbrt(2 * np.where(np.greater(gain, 1e-6), gain, 0.0) / freedom)
    return np.where(is_random, (root - 1 + spread) / np.sqrt(spread), -np.inf)


def _x_log_x(counts: np.ndarray) -> np.ndarray:
    return counts * np.log(np.maximum(counts, 1))
