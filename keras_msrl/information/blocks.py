"""Small blocks of rows that have nearly the same values."""

import numpy as np

from keras_msrl.tsp.cells import Cells
from keras_msrl.tsp.columns import Column

SMALLEST = 4
MAX_COLUMNS = 4


def blocks_of(exact: list[Column], near: list[Column], n_rows: int) -> Cells:
    """A block has one value in each of `exact`, even where that leaves a row alone."""
    columns = exact + near[:MAX_COLUMNS]
    cells = Cells.whole(columns or [Column.of(np.zeros(n_rows))])
    for axes, smallest in (([*range(len(exact))], 1), ([*range(len(columns))], SMALLEST)):
        while axes:
            axis = axes.pop(0)
            if halves := cells.halve(columns[axis], axis, smallest):
                cells, axes = halves.after(), [*axes, axis]
    return cells


def centred(matrix: np.ndarray, blocks: Cells) -> np.ndarray:
    """Less each block's mean."""
    result, means = matrix.copy(), np.add.reduceat(matrix[blocks.rows], blocks.starts)
    result[blocks.rows] -= np.repeat(means / blocks.sizes[:, None], blocks.sizes, axis=0)
    return result


def partners(blocks: Cells) -> np.ndarray:
    """For each row, the next one in its block."""
    nexts, rows = np.arange(1, len(blocks.rows) + 1), np.empty_like(blocks.rows)
    nexts[blocks.starts + blocks.sizes - 1] = blocks.starts
    rows[blocks.rows] = blocks.rows[nexts]
    return rows
