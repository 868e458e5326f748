"""Finding the small groups of x and y columns whose tables of counts show dependence."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product
from math import comb
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtri

from keras_msrl.tsp.columns import Column, Sample
from keras_msrl.tsp.tables import Grid, chi_square_score, coarsenings, gain_and_freedom

FALSE_LEAD_RATE = 0.003
ROWS_PER_TABLE_CELL = 8
MAX_SCREENED_PAIRS = 10_000
MAX_SCREENED_TRIPLES = 2000
TABLES_AT_ONCE = 256

# A sum over parts screens each column many times.
_grids: WeakKeyDictionary[Column, Grid] = WeakKeyDictionary()


@dataclass(frozen=True)
class Opening:
    """Rounds that reveal a dependence together, although the first of them gains nothing."""

    axes: list[int]
    gain_per_round: float


def threshold(n_tries: int) -> float:
    """The normal score that the best of so many tries seldom reaches by chance."""
    return float(-ndtri(FALSE_LEAD_RATE / max(n_tries, 1)))


def find_openings(sample: Sample) -> list[Opening]:
    """The best opening of each pair or triple of columns that has one, strongest first."""
    xs, ys = sample.varying(0), sample.varying(1)
    if len(xs) * len(ys) > MAX_SCREENED_PAIRS:
        raise ValueError(
            f"Choosing axes compares every x column with every y column, at most "
            f"{MAX_SCREENED_PAIRS:,} pairs. Received: {len(xs)} x {len(ys)}. "
            'Pass fewer columns, or axes="cyclic".'
        )
    if len(xs) * len(ys) < 2:
        return []
    max_cells = sample.n_rows / ROWS_PER_TABLE_CELL
    grids = {axis: _grid(sample, axis, max_cells) for axis in xs + ys}
    pairs = ((grids[i], grids[j]) for i, j in product(xs, ys))
    tried = list(_scan(pairs, _score_alone, max_cells))
    if comb(len(xs), 2) * len(ys) + comb(len(ys), 2) * len(xs) <= MAX_SCREENED_TRIPLES:
        for own, other in ((xs, ys), (ys, xs)):
            quadrants = (_quadrants(grids[i], grids[j]) for i, j in combinations(own, 2))
            triples = ((each, grids[axis]) for each in quadrants for axis in other)
            tried += _scan(triples, _score_together, max_cells)
    least = threshold(sum(len(scores) for scores, _, _ in tried))
    openings = [
        Opening(rounds[at], float(gains[at]) / len(rounds[at]))
        for scores, gains, rounds in tried
        for at in np.flatnonzero(scores > least)
    ]
    best: dict[frozenset[int], Opening] = {}
    for opening in sorted(openings, key=lambda opening: -opening.gain_per_round):
        best.setdefault(frozenset(opening.axes), opening)
    return list(best.values())


def linked_groups(openings: list[Opening]) -> list[list[int]]:
    """The sets of columns that openings tie together."""
    groups: list[set[int]] = []
    for opening in openings:
        touched = [group for group in groups if not group.isdisjoint(opening.axes)]
        groups = [group for group in groups if group not in touched]
        groups.append(set(opening.axes).union(*touched))
    return sorted(map(sorted, groups))


def _grid(sample: Sample, axis: int, max_cells: float) -> Grid:
    column = sample.columns[axis]
    if column not in _grids:
        may_be_labels = len(column.values) <= max_cells
        _grids[column] = Grid.grow(Sample([column], 1), [0], 6 if may_be_labels else 4)
    return Grid([axis] * len(_grids[column].axes), _grids[column].numbers)


def _quadrants(first: Grid, second: Grid) -> Grid:
    left, right = (grid.numbers >> len(grid.axes) - 1 for grid in (first, second))
    return Grid([first.axes[0], second.axes[0]], 2 * left + right)


def _scan(
    pairs: Iterable[tuple[Grid, Grid]],
    score: Callable[[np.ndarray], np.ndarray | None],
    max_cells: float,
) -> Iterator[tuple[np.ndarray, np.ndarray, list[list[int]]]]:
    """For tables of one shape at a time: their scores, corrected gains and rounds of cuts."""
    tabulated = ((first.axes, second.axes, first.tabulate(second)) for first, second in pairs)
    while batch := list(islice(tabulated, TABLES_AT_ONCE)):
        by_shape = defaultdict(list)
        for entry in batch:
            by_shape[entry[2].shape].append(entry)
        for alike in by_shape.values():
            for tables in coarsenings(np.stack([entry[2] for entry in alike], axis=2), max_cells):
                if (scores := score(tables)) is not None:
                    down, across = (size.bit_length() - 1 for size in tables.shape[:2])
                    gain, freedom = gain_and_freedom(tables)
                    rounds = [first[:down] + second[:across] for first, second, _ in alike]
                    yield scores, gain - freedom / 2, rounds


def _score_alone(tables: np.ndarray) -> np.ndarray:
    return chi_square_score(*gain_and_freedom(tables))


def _score_together(tables: np.ndarray) -> np.ndarray | None:
    """What two columns say together beyond either alone, as in a product of signs."""
    if len(tables) < 4:
        return None
    alone = np.stack([tables[:2] + tables[2:], tables[0::2] + tables[1::2]], axis=2)
    added = np.array(gain_and_freedom(tables))[:, None] - gain_and_freedom(alone)
    return chi_square_score(*added).min(axis=0)
