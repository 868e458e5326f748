"""The epoch loop behind `MSRL.fit` and `MSRL.evaluate`.

Keras's own loop costs tens of milliseconds an epoch, repeats its batches in every epoch, and
fails on several workers. This one drives the same callbacks around blocks of compiled steps.
"""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np

from keras_msrl import feeds, recipe, updates
from keras_msrl.backends import backend
from keras_msrl.options import check_count

BLOCK_STEPS = 32
BLOCK_VALUES = 2**23
MAX_FAILED_STEPS = 20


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


def train(
    model: Any,
    source: feeds.Source,
    plan: Plan,
    callbacks: keras.callbacks.CallbackList,
    *,
    initial_epoch: int,
    validation: feeds.Source | None,
    validation_freq: Any,
) -> None:
    model.stop_training, logs = False, None
    model.schedule.position.assign(initial_epoch * plan.steps)
    callbacks.on_train_begin()
    # A callback that resumes a run sets this. Keras would keep it for later fits too.
    first, model._initial_epoch = model._initial_epoch or initial_epoch, None
    model.schedule.horizon.assign(plan.epochs * plan.steps)
    if isinstance(source, feeds.StreamSource):
        source.restart(skipped=first - initial_epoch)
    guard = _DivergenceGuard(model)
    seed, done = int(model.schedule.seed.numpy()), int(model.optimizer.iterations.numpy())
    for epoch in range(first, plan.epochs):
        model.schedule.position.assign(epoch * plan.steps)
        callbacks.on_epoch_begin(epoch)
        totals: Counter = Counter()
        steps = 0
        for x, y, count in _blocks(model, source, plan, np.random.default_rng([seed, done])):
            callbacks.on_train_batch_begin(steps)
            totals.update(guard.run(x, y, count))
            steps += count
            usable = max(1, steps - totals["skipped"])
            logs = {name: total / usable for name, total in totals.items() if name != "skipped"}
            callbacks.on_train_batch_end(steps - 1, logs)
            if model.stop_training:
                break
        done += steps
        logs = dict(logs or {})
        if validation is not None and model._should_eval(epoch, validation_freq):
            scores = evaluate(model, validation, callbacks)
            logs |= {f"val_{name}": value for name, value in scores.items()}
        callbacks.on_epoch_end(epoch, logs)
        if model.stop_training:
            break
    model.optimizer.finalize_variable_values(model.trainable_variables)
    model.mark_changed()
    callbacks.on_train_end(logs)


def evaluate(
    model: Any, source: feeds.Source, callbacks: keras.callbacks.CallbackList
) -> dict[str, float]:
    """The mean of `test_step` over chunks that are as large as memory allows, not over batches."""
    callbacks.on_test_begin()
    if isinstance(source, feeds.StreamSource):
        source.restart()
    totals: Counter = Counter()
    rows = step = 0
    for x, y in source.buffers(model.encode):
        chunks = -(-len(x) // model.chunk_rows)
        for start in range(chunks):
            # Strided, so that each chunk spans rows that are sorted by their response.
            part = x[start::chunks], y[start::chunks]
            callbacks.on_test_batch_begin(step)
            scores = model.make_test_function()(*part)
            totals.update({name: float(value) * len(part[0]) for name, value in scores.items()})
            rows, step = rows + len(part[0]), step + 1
            callbacks.on_test_batch_end(step - 1, {k: v / rows for k, v in totals.items()})
    if rows == 0:
        raise ValueError("There are no rows to evaluate.")
    logs = {name: total / rows for name, total in totals.items()}
    callbacks.on_test_end(logs)
    return logs


def _blocks(
    model: Any, source: feeds.Source, plan: Plan, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    is_stream = isinstance(source, feeds.StreamSource)
    for rows in source.buffers(partial(model.encode, unseen_ok=False)):
        if is_stream:
            check_workers_agree(model, rows[1])
        fitting = max(1, BLOCK_VALUES // (plan.batch_size * rows[0][0].size))
        for x, y, count in feeds.shuffled_blocks(
            rows,
            batch_size=plan.batch_size,
            steps=-(-len(rows[0]) // plan.batch_size) if is_stream else plan.steps,
            block=min(model.steps_per_execution, plan.steps, fitting),
            rng=rng if plan.shuffle else None,
        ):
            if model.jitter is not None:
                x += (2 * rng.random(x.shape, dtype=np.float32) - 1) * model.jitter
            yield x, y, count


def check_workers_agree(model: Any, *arrays: np.ndarray) -> None:
    checksum = sum(zlib.crc32(np.ascontiguousarray(array).data) for array in arrays)
    if len(set(backend.from_each_worker(model, checksum))) > 1:
        raise ValueError(
            "Workers were given different rows. Give each the whole data set in the same order, "
            "with one seed for any shuffle: `fit` divides each batch among them."
        )


class _DivergenceGuard:
    """Runs blocks of steps, and goes back to the last good weights if they keep failing."""

    def __init__(self, model: Any) -> None:
        self._model, self._run, self._failed = model, model.make_train_function(), 0
        self._variables = model.changing_variables
        self._good = updates.read(self._variables)

    def run(self, x: np.ndarray, y: np.ndarray, count: int) -> dict[str, float]:
        before = updates.read(self._variables)
        logs = {name: float(total) for name, total in self._run(x, y, count).items()}
        self._model.mark_changed()
        skipped = round(logs.get("skipped", 0))
        if skipped == 0:
            self._good = before  # These weights led to finite steps, which the last may not.
        self._failed = self._failed + skipped if skipped > count / 2 else 0
        if self._failed >= MAX_FAILED_STEPS:
            for variable, value in zip(self._variables, self._good, strict=True):
                variable.assign(value)
            raise FloatingPointError(
                f"Training stopped after {self._failed} steps whose loss, gradient or update was "
                "not finite. The model holds its last good weights. Lower the learning rate, or "
                "look for a layer of your own that overflows or divides by zero."
            )
        return logs
