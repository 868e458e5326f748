"""One update of a network's weights, on one device or on each of several."""

from collections.abc import Callable, Sequence

import keras
from keras import ops

from keras_msrl._utils.keras_private import all_layers, stop_summing_over_replicas
from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends import backend
from keras_msrl.layers.networks import PackedNetwork

type Descent = Callable[[Callable[[Tensor], Tensor], Tensor], None]  # Takes a loss, and the rate.


def ascend(
    critic: keras.Layer,
    optimizer: keras.Optimizer,
    bounds: Callable[[], tuple[Tensor, Tensor]],
    rate: Tensor,
) -> Tensor:
    """Raise the first of `bounds()`. Return the second."""
    variables = critic.trainable_variables

    def losses() -> tuple[Tensor, Tensor]:
        bound, report = bounds()
        return _added_losses(critic) - bound, ops.stop_gradient(report)

    (_, report), pull_back = backend.differentiate(
        losses, variables, critic.non_trainable_variables
    )
    gradients = pull_back((ops.ones(()), ops.zeros_like(report)))
    if (replicas := backend.replica()[1]) > 1:  # Different devices may round differently.
        gradients = backend.sum_over_replicas([gradient / replicas for gradient in gradients])
    _apply(optimizer, gradients, variables, rate)
    return report


def forward(
    network: keras.Layer,
    optimizer: keras.Optimizer,
    outputs: Callable[[], Tensor],
    *,
    context: Tensor | None,
    rows: int,
    ramp: Tensor,
) -> tuple[Tensor, Descent]:
    """All replicas' `outputs()` of `network`, by `critic_inputs`, and a way to descend their loss.

    The network's own losses are added, times `ramp`.
    """
    variables, replicas = network.trainable_variables, backend.replica()[1]

    def gathered() -> tuple[Tensor, Tensor]:
        # Replicas take turns at a gather, and each call of the network replaces its losses.
        own, penalty = outputs(), ramp * _added_losses(network)
        return critic_inputs(backend.gather(own)[:rows], context), penalty

    (whole, _), pull_back = backend.differentiate(
        gathered, variables, network.non_trainable_variables
    )

    def descend(loss: Callable[[Tensor], Tensor], rate: Tensor) -> None:
        slope, scale = backend.gradient(loss, whole), ops.ones(())
        if any(layer.compute_dtype == "float16" for layer in all_layers(network)):
            scale = 1 / ops.maximum(ops.max(ops.abs(slope)), 1e-3)  # Or small slopes round to 0.
        shares = pull_back((slope * scale, scale / replicas))
        gradients = backend.sum_over_replicas([share / scale for share in shares])
        _apply(optimizer, gradients, variables, rate)
        if replicas > 1:  # Each has seen only its own rows.
            statistics = running_statistics(network)
            means = backend.sum_over_replicas([v / replicas for v in backend.snapshot(statistics)])
            for statistic, mean in zip(statistics, means, strict=True):
                statistic.assign(mean)

    return whole, descend


def critic_inputs(latent: Tensor, context: Tensor | None) -> Tensor:
    """The critics' inputs, of shape (width, n): the latent values, and then any context."""
    return ops.transpose(latent if context is None else ops.concatenate([latent, context], axis=1))


def running_statistics(network: keras.Layer) -> list[keras.Variable]:
    """What a user's layers, such as batch normalisation, may update without a gradient."""
    fixed = {
        id(variable)
        for layer in all_layers(network)
        if not layer.trainable or isinstance(layer, PackedNetwork | keras.layers.Normalization)
        for variable in layer.weights
    }
    weights = network.non_trainable_weights
    return [v for v in weights if id(v) not in fixed and keras.backend.is_float_dtype(v.dtype)]


def _added_losses(network: keras.Layer) -> Tensor:
    """Its regularizers, and what it has passed to `add_loss`."""
    return sum((ops.sum(ops.cast(loss, "float32")) for loss in network.losses), ops.zeros(()))


def _apply(
    optimizer: keras.Optimizer,
    gradients: list[Tensor],
    variables: Sequence[keras.Variable],
    rate: Tensor,
) -> None:
    """Apply `rate` times the optimizer's step. Every replica holds the same, whole gradients."""
    if not variables:
        return
    if backend.replica()[1] > 1:
        stop_summing_over_replicas(optimizer)
    before = backend.snapshot(variables)
    optimizer.apply(gradients, variables)
    for variable, old in zip(variables, before, strict=True):
        variable.assign(old + rate * (variable.value - old))
