"""From a raw table to a `Predictor`, through `MSRL.fit`."""

import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_msrl import recipe
from keras_msrl.category_means import encode_with_category_means
from keras_msrl.columns import Table, take_rows
from keras_msrl.finalising import current_calibration
from keras_msrl.fitting import fit_best
from keras_msrl.learn_encoding import learn_encoding
from keras_msrl.model import MSRL
from keras_msrl.predictor import Predictor
from keras_msrl.responses import learn_response
from keras_msrl.training_data import MIN_ROWS, Split

KEPT_MODELS = 16
WIDTH_STEP = 8  # Features are padded to a multiple, so that tables can share a compiled model.
MIN_COMPILED_STEPS = 1800  # A shorter run ends before XLA would have finished compiling it.
QUIET_SECONDS = 8.0

_idle_models: OrderedDict[str, MSRL] = OrderedDict()
_lock = threading.Lock()


class Result(NamedTuple):
    predictor: Predictor
    history: dict[str, list[float]]
    information: Callable[[Table, Any], float]  # Of raw rows. Valid inside the `with` block.


@contextmanager
def trained(
    split: Split,
    dim: int,
    *,
    seed: int,
    condition_on: tuple[int | str, ...],
    model_options: dict[str, Any],
    strategy: Any = None,
    progress: bool = False,
    **fit_options: Any,
) -> Iterator[Result]:
    """Train on `split`. `fit_options` go to `fit_best`."""
    y = take_rows(split.y, split.rows)
    response = learn_response(y, split.kinds)
    encoding = learn_encoding(
        split.table, condition_on=condition_on, allows_gaps=True, rows=split.rows
    )
    targets = response.linear_targets(response.encode(y))
    features = encode_with_category_means(encoding, split.table, split.rows, targets)
    width, context = encoding.widths
    padding = -width % WIDTH_STEP if width < 8 * WIDTH_STEP else 0

    def padded(encoded: np.ndarray) -> np.ndarray:
        return np.insert(encoded, [width] * padding, 0, axis=1) if padding else encoded

    features = padded(features)
    if len(features) < 2 * MIN_ROWS:  # Holding rows out must not make a small table too small.
        repeated = np.resize(np.arange(len(features)), 2 * MIN_ROWS)
        features, y = features[repeated], take_rows(y, repeated)
    options = model_options | {
        "dim": dim,
        "response": split.kinds,
        "condition_on": list(range(width + padding, width + padding + context)),
        "scale_inputs": False,
    }
    if options.get("hidden") is None:
        options["hidden"] = recipe.hidden_sizes(len(features))
    steps = fit_options.get("steps") or recipe.training_steps(len(features))
    use_xla = steps >= MIN_COMPILED_STEPS
    with _model_for(options, (features.shape[1], response.layout), use_xla, strategy) as model:
        model.restart(seed)
        if progress:
            fit_options["callbacks"] = [*fit_options.get("callbacks", ()), _Progress()]
        held_out = padded(encoding.encode(split.held_out[0])), split.held_out[1]
        history = fit_best(model, features, y, held_out, **fit_options)
        weights = model.representer.arrays()
        used = np.r_[:width, width + padding : 2 * width + padding]
        weights[:2] = [kernel[:, used] for kernel in weights[:2]]
        models = model.critic.column_models(model.response)
        predictor = Predictor(encoding, weights, current_calibration(model), model.response, models)

        def information(table: Table, y: Any) -> float:
            scores = model.evaluate(padded(encoding.encode(table)), y, verbose=0, return_dict=True)
            return scores["information"]

        yield Result(predictor, history.history, information)


@contextmanager
def _model_for(
    options: dict[str, Any], shapes: Any, use_xla: bool, strategy: Any
) -> Iterator[MSRL]:
    """A compiled model, reused where an earlier fit had the same settings and shapes."""
    is_reusable = strategy is None and not callable(options.get("reference"))
    key = repr((sorted(options.items()), shapes, use_xla, keras.config.dtype_policy()))
    with _lock:
        model = _idle_models.pop(key, None) if is_reusable else None
    if model is None:
        with nullcontext() if strategy is None else strategy.scope():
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
