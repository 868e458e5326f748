"""Where the rows of a fit come from. The loop treats every kind of source alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from keras_msrl._utils.structures import map_arrays
from keras_msrl.data.batch import Batch
from keras_msrl.data.columns import sample_rows
from keras_msrl.data.rows import Rows
from keras_msrl.data.schema import Schema
from keras_msrl.data.weights import draw_in_proportion, unless_equal
from keras_msrl.training.plan import Plan

BUFFER_VALUES = 2**24  # How much of a stream is held, and shuffled, at a time.


class Survey(NamedTuple):
    rows: Rows  # All of them, or a sample.
    size: int
    effective_size: float


class Encoded(NamedTuple):
    """The same rows, raw and encoded."""

    rows: Rows
    batch: Batch

    def take(self, chosen: np.ndarray | slice) -> "Encoded":
        return Encoded(self.rows.take(chosen), take_batch(self.batch, chosen))


class Source(ABC):
    is_fixed: bool  # Whether every pass gives the same rows in the same order.
    is_one_buffer = False
    batch_size: int | None = None  # Its own, once it has been surveyed.

    def bind(self, schema: Schema, *, is_training: bool = False) -> None:
        """Say how rows are encoded from now on."""
        self._schema, self._is_training = schema, is_training

    def sample(self, most: int, *, by_weight: bool = True) -> Encoded:
        """At most `most` rows. With `by_weight`, heavy rows are likelier, and weigh less for it."""
        whole, weight = self._surveyed(), self.survey().rows.weight
        if len(whole.rows) <= most:
            return whole
        if weight is None or not by_weight:
            return whole.take(sample_rows(np.arange(len(whole.rows)), most))
        chosen, counts = np.unique(draw_in_proportion(weight, most), return_counts=True)
        rows, batch = whole.take(chosen)
        return Encoded(replace(rows, weight=counts), batch._replace(weight=counts))

    @abstractmethod
    def survey(self) -> Survey:
        """Rows to learn a schema from, and how many one pass has."""

    @abstractmethod
    def buffers(self) -> Iterator[Encoded]:
        """The rows of one epoch, as many at a time as may be held."""

    @abstractmethod
    def epoch(self, plan: Plan, rng: np.random.Generator) -> Iterator[tuple[Encoded, int]]:
        """Each buffer that is to train, and its share of the epoch's steps."""

    @abstractmethod
    def rewind(self, epoch: int = 0) -> None:
        """Let the next buffers be those of `epoch`."""

    @abstractmethod
    def _surveyed(self) -> Encoded: ...

    def _encode(self, rows: Rows) -> Encoded:
        return Encoded(rows, self._schema.encode(rows, is_training=self._is_training))


class ArraySource(Source):
    """Rows in memory."""

    is_fixed = is_one_buffer = True

    def __init__(self, rows: Rows) -> None:
        self._rows = replace(rows, weight=unless_equal(rows.weight))

    def bind(self, schema: Schema, *, is_training: bool = False) -> None:
        super().bind(schema, is_training=is_training)
        self._encoded = self._encode(self._rows)  # Now, to name a bad value before any training.

    def leave_out(self, folds: np.ndarray) -> None:
        """Say which member leaves out each row."""
        self._encoded = Encoded(replace(self._rows, folds=folds), self._encoded.batch)

    def survey(self) -> Survey:
        return self._survey

    def buffers(self) -> Iterator[Encoded]:
        yield self._encoded

    def epoch(self, plan: Plan, rng: np.random.Generator) -> Iterator[tuple[Encoded, int]]:
        yield self._encoded, plan.steps

    def rewind(self, epoch: int = 0) -> None:
        """Every epoch has the same rows."""

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self._rows, self._rows.total, self._rows.independent_count)

    def _surveyed(self) -> Encoded:
        return self._encoded


def take_batch(batch: Batch, chosen: np.ndarray | slice) -> Batch:
    return map_arrays(lambda values: values[chosen], batch)


def with_unit_weights(batch: Batch) -> Batch:
    """Of mean 1, and positive in float32."""
    if (weight := unless_equal(batch.weight)) is not None:
        weight = np.maximum(weight / weight.mean(), 1e-20).astype(np.float32)
    return batch._replace(weight=weight)


def rows_per_buffer(values_per_row: int) -> int:
    return max(256, BUFFER_VALUES // values_per_row)
