"""A labelled table that is ready to be split, whatever order and repeats its rows came in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from keras_msrl.data.columns import Table, as_table
from keras_msrl.data.learn_response import choose_kinds
from keras_msrl.data.responses import label_column
from keras_msrl.data.rows import Rows, check_row_count
from keras_msrl.data.splits import (
    are_repeats_copies,
    group_labels,
    hold_out,
    join_groups,
    row_hashes,
)
from keras_msrl.data.weights import or_ones, unless_equal

Kinds = str | Sequence[str]


@dataclass
class Dataset:
    rows: Rows
    kinds: Kinds  # Decided once, from all rows, so that no split reads the response in another way.
    units: np.ndarray  # Rows with equal numbers stay on one side of any split.

    @classmethod
    def of(cls, rows: Rows, response: Kinds, groups: ArrayLike | None = None) -> "Dataset":
        """`groups` has an entry for each row of the table, those that weigh nothing included.

        Rows are sorted by a hash of their values, and copies become one row of their total weight.
        So neither the order of a table nor the way that it states a weight changes a fit.
        """
        table = the_table(rows)
        check_row_count(len(rows))
        chosen = slice(None) if rows.x.index is None else rows.x.index
        hashes = row_hashes(table)[chosen]
        labels = None if groups is None else group_labels(groups, len(table))[chosen]
        keys = [row_hashes(as_table(rows.y, "y")), *([] if labels is None else [labels]), hashes]
        order = np.lexsort(keys)
        weight, units = or_ones(rows.weight, len(rows))[order], np.arange(len(rows))
        if are_repeats_copies(hashes):
            is_first = np.r_[True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)]
            order, weight = order[is_first], np.add.reduceat(weight, np.flatnonzero(is_first))
            units = pd.factorize(hashes[order])[0]
        units = join_groups(units, None if labels is None else labels[order])
        merged = replace(rows.take(order), weight=unless_equal(weight))
        return cls(merged, choose_kinds(merged.y, response), units)

    def take(self, rows: np.ndarray) -> "Dataset":
        return Dataset(self.rows.take(rows), self.kinds, self.units[rows])

    def split(self, rng: np.random.Generator) -> tuple["Dataset", "Dataset"]:
        """Training rows, and held-out ones."""
        kept, held = hold_out(self.units, rare_labels(self.rows.y, self.kinds), rng)
        return self.take(kept), self.take(held)


def rare_labels(y: Table, kinds: Kinds) -> list[np.ndarray]:
    """Training must see every class, and more than one value of a nearly constant column."""
    if isinstance(kinds, str):
        return [label_column(as_table(y, "y")).to_numpy()]
    labels = []
    for kind, (_, values) in zip(kinds, pd.DataFrame(y).items(), strict=True):
        codes = pd.factorize(values)[0]  # A gap is -1.
        if kind == "continuous":
            commonest = np.bincount(codes + 1, minlength=2)[1:].argmax()
            codes = np.where(codes < 0, -1, codes != commonest)
        if kind != "continuous" or np.mean(codes == 1) < 0.5:
            labels.append(codes)
    return labels


def the_table(rows: Rows) -> Table:
    """The one table that an estimator takes."""
    table, *others = rows.x.tables.values()
    if others or rows.x.packing != "single" or table.ndim != 2:
        raise ValueError(f"`X` must be one table. Received shape: {table.shape}")
    return table
