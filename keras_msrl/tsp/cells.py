"""The occupied cells of a partition, and the statistically equivalent cut, (7) and (8)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_msrl.tsp.columns import Column

SMALL_RUN = 256
ROW_BITS = 2**32 - 1  # A sort key is a rank code above a row number.


@dataclass(frozen=True, eq=False)
class Cells:
    """`rows` lists the rows cell by cell. A cell's box runs from code `low` to `high` inclusive."""

    rows: np.ndarray
    sizes: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def whole(cls, columns: list[Column]) -> "Cells":
        n_rows = len(columns[0].codes)
        high = np.array([[len(column.values) - 1 for column in columns]], np.int32)
        return cls(np.arange(n_rows), np.array([n_rows]), np.zeros_like(high), high)

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def halve(self, column: Column, axis: int, min_cell_size: int) -> "Halves | None":
        """Cut each cell of at least twice `min_cell_size` rows at its median, if there is any."""
        parents = np.flatnonzero(
            (self.sizes // 2 >= min_cell_size) & (self.low[:, axis] < self.high[:, axis])
        )
        if not len(parents):
            return None
        starts, sizes = self.starts[parents], self.sizes[parents]
        keys = np.left_shift(column.codes.take(self.rows), 32, dtype=np.int64)
        keys |= self.rows
        left_sizes = (sizes + 1) // 2
        _move_smallest_left(keys, starts, sizes, left_sizes)
        median_keys = keys[starts + left_sizes - 1]
        thresholds = median_keys >> 32
        median_rows, n_tied = median_keys & ROW_BITS, np.ones_like(sizes)
        if column.has_ties:
            below, n_tied, median_rows = self._rows_at(keys, parents, thresholds)
            # Tied rows go together, to the side that leaves the halves more equal. A cell of one
            # value is cut from the empty part of its box: without that, identical labels would
            # show no dependence, since each cell's y-box would stay the whole line.
            go_right = (2 * below + n_tied > sizes) | (thresholds == self.high[parents, axis])
            thresholds, left_sizes = thresholds - go_right, below + n_tied * ~go_right
            _move_smallest_left(keys, starts, sizes, np.maximum(left_sizes, 1))
        rows = np.bitwise_and(keys, ROW_BITS, out=keys)

        children = np.repeat(parents, 2)
        low, high = self.low[children], self.high[children]
        high[0::2, axis] = thresholds
        low[1::2, axis] = thresholds + 1
        child_sizes = np.column_stack([left_sizes, sizes - left_sizes]).ravel()
        return Halves(self, axis, parents, Cells(rows, child_sizes, low, high), median_rows, n_tied)

    def _rows_at(
        self, keys: np.ndarray, parents: np.ndarray, medians: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How many rows of each parent are below its median and at it, and the latter rows."""
        median_of_cell = np.full(len(self.sizes), -1)
        median_of_cell[parents] = medians
        offsets = (keys >> 32) - np.repeat(median_of_cell, self.sizes)
        below, at = (
            np.add.reduceat(mask, self.starts, dtype=np.int64)[parents]
            for mask in (offsets < 0, offsets == 0)
        )
        return below, at, keys[offsets == 0] & ROW_BITS


@dataclass(frozen=True, eq=False)
class Halves:
    """One round of cuts. `children` holds a left and a right cell for each of `parents`."""

    before: Cells
    axis: int
    parents: np.ndarray
    children: Cells
    median_rows: np.ndarray
    n_tied: np.ndarray  # How many of `median_rows` each parent has.

    def merge(self, of_cells: np.ndarray, of_children: np.ndarray) -> np.ndarray:
        """Carry a per-cell quantity over the cuts, leaving out the empty children."""
        return np.concatenate([of_cells, of_children]).take(self._sources, axis=0)

    @cached_property
    def _sources(self) -> np.ndarray:
        n_cells = len(self.before.sizes)
        slots = np.column_stack([np.arange(n_cells), np.full(n_cells, -1)])
        children = n_cells + np.arange(len(self.children.sizes))
        slots[self.parents] = np.where(self.children.sizes > 0, children, -1).reshape(-1, 2)
        return slots[slots >= 0]

    def after(self) -> Cells:
        old, new = self.before, self.children
        return Cells(
            new.rows,
            self.merge(old.sizes, new.sizes),
            self.merge(old.low, new.low),
            self.merge(old.high, new.high),
        )


def _move_smallest_left(
    keys: np.ndarray, starts: np.ndarray, sizes: np.ndarray, counts: np.ndarray
) -> None:
    """In each run of `keys`, put the `counts` smallest first, with their largest last."""
    # A call for each small run would cost more than sorting all runs of one size together.
    is_small = sizes <= SMALL_RUN
    for size in np.flatnonzero(np.bincount(sizes[is_small])).tolist():
        runs = sliding_window_view(keys, size, writeable=True)
        chosen = starts[sizes == size]
        runs[chosen] = np.sort(runs[chosen], axis=1)
    for start, size, count in np.column_stack([starts, sizes, counts])[~is_small].tolist():
        keys[start : start + size].partition(count - 1)


def count_in_boxes(
    columns: list[Column], axes: range, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """How many of all the rows lie in each box, looking at `axes` only."""
    tops = [len(columns[axis].values) - 1 for axis in axes]
    is_bounded = ((low[:, axes] > 0) | (high[:, axes] < tops)).any(axis=0)
    in_slab = {
        axis: columns[axis].rows_below(high[:, axis] + 1) - columns[axis].rows_below(low[:, axis])
        for axis in np.compress(is_bounded, axes).tolist() or [axes[0]]
    }
    lead, *others = sorted(in_slab, key=lambda axis: in_slab[axis].sum())
    if not others:
        return in_slab[lead]

    # In the order of the narrowest axis a box's rows lie in one run, so only that run is scanned.
    codes = [columns[axis].codes[columns[lead].order] for axis in others]
    starts = columns[lead].rows_below(low[:, lead])
    boxes = np.column_stack([starts, starts + in_slab[lead], low[:, others], high[:, others]])
    boxes, copies = np.unique(boxes, axis=0, return_inverse=True)
    counts = []
    for start, stop, *limits in boxes.tolist():
        inside = np.ones(stop - start, bool)
        for values, lowest, highest in zip(codes, limits, limits[len(codes) :], strict=False):
            inside &= values[start:stop] >= lowest
            inside &= values[start:stop] <= highest
        counts.append(np.count_nonzero(inside))
    return np.array(counts)[copies.ravel()]
