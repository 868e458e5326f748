"""The cells that a continuous response's law is a histogram over."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from keras_msrl.data.grid import FAR_SCORE, Grid

INNER_CELLS = 288
# From the inner edge of an end bin, in ranges of the response. Each cell is a fifth wider.
TAIL_DISTANCES = (1.2 ** np.arange(1, 33) - 1) / 40
TAIL_ROWS = 10
COMMON = 1 / 64  # A value with this share of the rows is no chance tie.
KNOTS_PER_ROOT = 1.5


class Cells(NamedTuple):
    edges: np.ndarray  # What each cell takes in. The outermost also take all that lies beyond.
    scores: np.ndarray  # Normal scores of the edges between cells.
    lows: np.ndarray  # The span that a cell's probability is spread over: a point for a tied value.
    highs: np.ndarray
    values: np.ndarray  # What each counts for in a mean.
    is_atom: np.ndarray  # A common value beside a continuum, and not one of a row of round numbers.

    @property
    def middles(self) -> np.ndarray:
        return self.lows / 2 + self.highs / 2

    def locate(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges[1:-1], values)


def cells_of_labels(labels: np.ndarray) -> Cells:
    values = labels.astype(np.float64)
    edges = np.r_[values[0], values[:-1] / 2 + values[1:] / 2, values[-1]]
    return Cells(edges, np.empty(0), values, values, values, np.ones(len(values), bool))


def cells_of_grid(grid: Grid) -> Cells:
    """Its bins, with the wide ones divided, and with tails beyond the values of training."""
    bins = _bins(grid)
    if not grid.rows:
        return bins
    is_tied = bins.lows == bins.highs
    ends = [0, -1]
    is_closed = is_tied[ends] & ((grid.shares[ends] >= COMMON) | (grid.means[ends] == 0))
    below, above = (np.empty((2, 0)) if is_closed[at] else _tail(grid, at) for at in ends)
    first, last = int(not is_closed[0]), len(is_tied) - int(not is_closed[1])
    inner = _divided(bins.edges[first : last + 1], is_tied[first:last])
    edges = np.r_[below[0, ::-1], inner, above[0]]
    scores = np.r_[below[1, ::-1], _smooth_scores(grid, inner, is_tied), above[1]]
    middles = edges[:-1] / 2 + edges[1:] / 2
    owners = grid.locate(middles)
    is_tail = (owners < first) | (owners >= last)
    is_point, means = is_tied[owners] & ~is_tail, grid.means[owners]
    offsets = middles - (bins.edges[owners] / 2 + bins.edges[owners + 1] / 2)
    return Cells(
        edges,
        scores[1:-1],
        np.where(is_point, means, edges[:-1]),
        np.where(is_point, means, edges[1:]),
        # Far cells would let the faintest probability move a mean.
        means + np.where(is_point | is_tail, 0, offsets),
        bins.is_atom[owners] & is_point,
    )


def _bins(grid: Grid) -> Cells:
    is_tied, ends = grid.lows == grid.highs, [0, -1]
    mirrored = 2 * grid.means[ends] - grid.edges[ends]
    low, high = np.where(is_tied[ends], mirrored, [grid.lows[0], grid.highs[-1]])
    padded = np.pad(is_tied, 1, constant_values=True)
    is_atom = is_tied & (grid.shares >= COMMON) & ~(padded[:-2] & padded[2:])
    edges = np.r_[low, grid.edges, high]
    return Cells(edges, grid.edge_scores[1:-1], grid.lows, grid.highs, grid.means, is_atom)


def _divided(edges: np.ndarray, is_tied: np.ndarray) -> np.ndarray:
    widths = np.diff(edges) * ~is_tied
    if not widths.any():
        return edges
    parts = 1 + (widths / widths.sum() * max(INNER_CELLS - len(widths), 0)).astype(int)
    return np.interp(np.arange(parts.sum() + 1), np.r_[0, np.cumsum(parts)], edges)


def _smooth_scores(grid: Grid, edges: np.ndarray, is_tied: np.ndarray) -> np.ndarray:
    """Between a few knots, since chance spaces neighbouring rows too unevenly for a density."""
    below = np.minimum(np.cumsum(grid.shares)[:-1], 1)
    places = np.floor(np.arcsin(np.sqrt(below)) * (2 / np.pi * KNOTS_PER_ROOT * grid.rows**0.5))
    is_common = is_tied & (grid.shares >= COMMON)
    is_knot = (np.diff(places, prepend=-1) > 0) | is_common[:-1] | is_common[1:]
    is_knot[-1] = True
    return np.interp(edges, grid.edges[is_knot], grid.edge_scores[1:-1][is_knot])


def _tail(grid: Grid, end: int) -> np.ndarray:
    """Edges and their scores, outwards from one `end` bin. A response keeps its sign."""
    side, inwards = (1, slice(None, None, -1)) if end else (-1, slice(None))
    edges, shares, means = grid.edges[inwards], grid.shares[inwards], grid.means[inwards]
    distances = TAIL_DISTANCES * (grid.highs[-1] - grid.lows[0])
    if grid.sign == -side and abs(edges[0]) < distances[-1]:
        distances = np.r_[distances[distances < abs(edges[0])], abs(edges[0])]
    # The tail is exponential. Its mean is that of the end bin, steadied by that of a few more rows.
    count = max(1, int(np.sum(np.cumsum(shares) <= min(TAIL_ROWS / grid.rows, 1 / 3))))
    reach = np.mean(
        [abs(np.average(means[:n], weights=shares[:n]) - edges[n - 1]) for n in (1, count)]
    )
    scores = ndtri_exp(np.log(shares[0]) - distances / max(reach, 1e-6 * distances[0]))
    return np.stack([edges[0] + side * distances, -side * np.maximum(scores, -FAR_SCORE)])
