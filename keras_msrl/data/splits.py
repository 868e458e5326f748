"""Held-out rows that share neither a duplicate nor a group with the training rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from keras_msrl.data.batch import Targets
from keras_msrl.data.columns import Table, kind_of, row_slices, take_rows, to_labels, to_numbers
from keras_msrl.data.responses import slices
from keras_msrl.data.rows import Rows

MIN_FOLDS = 5
HASH_CHUNK_ROWS = 2**15


def row_hashes(table: Table) -> np.ndarray:
    """Equal for equal rows, whatever container and types hold them."""
    factors = pd.util.hash_array(np.arange(1, table.shape[1] + 1)) | np.uint64(1)
    hashes = np.zeros(len(table), np.uint64)
    for rows in row_slices(len(table), HASH_CHUNK_ROWS):
        columns = pd.DataFrame(take_rows(table, rows)).items()
        for factor, (_, values) in zip(factors, columns, strict=True):
            hashes[rows] += factor * _value_hashes(values)
    return hashes


def are_repeats_copies(hashes: np.ndarray) -> bool:
    """False where the predictors take so few values that new data would repeat them as well."""
    distinct = len(pd.unique(hashes))
    return distinct >= 8 and len(hashes) <= distinct * (4 if distinct < 20 else 10)


def group_labels(groups: ArrayLike, rows: int) -> np.ndarray:
    """A number for each row's group, which does not depend on the order of the rows."""
    labels = _label_hashes(pd.Series(np.asarray(groups).ravel()))
    if len(labels) != rows:
        raise ValueError(f"`groups` has {len(labels)} entries, but `X` has {rows} rows.")
    return labels


def split_units(table: Table, groups: ArrayLike | None = None) -> np.ndarray:
    """A number for each row. Rows with equal numbers, as copies have, stay on one side."""
    return _units(row_hashes(table), None if groups is None else group_labels(groups, len(table)))


def with_units(rows: Rows, groups: ArrayLike | None = None) -> Rows:
    """`groups` has an entry for each row as the user gave them, those of no weight included."""
    if rows.units is not None:
        return rows
    tables = [t if t.ndim == 2 else t.reshape(len(t), -1) for t in rows.x.tables.values()]
    chosen = slice(None) if rows.x.index is None else rows.x.index
    hashes = sum((2 * at + 1) * row_hashes(table)[chosen] for at, table in enumerate(tables))
    labels = None if groups is None else group_labels(groups, len(tables[0]))[chosen]
    return replace(rows, units=_units(np.asarray(hashes), labels))


def _units(hashes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    units = pd.factorize(hashes)[0] if are_repeats_copies(hashes) else np.arange(len(hashes))
    return join_groups(units, groups)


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
    return (
        joined
        if np.bincount(joined).max() <= max(len(units) / 2, np.bincount(labels).max())
        else labels
    )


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


def _value_hashes(values: pd.Series) -> np.ndarray:
    if kind_of(values) == "category":
        return _label_hashes(values)
    numbers = to_numbers(values)
    # NaN and zero each have more than one pattern of bits.
    return pd.util.hash_array(np.where(np.isnan(numbers), np.nan, numbers + 0.0))


def _label_hashes(values: pd.Series) -> np.ndarray:
    positions, texts = to_labels(values)
    return pd.util.hash_array(np.array(texts, object), categorize=False)[positions]
