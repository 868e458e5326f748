"""Turning rows into blocks of compiled training steps."""

import math
from collections.abc import Callable, Iterator
from operator import itemgetter

import numpy as np
from keras import tree

from keras_msrl._utils.structures import map_arrays
from keras_msrl.backends import backend
from keras_msrl.backends.runtime import Logs, Strategy
from keras_msrl.data.batch import Batch
from keras_msrl.data.rows import Rows
from keras_msrl.data.weights import Weights, draw_in_proportion, unless_equal
from keras_msrl.training.guard import Guard
from keras_msrl.training.plan import Plan
from keras_msrl.training.run import Run
from keras_msrl.training.shards import checksum
from keras_msrl.training.sources import Source

BLOCK_VALUES = 2**23


class Stepper:
    """Runs epochs as blocks of steps, from `first_epoch` on.

    Short epochs share a block. A call costs about as much as a step, so those that nobody watches
    share one as well.
    """

    def __init__(
        self, run: Run, source: Source, plan: Plan, *, first_epoch: int, is_watched: bool
    ) -> None:
        self._run, self._source, self._plan, self._guard = run, source, plan, Guard(run)
        self._seed = int(run.schedule.seed.numpy())
        self._steps_drawn = int(run.optimizer.iterations.numpy())
        self._steps_left = (plan.max_steps or math.inf) - first_epoch * plan.steps
        self._is_watched, self._epochs_left = is_watched, plan.epochs - first_epoch
        self._block: _Block | None = None
        self._drawn: list[range] = []  # The later epochs in the block.
        self._finished: Logs | None = None  # Of the whole block, if those have run already.

    def epoch(self, announce: Callable[[], None]) -> Iterator[Logs]:
        """The logs of each call of the compiled steps, which `announce` precedes."""
        if self._drawn:
            yield from self._next_drawn(announce)
            return
        for block, count in self._fill():
            self._drawn, self._finished = [range(count)], None
            room = block.size - self._plan.steps if self._source.is_one_buffer else 0
            while self._epochs_left and (end := self._drawn[-1].stop) <= room:
                self._drawn.append(range(end, end + sum(more for _, more in self._fill(at=end))))
            if len(self._drawn) > 1 and not self._is_watched:
                every = range(self._drawn[-1].stop)
                self._finished = _concatenated(list(self._guard.run(block.batch, every, announce)))
            yield from self._next_drawn(announce)

    def _next_drawn(self, announce: Callable[[], None]) -> Iterator[Logs]:
        steps = self._drawn.pop(0)
        if self._finished is not None:
            yield {name: own[steps.start : steps.stop] for name, own in self._finished.items()}
        else:
            assert self._block is not None
            yield from self._guard.run(self._block.batch, steps, announce)

    def _fill(self, at: int = 0) -> Iterator[tuple["_Block", int]]:
        """Put each block of one epoch in place from step `at`, and give its number of steps."""
        run, source, plan = self._run, self._source, self._plan
        rng = np.random.default_rng([self._seed, self._steps_drawn])
        self._epochs_left -= 1
        for buffer, due in source.epoch(plan, rng):
            if not source.is_fixed:
                check_workers_agree(run.strategy, buffer.batch)
            steps = int(min(due, self._steps_left))
            if steps <= 0:
                continue
            order = _interleaved_order(buffer.rows, run.members, steps, plan, rng)
            self._steps_drawn, self._steps_left = (
                self._steps_drawn + steps,
                self._steps_left - steps,
            )
            rows = buffer.batch._replace(weight=None)
            if self._block is None or not self._block.suits(rows):
                self._block = _Block(rows, order.shape[1], run.block_steps)
            block = self._block
            for start in range(0, steps, block.size):
                chosen = order[start : start + block.size]
                block.load(rows, chosen, at)
                for name, widths in run.jitter.items():
                    features = block.batch.inputs[name][at : at + len(chosen)]
                    features += (2 * rng.random(features.shape, np.float32) - 1) * widths
                yield block, len(chosen)


class _Block:
    """Room for `size` batches. One set of arrays holds every block, so one loop serves them all."""

    def __init__(self, like: Batch, batch_size: int, most_steps: int) -> None:
        values = batch_size * sum(part[0].size for part in like.inputs.values())
        self.size = min(most_steps, max(1, BLOCK_VALUES // values))
        shape = (self.size, batch_size)
        self.batch = map_arrays(
            lambda part: np.full((*shape, *part.shape[1:]), part[0], part.dtype), like
        )
        self._leaves = tree.flatten(self.batch)

    def suits(self, rows: Batch) -> bool:
        return (rows.response.present is None) == (self.batch.response.present is None)

    def load(self, rows: Batch, chosen: np.ndarray, at: int) -> None:
        for values, room in zip(tree.flatten(rows), self._leaves, strict=True):
            if values is not None:  # The default mode would copy twice, to be able to raise.
                values.take(chosen, axis=0, out=room[at : at + len(chosen)], mode="clip")


def _interleaved_order(
    rows: Rows, members: int, steps: int, plan: Plan, rng: np.random.Generator
) -> np.ndarray:
    """Of shape (steps, batch size * members). The members take turns, each with its own rows."""
    orders = []
    for member in range(members):
        own = np.arange(len(rows)) if rows.folds is None else np.flatnonzero(rows.folds != member)
        weight = None if rows.weight is None else rows.weight[own]
        orders.append(own[_order(len(own), weight, steps, plan, rng)])
    return np.stack(orders, axis=-1).reshape(steps, -1)


def _order(
    count: int, weight: Weights, steps: int, plan: Plan, rng: np.random.Generator
) -> np.ndarray:
    """Row numbers of shape (steps, batch size), each as often as its weight calls for.

    A last short batch is filled up from the start of the order, so none needs its own graph.
    """
    needed = steps * plan.batch_size
    if (weight := unless_equal(weight)) is not None:
        order = draw_in_proportion(weight, needed, rng.random())
        order = rng.permutation(order) if plan.shuffle else order
    elif not plan.shuffle:
        order = np.arange(count)
    elif needed < count:
        order = rng.choice(count, needed, replace=False)
    else:
        order = np.concatenate([rng.permutation(count) for _ in range(needed // count)])
    return np.resize(order, (steps, plan.batch_size))


def _concatenated(pieces: list[Logs]) -> Logs:
    return {name: np.concatenate(list(map(itemgetter(name), pieces))) for name in pieces[0]}


def check_workers_agree(strategy: Strategy, batch: Batch) -> None:
    if strategy is None:
        return
    if len(set(backend.from_each_worker(strategy, checksum(batch)))) > 1:
        raise ValueError(
            "Workers were given different rows. Give each the same arrays, or a dataset that "
            "reads only its own shard."
        )
