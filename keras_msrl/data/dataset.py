"""A labelled table that is ready to be split, whatever order and repeats its rows came in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from keras_msrl.data.columns import Table, as_table
from keras_msrl.data.learn_response import choose_kinds
from keras_msrl.data.repeats import block_hashes, record_keys, row_hashes
from keras_msrl.data.rows import MIN_ROWS, Rows, check_row_count
from keras_msrl.data.splits import group_labels, join_groups
from keras_msrl.data.weights import or_ones, unless_equal

type Kinds = str | Sequence[str]


@dataclass
class Dataset:
    rows: Rows
    kinds: Kinds  # Decided once, from all rows, so that no split reads the response in another way.

    @classmethod
    def of(cls, rows: Rows, response: Kinds, groups: ArrayLike | None = None) -> "Dataset":
        """`groups` has an entry for each row of the table, those that weigh nothing included.

        Rows are sorted by a hash of their values, and copies become one row of their total weight.
        So neither the order of a table nor the way that it states a weight changes a fit.
        """
        table = the_table(rows)
        check_row_count(len(rows))
        chosen = rows.x.chosen
        blocks, responses = block_hashes(table)[:, chosen], row_hashes(as_table(rows.y, "y"))
        labels = None if groups is None else group_labels(groups, len(table))[chosen]
        keys = [responses, *([] if labels is None else [labels]), blocks.sum(axis=0)]
        order = np.lexsort(keys)
        weight, units = or_ones(rows.weight, len(rows))[order], np.arange(len(rows))
        if (records := record_keys(blocks[:, order], responses[order])) is not None:
            is_first = np.r_[True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)]
            order, weight = order[is_first], np.add.reduceat(weight, np.flatnonzero(is_first))
            units = pd.factorize(records[is_first])[0]
        units = join_groups(units, None if labels is None else labels[order])
        merged = replace(rows.take(order), weight=unless_equal(weight), units=units)
        return cls(merged, choose_kinds(merged.y, response))


def at_least_minimal(rows: Rows) -> Rows:
    """Neither merging copies nor leaving out a fold may make a small table too small."""
    return (
        rows.take(np.resize(np.arange(len(rows)), 2 * MIN_ROWS))
        if len(rows) < 2 * MIN_ROWS
        else rows
    )


def the_table(rows: Rows) -> Table:
    """The one table that an estimator takes."""
    table, *others = rows.x.tables.values()
    if others or rows.x.packing != "single" or table.ndim != 2:
        raise ValueError(f"`X` must be one table. Received shape: {table.shape}")
    return table
