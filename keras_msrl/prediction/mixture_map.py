"""A triangular, one-to-one map that makes the coordinates of latent values independent.

Each coordinate goes through its distribution function given the earlier ones (Rosenblatt 1952),
under a mixture of normal laws, for which that has a closed form.
"""

from dataclasses import dataclass

import numpy as np

from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.columns import sample_rows
from keras_msrl.prediction import formulas

ROWS = 16_000
ROUNDS = 30
PRIOR_ROWS = 0.02  # What pulls a piece of few rows towards a broad one.


@record
@dataclass
class MixtureMap:
    # (dim + 1, dim * pieces): from a point and a 1 to its standard score in each piece, for each
    # coordinate given the earlier ones.
    scoring: Tensor
    log_weights: Tensor  # (dim, pieces): a piece's share, times its densities' factors so far.

    def __call__(self, xp: Namespace, values: Tensor) -> Tensor:
        """From -1 to 1, and uniform where `values` follow the mixture."""
        flat = xp.matmul(values, self.scoring[:-1]) + self.scoring[-1]
        scores = xp.reshape(flat, (-1, *self.log_weights.shape))
        squares = scores * scores
        of_earlier = np.tril(np.full((self.log_weights.shape[0],) * 2, -0.5), -1)
        shares = formulas.softmax(xp, xp.matmul(of_earlier, squares) + self.log_weights)
        # The normal distribution function to 3e-4. ONNX has no float64 error function.
        curves = xp.tanh(scores * (51 / 64 + 37 / 1024 * squares))
        return xp.sum(shares * curves, axis=-1)


def learn_mixture_map(values: np.ndarray, pieces: int, min_deviation: float) -> MixtureMap:
    """By expectation maximisation, for `values` that are centred and white."""
    values = sample_rows(values, ROWS)
    rows, dim = values.shape
    extended = np.column_stack([values, np.ones(rows)])
    upper = np.triu_indices(dim + 1)
    products = extended[:, upper[0]] * extended[:, upper[1]] if pieces > 1 else None
    shares = _first_shares(values, pieces)
    for _ in range(ROUNDS if pieces > 1 else 0):
        moments = np.zeros((pieces, dim + 1, dim + 1))
        moments[:, *upper] = moments[:, *upper[::-1]] = shares.T @ products
        scoring, log_factors = _fit_pieces(moments, min_deviation)
        forms = scoring.mT @ scoring * (np.eye(dim + 1) / 2 - 1)
        shares = formulas.softmax(np, products @ forms[:, *upper].T + log_factors[:, -1])
    scoring, log_factors = _fit_pieces(
        np.stack([extended.T * own @ extended for own in shares.T]), min_deviation
    )
    return MixtureMap(scoring.T.reshape(dim + 1, -1), log_factors[:, :-1].T)


def _first_shares(values: np.ndarray, pieces: int) -> np.ndarray:
    """Soft, so that the result changes little where the values change little."""
    centres = values[np.random.default_rng(0).choice(len(values), pieces, replace=False)]
    return formulas.softmax(np, 4 * (2 * values @ centres.T - np.sum(centres**2, axis=1)))


def _fit_pieces(moments: np.ndarray, min_deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """From each piece's sums of (x, 1)(x, 1)' to its scoring matrix and its running log factors."""
    dim, counts = moments.shape[1] - 1, moments[:, -1:, -1:] + 1e-9
    means = moments[:, :-1, -1:] / counts
    scatter = moments[:, :-1, :-1] - counts * means @ means.mT
    prior = PRIOR_ROWS * len(moments) ** (-2 / dim)
    floor = (prior / (counts + PRIOR_ROWS) + min_deviation**2) * np.eye(dim)
    whitening = np.linalg.inv(np.linalg.cholesky(scatter / (counts + PRIOR_ROWS) + floor))
    factors = np.hstack([counts[:, 0], np.diagonal(whitening, axis1=1, axis2=2)])
    return np.concatenate([whitening, -whitening @ means], axis=2), np.cumsum(np.log(factors), 1)
