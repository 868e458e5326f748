"""The terms of the MSRL objective, as pure functions. Numbers refer to Zheng, Lin and Huang."""

import math

from keras import ops

from keras_msrl.formulas import Tensor

MAX_LOG_RATIO = 10.0
MIN_RESIDUAL = 1e-3  # Of a unit-variance response: keeps a perfect fit's logarithm finite.
SELECTION_SCALE = 0.15  # Below this norm the input penalty is linear, and above it logarithmic.


def variational_bound(matched: Tensor, mismatched: Tensor, *, divergence: str) -> Tensor:
    """Lemma 2.2, from critic scores of shape (m,) and (m, k). For KL it is (2.8) plus 1.

    Scores are log density ratios at the optimum, but for chi-squared: see `log_ratio`.
    """
    if divergence == "js":
        return math.log(4) - ops.mean(ops.softplus(-matched)) - ops.mean(ops.softplus(mismatched))
    if divergence == "chi2":
        return 2 * ops.mean(ops.softplus(matched)) - ops.mean(ops.softplus(mismatched) ** 2) - 1
    # Far out, the exponential continues along its tangent, so that it cannot overflow.
    capped = ops.minimum(mismatched, MAX_LOG_RATIO)
    return ops.mean(matched) - ops.mean(ops.exp(capped) * (1 + (mismatched - capped))) + 1


def log_ratio(scores: Tensor, *, divergence: str) -> Tensor:
    return ops.log(ops.softplus(scores) + 1e-12) if divergence == "chi2" else scores


def normalised_bound(matched: Tensor, candidates: Tensor) -> Tensor:
    """(2.8) plus 1, for the critic normalised over each row's (m, k) candidates (InfoNCE).

    The candidates include the matched pair, so the bound is at most log k.
    """
    count = ops.cast(ops.shape(candidates)[1], matched.dtype)
    return ops.mean(matched - ops.logsumexp(candidates, axis=1)) + ops.log(count)


def off_diagonal(scores: Tensor) -> Tensor:
    """The m (m - 1) pairs of the U-statistic in (2.8), from all (m, m)."""
    size = scores.shape[0]
    return ops.reshape(ops.reshape(scores, (-1,))[1:], (size - 1, size + 1))[:, :-1]


def bin_log_probability(
    logits: Tensor, locations: Tensor, rates: Tensor, lower: Tensor, upper: Tensor
) -> Tensor:
    """The log mass that a logistic mixture (components last) puts between two edges."""
    lower, upper = ops.expand_dims(lower, -1), ops.expand_dims(upper, -1)
    # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), with no cancellation.
    log_masses = (
        ops.log(-ops.expm1((lower - upper) * rates))
        - ops.softplus((locations - upper) * rates)
        - ops.softplus((lower - locations) * rates)
    )
    return ops.logsumexp(logits + log_masses, axis=-1) - ops.logsumexp(logits, axis=-1)


def class_log_ratio(scores: Tensor, log_shares: Tensor, one_hot: Tensor) -> Tensor:
    """The summand of (5.1) plus 1, for critics normalised so that sum_k p_k exp(D_k) = 1."""
    normaliser = ops.logsumexp(scores + log_shares, axis=-1, keepdims=True)
    return ops.sum(one_hot * (scores - normaliser), axis=-1, keepdims=True)


def gaussian_bound(predictions: Tensor, targets: Tensor) -> Tensor:
    """-log(1 - R^2) / 2 for each unit-variance column: its information if all were normal."""
    return -0.5 * ops.log(ops.mean((predictions - targets) ** 2, axis=0) + MIN_RESIDUAL)


def push_forward_bound(on_latent: Tensor, on_draws: Tensor) -> Tensor:
    """(2.9) plus 1, at the best constant shift of Q: a bound on KL(P_R || reference)."""
    count = ops.cast(ops.shape(on_draws)[0], on_draws.dtype)
    return ops.mean(on_latent) - ops.logsumexp(on_draws) + ops.log(count)


def moment_gap(latent: Tensor, wanted_covariance: Tensor) -> Tensor:
    """Zero when the latent values are centred and have the wanted covariance."""
    second = ops.matmul(ops.transpose(latent), latent) / latent.shape[0]
    return ops.sum((second - wanted_covariance) ** 2) + 2 * ops.sum(ops.mean(latent, axis=0) ** 2)


def selection_penalty(squared_norms: Tensor, weights: Tensor) -> Tensor:
    """A concave group lasso: it removes weak inputs and barely shrinks strong ones."""
    norms = ops.sqrt(squared_norms + 1e-8)
    return SELECTION_SCALE * ops.sum(ops.log1p(weights * norms / SELECTION_SCALE))
