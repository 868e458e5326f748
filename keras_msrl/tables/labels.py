"""Columns of text: which cells are gaps, and which spellings are one label."""

import unicodedata
import warnings
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from keras_msrl.data.labels import GAP_MARKS
from keras_msrl.tables.cells import Column, blank_out, matches, trim

_MOST_LABELS_COMPARED = 1000


def read_labels(column: Column, known: Collection[str] = ()) -> pa.Array:
    """Trimmed, with accents composed and gaps as nulls. A `known` label is never a gap."""
    distinct = trim(column.cells).dictionary_encode()
    spellings = distinct.dictionary
    if pc.string_is_ascii(spellings).false_count:
        spellings = pa.array([unicodedata.normalize("NFC", s) for s in spellings.to_pylist()])
    labels = blank_out(spellings, GAP_MARKS)
    others = labels.drop_null()
    if len(known):
        kept = pc.is_in(spellings, pa.array([label for label in known if label], pa.string()))
        labels = pc.if_else(kept, spellings, labels)
    elif 2 * matches(others, "[A-Z][A-Za-z]").sum() > len(others):
        # Among two-letter codes, NA is Namibia or North America, and Na is sodium.
        labels = pc.if_else(matches(spellings, "N[Aa]"), spellings, labels)
    if len(others) <= _MOST_LABELS_COMPARED:
        _warn_of_twins(column.name, others.to_pylist())
    return labels.take(distinct.indices)


def _warn_of_twins(name: str, labels: list[str]) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        twin = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            warnings.warn(
                f"column {name!r}: {twin!r} and {label!r} are read as different labels.",
                stacklevel=2,
            )
            return
