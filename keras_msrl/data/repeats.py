"""Telling rows that are one record, stored several times, from rows that are merely alike."""

import numpy as np
import pandas as pd

from keras_msrl.data.columns import Table, kind_of, row_slices, take_rows, to_labels, to_numbers

BLOCKS = 8  # Of columns, each hashed apart. Copies may differ in one, as by a timestamp.
CHUNK_ROWS = 2**15
MIN_RECORDS = 20
FEWER = 2 / 3  # Leaving columns out must leave at most this share of the distinct rows.
MIN_AGREEMENT = 0.9  # Of the responses of a record's rows, beyond chance.
MIN_ROOM = 10  # How many times more rows the columns' values could make than they do.


def block_hashes(table: Table) -> np.ndarray:
    """Of shape (BLOCKS, n). Equal for equal values, whatever container and types hold them."""
    factors = pd.util.hash_array(np.arange(1, table.shape[1] + 1)) | np.uint64(1)
    hashes = np.zeros((BLOCKS, len(table)), np.uint64)
    for rows in row_slices(len(table), CHUNK_ROWS):
        for at, (_, values) in enumerate(pd.DataFrame(take_rows(table, rows)).items()):
            hashes[at % BLOCKS, rows] += factors[at] * _value_hashes(values)
    return hashes


def row_hashes(table: Table) -> np.ndarray:
    return block_hashes(table).sum(axis=0)


def label_hashes(values: pd.Series) -> np.ndarray:
    positions, texts = to_labels(values)
    return pd.util.hash_array(np.array(texts, object), categorize=False)[positions]


def record_keys(blocks: np.ndarray, responses: np.ndarray) -> np.ndarray | None:
    """From the hashes of x and y, a key that the rows of one record share."""
    is_kept = record_blocks(blocks, responses)
    return None if is_kept is None else blocks[is_kept].sum(axis=0)


def record_blocks(blocks: np.ndarray, responses: np.ndarray) -> np.ndarray | None:
    """Whether each block is part of a record.

    None where the predictors take so few values that new data would repeat them as well.
    """
    rows, distinct = blocks.shape[1], _count(blocks.sum(axis=0))
    are_few_repeats = distinct >= 8 and rows <= distinct * (4 if distinct < MIN_RECORDS else 10)
    best, most = (np.ones(BLOCKS, bool), FEWER * distinct) if are_few_repeats else (None, distinct)
    counts = np.array([_count(block) for block in blocks])
    is_repeating, is_used = counts <= FEWER * rows, counts > 1
    if np.sum(~is_repeating) > np.sum(is_repeating & is_used):
        return best
    for is_kept in (is_used, is_repeating, *(is_used & ~np.eye(BLOCKS, dtype=bool))):
        keys = blocks[is_kept].sum(axis=0)
        count = _count(keys)
        is_sparse = np.prod(counts[is_kept], dtype=float) >= MIN_ROOM * count
        if MIN_RECORDS <= count <= most and is_sparse and _settles(keys, responses):
            best, most = is_kept, FEWER * count
    return best


def _settles(keys: np.ndarray, responses: np.ndarray) -> bool:
    """Whether rows with one key have one response."""
    _, first, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    differing = np.sum(responses != responses[first][key_of_row]) / (len(keys) - len(first))
    shares = np.unique(responses, return_counts=True)[1] / len(responses)
    return bool(differing <= (1 - MIN_AGREEMENT) * (1 - shares @ shares))


def _count(hashes: np.ndarray) -> int:
    return len(pd.unique(hashes))


def _value_hashes(values: pd.Series) -> np.ndarray:
    if kind_of(values) == "category":
        return label_hashes(values)
    numbers = to_numbers(values)
    # NaN and zero each have more than one pattern of bits.
    return pd.util.hash_array(np.where(np.isnan(numbers), np.nan, numbers + 0.0))
