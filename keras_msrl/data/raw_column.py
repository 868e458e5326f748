"""One column of the training table, and how later values of it are read."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from keras_msrl._utils.records import record
from keras_msrl.data.columns import clock_of, kind_of, to_labels, to_numbers
from keras_msrl.data.labels import PADDING, numbers_of, spellings_of

_NUMERIC = ("number", "boolean")
_CLOCK_ADVICE = {
    "naive": "had no time zone in training, but now has one. Take it off with `tz_localize(None)`",
    "zoned": "had a time zone in training, but now has none. Give it one with `tz_localize`",
}


@record
@dataclass
class Column:
    """One raw column. A category's code is its position in `labels`; any other is one past."""

    name: str
    kind: str  # "number", "boolean", "date", "category", or "text" that passes unchanged.
    labels: list[str] = field(default_factory=list)
    vectors: np.ndarray | None = None  # One row for each code.
    accepts_numbers: bool = False  # For categories that were numbers in training.
    is_context: bool = False  # Conditioned on: seen by the critics, not by the representer.
    levels: np.ndarray | None = None  # The values of a numeric column that is conditioned on.
    mean_count: int = 0  # How many of the last entries of `vectors` are means of the response.
    clock: str = ""  # Of dates, as `clock_of` gives it.
    is_ignored: bool = False  # It was empty, or it identifies people.

    @cached_property
    def is_trimmed(self) -> bool:
        """Whether spaces around a label are dropped. Format 1 may hold labels that have them."""
        return all(label == label.strip(PADDING) for label in self.labels)

    def lookup(self) -> tuple[list[str], list[int], int]:
        """Spellings, their codes, and the code of any other. Runtimes refuse an empty table."""
        return list(self._codes) or [""], list(self._codes.values()) or [0], len(self.labels)

    def read(self, values: pd.Series) -> np.ndarray:
        if self.kind == "text":
            positions, texts = to_labels(values)
            return np.array(texts, object)[positions]
        if self.is_ignored:
            values = pd.Series(np.full(len(values), np.nan))
        elif isinstance(values.dtype, pd.CategoricalDtype) and _holds(values, self.kind):
            values = values.astype(object).infer_objects()
        kind = kind_of(values)
        if kind != self.kind and not self._takes(kind, values):
            if values.notna().any():
                raise ValueError(
                    f"Column {self.name!r} held {self.kind} values in training, "
                    f"but now holds {kind} values, such as {values.dropna().iloc[0]!r}."
                )
            values = pd.Series(np.full(len(values), np.nan))
        if self.kind == "category":
            return self._read_labels(values)
        if self.clock and kind == "date" and clock_of(values) not in ("", self.clock):
            raise ValueError(f"Column {self.name!r} {_CLOCK_ADVICE[self.clock]}.")
        return to_numbers(values)

    def _takes(self, kind: str, values: pd.Series) -> bool:
        if self.kind == "category":
            return kind in _NUMERIC and (self.accepts_numbers or bool(self._numbers))
        if self.kind == "boolean":
            return kind == "number" and bool(values.dropna().isin([0, 1]).all())
        return (self.kind, kind) == _NUMERIC

    def _read_labels(self, values: pd.Series) -> np.ndarray:
        positions, texts = to_labels(values)
        padding, unseen = PADDING * self.is_trimmed, len(self.labels)
        codes = [self._codes.get(text.strip(padding), unseen) for text in texts]
        if unseen in codes[:-1] and (kind_of(values) in _NUMERIC or _holds(values, "number")):
            # A reader has made a number of "007", or a float32 of 0.1.
            distinct = pd.factorize(values)[1]
            codes[:-1] = map(self._numbers.get, map(float, distinct), codes[:-1])
        return np.array(codes)[positions]

    @cached_property
    def _codes(self) -> dict[str, int]:
        return spellings_of(self.labels)

    @cached_property
    def _numbers(self) -> dict[float, int]:
        return numbers_of(self.labels)


def _holds(values: pd.Series, kind: str) -> bool:
    """Whether they are pandas categories whose own values could be of a numeric or date `kind`."""
    if not isinstance(values.dtype, pd.CategoricalDtype) or kind == "category":
        return False
    return kind_of(values.dtype.categories.to_series()) in (
        _NUMERIC if kind in _NUMERIC else [kind]
    )
