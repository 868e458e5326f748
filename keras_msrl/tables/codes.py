"""Columns that are written in digits, but are labels."""

import warnings

import numpy as np
import pyarrow as pa

from keras_msrl.tables.cells import Column, all_match, matches
from keras_msrl.tables.numbers import NUMBER

MIN_LETTERED_SHARE, MIN_LETTERED_VALUES = 0.1, 3
SAMPLE = 10_000
FEW_CODES, ROWS_PER_CODE = 10, 5


def holds_codes(column: Column, cells: pa.Array) -> bool:
    """Whether reading its cells as numbers would lose something, or fail for many of them."""
    if all_match(cells, r"\d+(?:\.\d+)?"):
        if matches(cells, r"0\d+").any():
            return True
        if twins := _twins(cells):
            warnings.warn(
                f"column {column.name!r} is read as labels, as it holds {twins}. For numbers, "
                f"pass --numeric {column.name!r}.",
                stacklevel=2,
            )
        return bool(twins)
    return _mixes_letters(cells)


def _mixes_letters(cells: pa.Array) -> bool:
    """As tickets such as 113803 and A/5 21171 do. A unit, or "unknown", is no such sign."""
    sample = cells.drop_null()[:SAMPLE]
    is_whole, has_letters = matches(sample, r"\d+"), matches(sample, r".*\pL.*")
    if not is_whole.any() or np.mean(is_whole | has_letters) < 1 - MIN_LETTERED_SHARE:
        return False
    is_measured = matches(sample, rf"(?:{NUMBER}) ?[\pL°/.]*[23]?")
    coded = sample.filter(matches(sample, r".*\p{Lu}.*\d.*") & ~is_measured)
    has_many = len(coded.unique()) >= min(MIN_LETTERED_VALUES, len(sample) / 4)
    return has_many and len(coded) >= MIN_LETTERED_SHARE * len(sample)


def _twins(cells: pa.Array) -> str | None:
    """Two spellings of a fraction, among values that recur as codes do."""
    distinct = cells.drop_null().unique()
    if len(distinct) > max(FEW_CODES, len(cells) / ROWS_PER_CODE):
        return None
    seen: dict[float, str] = {}
    for text in distinct.filter(matches(distinct, r".*\..*")).to_pylist():
        if (twin := seen.setdefault(float(text), text)) != text and len(distinct) < len(cells):
            return f"both {twin!r} and {text!r}"
    return None
