"""A table that is larger than memory, whose random samples train in turn."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd

from keras_msrl.training.plan import Plan
from keras_msrl.training.sources import ArraySource, Encoded


class RotatingSource(ArraySource):
    """The first sample stays in memory, and serves for all but the steps of training."""

    is_one_buffer = False

    def rewind(self, epoch: int = 0) -> None:
        self._samples, self._steps_left = self._in_turn(), 0

    def epoch(self, plan: Plan, rng: np.random.Generator) -> Iterator[tuple[Encoded, int]]:
        assert self._rows.rest is not None
        steps_of_sample = -(-self._rows.total // (self._rows.rest.samples + 1) // plan.batch_size)
        wanted = plan.steps
        while wanted:
            if not self._steps_left:
                self._present, self._steps_left = next(self._samples), steps_of_sample
            steps = min(wanted, self._steps_left)
            wanted, self._steps_left = wanted - steps, self._steps_left - steps
            yield self._present, steps

    def _in_turn(self) -> Iterator[Encoded]:
        """Each is read while the one before it trains."""
        present = self._encoded
        with ThreadPoolExecutor(1) as pool:
            for number in count(1):
                following = pool.submit(self._load, number)
                yield present
                present = following.result()

    def _load(self, number: int) -> Encoded:
        first, rest = self._encoded.rows, self._rows.rest
        assert rest is not None
        if not (number := number % (rest.samples + 1)):
            return self._encoded
        rows = rest.load(number - 1)
        if first.folds is not None:  # A member must not meet the copy of a row that tests it.
            by_unit = pd.Series(first.folds).groupby(first.units).first()
            rows = replace(rows, folds=by_unit.reindex(rows.units, fill_value=-1).to_numpy())
        # As new rows: the means of their categories come from the first sample.
        return Encoded(rows, self._schema.encode(rows))
