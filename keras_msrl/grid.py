"""The bins that summarise one continuous response column."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from keras_msrl.records import record

BINS = 256
MIN_ROWS = 3
FAR_SCORE = 30.0  # Stands for infinity at the outer ends.


@record
@dataclass
class Grid:
    """Bins of equal width in normal scores, so finer in the tails. A common value is one bin."""

    edges: np.ndarray  # Between bins: one fewer than there are bins.
    shares: np.ndarray
    means: np.ndarray
    lows: np.ndarray  # The span that a bin's probability is spread over.
    highs: np.ndarray
    fences: np.ndarray  # Values are clipped to these, then standardised, for the linear read-out.
    centre: float
    spread: float

    @property
    def edge_scores(self) -> np.ndarray:
        """Normal scores of the edges, the two outer ends included."""
        inner = ndtri(np.cumsum(self.shares)[:-1])
        return np.concatenate([[-FAR_SCORE], inner, [FAR_SCORE]])

    def locate(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, values)

    def describe(self, values: np.ndarray) -> list[np.ndarray]:
        bins, edges = self.locate(values), self.edge_scores
        middles = ndtri(np.cumsum(self.shares) - self.shares / 2)
        middles -= self.shares @ middles
        middles /= np.sqrt(self.shares @ middles**2)
        standard = (np.clip(values, *self.fences) - self.centre) / self.spread
        return [edges[bins], edges[bins + 1], np.log(self.shares)[bins], middles[bins], standard]


def learn_grid(values: np.ndarray) -> Grid:
    distinct, counts = np.unique(values, return_counts=True)
    last = _last_of_each_bin(counts)
    first = np.concatenate([[0], last[:-1] + 1])
    edges = distinct[last[:-1]] / 2 + distinct[first[1:]] / 2
    sizes = np.add.reduceat(counts, first)
    means = np.add.reduceat(distinct * (counts / np.repeat(sizes, last - first + 1)), first)
    lows = np.concatenate([[max(2 * means[0] - edges[0], distinct[0])], edges])
    highs = np.concatenate([edges, [min(2 * means[-1] - edges[-1], distinct[-1])]])
    low, high = np.quantile(values, [0.01, 0.99])
    reach = 3 * ((high - low) or np.ptp(distinct))
    fences = np.array([low - reach, high + reach])
    fenced = (np.clip(values, *fences) - low) / reach
    return Grid(
        edges=edges,
        shares=sizes / len(values),
        means=means,
        lows=np.where(first == last, means, lows),
        highs=np.where(first == last, means, highs),
        fences=fences,
        centre=float(low + reach * fenced.mean()),
        spread=float(reach * fenced.std()),
    )


def _last_of_each_bin(counts: np.ndarray) -> np.ndarray:
    """Positions among the sorted distinct values. Ties are never split."""
    total, below = counts.sum(), np.cumsum(counts)
    if len(counts) <= min(BINS, total / MIN_ROWS):
        return np.arange(len(counts))
    reach = ndtri(1 - min(MIN_ROWS / total, 0.4))
    regular = np.searchsorted(below, total * ndtr(np.linspace(-reach, reach, BINS - 1)))
    common = np.flatnonzero(counts >= max(MIN_ROWS, 4 * total / BINS))
    ends, covered = [], 0
    for end in np.unique(np.concatenate([regular, common, common[common > 0] - 1])):
        if below[end] - covered >= MIN_ROWS and total - below[end] >= MIN_ROWS:
            ends.append(end)
            covered = below[end]
    return np.array([*(ends or [(len(counts) - 1) // 2]), len(counts) - 1])
