"""The epoch loop behind `MSRL.fit` and `MSRL.evaluate`.

Keras's own loop costs tens of milliseconds an epoch, repeats its batches in every epoch, and
fails on several workers. This one drives the same callbacks around blocks of compiled steps.
"""

from collections import Counter
from typing import Any

import keras
import numpy as np

from keras_msrl import feeds
from keras_msrl.stepping import Plan, Stepper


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
    is_watched = validation is not None or len(callbacks.callbacks) > 1  # One is the history.
    stepper = Stepper(model, source, plan, epochs_ahead=0 if is_watched else plan.epochs - first)
    for epoch in range(first, plan.epochs):
        if epoch == first or isinstance(source, feeds.StreamSource):
            model.schedule.position.assign(epoch * plan.steps)  # A stream's epochs can vary.
        callbacks.on_epoch_begin(epoch)
        totals: Counter = Counter()
        steps = taken = 0
        for count, run in stepper.epoch():
            callbacks.on_train_batch_begin(steps)
            by_step = run()
            totals.update({name: float(np.nansum(values)) for name, values in by_step.items()})
            steps, taken = steps + count, taken + int(np.isfinite(by_step["loss"]).sum())
            logs = {name: total / max(1, taken) for name, total in totals.items()}
            callbacks.on_train_batch_end(steps - 1, logs)
            if model.stop_training:
                break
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
