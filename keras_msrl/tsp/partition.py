"""The information in one tree on the columns as they are."""

import numpy as np
from scipy.special import ndtri

from keras_msrl.tsp.axes import grow_adaptively
from keras_msrl.tsp.columns import Sample
from keras_msrl.tsp.growth import Growth, cyclic_axes, grow_in_turn
from keras_msrl.tsp.reading import Reading
from keras_msrl.tsp.screening import Opening, find_openings
from keras_msrl.tsp.tables import chi_square_score
from keras_msrl.tsp.tightening import tightening_gain
from keras_msrl.tsp.tree import Tree

FALSE_ALARM_RATE = 0.01
STILL_GAINING = 0.02  # In nats.
PENALTY = 2.5  # In standard deviations.
SMALL_CELL = 5  # Tightening best recovers what a leaf hides when the leaf has 5 to 10 rows.
# Tightening judges a small leaf by its middle, and its outer rows hold this many nats less. In a
# leaf that shrinks by much, what stays unresolved makes up for that.
OVERSHOOT = 0.032
UNRESOLVED = 0.25  # Leaves may still hide this share of what tightening found in them.
# With several columns a side, each cell costs a pass over many rows. Time must still grow as n.
MAX_CELL_ROWS, FEW_CELLS = 2**31, 1024


def grow_tree(sample: Sample, min_cell_size: int | None, openings: list[Opening] | None) -> Growth:
    """Axes take turns if `openings` is None. Default cells get narrower and fuller as n grows."""

    def grow(size: int) -> Growth:
        if openings is None:
            return grow_in_turn(sample, size, cyclic_axes(sample))
        return grow_adaptively(sample, size, openings)

    if min_cell_size is not None:
        return grow(min_cell_size)
    n_rows = sample.n_rows
    smallest = min(SMALL_CELL, 1 + n_rows // 16)
    if len(cyclic_axes(sample)) != 2:
        most_cells = max(MAX_CELL_ROWS // n_rows, FEW_CELLS)
        return grow(max(smallest, round(n_rows**0.5 / 40), n_rows // most_cells))
    # The plane gets by with fewer cells, unless its last rounds show that much is still unseen.
    growth = grow(max(smallest, round(n_rows**0.5 / 18)))
    if sum(gain.corrected for gain in growth.gains[-2:]) > STILL_GAINING * n_rows:
        growth.min_cell_size = max(smallest, growth.min_cell_size // 4)
        growth.cut_in_turn(sorted(cyclic_axes(sample), key=lambda axis: axis == growth.axes[-1]))
    return growth


class Pruned:
    """How many rounds of cuts to keep, and their corrected information.

    No round stays unless some depth gains more than chance explains. The depth is then chosen with
    a penalty on the gain's standard deviation, which like the paper's grows as sqrt(leaves).
    """

    def __init__(self, growth: Growth) -> None:
        self._growth, n_rows, n_rounds = growth, growth.sample.n_rows, len(growth.axes)
        self._n_rounds, self.information, self._noise, self._beyond = 0, 0.0, 0.0, 0.0
        raw, freedom, gains = growth.running_totals()
        if chi_square_score(raw, freedom).max() < -ndtri(FALSE_ALARM_RATE / max(n_rounds, 1)):
            return
        tightening, variance = tightening_gain(growth)
        overshoot = OVERSHOOT * (variance - tightening) * min(variance / n_rows, 1)
        tightening -= max(0, min(tightening / 2, overshoot))
        gains = np.append(gains, gains[-1] + tightening) / n_rows
        noises = np.sqrt(np.append(freedom / 2, freedom[-1] / 2 + variance)) / n_rows
        best = int(np.argmax(gains - PENALTY * noises))
        self._n_rounds = min(best, n_rounds)
        self.information = float(gains[best])
        # Choosing the depth lets in some of the noise of the deepest.
        self._noise = float(np.sqrt(1.5 * noises[best] * noises[-1]))
        self._beyond = float(max(gains.max() - gains[best], UNRESOLVED * tightening / n_rows))

    def tree(self) -> Tree:
        tree, n_nodes = self._growth.tree(), self._growth.node_counts[self._n_rounds]
        return tree.with_cuts((tree.left >= 0) & (tree.left < n_nodes))

    def reading(self) -> Reading:
        if not self.information:
            return Reading()
        tree = self.tree()
        is_leaf = (tree.left < 0) & (tree.sizes > 0)
        shares = tree.sizes[is_leaf] / tree.sizes[0]
        log_ratios = tree.terms[is_leaf] / shares
        variance = shares @ (log_ratios - shares @ log_ratios) ** 2
        error = float(np.sqrt(variance / tree.sizes[0]))
        return Reading(self.information, error, self._noise, self._beyond)


def read_tree(sample: Sample, openings: list[Opening] | None = None) -> Reading:
    openings = find_openings(sample) if openings is None else openings
    return Pruned(grow_tree(sample, None, openings)).reading()
