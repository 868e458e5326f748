"""Held-out rows that share neither a duplicate nor a group with the training rows."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from keras_msrl.data.columns import Table, kind_of, row_slices, take_rows, to_labels, to_numbers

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
    hashes = row_hashes(table)
    units = pd.factorize(hashes)[0] if are_repeats_copies(hashes) else np.arange(len(hashes))
    return join_groups(units, None if groups is None else group_labels(groups, len(table)))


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
    fold_of_row = assign_folds(units, folds, rng)
    # The last fold is the smallest, which matters when a few groups are large.
    for fold in reversed(range(folds)):
        is_held = fold_of_row == fold
        for codes in labels:
            unseen = np.flatnonzero(~np.isin(codes, codes[~is_held]))
            first = unseen[np.unique(codes[unseen], return_index=True)[1]]
            is_held &= ~np.isin(units, units[first])
        if is_held.any():
            return np.flatnonzero(~is_held), np.flatnonzero(is_held)
    raise ValueError(
        "No row can be held out: each class occurs in only one row or group. If the response is "
        "a measurement, treat it as continuous."
    )


def _value_hashes(values: pd.Series) -> np.ndarray:
    if kind_of(values) == "category":
        return _label_hashes(values)
    numbers = to_numbers(values)
    # NaN and zero each have more than one pattern of bits.
    return pd.util.hash_array(np.where(np.isnan(numbers), np.nan, numbers + 0.0))


def _label_hashes(values: pd.Series) -> np.ndarray:
    positions, texts = to_labels(values)
    return pd.util.hash_array(np.array(texts, object), categorize=False)[positions]
