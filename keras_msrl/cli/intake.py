"""The rows of a file, or of a folder of parts, that have a target and a weight."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from keras_msrl.cli.folders import each_part
from keras_msrl.data.columns import kind_of
from keras_msrl.tables.parts import PartReader
from keras_msrl.tables.samples import Samples


class Intake:
    """`options` are those of `read_table`. A file is one sample, however long it is."""

    def __init__(
        self, path: Path, options: dict[str, Any], targets: Sequence[str], weight: str | None
    ) -> None:
        self.name = path.resolve().name if path.is_dir() else path.name
        self.rows_without_target = self.rows_without_weight = 0
        self._targets, self._weight = list(targets), weight
        self._read, self._unseen = PartReader(options), dict.fromkeys(targets)
        frames: Iterator[pd.DataFrame] = each_part(path, self._usable_rows)
        self.samples = Samples(frames) if path.is_dir() else list(frames)
        self.rows = self.samples.rows if isinstance(self.samples, Samples) else len(self.samples[0])
        if self._unseen:
            lacking = " and ".join(self._unseen)
            raise ValueError(f"{self.name} has no row with a value in {lacking}.")
        if not self.rows:
            raise ValueError(f"The weights in column {weight!r} of {self.name} are all zero.")

    def _usable_rows(self, part: Path) -> pd.DataFrame:
        frame = self._read(part)
        is_given = frame[self._targets].notna()
        self._unseen = {name: None for name in self._unseen if not is_given[name].any()}
        is_usable = is_given.any(axis="columns")
        self.rows_without_target += int((~is_usable).sum())
        if self._weight is not None and is_usable.any():
            is_weightless = _checked_weights(frame[self._weight][is_usable], part) == 0
            self.rows_without_weight += int(is_weightless.sum())
            is_usable &= ~is_weightless.reindex(frame.index, fill_value=False)
        return frame if is_usable.all() else frame[is_usable].reset_index(drop=True)


def _checked_weights(values: pd.Series, path: Path) -> pd.Series:
    where = f"The weights in column {values.name!r} of {path.name}"
    if kind_of(values) not in ("number", "boolean"):
        raise ValueError(f"{where} must be numbers, but one is {values.dropna().iloc[0]!r}.")
    numbers = values.astype(float)
    if len(bad := numbers[~numbers.between(0, math.inf, inclusive="left")]):
        found = "blank" if math.isnan(bad.iloc[0]) else f"{bad.iloc[0]:g}"
        raise ValueError(
            f"{where} must be 0 or more, but that of row {bad.index[0] + 1} is {found}."
        )
    return numbers
