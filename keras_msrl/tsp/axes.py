"""Choosing the axis of each round of cuts from the data.

All cells of a round share one axis. A choice then rests on every row, so picking the best of
several adds little bias, where a choice per cell would add some for every cell.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, combinations, product
from math import comb

import numpy as np
from scipy.special import ndtri

from keras_msrl.tsp.columns import Sample
from keras_msrl.tsp.growth import Growth, Round, cyclic_axes, grow_in_turn
from keras_msrl.tsp.tables import Grid, chi_square_score, coarsenings, gain_and_freedom

FALSE_LEAD_RATE = 0.003
FEW_VALUES = 16
ROWS_PER_TABLE_CELL = 8
ROUNDS_OPEN_TO_ALL_COLUMNS = 7
MAX_SCREENED_PAIRS = 10_000
MAX_SCREENED_TRIPLES = 2000


@dataclass(frozen=True)
class Opening:
    """Rounds that reveal a dependence together, although the first of them gains nothing."""

    axes: list[int]
    gain_per_round: float


def grow_adaptively(sample: Sample, min_cell_size: int) -> Growth:
    axes = cyclic_axes(sample)
    if len(axes) == 2:
        return _grow_in_the_plane(sample, min_cell_size)
    openings = _find_openings(sample)
    if not openings:
        return grow_in_turn(sample, min_cell_size, axes)

    growth = Growth(sample, min_cell_size)
    growth.relevant_axes = list(dict.fromkeys(chain(*(opening.axes for opening in openings))))
    while True:
        if len(growth.axes) >= ROUNDS_OPEN_TO_ALL_COLUMNS:
            axes = growth.axes_in_use
        gain, best = _best_round(growth, axes)
        # A group with one new column needs no opening: that column's own cuts show its worth.
        openings = [o for o in openings if len(set(o.axes) - set(growth.axes)) > 1]
        if openings and openings[0].gain_per_round > gain:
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
        if axis not in known and chi_square_score(raw, freedom) < _threshold(len(axes)):
            continue
        # An effect that is symmetric about the median shows only in a column's second round.
        if axis not in growth.axes and (second := growth.propose(axis, after=cuts)):
            gain = max(gain, (gain + second.gain.corrected) / 2)
        if gain > best_gain:
            best_gain, best = gain, cuts
    return best_gain, best


def _threshold(n_tries: int) -> float:
    return float(-ndtri(FALSE_LEAD_RATE / n_tries))


def _find_openings(sample: Sample) -> list[Opening]:
    """Groups of x and y columns whose table of counts shows dependence, strongest first."""
    xs, ys = sample.varying(0), sample.varying(1)
    if len(xs) * len(ys) > MAX_SCREENED_PAIRS:
        raise ValueError(
            f"Choosing axes compares every x column with every y column, at most "
            f"{MAX_SCREENED_PAIRS:,} pairs. Received: {len(xs)} x {len(ys)}. "
            'Pass fewer columns, or axes="cyclic".'
        )
    max_cells, grids = sample.n_rows / ROWS_PER_TABLE_CELL, {}
    for axis in xs + ys:
        may_be_labels = len(sample.columns[axis].values) <= max_cells
        grids[axis] = Grid.grow(sample, [axis], 6 if may_be_labels else 4)
    tried = [
        (chi_square_score(*gain_and_freedom(table)), _opening(table, grids[i], grids[j]))
        for i, j in product(xs, ys)
        for table in coarsenings(grids[i].tabulate(grids[j]), max_cells)
    ]
    if comb(len(xs), 2) * len(ys) + comb(len(ys), 2) * len(xs) <= MAX_SCREENED_TRIPLES:
        for own, other in ((xs, ys), (ys, xs)):
            tried += _interactions(sample, own, [grids[axis] for axis in other], max_cells)
    openings = [opening for score, opening in tried if score > _threshold(len(tried))]
    return sorted(openings, key=lambda opening: -opening.gain_per_round)


def _interactions(
    sample: Sample, axes: list[int], targets: list[Grid], max_cells: float
) -> Iterator[tuple[np.ndarray, Opening]]:
    """Score two columns by what they say together beyond either alone, as in a product of signs."""
    halves = {axis: Grid.grow(sample, [axis], 1).numbers for axis in axes}
    for (i, j), target in product(combinations(axes, 2), targets):
        quadrants = Grid([i, j], 2 * halves[i] + halves[j])
        for table in coarsenings(quadrants.tabulate(target), max_cells):
            if len(table) < 4:
                break
            alone = np.stack([table[:2] + table[2:], table[0::2] + table[1::2]], axis=2)
            added = np.array(gain_and_freedom(table))[:, None] - gain_and_freedom(alone)
            yield chi_square_score(*added).min(), _opening(table, quadrants, target)


def _opening(table: np.ndarray, first: Grid, second: Grid) -> Opening:
    first_depth, second_depth = (size.bit_length() - 1 for size in table.shape)
    axes = first.axes[:first_depth] + second.axes[:second_depth]
    gain, freedom = gain_and_freedom(table)
    return Opening(axes, float(gain - freedom / 2) / len(axes))
