"""Columns of new rows that hold what training never did."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_msrl.data.encoding import Column, Encoding, Values
from keras_msrl.data.novelty import Ranges
from keras_msrl.data.rows import Inputs
from keras_msrl.data.schema import Schema

MIN_FAR_SHARE = 0.01  # Many ordinary rows may hold a few far values.
_TEXTS = {
    "far": "a value far outside those of training, such as {}. Check its unit.",
    "gap": "a gap, which it never had in training. It counts as an average value.",
    "label": "a label that the model does not know, such as {!r}. It counts as an average label.",
}


class NoveltyWarning(UserWarning):
    """A column holds values, gaps or labels that the model has not been trained on."""


class Oddity(NamedTuple):
    encoding: Encoding
    column: Column
    kind: str  # A key of `_TEXTS`.
    rows: np.ndarray  # True where it occurs.


def oddities(schema: Schema, values: Sequence[Values]) -> Iterator[Oddity]:
    for encoding, own in zip(schema.encodings, values, strict=True):
        for column, codes in zip(encoding.categorical, own.codes, strict=True):
            if (rows := codes == len(column.labels)).any() and not column.is_ignored:
                yield Oddity(encoding, column, "label", rows)
    if schema.novelty is not None:
        inputs = zip(schema.watched, schema.novelty.ranges, schema.of_watched(values), strict=True)
        for encoding, ranges, own in inputs:
            yield from _odd_numbers(encoding, ranges, own.numbers, schema.novelty.far)


def warn_of_oddities(schema: Schema, x: Inputs, values: Sequence[Values]) -> None:
    """Once for each model, column and kind. `values` are those of `x`."""
    for encoding, column, kind, rows in oddities(schema, values):
        key = encoding.name, column.name, kind
        if key in schema.warned_of or (kind == "far" and rows.mean() < MIN_FAR_SHARE):
            continue
        schema.warned_of.add(key)
        position = [each.name for each in encoding.columns].index(column.name)
        example = pd.DataFrame(x.tables[encoding.name]).iloc[rows.argmax(), position]
        text = _TEXTS[kind].format(example if kind == "far" else _label(example))
        message = f"Column {column.name!r}: {rows.sum():,} of {len(rows):,} rows have {text}"
        warnings.warn(message, NoveltyWarning, stacklevel=2)


def _odd_numbers(
    encoding: Encoding, ranges: Ranges, numbers: np.ndarray, far: float
) -> Iterator[Oddity]:
    # A column's two ends are cheap to find, and usually settle it.
    ends = np.stack([extreme.reduce(numbers, initial=np.nan) for extreme in (np.fmin, np.fmax)])
    is_gap = np.isnan(numbers)
    found = {"gap": is_gap & ranges.was_complete} if is_gap.any() else {}
    if encoding.codes or (ranges.excess(np, encoding, ends) > far).any():
        found["far"] = ranges.excess(np, encoding, numbers) > far
    for kind, cells in found.items():
        for at in np.flatnonzero(cells.any(axis=0)):
            yield Oddity(encoding, encoding.numeric[at], kind, cells[:, at])


def _label(value: object) -> str:
    return "" if pd.isna(value) else str(value)
