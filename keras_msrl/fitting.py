"""`MSRL.fit` with early stopping and restarts, chosen on validation data."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import keras

from keras_msrl import recipe
from keras_msrl.callbacks import DistanceCorrelation, KeepBest, TSPInformation
from keras_msrl.model import MSRL
from keras_msrl.options import check_choice, check_count
from keras_msrl.significance import NothingFoundWarning, warn_if_nothing_found
from keras_msrl.stepping import BLOCK_STEPS

CHECKS = 32  # Validations in a run of full length.
STEP_UNIT = BLOCK_STEPS // 2
PATIENCE = 20  # Long, since much of the gain comes as the learning rate falls.
_SCORERS = {"distance_correlation": DistanceCorrelation, "tsp": TSPInformation}


def fit_best(
    model: MSRL,
    x: Any,
    y: Any,
    validation_data: tuple[Any, Any],
    *,
    n_restarts: int = 1,
    monitor: str = "information",
    steps: int | None = None,
    batch_size: int | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: int = 0,
) -> keras.callbacks.History:
    """Train a compiled model on arrays, and leave it with its best weights on `validation_data`.

    Restarts take the following seeds and reuse the compiled loop. `monitor` is "information",
    "distance_correlation" or "tsp". Returns the history of the run that won.
    """
    check_choice("monitor", monitor, ("information", *_SCORERS))
    steps = recipe.training_steps(len(x)) if steps is None else check_count("steps", steps)
    # Whole half blocks, so that a compiled call is not spent on a few steps.
    steps_per_epoch = min(steps, STEP_UNIT * max(1, round(steps / CHECKS / STEP_UNIT)))
    scorers = [_SCORERS[monitor](*validation_data)] if monitor in _SCORERS else []
    keeper = KeepBest(scorers[0].name if scorers else monitor, patience=PATIENCE)
    best: tuple[float, Any, Any, Any] = (-math.inf, None, None, [])
    for restart in range(check_count("n_restarts", n_restarts)):
        if restart:
            model.restart(int(model.schedule.seed.numpy()) + 1)
        with warnings.catch_warnings(action="ignore", category=NothingFoundWarning):
            history = model.fit(
                x,
                y,
                batch_size=batch_size,
                epochs=-(-steps // steps_per_epoch),
                steps_per_epoch=steps_per_epoch,
                validation_data=validation_data,
                callbacks=[*scorers, keeper, *callbacks],
                verbose=verbose,
            )
        if keeper.best > best[0] or not restart:
            best = keeper.best, history, model.get_weights(), keeper.best_epoch
    _, model.history, weights, best_epoch = best
    model.set_weights(weights)
    warn_if_nothing_found(
        model.history.history["val_information"][best_epoch], len(validation_data[0])
    )
    return model.history
