"""Held-out rows that share neither a duplicate nor a group with the training rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from keras_msrl.columns import Table, row_chunks

MIN_DISTINCT_ROWS = 20
HASH_CHUNK_ROWS = 2**15


def split_units(table: Table, groups: Any = None) -> np.ndarray:
    """A number for each row. Rows with equal numbers must stay on one side of a split.

    Rows with equal predictors are tied together, unless the predictors take so few values that
    new data would repeat them as well.
    """
    units = pd.factorize(_row_hashes(table))[0]
    distinct = units.max() + 1
    if distinct < max(MIN_DISTINCT_ROWS, len(units) / 10):
        units = np.arange(len(units))
    if groups is None:
        return units
    labels = pd.factorize(pd.Series(np.asarray(groups).ravel()), use_na_sentinel=False)[0]
    if len(labels) != len(units):
        raise ValueError(f"`groups` has {len(labels)} entries, but `X` has {len(units)} rows.")
    if labels.max() == 0:
        raise ValueError("`groups` names only one group, so no group can be held out.")
    size = labels.max() + units.max() + 2
    links = coo_array((np.ones(len(units)), (labels, labels.max() + 1 + units)), (size, size))
    joined = connected_components(links, directed=False)[1][labels]
    # Duplicates that chain most groups into one leave nothing to split: groups then come first.
    return (
        joined
        if np.bincount(joined).max() <= max(len(units) / 2, np.bincount(labels).max())
        else labels
    )


def assign_folds(units: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each row, with whole units in each and about equal sizes."""
    distinct, unit_of_row, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if len(distinct) < folds:
        raise ValueError(f"{folds} folds need as many groups, but there are {len(distinct)}.")
    order = rng.permutation(len(distinct))
    order = order[np.argsort(-sizes[order], kind="stable")]
    fold_of_unit = np.empty(len(distinct), int)
    fold_of_unit[order] = np.arange(len(distinct)) % folds
    return fold_of_unit[unit_of_row]


def hold_out(
    units: np.ndarray, labels: list[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation rows. Every class in `labels` keeps a row in training.

    A fifth of a small table is held out, and a falling share of a larger one.
    """
    rows = len(units)
    share = min(0.2, 8 / rows**0.5)
    folds = min(round(1 / share), len(np.unique(units)))
    # The last fold is the smallest, which matters when a few groups are large.
    is_held = assign_folds(units, folds, rng) == folds - 1
    for codes in labels:
        unseen = np.flatnonzero(~np.isin(codes, codes[~is_held]))
        first = unseen[np.unique(codes[unseen], return_index=True)[1]]
        is_held &= ~np.isin(units, units[first])
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _row_hashes(table: Table) -> np.ndarray:
    parts = map(pd.DataFrame, row_chunks(table, HASH_CHUNK_ROWS))
    return np.concatenate([pd.util.hash_pandas_object(part, index=False) for part in parts])
