"""Turning rows into blocks of compiled training steps."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from keras_msrl import feeds, recipe
from keras_msrl.backends import backend
from keras_msrl.guard import Guard, Logs
from keras_msrl.options import check_count

BLOCK_STEPS = 64
BLOCK_VALUES = 2**23


@dataclass
class Plan:
    """The sizes of one `fit`."""

    batch_size: int
    steps: int  # In an epoch.
    epochs: int
    shuffle: bool

    @classmethod
    def make(
        cls,
        source: feeds.Source,
        rows: int,
        batch_size: int | None,
        epochs: int | None,
        steps: int | None,
        shuffle: bool,
    ) -> "Plan":
        size = source.own_batch_size if batch_size is None else batch_size
        if size is None:
            size = recipe.batch_size(rows)
        size = min(check_count("batch_size", size, least=2), rows)
        if steps is None or isinstance(source, feeds.StreamSource):
            steps = -(-rows // size)
        steps = check_count("steps_per_epoch", steps)
        if epochs is None:
            epochs = -(-recipe.training_steps(rows) // steps)
        return cls(size, steps, check_count("epochs", epochs, least=0), shuffle)


class Stepper:
    """Runs epochs as blocks of steps.

    `epochs_ahead` is the number of epochs that may be run before they are asked for. A call costs
    about as much as a step, so short epochs that nobody watches share one.
    """

    def __init__(self, model: Any, source: feeds.Source, plan: Plan, *, epochs_ahead: int) -> None:
        self._model, self._source, self._plan = model, source, plan
        self._seed = int(model.schedule.seed.numpy())
        self._steps_drawn = int(model.optimizer.iterations.numpy())
        row_shape = model.encoding.encoded_shape
        values = plan.batch_size * int(np.prod(row_shape))
        self._block = min(model.steps_per_execution, max(1, BLOCK_VALUES // values))
        # One pair of arrays holds every block, so that one compiled loop serves them all.
        rows = (self._block, plan.batch_size)
        self._x = np.zeros((*rows, *row_shape), np.float32)
        self._y = np.zeros((*rows, model.response.encoded_width), np.float32)
        self._run = partial(Guard(model).run, self._x, self._y)
        self._is_stream = isinstance(source, feeds.StreamSource)
        can_share = not self._is_stream and 2 * plan.steps <= self._block
        self._epochs_ahead = epochs_ahead if can_share else 0
        self._finished: list[Logs] = []

    def epoch(self) -> Iterator[tuple[int, Callable[[], Logs]]]:
        """For each block: its number of steps, and a function that runs them."""
        if self._epochs_ahead or self._finished:
            yield self._plan.steps, self._next_shared
            return
        for count in self._load_blocks():
            yield count, partial(self._run, count)

    def _next_shared(self) -> Logs:
        if not self._finished:
            count = min(self._epochs_ahead, self._block // self._plan.steps)
            self._epochs_ahead -= count
            starts = range(0, count * self._plan.steps, self._plan.steps)
            logs = self._run(sum(steps for at in starts for steps in self._load_blocks(at)))
            self._finished = [
                {name: values.reshape(count, -1)[epoch] for name, values in logs.items()}
                for epoch in range(count)
            ]
        return self._finished.pop(0)

    def _load_blocks(self, at: int = 0) -> Iterator[int]:
        """Put each block of one epoch in place from step `at`, and give its number of steps."""
        model, plan = self._model, self._plan
        rng = np.random.default_rng([self._seed, self._steps_drawn])
        for x, y in self._source.buffers(partial(model.encode, unseen_ok=False)):
            if self._is_stream:
                check_workers_agree(model, y)
            order = feeds.shuffled_batches(
                len(x),
                batch_size=plan.batch_size,
                steps=-(-len(x) // plan.batch_size) if self._is_stream else plan.steps,
                rng=rng if plan.shuffle else None,
            )
            self._steps_drawn += len(order)
            for start in range(0, len(order), self._block):
                rows = order[start : start + self._block]
                # The default mode would copy twice, to be able to raise an error.
                features = x.take(rows, axis=0, out=self._x[at : at + len(rows)], mode="clip")
                y.take(rows, axis=0, out=self._y[at : at + len(rows)], mode="clip")
                if model.jitter is not None:
                    features += (2 * rng.random(features.shape, np.float32) - 1) * model.jitter
                yield len(rows)


def check_workers_agree(model: Any, *arrays: np.ndarray) -> None:
    checksum = sum(zlib.crc32(np.ascontiguousarray(array).data) for array in arrays)
    if len(set(backend.from_each_worker(model, checksum))) > 1:
        raise ValueError(
            "Workers were given different rows. Give each the whole data set in the same order, "
            "with one seed for any shuffle: `fit` divides each batch among them."
        )
