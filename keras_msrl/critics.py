"""The information critic D and the push-forward critic Q."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_msrl import formulas, objective
from keras_msrl.backends import backend
from keras_msrl.conditional import MARGINAL_SHARE, ColumnModel, column_models
from keras_msrl.fast_paths import FAST
from keras_msrl.formulas import MIXTURE_WIDTH, Tensor
from keras_msrl.networks import ClassCritics, LinearReadout, Perceptron
from keras_msrl.options import Options
from keras_msrl.references import BANK_SIZE, LEVELS
from keras_msrl.responses import GRID_FIELDS, Response

EMBEDDING_WIDTH = 16
JOINT_CANDIDATES = 256  # Responses per held-out row, where each pair costs a forward pass.
CLASS_READOUT_GAIN = 3.0  # Logits must grow further than regression slopes do.
PUSH_FORWARD_GAIN = 3.0  # Lets Q see detail finer than a standard deviation from the start.
# An overconfident critic understates what R holds, so held-out bounds try it at these widths.
HELD_OUT_TEMPERATURES = np.array([1, 1.2, 1.5, 2, 3], np.float32)[:, None, None]


class Bounds(NamedTuple):
    information: Tensor  # In nats of KL, for the logs.
    for_critic: Tensor  # What D ascends.
    for_representer: Tensor  # What R ascends.


class SeparableCritic(keras.layers.Layer):
    """D(y, r) = g(y) . h(r): all pairs cost one matrix product."""

    def __init__(self, widths: tuple[int, int], hidden: Sequence[int]) -> None:
        super().__init__(dtype="float32")
        self.of_response = Perceptron((widths[0], *hidden, EMBEDDING_WIDTH), gains=(2.0, 0.5))
        self.of_latent = Perceptron((widths[1], *hidden, EMBEDDING_WIDTH), gains=(1.0, 0.5))
        self.built = True

    def all_pairs(self, responses: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The matched scores, and D(y_j, r_i) at [i, j]."""
        left, right = self.of_latent(inputs), self.of_response(responses)
        return ops.sum(left * right, axis=1), ops.matmul(left, ops.transpose(right))

    def chosen_pairs(self, responses: Tensor, inputs: Tensor, partners: Tensor) -> Tensor:
        """D(y_j, r_i) for j = partners[i, k]."""
        right = ops.take(self.of_response(responses), partners, axis=0)
        return ops.sum(ops.expand_dims(self.of_latent(inputs), 1) * right, axis=-1)


