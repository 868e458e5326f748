"""I(x; y | given), which is I(x, given; y) - I(given; y).

Both sides are first freed of what `given` predicts. That leaves the answer as it was, and makes the
second term small, so that its error does not swamp the difference.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.information.blocks import partners
from keras_msrl.information.evidence import Evidence
from keras_msrl.information.inputs import varying
from keras_msrl.information.regression import Regression
from keras_msrl.tsp.columns import Column, Sample, shuffle
from keras_msrl.tsp.reading import Reading, best_of
from keras_msrl.tsp.reduction import read_best

MAX_ROWS = 20_000
FALSE_ALARM_RATE = 0.01
BLURRED = 0.1  # The share of the information that inexact predictions may hide.
MAX_FREED_COLUMNS = 30


def sample_sides(seed: int | None, *sides: list[Column]) -> list[list[Column]]:
    """The same rows of each, at most MAX_ROWS, whatever order they came in."""
    columns = iter(shuffle([column for side in sides for column in side], MAX_ROWS, seed))
    return [[next(columns) for _ in side] for side in sides]


class Conditioned:
    """x and y, freed of `given`. The rows are in random order."""

    @one_blas_thread
    def __init__(self, x: list[Column], y: list[Column], given: list[Column]) -> None:
        self._n_rows, self._given = len(y[0].codes), varying(given)
        self._x, self._y = varying(x), varying(y)
        if self._x and self._y:
            few = self._x if len(self._x) <= MAX_FREED_COLUMNS else []
            self._regression = Regression(
                self._given, self._y[:2] + few + self._y[2:], thorough=True
            )
            self._x[: len(few)] = map(self._regression.freed, few)
            self._y = [self._regression.freed(column) for column in self._y]

    @cached_property
    @one_blas_thread
    def log_pvalue(self) -> float:
        if not (self._x and self._y):
            return 0.0
        evidence = Evidence(self._y, self._regression)
        logs = [evidence.of_each(self._x).min() + np.log(len(self._x))]
        if len(self._x) > 1:
            logs.append(evidence.of_best_pair(self._x)[0])
        return min(0.0, min(logs) + np.log(len(logs)))

    @one_blas_thread
    def read(self, way: Callable[[Sample], Reading] = read_best) -> Reading:
        if not (self._x and self._y):
            return Reading()
        y = self._y
        both = way(Sample.of(self._x + self._given, y))
        if not self._given or not both.information:
            return both
        known = way(Sample.of(self._given, y))
        if self._regression.rare_labels:
            # x may stand in for labels that are too rare to learn. So would another row's x.
            rows = partners(self._regression.blocks)
            others = [column.take(rows) for column in self._x]
            known = best_of([known, way(Sample.of(others + self._given, y))])
        added = both.plus(known, -1)
        # The two share their rows, and with them the error of what they have in common.
        shared = max(both.error**2 - known.error**2, 2 * abs(added.information) / self._n_rows)
        unseen = both.unseen + BLURRED * max(added.information, 0)
        added = replace(added, error=float(np.sqrt(shared)), unseen=unseen, excess=known.unseen)
        if added.information > 0 and self.log_pvalue < np.log(FALSE_ALARM_RATE):
            return added
        return replace(added, information=0.0, unseen=added.unseen + max(added.information, 0))
