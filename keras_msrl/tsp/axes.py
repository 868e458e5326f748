"""Choosing the axis of each round of cuts from the data.

All cells of a round share one axis. A choice then rests on every row, so picking the best of
several adds little bias, where a choice per cell would add some for every cell.
"""

from itertools import chain

import numpy as np

from keras_msrl.tsp.columns import Sample
from keras_msrl.tsp.growth import Growth, Round, cyclic_axes, grow_in_turn
from keras_msrl.tsp.screening import Opening, threshold
from keras_msrl.tsp.tables import chi_square_score

FEW_VALUES = 16
ROUNDS_OPEN_TO_ALL_COLUMNS = 7
MAX_RELEVANT_COLUMNS = 10  # A tree has too few rounds for more, and each costs a pass a round.
NARROW_SIDE = 4


def grow_adaptively(sample: Sample, min_cell_size: int, openings: list[Opening]) -> Growth:
    axes = cyclic_axes(sample)
    if len(axes) == 2:
        return _grow_in_the_plane(sample, min_cell_size)
    if not openings:
        return grow_in_turn(sample, min_cell_size, axes)

    growth = Growth(sample, min_cell_size)
    relevant = list(dict.fromkeys(chain(*(opening.axes for opening in openings))))
    growth.relevant_axes = relevant[:MAX_RELEVANT_COLUMNS]
    is_wide = min(len(sample.varying(0)), len(sample.varying(1))) > NARROW_SIDE
    while True:
        if is_wide or len(growth.axes) >= ROUNDS_OPEN_TO_ALL_COLUMNS:
            axes = growth.axes_in_use
        gain, best = _best_round(growth, axes)
        # A group with one new column needs no opening: that column's own cuts show its worth.
        openings = [o for o in openings if len(set(o.axes) - set(growth.axes)) > 1]
        if best is not None and openings and openings[0].gain_per_round > gain:
            for axis in openings.pop(0).axes:
                growth.cut(axis)
        elif best is None:
            return growth
        else:
            growth.accept(best)


def _grow_in_the_plane(sample: Sample, min_cell_size: int) -> Growth:
    """Take turns, or first tell a discrete column's values apart: their order may mean nothing."""
    axes = cyclic_axes(sample)
    n_values, coarsest = min((len(sample.columns[axis].values), axis) for axis in axes)
    growths = []
    if n_values <= max(FEW_VALUES, sample.n_rows / (2 * min_cell_size)):
        growths.append(grow_in_turn(sample, min_cell_size, [coarsest]))
        growths[0].cut_in_turn(axes)
    if n_values > FEW_VALUES:
        growths.append(grow_in_turn(sample, min_cell_size, axes))
    return max(growths, key=_assured_gain)


def _assured_gain(growth: Growth) -> float:
    _, freedom, corrected = growth.running_totals()
    return np.max(corrected - 3 * np.sqrt(freedom / 2))


def _best_round(growth: Growth, axes: list[int]) -> tuple[float, Round | None]:
    """The round that gains most. An unknown column must beat the best of `axes` by chance."""
    best_gain, best, known = -np.inf, None, growth.axes_in_use
    for axis in axes:
        cuts = growth.propose(axis)
        if cuts is None:
            continue
        raw, freedom, gain = cuts.gain
        if axis not in known and chi_square_score(raw, freedom) < threshold(len(axes)):
            continue
        # An effect that is symmetric about the median shows only in a column's second round.
        if axis not in growth.axes and (second := growth.propose(axis, after=cuts)):
            gain = max(gain, (gain + second.gain.corrected) / 2)
        if gain > best_gain:
            best_gain, best = gain, cuts
    return best_gain, best