class JointCritic(keras.layers.Layer):
    """D(y, r) as one network, as in the paper. It takes `[y, r]` side by side, or as two inputs."""

    def __init__(self, network: keras.layers.Layer, widths: tuple[int, int]) -> None:
        super().__init__(dtype="float32")
        self.network = network
        _check_one_score(self._score(*(ops.zeros((2, width)) for width in widths)), "critic")
        self.built = True

    def all_pairs(self, responses: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        size = inputs.shape[0]
        scores = self.chosen_pairs(responses, inputs, ops.tile(ops.arange(size)[None], (size, 1)))
        return ops.sum(scores * ops.eye(size), axis=1), scores

    def chosen_pairs(self, responses: Tensor, inputs: Tensor, partners: Tensor) -> Tensor:
        count = partners.shape[1]
        chosen = ops.take(responses, ops.reshape(partners, (-1,)), axis=0)
        repeated = ops.reshape(ops.tile(inputs, (1, count)), (-1, inputs.shape[1]))
        return ops.reshape(self._score(chosen, repeated), (-1, count))

    def _score(self, responses: Tensor, inputs: Tensor) -> Tensor:
        pair = [responses, inputs]
        takes_two = len(getattr(self.network, "inputs", None) or ()) == 2
        return ops.cast(self.network(pair if takes_two else ops.concatenate(pair, 1)), "float32")


class InformationCritic(keras.layers.Layer):
    """D: a density critic for each response column, a critic of pairs, and a linear read-out.

    A density critic is D(y, r) = log q(y | r) - log p(y). The mean of exp(D) over y is exactly 1,
    so (2.8) needs no pairs. Pairs are used on request, and for dependence between columns.
    """

    def __init__(
        self, options: Options, width: int, layout: tuple[int, tuple[int, ...]], network: Any
    ) -> None:
        super().__init__(dtype="float32", name="information_critic")
        self._options, (self._grids, self._classes) = options, layout
        hidden = options.critic_hidden
        self.densities = self.pair_critic = None
        if self._grids:
            self.densities = Perceptron((width, *hidden, self._grids * MIXTURE_WIDTH))
        self.class_critics = [ClassCritics(width, count) for count in self._classes]
        columns = self._grids + len(self._classes)
        widths = (self._grids + sum(self._classes), width)
        self.readout = LinearReadout(width, widths[0])
        self.temperatures = self.add_weight((columns,), "ones", trainable=False)
        self.direct_shares = self.add_weight((columns,), "zeros", trainable=False)
        if options.critic == "joint":
            network = network or Perceptron((sum(widths), *hidden, 1), gains=(2.0, 0.5))
            self.pair_critic = JointCritic(network, widths)
        elif options.critic == "separable" or columns > 1:
            self.pair_critic = SeparableCritic(widths, hidden)
        self.built = True

    def bounds(self, inputs: Tensor, response: Tensor) -> Bounds:
        """The bounds on one batch: `inputs` of shape (width, n), and rows of `Response.encode`."""
        log_ratios, linear, described = self._columns(inputs, response)
        by_column = information = chosen = for_critic = ops.mean(log_ratios)
        if self.pair_critic is not None:
            information, chosen = self._pair_bounds(
                self.pair_critic, described, ops.transpose(inputs)
            )
            for_critic = chosen + by_column
            if self._options.critic == "density":
                chosen = for_critic
        return Bounds(information, for_critic + linear, objective.blend(chosen, linear))

    def held_out(self, inputs: Tensor, response: Tensor) -> tuple[Tensor, Tensor]:
        """The information in nats of KL, and its blend with the linear read-out's."""
        log_ratios, linear, described = self._columns(inputs, response, HELD_OUT_TEMPERATURES)
        floored = ops.log((1 - MARGINAL_SHARE) * ops.exp(log_ratios) + MARGINAL_SHARE)
        information = ops.max(ops.mean(floored, axis=(1, 2)))
        inputs = ops.transpose(inputs)
        if isinstance(self.pair_critic, SeparableCritic):
            information = self._in_nats(*self.pair_critic.all_pairs(described, inputs))
        elif self.pair_critic is not None:
            size = ops.shape(inputs)[0]
            # Evenly spaced partners, as held-out rows may be sorted by their response.
            shifts = ops.arange(JOINT_CANDIDATES) * size // JOINT_CANDIDATES
            partners = (ops.arange(size)[:, None] + shifts[None]) % size
            scores = self.pair_critic.chosen_pairs(described, inputs, partners)
            information = self._in_nats(scores[:, 0], scores)
        return information, objective.blend(information, linear)

    def column_models(self, response: Response) -> list[ColumnModel]:
        return column_models(
            response,
            self.densities.arrays() if self.densities else [],
            [critic.arrays() for critic in self.class_critics],
            np.stack([self.temperatures.numpy(), self.direct_shares.numpy()], axis=1),
        )

    def _in_nats(self, matched: Tensor, candidates: Tensor) -> Tensor:
        divergence = self._options.divergence
        return objective.normalised_bound(
            objective.log_ratio(matched, divergence=divergence),
            objective.log_ratio(candidates, divergence=divergence),
        )

    def _pair_bounds(self, critic: Any, responses: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        pairs, divergence = self._options.pairs, self._options.divergence
        if pairs == "permuted":
            # Batches are shuffled, so a fixed shift is a random permutation with no fixed point.
            size = inputs.shape[0]
            partners = (np.arange(size)[:, None] + [0, size // 2]) % size
            scores = critic.chosen_pairs(responses, inputs, ops.convert_to_tensor(partners))
            matched, mismatched = scores[:, 0], scores[:, 1:]
        else:
            matched, scores = critic.all_pairs(responses, inputs)
            if pairs == "normalised":
                return (objective.normalised_bound(matched, scores),) * 2
            mismatched = objective.off_diagonal(scores)
        ratios = (
            objective.log_ratio(part, divergence=divergence) for part in (matched, mismatched)
        )
        return (
            objective.variational_bound(*ratios, divergence="kl"),
            objective.variational_bound(matched, mismatched, divergence=divergence),
        )

    def _columns(
        self, inputs: Tensor, response: Tensor, heat: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's and column's log ratio, the linear read-out's bound, and y for pairs."""
        count, response = self._grids, ops.transpose(response)
        predictions = self.readout.of_columns(inputs)
        log_ratios, linear, described = [], [], []
        if self.densities is not None:
            lower, upper, log_share, score, value = (
                response[block * count : (block + 1) * count] for block in range(GRID_FIELDS)
            )
            outputs = ops.reshape(self.densities.of_columns(inputs), (MIXTURE_WIDTH, -1))
            odds, locations, rates = formulas.mixture(FAST, outputs)
            rates = rates if heat is None else rates / heat
            edges = ops.reshape(lower, (1, -1)), ops.reshape(upper, (1, -1))
            mass = objective.bin_log_probability(odds, locations, rates, *edges)
            log_ratios.append(ops.reshape(mass, (*mass.shape[:-1], count, -1)) - log_share)
            means = ops.reshape(FAST.matmul(formulas.MEAN_SELECTOR, outputs), (count, -1))
            # Latent values that follow a reference are normal scores, so a linear map can only
            # predict those, and most of the weight goes to the critic's own estimate of the mean.
            # A single coordinate is left to calibration, and needs the linear map not to fold.
            is_free = self._options.reference is None
            target = value if is_free else score
            share = 0.75 if is_free or self._options.dim == 1 else 0.25
            linear.append(
                share * objective.gaussian_bound(predictions[:count], target)
                + (1 - share) * objective.gaussian_bound(means, value)
            )
            described.append(score)
        start = count
        for index, (critic, size) in enumerate(zip(self.class_critics, self._classes, strict=True)):
            labels = np.arange(size, dtype=np.float32)[:, None]
            one_hot = ops.cast(ops.equal(response[GRID_FIELDS * count + index], labels), "float32")
            weighting, scores = (critic.log_shares.value, one_hot), critic.of_columns(inputs)
            scores = scores if heat is None else scores / heat
            log_ratios.append(objective.class_log_ratio(scores, *weighting))
            logits = CLASS_READOUT_GAIN * predictions[start : start + size]
            linear.append(ops.mean(objective.class_log_ratio(logits, *weighting), axis=1))
            described.append(one_hot)
            start += size
        return (
            ops.concatenate(log_ratios, axis=-2),
            ops.mean(ops.concatenate(linear)),
            ops.transpose(ops.concatenate(described)),
        )


class PushForwardCritic(keras.layers.Layer):
    """Q, with the bank of reference draws that it compares latent values to."""

    def __init__(self, options: Options, network: Any) -> None:
        super().__init__(dtype="float32", name="push_forward_critic")
        dim = options.dim
        self.network = network or Perceptron((dim, *options.critic_hidden, 1))
        if network is not None:
            _check_one_score(network(ops.zeros((2, dim))), "reference_critic")
        self.bank = self.add_weight((BANK_SIZE, dim), "zeros", trainable=False)
        self.quantiles = self.add_weight((dim, len(LEVELS) + 2), "zeros", trainable=False)
        self.covariance = self.add_weight((dim, dim), "identity", trainable=False)
        self.built = True

    def draws(self, step: Tensor, count: Any) -> Tensor:
        """A fresh selection for each step, with no random state to save or to share."""
        step = ops.cast(step, "int32") % BANK_SIZE
        rows = step * 7919 + (ops.arange(count, dtype="int32") % BANK_SIZE) * (2 * step + 1)
        return ops.transpose(backend.xp.take(self.bank.value, rows % BANK_SIZE, axis=0))

    def score(self, points: Tensor) -> Tensor:
        """Q at points of shape (dim, n)."""
        if isinstance(self.network, Perceptron):
            return self.network.of_columns(PUSH_FORWARD_GAIN * points)[0]
        return ops.reshape(ops.cast(self.network(ops.transpose(points)), "float32"), (-1,))

    def bounds(self, latent: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """The logistic bound that Q ascends, and the KL bound (2.9)."""
        return objective.push_forward_bounds(self.score(ops.concatenate([latent, draws], axis=1)))


def _check_one_score(scores: Tensor, argument: str) -> None:
    if tuple(scores.shape) not in ((2,), (2, 1)):
        raise ValueError(
            f"`{argument}` must return one score per row. Received shape: {scores.shape[1:]}"
        )
