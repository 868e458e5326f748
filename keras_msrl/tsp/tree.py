"""A tree-structured partition: its information, its pruned versions and its cells."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import xlogy

from keras_msrl._utils.checks import check_count
from keras_msrl.tsp.plot import plot_cells
from keras_msrl.tsp.pruning import (
    MinimumCostTrees,
    WeakestLinkFamily,
    best_candidate,
    confidence_radius,
)

METHODS: dict[str, type[WeakestLinkFamily] | type[MinimumCostTrees]] = {
    "family": WeakestLinkFamily,
    "minimum_cost": MinimumCostTrees,
}


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """Made by `grow`. The arrays have one entry per node, and a box is in rank codes."""

    left: np.ndarray
    sizes: np.ndarray
    marginals: np.ndarray
    low: np.ndarray
    high: np.ndarray
    names: list[str]
    values: list[np.ndarray]
    min_cell_size: int

    def __repr__(self) -> str:
        return f"Tree(n_leaves={self.n_leaves}, information={self.information:.4f})"

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.left < 0))

    @property
    def information(self) -> float:
        """The plug-in estimate in nats, with no correction for bias."""
        return max(0.0, float(self.terms[self.left < 0].sum()))

    @property
    def terms(self) -> np.ndarray:
        """Each node's term in equation (5)."""
        n_rows = self.sizes[0]
        ratios = n_rows * self.sizes / np.maximum(self.marginals.prod(axis=1), 1)
        return xlogy(self.sizes / n_rows, ratios)

    def confidence_radius(self, n_leaves: Any = None) -> np.ndarray:
        """The paper's bound (15) on the estimation error, for this size of tree or `n_leaves`."""
        return confidence_radius(
            self.n_leaves if n_leaves is None else n_leaves,
            n_rows=int(self.sizes[0]),
            n_columns=len(self.names),
            min_cell_size=self.min_cell_size,
        )

    def prune(self, multiplier: float | None = None, *, method: str = "family") -> "Tree":
        """The pruned tree that maximises information - multiplier * confidence radius.

        The paper's multiplier is 1, which leaves one leaf at any practical size. The default
        scales the radius to the most that pruned trees reach by chance, so independent data
        gives one leaf. `method` is "family" or "minimum_cost"; both find the same optimum.
        """
        if method not in METHODS:
            raise ValueError(f"`method` must be one of {list(METHODS)}. Received: {method!r}")
        if multiplier is None:
            multiplier = self._chance_multiplier()
        if not isinstance(multiplier, Real) or not 0 <= float(multiplier) < np.inf:
            raise ValueError(f"`multiplier` must be a number >= 0. Received: {multiplier!r}")
        candidates = METHODS[method](self.left, self.terms)
        best = best_candidate(
            candidates.n_leaves,
            candidates.information,
            lambda n_leaves: multiplier * self.confidence_radius(n_leaves),
        )
        return self.with_cuts(candidates.cuts(best))

    def _chance_multiplier(self) -> float:
        # By chance each of K cuts gains about half a nat over n, and the best k of them no more
        # than a constant times sqrt(k K): the shape of the radius.
        n_leaves = self.n_leaves
        by_chance = (0.75 * n_leaves + 3 * np.sqrt(n_leaves) + 3) / self.sizes[0]
        return float(by_chance / self.confidence_radius())

    def best_subtree(self, n_leaves: int) -> "Tree":
        """The most informative pruned tree with exactly `n_leaves` leaves, equation (26)."""
        check_count("n_leaves", n_leaves)
        if n_leaves > self.n_leaves:
            raise ValueError(f"`n_leaves` is {n_leaves}, but the tree has only {self.n_leaves}.")
        return self.with_cuts(MinimumCostTrees(self.left, self.terms).cuts(n_leaves - 1))

    def with_cuts(self, cuts: np.ndarray) -> "Tree":
        """The tree that keeps the cuts of the masked nodes, whose ancestors are masked too."""
        kept = np.zeros(len(cuts), bool)
        kept[0] = kept[self.left[cuts]] = kept[self.left[cuts] + 1] = True
        renumbered = np.cumsum(kept) - 1
        return replace(
            self,
            left=np.where(cuts, renumbered[self.left], -1)[kept],
            sizes=self.sizes[kept],
            marginals=self.marginals[kept],
            low=self.low[kept],
            high=self.high[kept],
        )

    def cells(self) -> dict[str, np.ndarray]:
        """The leaves as columns, ready for `pandas.DataFrame`.

        A row of the data is in a leaf if "<name> from" <= value <= "<name> to" for each column.
        """
        leaves = self.left < 0
        table = {
            "rows": self.sizes[leaves],
            "x_rows": self.marginals[leaves, 0],
            "y_rows": self.marginals[leaves, 1],
            "information": self.terms[leaves],
        }
        for axis, (name, values) in enumerate(zip(self.names, self.values, strict=True)):
            label = name if self.names.count(name) == 1 else f"{name} (axis {axis})"
            table[f"{label} from"] = values[self.low[leaves, axis]]
            table[f"{label} to"] = values[self.high[leaves, axis]]
        return table

    def plot(self, ax: Any = None) -> Any:
        """Draw the leaves of a tree on one x and one y column, and return the matplotlib axes."""
        if len(self.names) != 2:
            raise ValueError(
                f"A plot needs one x and one y column, and this tree has {len(self.names)} "
                "columns. Use `cells()` to get the partition as data."
            )
        leaves = self.left < 0
        with np.errstate(divide="ignore"):
            log_ratios = np.log(self.sizes[0] * self.sizes / self.marginals.prod(axis=1))
        return plot_cells(
            self.low[leaves], self.high[leaves], log_ratios[leaves], self.names, self.values, ax
        )
