"""Growing the full tree, one round of cuts at a time."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from keras_msrl.tsp.cells import Cells, Halves, count_in_boxes
from keras_msrl.tsp.columns import Sample
from keras_msrl.tsp.tree import Tree

# A child that is empty where independence expects more rows than this is taken as truly empty.
SURELY_EMPTY = 3.0
MAX_SMALL_COUNT_FACTOR = 1.2
CERTAIN = 240  # Chances are integers, so that their sums do not depend on the order of the rows.


class Gain(NamedTuple):
    """n times the information that a round adds: as counted, and less its bias.

    Under independence `raw` is about half a chi-square variable with `freedom` degrees.
    """

    raw: float
    freedom: float
    corrected: float


@dataclass(frozen=True, eq=False)
class Round:
    """Cuts of all cells on one axis."""

    halves: Halves
    marginals: np.ndarray
    gain: Gain


class Growth:
    """A tree being grown: its nodes so far, and the rows of its occupied leaves."""

    def __init__(self, sample: Sample, min_cell_size: int) -> None:
        self.sample, self.min_cell_size = sample, min_cell_size
        self.cells = Cells.whole(sample.columns)
        self.marginals = np.full((1, 2), sample.n_rows)
        self.gains: list[Gain] = []
        self.axes: list[int] = []
        self.node_counts = [1]
        self.relevant_axes: list[int] = []
        # For each side and row, the chance out of CERTAIN that the row set a cut's threshold.
        self.set_a_cut = np.zeros((2, sample.n_rows), np.uint8)
        self._leaves = np.zeros(1, np.intp)
        self._parents: list[np.ndarray] = []
        self._nodes = [(self.cells.sizes, self.marginals, self.cells.low, self.cells.high)]

    @property
    def axes_in_use(self) -> list[int]:
        return list(dict.fromkeys(self.axes + self.relevant_axes))

    def propose(self, axis: int, after: Round | None = None) -> Round | None:
        """The next round of cuts on `axis`, or the one that would follow `after`, if any."""
        columns, side = self.sample.columns, self.sample.side_of(axis)
        cells, marginals = self._state_after(after) if after else (self.cells, self.marginals)
        halves = cells.halve(columns[axis], axis, self.min_cell_size)
        if halves is None:
            return None
        children = halves.children
        whole = marginals[halves.parents, side]
        left = count_in_boxes(
            columns, self.sample.sides[side], children.low[0::2], children.high[0::2]
        )
        parts = np.column_stack([left, whole - left])
        marginals = np.repeat(marginals[halves.parents], 2, axis=0)
        marginals[:, side] = parts.ravel()
        return Round(halves, marginals, _gain(children.sizes.reshape(-1, 2), parts))

    def accept(self, cuts: Round) -> None:
        halves, children = cuts.halves, cuts.halves.children
        new_nodes = self.node_counts[-1] + np.arange(len(children.sizes))
        self._parents.append(self._leaves[halves.parents])
        self._nodes.append((children.sizes, cuts.marginals, children.low, children.high))
        self._leaves = halves.merge(self._leaves, new_nodes)
        self.cells, self.marginals = self._state_after(cuts)
        chances, rows = self.set_a_cut[self.sample.side_of(halves.axis)], halves.median_rows
        shares = np.repeat(CERTAIN // halves.n_tied, halves.n_tied)
        chances[rows] = np.maximum(chances[rows], shares)
        self.gains.append(cuts.gain)
        self.axes.append(halves.axis)
        self.node_counts.append(self.node_counts[-1] + len(new_nodes))

    def _state_after(self, cuts: Round) -> tuple[Cells, np.ndarray]:
        return cuts.halves.after(), cuts.halves.merge(self.marginals, cuts.marginals)

    def cut(self, axis: int) -> bool:
        cuts = self.propose(axis)
        if cuts is not None:
            self.accept(cuts)
        return cuts is not None

    def cut_in_turn(self, axes: list[int]) -> None:
        """Take `axes` in turn until no cell can be cut."""
        while axes:
            axes = [axis for axis in axes if self.cut(axis)]

    def running_totals(self) -> np.ndarray:
        """The three fields of `Gain`, each summed over the first 0, 1, 2, ... rounds."""
        return np.cumsum([Gain(0.0, 0.0, 0.0), *self.gains], axis=0).T

    def tree(self) -> Tree:
        sizes, marginals, low, high = map(np.concatenate, zip(*self._nodes, strict=True))
        left = np.full(len(sizes), -1)
        for parents, first in zip(self._parents, self.node_counts, strict=False):
            left[parents] = first + 2 * np.arange(len(parents))
        columns = self.sample.columns
        names, values = [c.name for c in columns], [c.values for c in columns]
        return Tree(left, sizes, marginals, low, high, names, values, self.min_cell_size)


def _gain(observed: np.ndarray, marginal: np.ndarray) -> Gain:
    """Compare how each cut divides its cell's rows with how it divides its marginal box's."""
    sizes = observed.sum(axis=1)
    shares = sizes / marginal.sum(axis=1)
    expected = marginal * shares[:, None]
    gains = (xlogy(observed, observed) - xlogy(observed, expected)).sum(axis=1)
    # One degree a cut, less for sampling without replacement, times Williams' small-count factor.
    smallness = ((1 / np.maximum(expected, 1e-9)).sum(axis=1) - 1 / sizes) / 6
    freedom = (1 - shares) * np.minimum(1 + smallness, MAX_SMALL_COUNT_FACTOR)
    freedom[(marginal == 0).any(axis=1)] = 0.0
    is_noisy = (observed > 0).all(axis=1) | (gains <= SURELY_EMPTY)
    return Gain(gains.sum(), freedom.sum(), gains.sum() - freedom[is_noisy].sum() / 2)


def grow_in_turn(sample: Sample, min_cell_size: int, axes: list[int]) -> Growth:
    growth = Growth(sample, min_cell_size)
    growth.cut_in_turn(axes)
    return growth


def cyclic_axes(sample: Sample) -> list[int]:
    """X1, Y1, X2, Y2, ..., then the leftover columns. Constant columns take no turn."""
    pairs = zip_longest(sample.varying(0), sample.varying(1))
    return [axis for pair in pairs for axis in pair if axis is not None]
