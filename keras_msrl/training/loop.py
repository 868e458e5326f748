"""The epoch loop behind `MSRL.fit`.

Keras's own loop costs tens of milliseconds an epoch, repeats its batches in every epoch, and
fails on several workers. This one drives the same callbacks around blocks of compiled steps.
"""

import math
from collections import Counter
from collections.abc import Callable

import keras
import numpy as np

from keras_msrl._utils import keras_private
from keras_msrl.training.plan import Plan
from keras_msrl.training.run import Run
from keras_msrl.training.sources import Source
from keras_msrl.training.stepping import Stepper

type Scores = dict[str, float]


def train(
    run: Run,
    source: Source,
    plan: Plan,
    callbacks: keras.callbacks.CallbackList,
    *,
    initial_epoch: int,
    score_epoch: Callable[[int], Scores] | None,
) -> None:
    """`score_epoch` gives the logs that the steps do not, such as those of validation."""
    control: keras.Model = callbacks.model  # Callbacks steer a run through their model.
    control.stop_training, logs = False, None
    run.schedule.position.assign(initial_epoch * plan.steps)
    callbacks.on_train_begin()
    first = keras_private.resumed_epoch(control) or initial_epoch
    keras_private.set_resumed_epoch(control, None)  # Keras would keep it for later fits too.
    run.schedule.horizon.assign(plan.total_steps)
    source.rewind(first - initial_epoch)
    is_watched = score_epoch is not None or len(callbacks.callbacks) > 1  # One is the history.
    stepper = Stepper(run, source, plan, first_epoch=first, is_watched=is_watched)
    for epoch in range(first, plan.epochs):
        if epoch == first or not source.is_fixed:  # Its epochs can vary in length.
            run.schedule.position.assign(epoch * plan.steps)
        callbacks.on_epoch_begin(epoch)
        logs = _train_epoch(stepper, callbacks) | (score_epoch(epoch) if score_epoch else {})
        callbacks.on_epoch_end(epoch, logs)
        if control.stop_training:
            break
    run.optimizer.finalize_variable_values([v for v in run.weights if v.trainable])
    run.note_change()
    callbacks.on_train_end(logs)


def _train_epoch(stepper: Stepper, callbacks: keras.callbacks.CallbackList) -> Scores:
    """The means over the steps that were taken. A batch callback sees a skipped step as NaN."""
    totals: Counter = Counter()
    steps = taken = 0
    logs: Scores = {}

    def announce() -> None:
        callbacks.on_train_batch_begin(steps)

    for by_step in stepper.epoch(announce):
        finite = int(np.isfinite(by_step["loss"]).sum())
        totals.update({name: float(np.nansum(values)) for name, values in by_step.items()})
        steps, taken = steps + len(by_step["loss"]), taken + finite
        logs = {name: total / taken if taken else math.nan for name, total in totals.items()}
        callbacks.on_train_batch_end(steps - 1, logs if finite else dict.fromkeys(logs, math.nan))
        if callbacks.model.stop_training:
            break
    return dict(logs)
