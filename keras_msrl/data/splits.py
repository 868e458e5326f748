"""Held-out rows that share neither a duplicate nor a group with the training rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from keras_msrl.data.batch import Targets
from keras_msrl.data.columns import as_table
from keras_msrl.data.repeats import block_hashes, label_hashes, record_keys, row_hashes
from keras_msrl.data.responses import slices
from keras_msrl.data.rows import Rows

MIN_FOLDS = 5


def group_labels(groups: ArrayLike, rows: int) -> np.ndarray:
    """A number for each row's group, which does not depend on the order of the rows."""
    labels = label_hashes(pd.Series(np.asarray(groups).ravel()))
    if len(labels) != rows:
        raise ValueError(f"`groups` has {len(labels)} entries, but `X` has {rows} rows.")
    return labels


def with_units(rows: Rows, groups: ArrayLike | None = None) -> Rows:
    """`groups` has an entry for each row as the user gave them, those of no weight included."""
    if rows.units is not None:
        return rows
    tables = [t if t.ndim == 2 else t.reshape(len(t), -1) for t in rows.x.tables.values()]
    chosen = rows.x.chosen
    blocks = sum((2 * at + 1) * block_hashes(table)[:, chosen] for at, table in enumerate(tables))
    keys = record_keys(np.asarray(blocks), row_hashes(as_table(rows.y, "y")))
    units = np.arange(len(rows)) if keys is None else pd.factorize(keys)[0]
    labels = None if groups is None else group_labels(groups, len(tables[0]))[chosen]
    return replace(rows, units=join_groups(units, labels))


def split_off_last(rows: Rows, share: float) -> tuple[Rows, Rows]:
    """Unshuffled, as everywhere in Keras. A later row of a unit counts as next to its first."""
    assert rows.units is not None
    places = pd.factorize(rows.units)[0]
    is_last = places >= np.sort(places)[int(len(rows) * (1 - share))]
    cut = len(rows) - is_last.sum()
    if is_last[cut:].all():  # Slices copy nothing.
        return rows.take(slice(cut)), rows.take(slice(cut, None))
    return rows.take(np.flatnonzero(~is_last)), rows.take(np.flatnonzero(is_last))


def join_groups(units: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    if groups is None:
        return units
    labels = pd.factorize(groups)[0]
    if labels.max() == 0:
        raise ValueError("`groups` names only one group, so no group can be held out.")
    size = labels.max() + units.max() + 2
    links = coo_array((np.ones(len(units)), (labels, labels.max() + 1 + units)), (size, size))
    joined = connected_components(links, directed=False)[1][labels]
    # Duplicates that chain most groups into one leave nothing to split: groups then come first.
    most_rows = max(len(units) / 2, int(np.bincount(labels).max()))
    return joined if np.bincount(joined).max() <= most_rows else labels


def assign_folds(
    units: np.ndarray, folds: int, rng: np.random.Generator, strata: np.ndarray | None = None
) -> np.ndarray:
    """A fold for each row: whole units, about equal sizes, and about equal shares of `strata`."""
    _, first, unit_of_row, sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    keys = [rng.permutation(len(sizes)), *([] if strata is None else [strata[first]]), -sizes]
    fold_of_unit = np.empty(len(sizes), int)
    fold_of_unit[np.lexsort(keys)] = np.arange(len(sizes)) % folds
    return fold_of_unit[unit_of_row]


def member_folds(units: np.ndarray, targets: Targets, members: int) -> np.ndarray:
    """The member that leaves each row out, or -1. Every member sees every class.

    Each leaves out at most a fifth of a small table, and a falling share of a larger one.
    """
    count = min(max(members, MIN_FOLDS, round(len(units) ** 0.5 / 8)), len(np.unique(units)))
    folds = assign_folds(units, count, np.random.default_rng(0), slices(targets)[-1])
    for codes in () if targets.classes is None else targets.classes.T:
        is_confined = pd.Series(folds).groupby(codes).transform("nunique").to_numpy() == 1
        folds = np.where(np.isin(units, units[is_confined & (codes >= 0)]), -1, folds)
    # The last folds are the smallest, which matters when a few groups are large.
    places = count - 1 - folds
    return np.where((folds >= 0) & (places < members), places, -1)
