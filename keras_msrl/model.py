"""`MSRL`: the networks and Algorithm 1."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_msrl import formulas, objective, recipe, updates
from keras_msrl.backends import backend
from keras_msrl.critics import InformationCritic, PushForwardCritic
from keras_msrl.finalising import FinalMap
from keras_msrl.formulas import Tensor
from keras_msrl.networks import PackedNetwork, Representer
from keras_msrl.options import Options, check_count
from keras_msrl.references import SAVED, reference_bank
from keras_msrl.saving import Saving

MOMENT_WEIGHT = 0.03
_SELF_SCALING = (keras.layers.Normalization, keras.layers.Rescaling, keras.layers.Embedding)


@keras.saving.register_keras_serializable(package="keras_msrl")
class MSRL(Saving):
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
        critic_hidden: The critics' layer widths.
        representer: A Keras model from a batch of x to shape (n, dim), with a linear last layer.
        reference_critic: A Keras model from shape (n, dim) to one score per row.
        condition_on: Categorical columns of x that the critics see and the representer does not.
        scale_inputs: Whether to learn a scaling of x. By default yes, unless `representer` holds
            a Normalization, Rescaling or Embedding layer.
        seed: Fixes the built-in networks' first weights, the batches and the reference draws.
    """

    def __init__(
        self,
        dim: int = 2,
        *,
        response: str | Sequence[str] = "auto",
        reference: Any = "uniform",
        reference_weight: float = 2.0,
        divergence: str = "kl",
        critic: Any = "auto",
        pairs: str = "auto",
        hidden: Sequence[int] | None = None,
        critic_hidden: Sequence[int] | None = None,
        representer: keras.layers.Layer | None = None,
        reference_critic: keras.layers.Layer | None = None,
        condition_on: Sequence[int | str] | None = None,
        scale_inputs: bool | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        own_critic = critic if isinstance(critic, keras.layers.Layer) else None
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
        )
        if representer is not None and hidden is not None:
            raise ValueError("Pass `hidden` or `representer`, not both.")
        if reference_critic is not None and reference is None:
            raise ValueError("`reference_critic` needs a reference. Received: reference=None")
        if scale_inputs is None:
            layers = representer._flatten_layers() if representer else []
            scale_inputs = not any(isinstance(layer, _SELF_SCALING) for layer in layers)
        self.scale_inputs = scale_inputs
        self.seed = None if seed is None else check_count("seed", seed, least=0, most=2**32 - 1)
        self.reference = reference
        self.own_critic, self.own_reference_critic = own_critic, reference_critic
        self.has_own_representer = representer is not None
        self.representer: Any = representer

    def train_step(self, data: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        """Algorithm 1 on one encoded batch: both critics ascend, then the representer descends."""
        features, response = data
        rate, ramp = self._begin_step()
        inputs, descend_representer = self._forward(features, response.shape[0], ramp)
        dim, critic, push_forward = self.options.dim, self.critic, self.push_forward
        weight = self._reference_weight

        # Step 4: with R fixed, D and Q ascend their bounds.
        def critic_bounds() -> tuple[Tensor, Tensor]:
            bounds = critic.bounds(inputs, response)
            return bounds.for_critic, ops.stack([bounds.information, bounds.for_representer])

        information, gain = self._ascend(critic, critic_bounds, rate)
        logs = {"loss": -gain, "information": information, "bound": gain}
        if push_forward is not None:
            draws = push_forward.draws(self.optimizer.iterations.value, response.shape[0])
            # Q slows down later than R does, so that it has the last word.
            divergence = self._ascend(
                push_forward, lambda: push_forward.bounds(inputs[:dim], draws), ops.sqrt(rate)
            )
            logs |= {"loss": weight * divergence - gain, "reference_divergence": divergence}

        # Step 5: with D and Q fixed, R descends (2.7).
        def loss(inputs: Tensor) -> Tensor:
            latent, total = inputs[:dim], -critic.bounds(inputs, response).for_representer
            if push_forward is None:
                return total + MOMENT_WEIGHT * objective.moment_gap(latent, ops.eye(dim))
            total += MOMENT_WEIGHT * objective.moment_gap(latent, push_forward.covariance.value)
            return total + ramp * weight * ops.mean(push_forward.score(latent))

        descend_representer(loss, rate)
        return logs

    def test_step(self, data: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        features, response = data
        inputs = ops.transpose(self.critic_inputs(features))
        information, gain = self.critic.held_out(inputs, response)
        logs = {"loss": -gain, "information": information, "bound": gain}
        if self.push_forward is not None:
            draws = self.push_forward.draws(0, ops.shape(inputs)[1])
            divergence = self.push_forward.bounds(inputs[: self.options.dim], draws)[1]
            loss = self._reference_weight * ops.relu(divergence) - gain
            logs |= {"loss": loss, "reference_divergence": divergence}
        return logs

    def critic_inputs(self, features: Tensor, training: bool = False) -> Tensor:
        """The latent values of encoded rows, followed by any context."""
        width, context = self.encoding.widths
        if not context:
            return self.latent(features, training)
        return ops.concatenate([self.latent(features[:, :width], training), features[:, width:]], 1)

    def latent(self, features: Tensor, training: bool = False) -> Tensor:
        """R before calibration: on the normal scale, or on a sphere of unit variance."""
        with _full_precision(self.representer, active=not training):
            latent = ops.cast(self.representer(features, training=training), "float32")
        if self.options.reference == "sphere":
            return self.options.dim**0.5 * formulas.onto_sphere(ops, latent)
        return latent

    def build_networks(self, hidden: Sequence[int]) -> None:
        """Create the networks, once `encoding` and `response` are known."""
        options, (width, context) = self.options, self.encoding.widths
        row_shape = (*self.encoding.row_shape[:-1], width)
        if self.representer is None:
            if len(row_shape) > 1:
                raise ValueError(
                    f"Rows of shape {row_shape} need a network of your own: pass `representer`."
                )
            policy = self.dtype_policy
            self.representer = Representer(
                width, hidden, options.dim, dtype=policy, name="representer"
            )
        else:
            with _full_precision(self.representer, active=True):  # Or a Sequential takes float16.
                shape = tuple(self.representer(ops.zeros((2, *row_shape))).shape[1:])
            if shape != (options.dim,):
                raise ValueError(
                    f"`representer` must give dim={options.dim} values per row. Received: {shape}"
                )
        layout = self.response.layout
        self.critic = InformationCritic(options, options.dim + context, layout, self.own_critic)
        self.push_forward = None
        if options.reference is not None:
            self.push_forward = PushForwardCritic(options, self.own_reference_critic)
        self.schedule = updates.Schedule()
        self.final_map = FinalMap(options.dim)

    def initialise(self, seed: int) -> None:
        """Draw the built-in networks' weights and the reference bank from `seed`."""
        rng = np.random.default_rng(seed)
        for layer in self._flatten_layers():
            if isinstance(layer, PackedNetwork):
                layer.initialise(rng)
        self.schedule.seed.assign(seed % 2**31)
        self.schedule.ramp.assign(0.0)
        is_saved = isinstance(self.reference, str) and self.reference == SAVED
        if self.push_forward is not None and not (
            is_saved and self.push_forward.bank.numpy().any()
        ):
            bank, quantiles = reference_bank(self.reference, self.options.dim, seed)
            self.push_forward.bank.assign(bank)
            self.push_forward.quantiles.assign(quantiles)
            self.push_forward.covariance.assign(bank.T @ bank / len(bank))

    def tune_to(self, features: np.ndarray, rows: int) -> None:
        """Set what depends on the training rows and is not learned by gradient."""
        for critic, classes in zip(self.critic.class_critics, self.response.classes, strict=True):
            critic.log_shares.assign(np.log(classes.shares)[:, None])
        self.jitter = None
        if not self.has_own_representer:
            free = features[:, : self.encoding.widths[0]]
            self.representer.input_penalties.assign(recipe.input_penalties(free, rows))
            self.representer.sparsity.assign(recipe.sparsity(rows, bool(self.response.grids)))
            if not self.response.grids:  # Class borders settle midway between lattice values.
                self.jitter = np.pad(recipe.jitter_widths(free), (0, self.encoding.widths[1]))

    @property
    def _reference_weight(self) -> float:
        return recipe.reference_share(self.options.dim) * self.options.reference_weight

    def _begin_step(self) -> tuple[Tensor, Tensor]:
        self.optimizer.iterations.assign_add(1)
        # Keras neither saves a dropout layer's random state nor varies it between replicas.
        states = [v for v in self.non_trainable_variables if v.name == "seed_generator_state"]
        for index, state in enumerate(states):
            stream = self.schedule.seed.value // 2 + 1024 * index + backend.replica()[0]
            key = ops.stack([stream, ops.cast(self.optimizer.iterations.value, "int32") * 64])
            state.assign(ops.cast(key, state.dtype))
        rate, ramp = self.schedule.advance()
        return rate if self.decay else ops.ones(()), ramp

    def _ascend(self, critic: keras.layers.Layer, bounds: Any, rate: Tensor) -> Any:
        """Raise the first of `bounds()`. Return the second."""
        variables = critic.trainable_variables

        def losses() -> tuple[Tensor, Tensor]:
            bound, report = bounds()
            return _regularisation(critic) - bound, ops.stop_gradient(report)

        (_, report), pull_back = backend.differentiate(
            losses, variables, critic.non_trainable_variables
        )
        gradients = pull_back((ops.ones(()), ops.zeros_like(report)))
        optimizer = self.role_optimizers[1 if critic is self.critic else 2]
        updates.descend(optimizer, gradients, variables, rate)
        return ops.unstack(report) if len(report.shape) else report

    def _forward(self, features: Tensor, rows: int, ramp: Tensor) -> tuple[Tensor, Any]:
        """The critics' inputs (width, n) for the whole batch, and a way to descend their loss."""
        network, replicas = self.representer, backend.replica()[1]
        variables, statistics = network.trainable_variables, self.running_statistics

        def outputs() -> tuple[Tensor, Tensor]:
            inputs = backend.gather(self.critic_inputs(features, training=True))[:rows]
            own = self.has_own_representer
            penalty = _regularisation(network) if own else ramp * network.penalty()
            return ops.transpose(inputs), penalty

        (inputs, _), pull_back = backend.differentiate(
            outputs, variables, network.non_trainable_variables
        )

        def descend(loss: Any, rate: Tensor) -> None:
            slope, scale = backend.gradient(loss, inputs), ops.ones(())
            if self.compute_dtype == "float16":  # Keeps small gradients from rounding to zero.
                scale = 1 / ops.maximum(ops.max(ops.abs(slope)), 1e-3)
            shares = pull_back((slope * scale / replicas, scale / replicas))
            gradients = backend.sum_over_replicas([share / scale for share in shares])
            updates.descend(self.role_optimizers[0], gradients, variables, rate)
            # Each replica has seen only its own rows.
            means = backend.sum_over_replicas([v / replicas for v in backend.snapshot(statistics)])
            for statistic, mean in zip(statistics, means, strict=True):
                statistic.assign(mean)

        return inputs, descend

    def get_config(self) -> dict[str, Any]:
        config = keras.layers.Layer.get_config(self) | asdict(self.options)
        networks = {
            "representer": self.representer if self.has_own_representer else None,
            "critic": self.own_critic,
            "reference_critic": self.own_reference_critic,
        }
        serialize = keras.saving.serialize_keras_object
        config |= {name: serialize(network) for name, network in networks.items() if network}
        return config | {"scale_inputs": self.scale_inputs, "seed": self.seed}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "MSRL":
        deserialize = keras.saving.deserialize_keras_object
        return cls(**{name: deserialize(value, custom_objects) for name, value in config.items()})


def _regularisation(network: keras.layers.Layer) -> Tensor:
    """What the regularizers of a user's network add to its loss."""
    losses = [ops.sum(ops.cast(loss, "float32")) for loss in network.losses]
    return sum(losses, ops.zeros(()))


@contextmanager
def _full_precision(network: keras.layers.Layer, *, active: bool) -> Iterator[None]:
    """Mixed precision is for training only, so that `predict` and the exports agree."""
    layers = network._flatten_layers() if active else []
    mixed = [(layer, layer.dtype_policy) for layer in layers if layer.compute_dtype != layer.dtype]
    for layer, _ in mixed:
        layer.dtype_policy = "float32"
    try:
        yield
    finally:
        for layer, policy in mixed:
            layer.dtype_policy = policy
