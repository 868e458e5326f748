"""Recognising columns that name rows instead of describing them."""

import re

import pandas as pd

from keras_msrl.data.columns import kind_of
from keras_msrl.data.learn_encoding import MIN_CATEGORY_ROWS

MIN_ROWS = 8
DISTINCT_SHARE = 0.95
# "column_1" is what reading calls the unnamed index that pandas and R write.
_ROW_NAME = re.compile(r"(?i)index|idx|key|no\.?|nr\.?|#|row[ _]?\w*|unnamed: 0|column_1")
_ID_NAME = re.compile(r"(?i:(?:^|[^a-z])(?:id|uuid|guid)(?:$|[^a-z]))|[a-z]I[Dd]$")


def has_identifier_name(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def is_row_id(values: pd.Series, share: float = 1.0) -> bool:
    """Nearly every row has its own text, or its own whole number that counts or is named an id.

    A measurement with so few possible values would repeat some of them. The values may be a random
    `share` of the table's, which has as many times fewer repeats.
    """
    name, present = str(values.name), values.dropna()
    if len(present) < MIN_ROWS or present.nunique() < (1 - share * (1 - DISTINCT_SHARE)) * len(
        present
    ):
        return False
    if kind_of(present) == "category":
        return True
    if not is_whole(present):
        return False
    most_step = 5 if present.is_monotonic_increasing else 1.25
    counts_rows = float(present.max()) - float(present.min()) < most_step * len(present) / share
    return counts_rows or has_identifier_name(name) or _ROW_NAME.fullmatch(name) is not None


def has_only_rare_labels(values: pd.Series) -> bool:
    """Whether nearly every row's label is too rare for a model to store."""
    if kind_of(values) != "category" or values.nunique() < MIN_ROWS:
        return False
    counts = values.value_counts()
    return bool(counts[counts < MIN_CATEGORY_ROWS].sum() >= DISTINCT_SHARE * len(values))


def is_whole(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and bool((values % 1 == 0).all())
