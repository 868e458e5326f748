"""A table of any length as random samples that each fit in memory, and together hold each row."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import IO

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

SAMPLE_VALUES = 2**24
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 20_000, 500_000
PIECES = 256  # In a sample. Each comes from another place in the table, which may be sorted.


class Samples:
    """A short table is its own only sample. A longer one waits on disk, in shuffled pieces."""

    def __init__(self, frames: Iterable[pd.DataFrame]) -> None:
        self.rows, self._rng = 0, np.random.default_rng(0)
        self._held: list[pd.DataFrame] = []
        self._starts: list[int] = []
        for frame in frames:
            if not self._held and not self._starts:
                self._columns = list(frame)
                size = SAMPLE_VALUES // len(self._columns)
                self._most = int(np.clip(size, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
            self._held.append(frame.set_axis(pd.RangeIndex(self.rows, self.rows + len(frame))))
            self.rows += len(frame)
            if self.rows - self._held[0].index.start > self._most:
                self._put_away()
        if self._starts and self._held:
            self._put_away()

    def __len__(self) -> int:
        return max(1, -(-self.rows // self._most))

    def __getitem__(self, number: int) -> pd.DataFrame:
        """With its rows in the table's order."""
        if not 0 <= number < len(self):
            raise IndexError(number)
        pieces = [self._piece_at(start) for start in self._starts[number :: len(self)]]
        return joined(pieces or self._held, self._columns).sort_index().reset_index(drop=True)

    @cached_property
    def _file(self) -> IO[bytes]:
        """It has no name, so no other program can change it, and it goes with this one."""
        closing = ExitStack()
        weakref.finalize(self, closing.close)
        return closing.enter_context(tempfile.TemporaryFile())

    def _put_away(self) -> None:
        rows, self._held = joined(self._held, self._columns), []
        order = self._rng.permutation(len(rows))
        try:
            for chosen in np.array_split(order, max(1, round(PIECES * len(rows) / self._most))):
                self._starts.append(self._file.tell())
                pickle.dump(rows.take(chosen), self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"A table this long needs room in {tempfile.gettempdir()}: {error.strerror}. Set "
                "TMPDIR to a folder that has about 8 bytes for each cell."
            ) from error

    def _piece_at(self, start: int) -> pd.DataFrame:
        self._file.seek(start)
        return pickle.load(self._file)


def joined(frames: Sequence[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    """A column that is blank in one frame has no type there, and takes that of the others."""
    if len(frames) == 1:
        return frames[0]
    typed = [frame.dropna(axis="columns", how="all") for frame in frames]
    whole = pd.concat(typed).reindex(columns=columns)
    loose = ((name, own) for name, own in whole.items() if own.dtype == object)
    return whole.astype({n: "boolean" for n, own in loose if infer_dtype(own) == "boolean"})
