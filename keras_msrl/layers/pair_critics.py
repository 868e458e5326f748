"""Critics that score matched and mismatched pairs of a response and R. Rows are on the first axis.

Only rows with the same gaps in their response are paired. Where the gaps are may depend on x,
and must not pass for information about y.
"""

import keras
import numpy as np
from keras import ops

from keras_msrl._utils.tensors import Tensor
from keras_msrl.layers import objective
from keras_msrl.layers.networks import Perceptron
from keras_msrl.layers.options import Options

EMBEDDING_WIDTH = 16
JOINT_CANDIDATES = 256  # Responses per held-out row, where each pair costs a forward pass.


class PairCritic(keras.layers.Layer):
    def __init__(self, options: Options) -> None:
        super().__init__(dtype="float32")
        self._options = options

    def all_pairs(self, responses: Tensor, inputs: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        """The matched scores, and D(y_j, r_i) at [i, j]."""
        raise NotImplementedError

    def chosen_pairs(
        self, responses: Tensor, inputs: Tensor, partners: Tensor, training: bool
    ) -> Tensor:
        """D(y_j, r_i) for j = partners[i, k]."""
        raise NotImplementedError

    def held_out_partners(self, rows: Tensor) -> Tensor | None:
        """Each row's candidates, itself first, or None for all rows."""
        return None

    def bounds(
        self, responses: Tensor, inputs: Tensor, present: Tensor | None, *, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The bound on KL, and that on the chosen divergence."""
        pairs, divergence = self._options.pairs, self._options.divergence
        size, partners = inputs.shape[0], None
        if pairs == "permuted":
            # Batches are shuffled, so a fixed shift is a random permutation with no fixed point.
            partners = ops.convert_to_tensor((np.arange(size)[:, None] + [0, size // 2]) % size)
        matched, scores = self._scores(responses, inputs, partners, training)
        weights = _pair_weights(present, None, partners)
        if pairs == "normalised":
            return (objective.normalised_bound(matched, scores, None, weights),) * 2
        others = objective.off_diagonal if partners is None else lambda pairs: pairs[:, 1:]
        mismatched, weights = others(scores), None if weights is None else others(weights)
        ratios = (
            objective.log_ratio(part, divergence=divergence) for part in (matched, mismatched)
        )
        return (
            objective.variational_bound(*ratios, divergence="kl", pair_weights=weights),
            objective.variational_bound(
                matched, mismatched, divergence=divergence, pair_weights=weights
            ),
        )

    def held_out(
        self, responses: Tensor, inputs: Tensor, present: Tensor | None, weight: Tensor | None
    ) -> Tensor:
        """The information in nats of KL."""
        partners, divergence = (
            self.held_out_partners(ops.shape(inputs)[0]),
            self._options.divergence,
        )
        matched, candidates = (
            objective.log_ratio(part, divergence=divergence)
            for part in self._scores(responses, inputs, partners, False)
        )
        pair_weights = _pair_weights(present, weight, partners)
        return objective.normalised_bound(matched, candidates, weight, pair_weights)

    def _scores(
        self, responses: Tensor, inputs: Tensor, partners: Tensor | None, training: bool
    ) -> tuple[Tensor, Tensor]:
        if partners is None:
            return self.all_pairs(responses, inputs, training)
        scores = self.chosen_pairs(responses, inputs, partners, training)
        return scores[:, 0], scores


class SeparableCritic(PairCritic):
    """D(y, r) = g(y) . h(r): all pairs cost one matrix product."""

    def __init__(self, options: Options, widths: tuple[int, int]) -> None:
        super().__init__(options)
        hidden = options.critic_sizes
        self.of_response = Perceptron((widths[0], *hidden, EMBEDDING_WIDTH), gains=(2.0, 0.5))
        self.of_latent = Perceptron((widths[1], *hidden, EMBEDDING_WIDTH), gains=(1.0, 0.5))
        self.built = True

    def all_pairs(self, responses: Tensor, inputs: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        left, right = self.of_latent(inputs), self.of_response(responses)
        return ops.sum(left * right, axis=1), ops.matmul(left, ops.transpose(right))

    def chosen_pairs(
        self, responses: Tensor, inputs: Tensor, partners: Tensor, training: bool
    ) -> Tensor:
        right = ops.take(self.of_response(responses), partners, axis=0)
        return ops.sum(ops.expand_dims(self.of_latent(inputs), 1) * right, axis=-1)


class JointCritic(PairCritic):
    """D(y, r) as one network, as in the paper. It takes `[y, r]` side by side, or as two inputs."""

    def __init__(self, options: Options, network: keras.Layer, widths: tuple[int, int]) -> None:
        super().__init__(options)
        self.network = network
        responses, inputs = (ops.zeros((2, width)) for width in widths)
        check_one_score(self._score(responses, inputs, False), "critic")
        self.built = True

    def all_pairs(self, responses: Tensor, inputs: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        size = inputs.shape[0]
        everyone = ops.tile(ops.arange(size)[None], (size, 1))
        scores = self.chosen_pairs(responses, inputs, everyone, training)
        return ops.sum(scores * ops.eye(size), axis=1), scores

    def chosen_pairs(
        self, responses: Tensor, inputs: Tensor, partners: Tensor, training: bool
    ) -> Tensor:
        count = partners.shape[1]
        chosen = ops.take(responses, ops.reshape(partners, (-1,)), axis=0)
        repeated = ops.reshape(ops.tile(inputs, (1, count)), (-1, inputs.shape[1]))
        return ops.reshape(self._score(chosen, repeated, training), (-1, count))

    def held_out_partners(self, rows: Tensor) -> Tensor:
        # Evenly spaced, as held-out rows may be sorted by their response.
        shifts = ops.arange(JOINT_CANDIDATES) * rows // JOINT_CANDIDATES
        return (ops.arange(rows)[:, None] + shifts[None]) % rows

    def _score(self, responses: Tensor, inputs: Tensor, training: bool) -> Tensor:
        pair = [responses, inputs]
        takes_two = len(getattr(self.network, "inputs", None) or ()) == 2
        scores = self.network(pair if takes_two else ops.concatenate(pair, 1), training=training)
        return ops.cast(scores, "float32")


def check_one_score(scores: Tensor, argument: str) -> None:
    if tuple(scores.shape) not in ((2,), (2, 1)):
        raise ValueError(
            f"`{argument}` must return one score per row. Received shape: {scores.shape[1:]}"
        )


def _pair_weights(
    present: Tensor | None, weight: Tensor | None, partners: Tensor | None
) -> Tensor | None:
    """The weight of each row's partners, or None if all count alike."""
    weights = None
    if present is not None:
        signs = 2 * present - 1
        agreements = ops.matmul(signs, ops.transpose(signs))
        if partners is not None:
            agreements = ops.take_along_axis(agreements, partners, axis=1)
        weights = ops.cast(agreements > present.shape[1] - 1, "float32")
    if weight is None:
        return weights
    of_partners = weight[None] if partners is None else ops.take(weight, partners)
    return of_partners if weights is None else weights * of_partners
