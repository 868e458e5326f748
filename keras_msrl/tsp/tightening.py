"""The information left inside the leaves, found by shrinking each to its rows' bounding box.

A box shrinks by chance too. Move its faces in until each meets a row: if the m rows are spread as
independence predicts, its log mass falls on average by 1/m + 1/(m - 1) + ..., one term for each
row met. What it loses beyond that is information, along all axes at once.
"""

import numpy as np
from scipy.special import digamma

from keras_msrl.tsp.cells import count_in_boxes
from keras_msrl.tsp.growth import CERTAIN, Growth


def tightening_gain(growth: Growth) -> tuple[float, float]:
    """n times the corrected information gained, and its variance under independence."""
    gain, variance = np.add(_tighten_side(growth, 0), _tighten_side(growth, 1))
    return float(gain), float(variance)


def _tighten_side(growth: Growth, side: int) -> tuple[float, float]:
    sample, cells = growth.sample, growth.cells
    sizes, starts = cells.sizes, cells.starts
    low, high = cells.low.copy(), cells.high.copy()
    # A row that set a threshold lies on a face by construction, so it is left out of all counts.
    set_a_cut = growth.set_a_cut[side].take(cells.rows)
    n_fixed = np.add.reduceat(set_a_cut, starts, dtype=np.int64) / CERTAIN

    is_met = np.zeros(sample.n_rows, bool)  # The rows that alone hold a face in place.
    n_unmet, n_met = sizes.copy(), np.zeros(len(sizes))
    for axis in (axis for axis in growth.axes_in_use if sample.side_of(axis) == side):
        codes = sample.columns[axis].codes.take(cells.rows)
        for limits, extreme in ((low, np.minimum), (high, np.maximum)):
            moves = n_unmet > 1  # The average above holds only while rows remain to be met.
            faces = extreme.reduceat(codes, starts)
            limits[moves, axis] = faces[moves]
            at_face = np.flatnonzero(codes == np.repeat(faces, sizes))
            first = np.searchsorted(at_face, starts)
            holders, is_alone = at_face[first], np.diff(first, append=len(at_face)) == 1
            is_new = moves & is_alone & ~is_met[holders]
            is_met[holders[is_new]] = True
            n_unmet -= is_new
            n_met += is_new * (1 - set_a_cut[holders] / CERTAIN)

    n_free, loose = sizes - n_fixed, growth.marginals[:, side] - n_fixed
    inside = count_in_boxes(sample.columns, sample.sides[side], low, high) - n_fixed - n_met
    shrinkage = digamma(loose + 1) - digamma(inside + 1)
    by_chance = digamma(n_free + 1) - digamma(n_free - n_met + 1)
    variance = n_met * (loose - n_free) / np.maximum(loose, 1)
    return np.sum(sizes * (shrinkage - by_chance)), variance.sum()
