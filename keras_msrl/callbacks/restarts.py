"""`MSRL.fit` with early stopping and restarts, chosen on validation data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_msrl._utils.checks import check_choice, check_count
from keras_msrl.callbacks.keep_best import KeepBest
from keras_msrl.callbacks.scores import DistanceCorrelation, HeldOutScore, TSPInformation
from keras_msrl.data.rows import ClassWeights, Rows, as_rows, as_validation, check_class_weight
from keras_msrl.model import MSRL
from keras_msrl.model.preparation import OUT_OF_FOLD
from keras_msrl.prediction.significance import verdict_withheld, warn_if_nothing_found
from keras_msrl.training.plan import BLOCK_STEPS, default_steps

CHECKS = 20  # Validations in a run of full length.
STEP_UNIT = BLOCK_STEPS // 2
PATIENCE = 13  # Long, since much of the gain comes as the learning rate falls.
_SCORERS: dict[str, type[HeldOutScore]] = {
    "distance_correlation": DistanceCorrelation,
    "tsp": TSPInformation,
}


class _Attempt(NamedTuple):
    score: float
    logs: dict[str, float]  # Of its best epoch.
    history: keras.callbacks.History
    weights: list[np.ndarray]


def fit_best(
    model: MSRL,
    x: Any,
    y: Any,
    validation_data: tuple | Rows | None = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    class_weight: ClassWeights = None,
    n_restarts: int = 1,
    monitor: str = "information",
    steps: int | None = None,
    batch_size: int | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: int = 0,
) -> keras.callbacks.History:
    """Train a compiled model on arrays, and leave it with its best weights on held-out rows.

    Those are `validation_data`, or else each member's own fold, with `groups` kept together.
    Restarts take the following seeds and reuse the compiled loop. `monitor` is "information",
    "distance_correlation" or "tsp". Returns the history of the run that won, with the logs of
    the kept epoch as `best_logs`.
    """
    check_choice("monitor", monitor, ("information", *_SCORERS))
    rows = as_rows(x, y, sample_weight, class_weight)
    check_class_weight(rows, class_weight)
    held_out = None if validation_data is None else as_validation(validation_data, class_weight)
    if steps is None:
        steps = default_steps(rows.total, model.members_for(rows.total))
    steps = check_count("steps", steps)
    # Whole half blocks, so that a compiled call is not spent on a few steps.
    steps_per_epoch = min(steps, STEP_UNIT * max(1, round(steps / CHECKS / STEP_UNIT)))
    scorers = [_SCORERS[monitor](held_out)] if monitor in _SCORERS else []
    keeper, best = KeepBest(scorers[0].name if scorers else monitor, patience=PATIENCE), None
    for restart in range(check_count("n_restarts", n_restarts)):
        if restart:
            model.restart(int(model.schedule.seed.numpy()) + 1, schema=model.schema)
        with verdict_withheld():
            history = model.fit(
                rows,
                batch_size=batch_size,
                max_steps=steps,
                steps_per_epoch=steps_per_epoch,
                validation_data=held_out or OUT_OF_FOLD,
                groups=groups,
                callbacks=[*scorers, keeper, *callbacks],
                verbose=verbose,
            )
        if best is None or keeper.best > best.score:
            best = _Attempt(keeper.best, keeper.best_logs, history, model.get_weights())
    assert best is not None
    model.history = best.history
    model.set_weights(best.weights)
    best.history.best_logs = best.logs
    warn_if_nothing_found(best.logs["val_information"], best.history.params["held_out_rows"])
    return best.history
