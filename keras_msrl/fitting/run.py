"""From rows to a `Predictor` of plain arrays, through `MSRL.fit`."""

import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_msrl._utils.checks import check_count
from keras_msrl.backends import backend
from keras_msrl.backends.runtime import Strategy
from keras_msrl.callbacks.restarts import fit_best
from keras_msrl.data.dataset import at_least_minimal
from keras_msrl.data.rows import Rows
from keras_msrl.data.schema import learn_schema
from keras_msrl.data.weights import or_ones
from keras_msrl.fitting.settings import Settings
from keras_msrl.layers import recipe
from keras_msrl.model import MSRL
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.training.plan import default_steps
from keras_msrl.tsp.reading import Reading

KEPT_MODELS = 16
MIN_COMPILED_STEPS = 600  # A shorter run ends before XLA would have finished compiling it.
QUIET_SECONDS = 8.0
SPREAD_ROWS = 1000
MISFIT = 0.07  # Times the root of the information: what R holds and the critic does not read.

_idle_models: OrderedDict[str, MSRL] = OrderedDict()
_lock = threading.Lock()


class Result(NamedTuple):
    predictor: Predictor
    history: dict[str, list[float]]
    information: float  # On the test rows, or else on the held-out ones.
    held_out_rows: float
    training: Rows

    def reading(self) -> Reading:
        """The `information` and its error. The truth lies towards what the training rows show."""
        rows = self.training.sample(SPREAD_ROWS)
        law = self.predictor.conditional_of_parts([rows.x], warns=False)
        nats, weight = (
            np.log(law.density_ratios(rows.y)).sum(axis=1),
            or_ones(rows.weight, len(rows)),
        )
        mean = np.average(nats, weights=weight)
        # A model that found nothing scores all rows alike, which proves little.
        variance = max(np.average((nats - mean) ** 2, weights=weight), 16 / self.held_out_rows)
        found, error = max(0.0, self.information), float(np.sqrt(variance / self.held_out_rows))
        unseen = max(float(mean) - found, 0.0) + MISFIT * found**0.5
        return Reading(found, error, error / 4, unseen, "MSRL")


def train(
    training: Rows,
    held_out: Rows | None,
    dim: int,
    settings: Settings,
    *,
    seed: int,
    test: Rows | None = None,
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    progress: bool = False,
) -> Result:
    """Without `held_out` rows, each member is scored on the fold that it leaves out."""
    training = at_least_minimal(training)
    # Learned here, as its shapes choose the model.
    schema = learn_schema(training, settings.response, settings.condition_on)
    given: dict[str, Any] = {"dim": dim, "reference": settings.reference}
    given |= {"hidden": settings.hidden, "members": settings.members}
    sizes = recipe.architecture(training.total, schema.values_per_row, **given)
    steps = (
        default_steps(training.total, sizes.members) if settings.steps is None else settings.steps
    )
    use_xla = check_count("max_steps", steps) >= MIN_COMPILED_STEPS
    with _model_for(given, (schema.shapes, sizes), use_xla, settings.strategy) as model:
        model.restart(seed, schema=schema)
        history = fit_best(
            model,
            training,
            None,
            held_out,
            steps=steps,
            monitor=settings.monitor,
            n_restarts=settings.n_restarts,
            callbacks=[*(callbacks or ()), *([_Progress()] if progress else [])],
        )
        predictor = model.predictor()
        information = history.best_logs["val_information"]
        if test is not None:
            information = model.evaluate(test, verbose=0, return_dict=True)["information"]
    return Result(
        predictor, history.history, information, history.params["held_out_rows"], training
    )


@contextmanager
def _model_for(
    options: dict[str, Any], shapes: tuple, use_xla: bool, strategy: Strategy
) -> Iterator[MSRL]:
    """A compiled model, reused where an earlier fit had the same settings and shapes."""
    is_reusable = strategy is None and not callable(options["reference"])
    key = repr((options, shapes, use_xla, keras.config.dtype_policy()))
    with _lock:
        model = _idle_models.pop(key, None) if is_reusable else None
    if model is None:
        backend.check_strategy(strategy)
        with backend.scope(strategy):
            model = MSRL(**options)
            model.compile(jit_compile=use_xla)
    yield model
    if is_reusable:
        with _lock:
            _idle_models[key] = model
            while len(_idle_models) > KEPT_MODELS:
                _idle_models.popitem(last=False)


class _Progress(keras.callbacks.Callback):
    """Silent for a short fit. After that, one line on standard error every few seconds."""

    def on_train_begin(self, logs: Any = None) -> None:
        self._next = time.monotonic() + QUIET_SECONDS

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + QUIET_SECONDS / 2
            done, found = (epoch + 1) / self.params["epochs"], logs["val_information"]
            print(f"Training: {done:4.0%}, {found:.3f} nats held out", file=sys.stderr, flush=True)
