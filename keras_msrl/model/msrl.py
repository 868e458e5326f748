"""`MSRL`: Algorithm 1, behind Keras's interface."""

import os
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import keras
import numpy as np
from keras import ops

from keras_msrl._utils import keras_private
from keras_msrl._utils.checks import check_count
from keras_msrl._utils.forks import refuse_forked_child
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.backends import backend
from keras_msrl.backends.runtime import Runtime, Steps, Strategy
from keras_msrl.data.batch import Batch
from keras_msrl.data.encoding import Values
from keras_msrl.data.references import Reference
from keras_msrl.data.responses import Response
from keras_msrl.data.rows import ClassWeights, Rows
from keras_msrl.data.schema import Schema
from keras_msrl.layers import objective, recipe
from keras_msrl.layers.architecture import Architecture
from keras_msrl.layers.critics import InformationCritic
from keras_msrl.layers.final_map import FinalMap
from keras_msrl.layers.law_extras import LawExtras
from keras_msrl.layers.options import Options
from keras_msrl.layers.push_forward import PushForwardCritic
from keras_msrl.model import assembly, description, own_representer
from keras_msrl.model.assembly import OwnNetworks
from keras_msrl.model.compiled import Compiled
from keras_msrl.model.description import Description
from keras_msrl.model.first_values import FirstValues
from keras_msrl.model.keras_network import KerasNetwork, chunk_rows, represent
from keras_msrl.model.nesting import Hold
from keras_msrl.model.preparation import Data
from keras_msrl.prediction import formulas
from keras_msrl.prediction.conditional import Conditional
from keras_msrl.prediction.predictor import Network, Predictor
from keras_msrl.prediction.significance import warn_if_nothing_found
from keras_msrl.training import loop, opening, optimizers, reading, streams, updates
from keras_msrl.training.evaluation import Evaluator
from keras_msrl.training.finalising import Finaliser
from keras_msrl.training.law_tuning import LawTuner
from keras_msrl.training.metrics import Metrics
from keras_msrl.training.out_of_fold import Blender
from keras_msrl.training.plan import BLOCK_STEPS, Plan
from keras_msrl.training.run import Run
from keras_msrl.training.schedule import Schedule
from keras_msrl.training.sources import Source
from keras_msrl.training.stepping import check_workers_agree

MOMENT_WEIGHT = 0.03
FEW_ROWS = 256  # Pairs and Q need not have every member's whole batch.


def _as_float64(variable: keras.Variable) -> np.ndarray:
    return variable.numpy().astype(np.float64)


@dataclass
class _State:
    """What a model remembers outside Keras's tracking and saving."""

    is_trained: bool = False
    next_schema: Schema | None = None
    finaliser: Finaliser | None = None  # Only during a `fit`.
    first_values: FirstValues = field(default_factory=FirstValues)
    compiled: Compiled | None = None
    metrics: Metrics = field(default_factory=Metrics)
    jit_compile: bool | Literal["auto"] = False
    hold: Hold = field(default_factory=Hold)
    trains_as_layer: bool = False


