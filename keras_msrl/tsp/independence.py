"""A permutation test of independence on partitions of several sizes.

Each side is partitioned alone, so shuffling rows changes only the table of counts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from keras_msrl._utils.checks import check_count
from keras_msrl.tsp.columns import Sample, read_sample
from keras_msrl.tsp.tables import Grid, chi_square_score, coarsenings, gain_and_freedom

PERMUTATIONS = 999
BATCH = 200
ENOUGH_EXCEEDANCES = 50  # Besag and Clifford's sequential test stops here, and stays exact.
OVERWHELMING = 1e-9
MAX_COLUMN_PAIRS = 2500
MAX_ROWS_TABULATED = 10**11
type GridPair = tuple[Grid, Grid]


@dataclass(frozen=True)
class IndependenceResult:
    """The strongest evidence in any partition, on a normal scale, and its p-value."""

    statistic: float
    pvalue: float


def independence_test(
    x: Any, y: Any, seed: int | None = 0, *, permutations: int = PERMUTATIONS
) -> IndependenceResult:
    """Test that `x` and `y` are independent. The p-value is valid at any size, ties or not.

    It is at least 1 / (permutations + 1), unless an exact bound puts it under 1e-9.
    """
    return permutation_test(read_sample(x, y), seed, permutations)


def permutation_test(sample: Sample, seed: int | None, permutations: int) -> IndependenceResult:
    check_count("permutations", permutations)
    if not (sample.varying(0) and sample.varying(1)):
        return IndependenceResult(0.0, 1.0)
    pairs = _grid_pairs(sample)
    max_cells = min(sample.n_rows / 4, 4 * max(grid.n_cells for grid in pairs[0]))
    finest = [x.tabulate(y) for x, y in pairs]
    tables = [list(coarsenings(table, max_cells)) for table in finest]
    statistic = float(_statistic(tables))
    bound = _exact_bound([coarse for table in finest for coarse in coarsenings(table, np.inf)])
    if bound < OVERWHELMING:
        return IndependenceResult(statistic, bound)

    rng, exceedances = np.random.default_rng(seed), np.zeros(0, np.intp)
    if len(pairs) > 1:
        _check_work(len(pairs) * sample.n_rows * permutations)
        pairs = _in_canonical_order(pairs)
    batch = BATCH if len(pairs) == 1 else min(BATCH, 1 + 2_000_000 // sample.n_rows)
    for done in range(0, permutations, batch):
        count = min(batch, permutations - done)
        if len(pairs) == 1:
            null = _statistic([draw_tables(tables[0], count, rng)])
        else:
            rows = np.tile(np.arange(sample.n_rows), (count, 1))
            rng.permuted(rows, axis=1, out=rows)
            null = _statistic(list(coarsenings(x.tabulate(y, rows), max_cells)) for x, y in pairs)
        exceedances = np.append(exceedances, done + 1 + np.flatnonzero(null >= statistic - 1e-6))
        if len(exceedances) >= ENOUGH_EXCEEDANCES:
            pvalue = ENOUGH_EXCEEDANCES / exceedances[ENOUGH_EXCEEDANCES - 1]
            return IndependenceResult(statistic, float(pvalue))
    return IndependenceResult(statistic, (len(exceedances) + 1) / (permutations + 1))


def _grid_pairs(sample: Sample) -> list[GridPair]:
    """The two whole sides, and each pair of columns so that irrelevant ones hide nothing."""
    sides = sample.varying(0), sample.varying(1)
    n_pairs = len(sides[0]) * len(sides[1])
    if n_pairs > MAX_COLUMN_PAIRS:
        raise ValueError(
            f"The test compares every x column with every y column, at most "
            f"{MAX_COLUMN_PAIRS:,} pairs. Received: {len(sides[0])} x {len(sides[1])}."
        )
    depth = min(max(5, sample.n_rows.bit_length() // 2 - 2), 7)
    whole = Grid.grow(sample, sides[0], depth), Grid.grow(sample, sides[1], depth)
    if n_pairs == 1:
        return [whole]
    x_grids, y_grids = ([Grid.grow(sample, [axis], 4) for axis in side] for side in sides)
    return [whole, *((x, y) for x in x_grids for y in y_grids)]


def _check_work(rows_tabulated: int) -> None:
    if rows_tabulated > MAX_ROWS_TABULATED:
        raise ValueError(
            f"Rows x column pairs x permutations may be at most {MAX_ROWS_TABULATED:.0e}. "
            f"Received: {rows_tabulated:.1e}. Lower `permutations`, or pass fewer rows or columns."
        )


def _in_canonical_order(pairs: list[GridPair]) -> list[GridPair]:
    """Sort the rows, so that a seed gives one p-value however they came."""
    grids = list(dict.fromkeys(grid for pair in pairs for grid in pair))
    order = np.lexsort([grid.numbers for grid in grids])
    ordered = {grid: Grid(grid.axes, grid.numbers[order]) for grid in grids}
    return [(ordered[x], ordered[y]) for x, y in pairs]


def _statistic(families: Iterable[list[np.ndarray]]) -> np.ndarray:
    return np.max([np.max(list(_scores(family)), axis=0) for family in families], axis=0)


def _scores(family: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Each table's information as a normal score, then the rank correlation's."""
    for table in family:
        yield chi_square_score(*gain_and_freedom(table))
    # Counts alone ignore the order of the cells, and would be slow to see a plain trend.
    table = max(family, key=lambda table: min(table.shape[:2]))
    x, y = _standard_ranks(table.sum(axis=1)), _standard_ranks(table.sum(axis=0))
    correlation = np.einsum("i...,ij...,j...->...", x, table, y)
    yield chi_square_score(table.sum(axis=(0, 1)) * correlation**2 / 2, 1)


