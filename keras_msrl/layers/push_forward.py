"""The push-forward critic Q."""

import keras
from keras import ops

from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends import backend
from keras_msrl.data.references import BANK_SIZE, LEVELS, Reference, reference_bank
from keras_msrl.layers import objective
from keras_msrl.layers.networks import Perceptron
from keras_msrl.layers.options import Options
from keras_msrl.layers.pair_critics import check_one_score

GAIN = 3.0  # Lets Q see detail finer than a standard deviation from the start.


class PushForwardCritic(keras.layers.Layer):
    """Q, with the bank of reference draws that it compares latent values to."""

    def __init__(self, options: Options, network: keras.Layer | None) -> None:
        super().__init__(dtype="float32", name="push_forward_critic")
        dim = options.dim
        self.network = network or Perceptron((dim, *options.critic_sizes, 1))
        if network is not None:
            check_one_score(network(ops.zeros((2, dim))), "reference_critic")
        self.bank = self.add_weight((BANK_SIZE, dim), "zeros", trainable=False)
        self.quantiles = self.add_weight((dim, len(LEVELS) + 2), "zeros", trainable=False)
        self.covariance = self.add_weight((dim, dim), "identity", trainable=False)
        self.built = True

    def fill_bank(self, reference: Reference, seed: int) -> None:
        bank, quantiles = reference_bank(reference, self.bank.shape[1], seed)
        self.bank.assign(bank)
        self.quantiles.assign(quantiles)
        self.covariance.assign(bank.T @ bank / len(bank))

    def draws(self, step: Tensor, count: Tensor) -> Tensor:
        """A fresh selection for each step, with no random state to save or to share."""
        step = ops.cast(step, "int32") % BANK_SIZE
        rows = step * 7919 + (ops.arange(count, dtype="int32") % BANK_SIZE) * (2 * step + 1)
        return ops.transpose(backend.xp.take(self.bank.value, rows % BANK_SIZE, axis=0))

    def score(self, points: Tensor, *, training: bool = False) -> Tensor:
        """Q at points of shape (dim, n)."""
        if isinstance(self.network, Perceptron):
            return self.network.of_columns(GAIN * points)[0]
        scores = self.network(ops.transpose(points), training=training)
        return ops.reshape(ops.cast(scores, "float32"), (-1,))

    def bounds(
        self, latent: Tensor, draws: Tensor, weight: Tensor | None = None, *, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The logistic bound that Q ascends, and the KL bound (2.9)."""
        scores = self.score(ops.concatenate([latent, draws], axis=1), training=training)
        on_latent, on_draws = ops.unstack(ops.reshape(scores, (2, -1)))
        return objective.push_forward_bounds(on_latent, on_draws, weight)