@keras.saving.register_keras_serializable(package="keras_msrl")
class MSRL(keras.Model):
    """Learns `dim` numbers R(x) that keep what x says about y, and follow a reference.

    >>> model = MSRL(dim=2, seed=0)
    >>> model.compile()
    >>> history = model.fit(x, y, validation_split=0.2, verbose=0)  # doctest: +SKIP
    >>> r = model.predict(x)  # doctest: +SKIP

    Args:
        dim: The number of coordinates of R.
        response: "auto", "continuous", "categorical", or one of these per column of y.
        reference: "uniform", "gaussian", "sphere", a function `sampler(rng, shape)`, or None for
            standardised, uncorrelated features that a linear model can read.
        reference_weight: The paper's lambda.
        divergence: "kl", "js" or "chi2": the information that training maximises.
        critic: "auto", "density", "separable", "joint", or a Keras model that scores `[y, r]`.
        pairs: "auto", "normalised", "all" or "permuted": how mismatched pairs are formed.
        hidden: The representer's layer widths. By default they follow the number of rows.
        members: How many networks the representer averages. Each leaves out a fold of the rows.
        embeddings: Whether numbers also enter through learned curves. Both follow the data by
            default, and `members=1, embeddings=False` is a plain network.
        critic_hidden: The critics' layer widths.
        representer: A Keras model from one input, or a dict or list of them, to shape (n, dim),
            with a linear last layer.
        reference_critic: A Keras model from shape (n, dim) to one score per row.
        condition_on: Categorical columns of x that the critics see and the representer does not.
        scale_inputs: Whether to learn a scaling of x, or a dict of that by input. By default yes,
            unless a layer of `representer` may depend on the raw values.
        seed: Fixes the built-in networks' first weights, the batches and the reference draws.
    """

    # Saved files name weights after these attributes and the classes of their layers.
    representer: keras.Layer
    critic: InformationCritic
    push_forward: PushForwardCritic | None = None
    schedule: Schedule
    final_map: FinalMap
    law_extras: LawExtras | None = None
    schema: Schema
    architecture: Architecture
    train_function: Steps | None

    def __init__(
        self,
        dim: int = 2,
        *,
        response: str | Sequence[str] = "auto",
        reference: Reference = "uniform",
        reference_weight: float = 2.0,
        divergence: str = "kl",
        critic: str | keras.Layer = "auto",
        pairs: str = "auto",
        hidden: Sequence[int] | None = None,
        members: int | None = None,
        embeddings: bool | None = None,
        critic_hidden: Sequence[int] | None = None,
        representer: keras.Layer | None = None,
        reference_critic: keras.Layer | None = None,
        condition_on: Sequence[int | str] | None = None,
        scale_inputs: bool | Mapping[str, bool] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        own_critic = critic if isinstance(critic, keras.Layer) else None
        self.options = Options(
            dim=dim,
            response=response,
            reference=reference,
            reference_weight=reference_weight,
            divergence=divergence,
            critic="joint" if own_critic else critic,
            pairs=pairs,
            hidden=hidden,
            critic_hidden=critic_hidden,
            condition_on=condition_on,
            scale_inputs=scale_inputs,
            members=members,
            embeddings=embeddings,
        )
        if representer is not None and (hidden, members, embeddings) != (None, None, None):
            raise ValueError(
                "Pass `hidden`, `members` and `embeddings`, or `representer`, not both."
            )
        if reference_critic is not None and reference is None:
            raise ValueError("`reference_critic` needs a reference. Received: reference=None")
        self.seed = None if seed is None else check_count("seed", seed, least=0, most=2**32 - 1)
        self.reference = reference
        self.own_critic, self.own_reference_critic = own_critic, reference_critic
        self.representer = representer
        self._own = OwnNetworks(representer, own_critic, reference_critic)
        self._state = _State()

    # Algorithm 1

    def train_step(self, data: Batch) -> dict[str, Tensor]:
        """Algorithm 1 on one batch: both critics ascend, then the representer descends."""
        rate, ramp = self._begin_step()
        dim, critic, push_forward = self.options.dim, self.critic, self.push_forward
        of_representer, of_critic, of_push_forward = self.role_optimizers
        targets = objective.ranks_first(data.response, ramp) if dim == 1 else data.response
        weight = self._reference_weight
        inputs, descend_representer = updates.forward(
            self.representer,
            of_representer,
            lambda: self._latent(data, training=True),
            context=data.context,
            rows=targets.rows,
            ramp=ramp,
        )

        few = min(targets.rows, max(FEW_ROWS, targets.rows // self.architecture.members))

        # Step 4: with R fixed, D and Q ascend their bounds.
        def critic_bounds() -> tuple[Tensor, Tensor]:
            bounds = critic.bounds(inputs, targets, paired=few, training=True)
            return bounds.for_critic, ops.stack([bounds.information, bounds.for_representer])

        information, gain = ops.unstack(updates.ascend(critic, of_critic, critic_bounds, rate))
        logs = {"loss": -gain, "information": information, "bound": gain}
        if push_forward is not None:
            draws = push_forward.draws(self.optimizer.iterations.value, few)
            bounds = partial(push_forward.bounds, inputs[:dim, :few], draws, training=True)
            # Q slows down later than R does, so that it has the last word.
            divergence = updates.ascend(push_forward, of_push_forward, bounds, ops.sqrt(rate))
            logs |= {"loss": weight * divergence - gain, "reference_divergence": divergence}

        # Step 5: with D and Q fixed, R descends (2.7).
        def loss(inputs: Tensor) -> Tensor:
            latent, total = (
                inputs[:dim],
                -critic.bounds(inputs, targets, paired=few).for_representer,
            )
            if push_forward is None:
                return total + MOMENT_WEIGHT * objective.moment_gap(latent, ops.eye(dim))
            total += MOMENT_WEIGHT * objective.moment_gap(latent, push_forward.covariance.value)
            return total + ramp * weight * ops.mean(push_forward.score(latent[:, : 2 * few]))

        descend_representer(loss, rate)
        return logs

    def test_step(self, data: Batch) -> dict[str, Tensor]:
        latent = self._latent(data, training=False)
        inputs = updates.critic_inputs(latent, data.context)
        information, gain = self.critic.held_out(inputs, data.response, data.weight)
        logs = {"loss": -gain, "information": information, "bound": gain}
        if self.push_forward is not None:
            draws = self.push_forward.draws(0, ops.shape(latent)[0])
            divergence = self.push_forward.bounds(ops.transpose(latent), draws, data.weight)[1]
            loss = self._reference_weight * ops.relu(divergence) - gain
            logs |= {"loss": loss, "reference_divergence": divergence}
        return logs

    def _latent(self, batch: Batch, *, training: bool) -> Tensor:
        options = {"by_member": True} if training and self._own.representer is None else {}
        outputs = batch.outputs
        if outputs is None:
            outputs = represent(
                self.representer, self.schema, batch.inputs, training=training, **options
            )
        return formulas.latent(backend.xp, outputs, is_spherical=self.options.reference == "sphere")

    def _begin_step(self) -> tuple[Tensor, Tensor]:
        self.optimizer.iterations.assign_add(1)
        step = self.optimizer.iterations.value
        self.schedule.reseed(self._networks[:1], step, backend.replica()[0])
        self.schedule.reseed(self._networks[1:], step, 512)  # Replicas run the critics alike.
        rate, ramp = self.schedule.advance()
        return rate if self.decay else ops.ones(()), ramp

    @property
    def _reference_weight(self) -> float:
        share = recipe.reference_share(self.options.dim, self.architecture.pieces > 0)
        return share * self.options.reference_weight

    # Training

    def compile(
        self,
        optimizer: optimizers.Choice = None,
        *,
        critic_optimizer: optimizers.Choice = None,
        reference_optimizer: optimizers.Choice = None,
        decay: bool | None = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        jit_compile: bool | Literal["auto"] = "auto",
        steps_per_execution: int = BLOCK_STEPS,
    ) -> None:
        """Set the optimizers of R, D and Q. The loss is fixed by the constructor.

        `optimizer` alone serves all three. `decay` multiplies every step by a warm-up and a
        cosine over each `fit`. By default it is on for the default optimizers only. The metrics
        score the predicted mean, or the class probabilities.
        """
        backend.check_strategy(self.strategy)
        self._state.metrics = Metrics(metrics, weighted_metrics)
        self.decay = optimizer is None if decay is None else decay
        with backend.scope(self.strategy):
            self.role_optimizers = optimizers.choose_optimizers(
                (optimizer, critic_optimizer, reference_optimizer),
                dim=self.options.dim,
                has_own_representer=self._own.representer is not None,
            )
            super().compile(
                keras.optimizers.MultiOptimizer(self._optimizer_of),
                run_eagerly=run_eagerly,
                jit_compile=False,
                steps_per_execution=steps_per_execution,
                auto_scale_loss=False,
            )
        may_compile = all(layer.supports_jit for layer in keras_private.all_layers(self))
        self._state.jit_compile = jit_compile if jit_compile != "auto" or may_compile else False
        keras_private.set_jit_compile(self, bool(self._state.jit_compile))
        self._state.compiled = None
        if self._is_assembled:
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
        class_weight: ClassWeights = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Sequence[int] = 1,
        *,
        max_steps: int | None = None,
        groups: Any = None,
    ) -> keras.callbacks.History:
        """As in Keras, but `batch_size` and `epochs` follow the data if they are not given.

        `max_steps` ends training after exactly so many steps. Held-out figures do not depend on
        batches, so `validation_batch_size` has no effect. With `validation_data="out_of_fold"`, a
        row is scored by the member that left it out. Folds keep duplicates and `groups` together.
        """
        refuse_forked_child()
        if not self.compiled:
            raise ValueError("You must call `compile()` before calling `fit()`.")
        source = opening.open_source(
            x,
            y,
            sample_weight,
            class_weight,
            steps_per_epoch,
            "steps_per_epoch",
            self.strategy,
            is_pooled=True,
        )
        held_out = validation_data, validation_split, validation_steps, self.strategy
        has_own = self._own.representer is not None
        data = Data.open(source, class_weight, groups, *held_out, may_have_members=not has_own)
        source = data.training
        plan = Plan.make(
            source.survey().size,
            self.members_for(source.survey().size),
            batch_size=source.batch_size if batch_size is None else batch_size,
            steps=steps_per_epoch if source.is_fixed else None,
            epochs=epochs,
            max_steps=max_steps,
            shuffle=shuffle,
        )
        with self._state.hold.released():
            jitter = self._prepare(data, goes_on=initial_epoch > 0)
            validation = data.out_of_fold if data.validates_out_of_fold else data.validation
            if verbose and self.options.response == "auto":
                kinds = zip(self.response.names, self.response.kinds, strict=True)
                print("Response:", ", ".join(f"{name} is {kind}" for name, kind in kinds))
            count = validation.survey().effective_size if validation else 0
            listed = self._callbacks(
                callbacks, verbose, plan.epochs, plan.steps, add_history=True, held_out_rows=count
            )
            scorer = self._evaluator().epoch_scorer(source, validation, validation_freq, listed)
            try:
                run = self._run(jitter)
                loop.train(
                    run, source, plan, listed, initial_epoch=initial_epoch, score_epoch=scorer
                )
            finally:
                finaliser, self._state.finaliser = self._state.finaliser, None
                if finaliser is not None:
                    finaliser.update()
        if self._state.hold.is_in_use:
            self._hold_weights()  # New classes bring new weights.
        if validation is not None and (found := self.history.history.get("val_information")):
            warn_if_nothing_found(max(found), count)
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
        self._check_trained()
        source = opening.open_source(x, y, sample_weight, None, steps, "steps", self.strategy)
        source.bind(self.schema)
        logs = self._evaluator().evaluate(source, self._callbacks(callbacks, verbose, 1, None))
        return logs if return_dict else [logs[name] for name in self.metrics_names]

    def test_on_batch(
        self, x: Any, y: Any, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        return self.evaluate(x, y, verbose=0, sample_weight=sample_weight, return_dict=return_dict)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            "MSRL learns its scaling and calibration from the whole data set. Use `fit`, with a "
            "`tf.data.Dataset` or a generator for data that arrives in batches."
        )

    def restart(self, seed: int, *, schema: Schema | None = None) -> None:
        """Forget all training. A `fit` on data of the same shape then reuses the compiled loop.

        Networks of your own go back to the weights that they had before this object's first
        `fit`, and their frozen layers are left alone. `schema` saves the next `fit` learning one.
        """
        state = self._state
        self.seed, state.is_trained, state.next_schema = seed, False, schema
        if self._is_assembled:
            of_optimizer = self.optimizer.variables if self.compiled else []
            state.first_values.restore([*self.changing_variables, *of_optimizer])

    def members_for(self, rows: int) -> int:
        """How many members a `fit` on so many rows would train."""
        if self._state.is_trained:
            return self.architecture.members
        default = recipe.member_count(rows, self.options.reference)
        return 1 if self._own.representer is not None else self.options.members or default

    def finalize(self) -> None:
        """Bring the calibration up to date with the weights. Every use of the model calls this."""
        if self._state.finaliser is not None:
            self._state.finaliser.update()

    def mark_changed(self) -> None:
        """For a callback that has assigned to weights."""
        if self._state.finaliser is not None:
            self._state.finaliser.mark_changed()

    def held_out(self) -> tuple[np.ndarray, Rows] | None:
        """During a `fit` with held-out rows: R on a sample of them, and that sample."""
        finaliser = self._state.finaliser
        return None if finaliser is None else finaliser.held_out()

    def make_train_function(self, force: bool = False) -> Steps:
        if force or self.train_function is None:
            self.train_function = self._compiled.steps(self.optimizer)
        return self.train_function

    def make_test_function(self, force: bool = False) -> Callable[[Batch], dict[str, np.ndarray]]:
        if force:
            self._state.compiled = None
        return self._compiled.test

    @property
    def metrics(self) -> list[keras.Metric]:
        """Keras's callbacks read from these whether a log should rise or fall."""
        return self._state.metrics.objects

    @property
    def metrics_names(self) -> list[str]:
        divergence = ["reference_divergence"] if self.options.reference else []
        return ["loss", "information", "bound", *divergence, *self._state.metrics.names]

    @property
    def response(self) -> Response:
        return self.schema.response

    @property
    def strategy(self) -> Strategy:
        return keras_private.strategy_of(self)

    @property
    def changing_variables(self) -> list[keras.Variable]:
        """Those that a training step changes."""
        with self._state.hold.released():
            statistics = [
                v for own in self._own.given.values() for v in updates.running_statistics(own)
            ]
            return [*self.trainable_variables, *statistics]

    def _prepare(self, data: Data, *, goes_on: bool) -> dict[str, np.ndarray]:
        """Get ready for the data, and return the features' jitter.

        A run that `goes_on` from an earlier epoch has that run's rows, and so its folds.
        """
        state, rows, own = self._state, data.training.survey().size, self._own
        schema, was_trained = self._schema_for(data.training), state.is_trained
        state.metrics.check(schema.response)
        sizes, is_unseen = assembly.planned_architecture(self.options, own, schema, rows), True
        if was_trained:
            sizes = self.architecture
            is_unseen = goes_on and (sizes.members == 1 or self.representer.has_folds)
        sample = data.encode(schema, sizes.members, is_unseen=is_unseen)
        check_workers_agree(self.strategy, sample.batch)
        schema = schema.with_novelty(sample.rows)
        data.warn_of_response(schema.response, self.response if was_trained else None)
        study = None
        if own.representer is None:
            study = reading.study(sizes, schema.response, sample, rows, was_trained)
        self._assemble(Description(schema, study.architecture if study else sizes))
        state.first_values.note(v for network in own.given.values() for v in network.weights)
        if not was_trained:
            seed = random.getrandbits(31) if self.seed is None else self.seed
            seed = backend.from_each_worker(self.strategy, seed)[0]
            assembly.initialise([*self._networks, self.schedule], seed, own, self.reference)
        self.critic.set_shares(schema.response)
        if study is not None:
            self.representer.adapt(study.reading, has_folds=data.left_out is not None)
        if study is not None and data.left_out is not None and sizes.members > 1:
            model = self.representer, self.critic, self._compiled.test, schema.response
            data.blender = Blender(*model, study.linear, data.left_out)
        state.finaliser = Finaliser(
            self._read_predictor,
            self.final_map,
            LawTuner(
                self.critic,
                self.law_extras,
                data.training.survey().rows,
                data.validation,
                data.out_of_fold,
            ),
            sample,
            data.blender,
            bank=self.push_forward and self.push_forward.bank.numpy,
            can_rotate=recipe.is_mapped(self.options.reference),
            was_trained=was_trained and self.schedule.ramp.numpy() > 0,
        )
        state.is_trained, state.next_schema = True, None
        return study.jitter if study else {}

    def _schema_for(self, source: Source) -> Schema:
        if self._state.is_trained:
            return self.schema.widened(source.survey().rows)
        with backend.scope(self.strategy):
            given = self._state.next_schema
            return given or assembly.first_schema(source, self.options, self._own.representer)

    def _assemble(self, wanted: Description) -> None:
        """Create whichever layers the model lacks."""
        earlier = Description(self.schema, self.architecture) if self._is_assembled else None
        schema, sizes = wanted
        if earlier and (earlier.schema.shapes, earlier.architecture) == (schema.shapes, sizes):
            self.schema = schema
            return
        with backend.scope(self.strategy):
            layers = assembly.new_layers(
                self.options, self._own, wanted, earlier, self.dtype_policy
            )
        if earlier and self._state.is_trained and schema.response.extends(self.response):
            assembly.draw_weights([layers["critic"]], int(self.schedule.seed.numpy()), self._own)
            layers["critic"].inherit(self.critic, self.response, schema.response)
        for name, layer in layers.items():
            keras_private.set_layer(self, name, layer)
        self.schema, self.architecture = wanted
        self.built, self._state.compiled = True, None
        if self.compiled and earlier is None:
            self._build_optimizers()
        elif self.compiled:  # An optimizer serves the variables that it was built for.
            with backend.scope(self.strategy):
                fresh = optimizers.fresh_copies(self.role_optimizers)
            self.compile(**self._compile_arguments() | fresh)

    def _optimizer_of(self, variable: keras.Variable) -> keras.Optimizer:
        roles = zip(self._networks, self.role_optimizers, strict=False)
        return next(own for network, own in roles if any(variable is v for v in network.variables))

    def _build_optimizers(self) -> None:
        with backend.scope(self.strategy), self._state.hold.released():
            self.optimizer.build(self.trainable_variables)
        self._state.first_values.note(self.optimizer.variables)

    def _run(self, jitter: dict[str, np.ndarray]) -> Run:
        return Run(
            steps=self.make_train_function(),
            block_steps=self.steps_per_execution,
            members=self.architecture.members,
            weights=self.changing_variables,
            note_change=self.mark_changed,
            optimizer=self.optimizer,
            schedule=self.schedule,
            strategy=self.strategy,
            jitter=jitter,
        )

    def _evaluator(self) -> Evaluator:
        rows, test = chunk_rows(self.schema), self.make_test_function()
        return Evaluator(
            test,
            rows,
            self._state.metrics,
            self.response,
            self._read_predictor,
            self._state.finaliser,
        )

    @property
    def _compiled(self) -> Compiled:
        refuse_forked_child()
        state, note_jit = self._state, partial(keras_private.set_jit_compile, self)
        state.compiled = state.compiled or Compiled(
            Runtime(
                self.variables,
                self.strategy,
                self.run_eagerly,
                state.jit_compile,
                note_jit,
                self.architecture.members,
            ),
            self.train_step,
            self.test_step,
            partial(represent, self.representer, self.schema),
            self.options.dim,
            self._own.representer is not None,
            lambda: self.changing_variables,
        )
        return state.compiled

    def _callbacks(
        self, callbacks: Any, verbose: int | str, epochs: int, steps: int | None, **options: Any
    ) -> keras.callbacks.CallbackList:
        if isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = callbacks.callbacks
        sizes = {"verbose": verbose, "epochs": epochs, "steps": steps}
        listed = keras.callbacks.CallbackList(
            callbacks, add_progbar=verbose != 0, model=self, **sizes, **options
        )
        keras_private.call_in_order(listed)
        return listed

    @property
    def _is_assembled(self) -> bool:
        return hasattr(self, "schema")

    @property
    def _networks(self) -> list[keras.Layer]:
        """R, D and any Q."""
        return [self.representer, self.critic, *filter(None, [self.push_forward])]

    # Using the model

    def predictor(self) -> Predictor:
        """The source of `predict`, `conditional` and `export`."""
        self._check_trained()
        return self._read_predictor()

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = 0,
        steps: int | None = None,
        callbacks: Any = None,
    ) -> np.ndarray:
        """R(x), as float32 of shape (n, dim). `batch_size` bounds the rows in memory at once."""
        self._check_trained()
        predictor = self._read_transformer()
        results: list[np.ndarray] = []
        listed = self._callbacks(callbacks, verbose, 1, steps)
        listed.on_predict_begin()
        for part in self._parts_of(x, steps):
            for values in predictor.transform_chunks(part, batch_size):
                listed.on_predict_batch_begin(len(results))
                results.append(values.astype(np.float32))
                listed.on_predict_batch_end(len(results) - 1, {"outputs": results[-1]})
        listed.on_predict_end()
        return np.concatenate(results)

    def predict_on_batch(self, x: Any) -> np.ndarray:
        return self.predict(x)

    def conditional(self, x: Any) -> Conditional:
        """The distribution of Y for each row: `.mean()`, `.quantiles(levels)` and more."""
        return self.predictor().conditional_of_parts(self._parts_of(x))

    def novelty(self, x: Any) -> np.ndarray:
        """For each row, the share of training rows that are more ordinary, from 0 to 1."""
        self._check_trained()
        return np.concatenate(list(map(self._read_transformer().novelty, self._parts_of(x))))

    def export(
        self,
        filepath: str | os.PathLike[str],
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        *,
        outputs: Sequence[str] = ("representation",),
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
        dtype: str | None = None,
    ) -> None:
        """Write "onnx", "tf_saved_model" or "litert", which takes raw inputs and needs no Keras.

        `outputs` are any of "representation", "prediction", "quantiles", "probabilities" and
        "novelty". `quantiles` are the levels of the third. `dtype` is "float64" or "float32",
        which is faster and is all that LiteRT has.
        """
        if keras.backend.backend() != "tensorflow":
            raise ValueError(
                "Export needs the TensorFlow back end. Save, and load the model there."
            )
        from keras_msrl.exporting import Graph, Outputs, export

        predictor, layer = self.predictor(), self.representer
        if isinstance(network := predictor.network, KerasNetwork):
            network = replace(network, constants=[(v, v.numpy()) for v in layer.variables])
        graph = Graph(
            Outputs(replace(predictor, network=network), outputs, quantiles, "float32"),
            by_name=False,
            layer_names=[each.name for each in keras_private.all_layers(layer)],
            lookup_tables=own_representer.lookup_tables(layer),
        )
        export(graph, filepath, format, dtype)
        if verbose:
            print(f"Saved {filepath}, with the inputs {[port.name for port in graph.ports]}.")

    def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        self._check_trained()
        leaves = keras.tree.flatten(x)
        if any(isinstance(leaf, keras.KerasTensor) for leaf in leaves):
            self._hold_weights()
        elif not any(ops.is_tensor(leaf) for leaf in leaves):
            return ops.convert_to_tensor(self.predict(x))
        return super().__call__(x, *args, **kwargs)

    def call(self, x: Any) -> Tensor:
        """R, from tensors of raw values. The representer is always in inference mode."""
        if keras_private.is_called_by_another(self):
            self._hold_weights()
        xp, widest, values = backend.xp, backend.WIDEST_FLOAT, []
        for encoding, tensor in zip(self.schema.encodings, self.schema.unpack(x), strict=True):
            if encoding.categorical:
                raise ValueError("This model has text columns, so it takes a frame, not a tensor.")
            numbers = tensor if encoding.dtype == "string" else xp.astype(tensor, widest)
            values.append(Values(numbers if len(numbers.shape) > 1 else numbers[:, None], []))
        predictor = self._read_transformer(xp, lambda variable: xp.astype(variable.value, widest))
        return xp.astype(predictor.representation(xp, values), "float32")

    def compute_output_spec(self, x: Any, **kwargs: Any) -> keras.KerasTensor:
        return keras.KerasTensor((keras.tree.flatten(x)[0].shape[0], self.options.dim), "float32")

    def compute_output_shape(self, input_shape: Any) -> tuple:
        rows = keras.tree.flatten(keras.tree.map_shape_structure(lambda s: s[0], input_shape))[0]
        return (rows, self.options.dim)

    def __setattr__(self, name: str, value: Any) -> None:
        """Setting `trainable` to True lets a larger model that holds this one train R."""
        if name != "trainable":  # Not a property, as TensorFlow skips setting the same value.
            return super().__setattr__(name, value)
        if keras_private.is_loading():  # A larger model passes its own flag on as it is rebuilt.
            return None
        self._state.hold.release()
        super().__setattr__(name, value)
        self._state.trains_as_layer = bool(value)
        if self._state.hold.is_in_use:
            self._hold_weights()

    def _parts_of(self, x: Any, steps: int | None = None) -> Iterable[Any]:
        """`x` itself, or the x of each batch of a stream."""
        if not streams.is_stream(x):
            return [x]
        return streams.inputs_of(x, steps, self.strategy, is_list=self.schema.packing == "list")

    def _hold_weights(self) -> None:
        networks = self._networks[1:] if self._state.trains_as_layer else self._networks
        self._state.hold.take([variable for network in networks for variable in network.weights])

    def _check_trained(self) -> None:
        if not self._state.is_trained:
            raise ValueError("The model has not been trained. Call `fit` first.")
        self.finalize()

    def _read_predictor(self) -> Predictor:
        own = replace(self._read_transformer(), models=self.critic.column_models(self.response))
        return own if self.law_extras is None else self.law_extras.added_to(own)

    def _read_transformer(
        self, xp: Namespace = np, value: Callable[[keras.Variable], Tensor] = _as_float64
    ) -> Predictor:
        """A predictor of R alone. Reading the critics would take as long as one row does."""
        calibration = self.final_map.read(self.push_forward and self.push_forward.quantiles, value)
        network: Network
        if self._own.representer is None:
            network = self.representer.network(xp, value)
        else:
            network = KerasNetwork(self.representer, self.schema, self._compiled.outputs)
        return Predictor(self.schema, network, calibration, [])

    # Saving

    def describe(self) -> str:
        return Description(self.schema, self.architecture).dumps()

    def save(self, filepath: str | os.PathLike[str], overwrite: bool = True, **kwargs: Any) -> None:
        if Path(filepath).suffix != ".keras":
            raise ValueError(f"`filepath` must end in .keras. Received: {filepath}")
        description.write_whole(partial(super().save, **kwargs), filepath, overwrite=overwrite)

    def save_weights(self, filepath: str | os.PathLike[str], overwrite: bool = True) -> None:
        description.write_whole(super().save_weights, filepath, overwrite=overwrite)

    def load_weights(self, filepath: str | os.PathLike[str], **kwargs: Any) -> None:
        """As in Keras. A `.weights.h5` file also loads into a model that has seen no data."""
        if not self._is_assembled and str(filepath).endswith(".weights.h5"):
            self._restore(Description.of_weights_file(filepath))
        if str(filepath).endswith(".keras") and os.path.isfile(filepath):
            description.check_archive(filepath)
        super().load_weights(filepath, **kwargs)

    def get_weights(self) -> list[np.ndarray]:
        self.finalize()
        return super().get_weights()

    def set_weights(self, weights: list[np.ndarray]) -> None:
        super().set_weights(weights)
        self.mark_changed()

    def save_own_variables(self, store: Any) -> None:
        # Keras calls this before it reads any inner layer, however the saving began.
        self.finalize()
        if self._state.is_trained:
            store[description.KEY] = np.frombuffer(self.describe().encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        if description.KEY in store.keys():  # noqa: SIM118
            self._restore(Description.loads(store[description.KEY][()].tobytes()))
        self.mark_changed()

    def get_config(self) -> dict[str, Any]:
        config = keras.Layer.get_config(self) | asdict(self.options)
        serialize = keras.saving.serialize_keras_object
        config |= {name: serialize(network) for name, network in self._own.given.items()}
        return config | {"seed": self.seed, "trains_as_layer": self._state.trains_as_layer}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "MSRL":
        deserialize = keras.saving.deserialize_keras_object
        arguments = {name: deserialize(value, custom_objects) for name, value in config.items()}
        trains_as_layer = arguments.pop("trains_as_layer", False)
        model = cls(**arguments)
        model._state.trains_as_layer = trains_as_layer
        return model

    def get_build_config(self) -> dict[str, str] | None:
        return {description.KEY: self.describe()} if self._state.is_trained else None

    def build_from_config(self, config: dict[str, str]) -> None:
        self._restore(Description.loads(config[description.KEY]))

    def get_compile_config(self) -> dict[str, Any]:
        arguments = self._compile_arguments() if self.compiled else {}
        return keras.saving.serialize_keras_object(arguments)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def _compile_arguments(self) -> dict[str, Any]:
        return {
            **dict(zip(optimizers.ROLES, self.role_optimizers, strict=True)),
            **self._state.metrics.given,
            "decay": self.decay,
            "run_eagerly": self.run_eagerly,
            "jit_compile": self._state.jit_compile,
            "steps_per_execution": self.steps_per_execution,
        }

    def _restore(self, saved: Description) -> None:
        self._assemble(saved)
        self._state.is_trained = True