def _standard_ranks(counts: np.ndarray) -> np.ndarray:
    ranks = np.cumsum(counts, axis=0) - (counts + counts.sum(axis=0)) / 2
    return ranks / np.sqrt(np.maximum(np.sum(counts * ranks**2, axis=0), 1e-12))


def _exact_bound(tables: list[np.ndarray]) -> float:
    """A union bound on the p-value: at most (n + 1)^freedom tables share a table's margins."""
    log_bounds = []
    for table in tables:
        margins, n_rows = np.append(table.sum(axis=0), table.sum(axis=1)), table.sum()
        log_chance = gammaln(margins + 1).sum() - gammaln(np.append(table, n_rows) + 1).sum()
        log_bounds.append(log_chance + gain_and_freedom(table)[1] * np.log(n_rows + 1))
    return max(len(tables) * float(np.exp(min(0, *log_bounds))), float(np.finfo(float).tiny))


def draw_tables(family: list[np.ndarray], count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """What `family` becomes under `count` shuffles of the rows, in time that does not grow with n.

    Given the two next coarser tables, each 2 x 2 block of a table is one hypergeometric draw.
    """
    drawn: dict[tuple[int, int], np.ndarray] = {}
    for table in sorted(family, key=np.size):
        height, width = table.shape
        drawn[height, 1] = table.sum(axis=1).reshape(height, 1, 1)
        drawn[1, width] = table.sum(axis=0).reshape(1, width, 1)
        by_row, by_column = drawn[height, width // 2], drawn[height // 2, width]
        top, bottom, left = by_row[0::2], by_row[1::2], by_column[:, 0::2]
        corner = rng.hypergeometric(top, bottom, left, (height // 2, width // 2, count))
        drawn[height, width] = new = np.empty((height, width, count), np.int64)
        new[0::2, 0::2], new[0::2, 1::2] = corner, top - corner
        new[1::2, 0::2], new[1::2, 1::2] = left - corner, bottom - left + corner
    return [drawn[table.shape] for table in family]
