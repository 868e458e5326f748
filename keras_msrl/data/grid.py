"""The bins that summarise one continuous response column."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtr, ndtri

from keras_msrl._utils.records import record
from keras_msrl.data.batch import Binned
from keras_msrl.data.strays import find_slips, spans_around
from keras_msrl.data.weights import Weights, or_ones, weighted_quantiles

BINS = 256
MIN_ROWS = 3
MIN_SHARE = 1e-3  # Of the mean weight.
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
    slips: list[list[float]] = field(default_factory=list)  # Spans of values that count as gaps.
    rows: int = 0  # That it was learned from. It is 0 in format 1, whose laws keep to the bins.
    sign: int = 0  # 1 if no value was negative, and -1 if none was positive.

    @property
    def edge_scores(self) -> np.ndarray:
        """Normal scores of the edges, the two outer ends included."""
        inner = ndtri(np.cumsum(self.shares)[:-1])
        return np.concatenate([[-FAR_SCORE], inner, [FAR_SCORE]])

    def without_slips(self, values: np.ndarray) -> np.ndarray:
        for low, high in self.slips:
            values = np.where((low <= values) & (values <= high), np.nan, values)
        return values

    def locate(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, values)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return (np.clip(values, *self.fences) - self.centre) / self.spread

    def describe(self, values: np.ndarray) -> Binned:
        """A gap gets a score and a value of 0."""
        is_gap = np.isnan(values)
        bins, edges = self.locate(values), self.edge_scores
        middles = ndtri(np.cumsum(self.shares) - self.shares / 2)
        middles -= self.shares @ middles
        middles /= np.sqrt(self.shares @ middles**2)
        standard = self.standardised(values)
        score, value = np.where(is_gap, 0, middles[bins]), np.where(is_gap, 0, standard)
        return Binned(edges[bins], edges[bins + 1], np.log(self.shares)[bins], score, value)

    def covers(self, values: np.ndarray, weight: Weights) -> bool:
        """Whether no more values lie beyond the bins than new rows of the same kind would give."""
        beyond = np.average((values < self.lows[0]) | (values > self.highs[-1]), weights=weight)
        # An end bin that holds one value exactly has had none of its rows beyond it.
        ends = self.shares[[0, -1]] @ (self.lows < self.highs)[[0, -1]]
        return bool(beyond <= 2 * ends + 2 / len(values))


def learn_grid(values: np.ndarray, weight: Weights = None) -> Grid:
    slips = find_slips(values)
    counts = ~np.isin(values, slips)
    grid = _grid_of(_blurred(values[counts]), None if weight is None else weight[counts])
    return replace(grid, slips=spans_around(slips, values))


def _has_few_values(counts: np.ndarray) -> bool:
    """Where most values occur once, as claims do beside their zeros, new rows will have others."""
    return bool(len(counts) <= min(BINS, counts.sum() / MIN_ROWS) and np.mean(counts == 1) <= 0.5)


def _blurred(values: np.ndarray) -> np.ndarray:
    """A rare value that would be a bin keeps one digit of its distance from the common ones."""
    distinct, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    if _has_few_values(counts):
        is_rare = counts < MIN_ROWS
        gaps = np.abs(distinct[is_rare, None] - distinct[~is_rare]).min(axis=1)
        digits = -np.floor(np.log10(gaps)).astype(int)
        distinct[is_rare] = list(map(round, distinct[is_rare].tolist(), digits.tolist()))
    return distinct[positions]


def _grid_of(values: np.ndarray, weight: Weights) -> Grid:
    distinct, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    masses = np.bincount(positions, or_ones(weight, len(values)))
    # A floor keeps the scores of neighbouring edges apart in float32.
    masses = np.maximum(masses * (len(values) / masses.sum()), MIN_SHARE * counts)
    last = _last_of_each_bin(counts, masses)
    first = np.concatenate([[0], last[:-1] + 1])
    edges = distinct[last[:-1]] / 2 + distinct[first[1:]] / 2
    sizes = np.add.reduceat(masses, first)
    means = np.add.reduceat(distinct * (masses / np.repeat(sizes, last - first + 1)), first)
    # The outer ends mirror the inner ones, so that they are no row's own value.
    sign = int(distinct[0] >= 0) - int(distinct[-1] <= 0)
    ends = 2 * means[[0, -1]] - edges[[0, -1]]
    ends = np.where(sign * ends < 0, 0, ends)
    lows, highs = np.r_[ends[0], edges], np.r_[edges, ends[1]]
    low, high = weighted_quantiles(values, [0.01, 0.99], weight)
    reach = 3 * ((high - low) or np.ptp(distinct))
    fences = np.array([low - reach, high + reach])
    fenced = (np.clip(values, *fences) - low) / reach
    mean = np.average(fenced, weights=weight)
    return Grid(
        edges=edges,
        shares=sizes / sizes.sum(),
        means=means,
        lows=np.where(first == last, means, lows),
        highs=np.where(first == last, means, highs),
        fences=fences,
        centre=float(low + reach * mean),
        spread=float(reach * np.sqrt(np.average((fenced - mean) ** 2, weights=weight))),
        rows=len(values),
        sign=sign,
    )


def _last_of_each_bin(counts: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Positions among the sorted distinct values, spaced by mass. Ties are never split."""
    total, below = counts.sum(), np.cumsum(counts)
    if _has_few_values(counts):
        return np.arange(len(counts))
    reach = ndtri(1 - min(MIN_ROWS / total, 0.4))
    levels = ndtr(np.linspace(-reach, reach, BINS - 1))
    regular = np.searchsorted(np.cumsum(masses)[:-1], total * levels)
    common = np.flatnonzero((counts >= MIN_ROWS) & (masses >= 4 * total / BINS))
    ends, covered = [], 0
    for end in np.unique(np.concatenate([regular, common, common[common > 0] - 1])):
        if below[end] - covered >= MIN_ROWS and total - below[end] >= MIN_ROWS:
            ends.append(end)
            covered = below[end]
    return np.array([*(ends or [(len(counts) - 1) // 2]), len(counts) - 1])
