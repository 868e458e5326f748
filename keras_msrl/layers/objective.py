"""The terms of the MSRL objective, as pure functions. Numbers refer to Zheng, Lin and Huang."""

import math

from keras import ops

from keras_msrl._utils.tensors import Tensor
from keras_msrl.data.batch import Targets
from keras_msrl.layers.fast_paths import with_ones

INFORMATION_SHARE = 0.25  # The weight of (2.7) in the representer's loss: see `blend`.
FIRST_RANK_SHARE = 0.15
MAX_LOG_RATIO = 10.0
MAX_EXPONENT = 30.0
MIN_RESIDUAL = 1e-3  # Of a unit-variance response: keeps a perfect fit's logarithm finite.
SELECTION_SCALE = 0.15  # Below this norm the input penalty is linear, and above it logarithmic.


def mean(values: Tensor, weights: Tensor | None, *, axis: int | None = None) -> Tensor:
    """It is 0 where nothing has weight."""
    if weights is None:
        return ops.mean(values, axis=axis)
    return ops.sum(values * weights, axis=axis) / ops.maximum(ops.sum(weights, axis=axis), 1e-30)


def variational_bound(
    matched: Tensor, mismatched: Tensor, *, divergence: str, pair_weights: Tensor | None = None
) -> Tensor:
    """Lemma 2.2, from critic scores of shape (m,) and (m, k). For KL it is (2.8) plus 1.

    Scores are log density ratios at the optimum, but for chi-squared: see `log_ratio`. With
    `pair_weights` of shape (m, k), a matched pair weighs as much as its row of mismatched ones.
    """
    if divergence == "js":
        gain, cost, offset = -ops.softplus(-matched), ops.softplus(mismatched), math.log(4)
    elif divergence == "chi2":
        gain, cost, offset = 2 * ops.softplus(matched), ops.square(ops.softplus(mismatched)), -1
    else:
        # Far out, the exponential continues along its tangent, so that it cannot overflow.
        capped = ops.minimum(mismatched, MAX_LOG_RATIO)
        gain, cost, offset = matched, ops.exp(capped) * (1 + (mismatched - capped)), 1
    row_weights = None if pair_weights is None else ops.sum(pair_weights, axis=1)
    return mean(gain + offset, row_weights) - mean(cost, pair_weights)


def log_ratio(scores: Tensor, *, divergence: str) -> Tensor:
    return ops.log(ops.softplus(scores) + 1e-12) if divergence == "chi2" else scores


def normalised_bound(
    matched: Tensor,
    candidates: Tensor,
    row_weights: Tensor | None = None,
    pair_weights: Tensor | None = None,
) -> Tensor:
    """(2.8) plus 1, for the critic normalised over each row's (m, k) candidates (InfoNCE).

    The candidates include the matched pair, so the bound is at most log k.
    """
    if pair_weights is None:
        count = ops.cast(ops.shape(candidates)[1], matched.dtype)
    else:
        candidates, count = candidates + ops.log(pair_weights), ops.sum(pair_weights, axis=1)
    return mean(matched - ops.logsumexp(candidates, axis=1) + ops.log(count), row_weights)


def off_diagonal(scores: Tensor) -> Tensor:
    """The m (m - 1) pairs of the U-statistic in (2.8), from all (m, m)."""
    size = scores.shape[0]
    return ops.reshape(ops.reshape(scores, (-1,))[1:], (size - 1, size + 1))[:, :-1]


def bin_log_probability(
    odds: Tensor, locations: Tensor, rates: Tensor, lower: Tensor, upper: Tensor
) -> Tensor:
    """The log mass that logistic mixtures (..., components, n) put between edges (..., 1, n)."""
    # sigmoid(b) - sigmoid(a) = (1 - exp(a - b)) / ((1 + exp(a)) (1 + exp(-b))): no cancellation.
    half_width = ops.tanh(0.5 * (upper - lower) * rates)
    below = _capped_exp((lower - locations) * rates)
    above = _capped_exp((locations - upper) * rates)
    masses = 2 * half_width / ((1 + half_width) * (1 + below) * (1 + above))
    return ops.log(ops.sum(odds * masses, axis=-2) / ops.sum(odds, axis=-2))


def _capped_exp(values: Tensor) -> Tensor:
    """Past the cap the value stays finite, and its logarithm keeps its slope."""
    return ops.exp(values - ops.stop_gradient(ops.relu(values - MAX_EXPONENT)))


def class_log_ratio(scores: Tensor, log_shares: Tensor, one_hot: Tensor) -> Tensor:
    """The summand of (5.1) plus 1, for (..., K, n) critics normalised to sum_k p_k exp(D_k) = 1."""
    normaliser = ops.logsumexp(scores + log_shares, axis=-2, keepdims=True)
    return ops.sum(one_hot * (scores - normaliser), axis=-2, keepdims=True)


def gaussian_bound(predictions: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """-log(1 - R^2) / 2 for unit-variance (columns, n): the information if all were normal."""
    squares = ops.square(predictions - targets)
    # A column with no row in the batch explains nothing.
    residual = (
        mean(squares, None, axis=1) if weights is None else 1 + mean(squares - 1, weights, axis=1)
    )
    return -0.5 * ops.log(residual + MIN_RESIDUAL)


def ranks_first(targets: Targets, ramp: Tensor) -> Targets:
    """Values that start with some normal score, as a long tail alone leaves most rows unordered."""
    if (own := targets.continuous) is None:
        return targets
    value = own.value + FIRST_RANK_SHARE * (1 - ramp) * (own.score - own.value)
    return targets._replace(continuous=own._replace(value=value))


def blend(information: Tensor, readout: Tensor) -> Tensor:
    """What R maximises. The read-out makes training efficient, and keeps R from folding."""
    return INFORMATION_SHARE * information + (1 - INFORMATION_SHARE) * readout


def push_forward_bounds(
    on_latent: Tensor, on_draws: Tensor, weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """From Q on latent values and on reference draws, two bounds that peak at the log ratio.

    The first is the logistic bound. The second is (2.9) plus 1, at the best constant shift of Q:
    a bound on KL(P_R || reference), where the latent values have the given `weights`.
    """
    odds = ops.exp(ops.clip(on_draws, -MAX_EXPONENT, MAX_EXPONENT))
    logistic = variational_bound(on_latent, on_draws, divergence="js")
    return logistic, mean(on_latent, weights) - ops.log(ops.mean(odds))


def moment_gap(latent: Tensor, wanted_covariance: Tensor) -> Tensor:
    """Zero when latent values (dim, n) are centred and have the wanted covariance."""
    extended = with_ones(latent)  # Its second moments hold the means, and a 1 in the corner.
    moments = ops.matmul(extended, ops.transpose(extended)) / latent.shape[1]
    return ops.sum(ops.square(moments - ops.pad(wanted_covariance, [(0, 1), (0, 1)]))) - 1


def selection_penalty(squared_norms: Tensor, weights: Tensor) -> Tensor:
    """A concave group lasso: it removes weak inputs and barely shrinks strong ones."""
    norms = ops.sqrt(squared_norms + 1e-8)
    return SELECTION_SCALE * ops.sum(ops.log1p(weights * norms / SELECTION_SCALE))
