"""The two pruning algorithms of section VIII, and the penalty they serve.

A tree is given as `left` and `terms`. Node v has children `left[v]` and `left[v] + 1`, which come
after it, or none if `left[v]` is -1. `terms[v]` is what v adds to the information as a leaf.
A pruned tree is returned as a mask of the nodes whose cuts stay.
"""

import heapq
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

type Penalty = Callable[[np.ndarray], np.ndarray]
MAX_MINIMUM_COST_LEAVES = 2**16  # The dynamic programme takes time quadratic in the leaves.
ROUNDING = 1e-12


def confidence_radius(
    n_leaves: ArrayLike, *, n_rows: int, n_columns: int, min_cell_size: int
) -> np.ndarray:
    """Equation (15), with b_n = min_cell_size / n and delta = exp(-n^(1/3))."""
    per_leaf = (n_columns + 1) * np.log(2) + n_columns * np.log(n_rows)
    complexity = np.log(8) + n_rows ** (1 / 3) + np.asarray(n_leaves) * per_leaf
    return 12 * n_rows / min_cell_size * np.sqrt(8 / n_rows * complexity)


def best_candidate(n_leaves: np.ndarray, information: np.ndarray, penalty: Penalty) -> int:
    """Equation (25), for candidates from small to large. One leaf is free; ties go to the small."""
    objective = information - np.where(n_leaves > 1, penalty(n_leaves), 0.0)
    return int(np.argmax(objective >= objective.max() - ROUNDING))


class MinimumCostTrees:
    """Equations (49) and (50): the most informative pruned tree of every size."""

    def __init__(self, left: np.ndarray, terms: np.ndarray) -> None:
        n_leaves = np.count_nonzero(left < 0)
        if n_leaves > MAX_MINIMUM_COST_LEAVES:
            raise ValueError(
                f"Minimum-cost pruning takes at most {MAX_MINIMUM_COST_LEAVES:,} leaves, and this "
                f'tree has {n_leaves:,}. Use method="family" or a larger `min_cell_size`.'
            )
        self._left = left
        self._best = [terms[node : node + 1] for node in range(len(left))]
        for node in np.flatnonzero(left >= 0)[::-1]:
            short, long = sorted(self._best[left[node] : left[node] + 2], key=len)
            best = np.full(len(short) + len(long), -np.inf)
            best[0] = terms[node]
            for n_short, value in enumerate(short, start=1):
                window = best[n_short : n_short + len(long)]
                np.maximum(window, value + long, out=window)
            self._best[node] = best
        self.information = self._best[0]
        self.n_leaves = np.arange(1, n_leaves + 1)

    def cuts(self, candidate: int) -> np.ndarray:
        kept = np.zeros(len(self._left), bool)
        pending = [(0, int(self.n_leaves[candidate]))]
        while pending:
            node, size = pending.pop()
            if size > 1:
                kept[node], child = True, self._left[node]
                first, second = self._best[child : child + 2]
                shares = np.arange(max(1, size - len(second)), min(len(first), size - 1) + 1)
                share = shares[np.argmax(first[shares - 1] + second[size - shares - 1])]
                pending += [(child, share), (child + 1, size - share)]
        return kept


class WeakestLinkFamily:
    """Equations (51) and (52): the nested trees that are optimal for some price per leaf."""

    def __init__(self, left: np.ndarray, terms: np.ndarray) -> None:
        # Each subtree keeps a heap of blocks, groups of cuts that are pruned together, keyed on
        # gain per cut. A cut absorbs the blocks below it that would outlast it.
        heaps: dict[int, list[tuple[float, int, int]]] = {}
        self._block_of = np.arange(len(left))
        for node in np.flatnonzero(left >= 0)[::-1].tolist():
            child = int(left[node])
            small, heap = sorted([heaps.pop(child, []), heaps.pop(child + 1, [])], key=len)
            for block in small:
                heapq.heappush(heap, block)
            gain, n_cuts = float(terms[child] + terms[child + 1] - terms[node]), 1
            while heap and -heap[0][0] >= gain / n_cuts:
                negated_rate, top, size = heapq.heappop(heap)
                gain, n_cuts = gain - negated_rate * size, n_cuts + size
                self._block_of[top] = node
            heapq.heappush(heap, (-gain / n_cuts, node, n_cuts))
            heaps[node] = heap
        for node in np.flatnonzero(left >= 0):
            self._block_of[node] = self._block_of[self._block_of[node]]
        negated_rates, self._tops, sizes = np.reshape(sorted(heaps.get(0, [])), (-1, 3)).T
        self.n_leaves = np.cumsum([1, *sizes]).astype(int)
        self.information = np.cumsum([terms[0], *(-negated_rates * sizes)])

    def cuts(self, candidate: int) -> np.ndarray:
        return np.isin(self._block_of, self._tops[:candidate])
