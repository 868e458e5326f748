"""Keras's training interface for `MSRL`: `compile`, `fit` and `evaluate`."""

import random
from typing import Any

import keras
import numpy as np

from keras_msrl import feeds, loop, recipe, stepping, updates
from keras_msrl.backends import backend
from keras_msrl.columns import sample_rows, take_rows
from keras_msrl.finalising import finalise
from keras_msrl.formulas import Tensor
from keras_msrl.inference import Inference
from keras_msrl.learn_encoding import learn_encoding
from keras_msrl.responses import learn_response
from keras_msrl.significance import warn_if_nothing_found
from keras_msrl.training_data import check_row_count

TEMPERATURE_ROWS = 2000


class Trainer(Inference):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.is_adapted = False
        self.seed: int | None = None
        self._samples = _Samples()
        self._total_function: Any = None

    def compile(
        self,
        optimizer: Any = None,
        *,
        critic_optimizer: Any = None,
        reference_optimizer: Any = None,
        decay: bool | None = None,
        run_eagerly: bool = False,
        jit_compile: bool | str = "auto",
        steps_per_execution: int = stepping.BLOCK_STEPS,
    ) -> None:
        """Set the optimizers of R, D and Q. The loss is fixed by the constructor.

        `optimizer` alone serves all three. `decay` multiplies every step by a warm-up and a
        cosine over each `fit`. By default it is on for the default optimizers only.
        """
        self.decay = optimizer is None if decay is None else decay
        with backend.scope(self):
            self.role_optimizers = updates.choose_optimizers(
                (optimizer, critic_optimizer, reference_optimizer),
                dim=self.options.dim,
                has_own_representer=self.has_own_representer,
            )
            everyone = keras.optimizers.MultiOptimizer(self._optimizer_of)
            super().compile(
                everyone,
                run_eagerly=run_eagerly,
                jit_compile=False,
                steps_per_execution=steps_per_execution,
                auto_scale_loss=False,
            )
        can_compile = all(layer.supports_jit for layer in self._flatten_layers())
        self._jit_compile = bool(can_compile if jit_compile == "auto" else jit_compile)
        if self.networks_exist:
            self._build_optimizers()

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> keras.callbacks.History:
        """As in Keras, but `batch_size` and `epochs` follow the data if they are not given.

        Held-out figures do not depend on batches, so `validation_batch_size` has no effect.
        """
        self._assert_compile_called("fit")
        feeds.refuse_weights(sample_weight, class_weight)
        source = feeds.open_source(x, y, steps_per_epoch, "steps_per_epoch")
        validation = feeds.open_validation(validation_data, validation_steps)
        if validation_split and validation is None:
            source, validation = feeds.split_off_last(source, validation_split)
        x, y, rows = source.survey()
        check_row_count(rows)
        plan = stepping.Plan.make(source, rows, batch_size, epochs, steps_per_epoch, shuffle)
        self._prepare(source, validation, (x, y, rows))
        if verbose and self.options.response == "auto":
            kinds = zip(self.response.names, self.response.kinds, strict=True)
            print("Response:", ", ".join(f"{name} is {kind}" for name, kind in kinds))
        try:
            loop.train(
                self,
                source,
                plan,
                self._callback_list(callbacks, verbose, plan.epochs, plan.steps, add_history=True),
                initial_epoch=initial_epoch,
                validation=validation,
                validation_freq=validation_freq,
            )
        finally:
            self.finalize()
            samples, self._samples = self._samples, _Samples()
        found = self.history.history.get("val_information")
        if found:
            warn_if_nothing_found(max(found), samples.held_out_rows)
        return self.history

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """The values of `metrics_names` on the whole of the data, whatever `batch_size` is."""
        self.check_trained()
        feeds.refuse_weights(sample_weight)
        source = feeds.open_source(x, y, steps, "steps")
        logs = loop.evaluate(self, source, self._callback_list(callbacks, verbose, 1, None))
        return logs if return_dict else [logs[name] for name in self.metrics_names]

    def test_on_batch(self, x: Any, y: Any, **kwargs: Any) -> Any:
        return self.evaluate(x, y, verbose=0, **kwargs)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            "MSRL learns its scaling and calibration from the whole data set. Use `fit`, with a "
            "`tf.data.Dataset` or a generator for data that arrives in batches."
        )

    def restart(self, seed: int) -> None:
        """Forget all training but keep the compiled loop, for another `fit` on data of this shape.

        Networks of your own go back to the weights that they had before the first `fit`.
        """
        self.seed, self.is_adapted = seed, False
        for variable, value in self._first_values if self.networks_exist else ():
            variable.assign(value)

    def finalize(self) -> None:
        """Bring the calibration up to date with the weights. Every use of the model calls this."""
        if self._samples.is_stale and self._samples.training is not None:
            self._samples.is_stale = False
            finalise(self, self._samples.training, self._samples.held_out)

    def mark_changed(self) -> None:
        self._samples.is_stale = True

    def encode(self, x: Any, y: Any, *, unseen_ok: bool = True) -> feeds.Rows:
        """Raw rows as the data that `train_step` and `test_step` take."""
        return self.encoding.encode(x), self.response.encode(y, unseen_ok=unseen_ok)

    def make_train_function(self, force: bool = False) -> Any:
        self.train_function: Any = (not force and self.train_function) or backend.compile_steps(
            self
        )
        return self.train_function

    def make_test_function(self, force: bool = False) -> Any:
        if force or getattr(self, "test_function", None) is None:
            self.test_function = backend.compile_forward(self, lambda *data: self.test_step(data))
        return self.test_function

    def warm_up(self, features: np.ndarray, response: np.ndarray) -> None:
        """Trace what a fit needs after its first steps. Any error here recurs at the real call."""
        self.has_finite_weights()
        self.make_test_function()(features, response)
        self.infer(features)

    def has_finite_weights(self) -> bool:
        def total() -> Tensor:
            return sum(backend.xp.sum(variable.value) for variable in self.changing_variables)

        self._total_function = self._total_function or backend.compile_forward(self, total)
        return bool(np.isfinite(self._total_function()))

    @property
    def metrics_names(self) -> list[str]:
        return ["loss", "information", "bound"] + ["reference_divergence"] * bool(
            self.options.reference
        )

    @property
    def running_statistics(self) -> list[keras.Variable]:
        """What batch normalisation in the user's representer updates on a forward pass."""
        variables = self.representer.non_trainable_weights if self.has_own_representer else []
        return [v for v in variables if v.name in ("moving_mean", "moving_variance")]

    @property
    def changing_variables(self) -> list[keras.Variable]:
        return [*self.trainable_variables, *self.running_statistics]

    def assemble(self, encoding: Any, response: Any, hidden: Any) -> None:
        """Create every variable, for data of the given description."""
        self.encoding, self.response, self.hidden = encoding, response, hidden
        self._tracker.unlock()  # A user's call of `build` locks it.
        with backend.scope(self):
            self.build_networks(hidden)
        self.built = self.networks_exist = True
        self._first_values = _Values(self.variables)
        if self.compiled:
            self._build_optimizers()

    def _prepare(
        self, source: feeds.Source, validation: feeds.Source | None, survey: tuple
    ) -> None:
        """Check the data, and learn its description on the first fit."""
        x, y, rows = survey
        if self.is_adapted:
            encoding, response = self.encoding, self.response
        else:
            response = learn_response(y, self.options.response)
            encoding = learn_encoding(
                x, condition_on=self.options.condition_on, scaled=self.scale_inputs
            )
        for each in filter(None, (source, validation)):
            each.check(encoding, response, unseen_ok=each is validation)
        some_x, some_y = feeds.calibration_sample(x, y)
        samples = _Samples()
        samples.training = encoding.encode(some_x), response.encode(some_y)
        stepping.check_workers_agree(self, *samples.training)
        if validation is not None:
            held_x, held_y, samples.held_out_rows = validation.survey()
            held_x, held_y = feeds.calibration_sample(held_x, held_y)
            chosen = sample_rows(np.arange(len(held_x)), TEMPERATURE_ROWS)
            samples.held_out = encoding.encode(held_x, chosen), take_rows(held_y, chosen)
        if not self.is_adapted:
            self._adapt(encoding, response, rows)
        self.tune_to(samples.training[0], rows)
        self._samples = samples

    def _adapt(self, encoding: Any, response: Any, rows: int) -> None:
        if not self.networks_exist:
            hidden = self.options.hidden
            self.assemble(
                encoding, response, recipe.hidden_sizes(rows) if hidden is None else hidden
            )
        elif (encoding.widths, response.layout) != (self.encoding.widths, self.response.layout):
            raise ValueError("After `restart`, the data must have the columns and classes it had.")
        self.encoding, self.response = encoding, response
        seed = random.getrandbits(31) if self.seed is None else self.seed
        self.initialise(backend.from_each_worker(self, seed)[0])
        self.is_adapted = True

    def _optimizer_of(self, variable: keras.Variable) -> keras.optimizers.Optimizer:
        for role, network in enumerate((self.critic, self.push_forward), start=1):
            if network is not None and any(variable is own for own in network.variables):
                return self.role_optimizers[role]
        return self.role_optimizers[0]

    def _build_optimizers(self) -> None:
        with backend.scope(self):
            self.optimizer.build(self.trainable_variables)
        self._first_values.add(self.optimizer.variables)

    def _callback_list(
        self, callbacks: Any, verbose: Any, epochs: int, steps: int | None, **options: Any
    ) -> keras.callbacks.CallbackList:
        if isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = callbacks.callbacks
        listed = keras.callbacks.CallbackList(
            callbacks,
            add_progbar=verbose != 0,
            verbose=verbose,
            epochs=epochs,
            steps=steps,
            model=self,
            **options,
        )
        # Logs are already on the host, so handing them to a thread would only cost time.
        listed._async_train = listed._async_test = listed._async_predict = False
        return listed


class _Samples:
    """Rows that `finalize` needs. They live for one `fit`, outside Keras's tracking and saving."""

    def __init__(self) -> None:
        self.training: feeds.Rows | None = None
        self.held_out: Any = None
        self.held_out_rows = 0
        self.is_stale = True


class _Values:
    """Variables, and the values that they had when added. Keras would track a plain list."""

    def __init__(self, variables: list[keras.Variable]) -> None:
        self._pairs: list[tuple[keras.Variable, np.ndarray]] = []
        self.add(variables)

    def add(self, variables: list[keras.Variable]) -> None:
        self._pairs += [(variable, variable.numpy()) for variable in variables]

    def __iter__(self) -> Any:
        return iter(self._pairs)
