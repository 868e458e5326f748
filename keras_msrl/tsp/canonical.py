"""Cross-fitted canonical variates: the functions of x and of y that follow each other best.

A row's variates come from weights that were learned without it, so chance gains nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular

FOLDS = 5
RIDGES = (0.02, 0.5, 8.0, 130.0)
# Rows serve as both teachers and tests, which doubles the variance of a correlation by chance.
LEAST_SCORE = 3.4 * np.sqrt(2)


@dataclass(frozen=True)
class Variates:
    """Column j of `x` goes with column j of `y`. The strongest pair is first."""

    x: np.ndarray
    y: np.ndarray
    unlearned: np.ndarray  # The nats that each pair loses as its weights are inexact.


def canonical_variates(x: np.ndarray, y: np.ndarray, most: int) -> Variates:
    """Those of at most `most` pairs that beat chance. The features' rows are in random order."""
    most, width, n_rows = min(most, x.shape[1], y.shape[1]), x.shape[1], len(x)
    parts = np.array_split(np.hstack([x, y]), FOLDS)
    grams = [(part.T @ part).astype(np.float64) for part in parts]
    whole = np.sum(grams, axis=0)

    def held_out(fold: int, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        return _weights(whole - grams[fold], width, ridge, most)

    tries = {ridge: held_out(0, ridge) for ridge in RIDGES}
    ridge = max(tries, key=lambda ridge: _nats(grams[0], *tries[ridge]).sum())
    weights = [tries[ridge], *(held_out(fold, ridge) for fold in range(1, FOLDS))]
    variates, gaps = [], []
    for part, gram, (left, right) in zip(parts, grams, weights, strict=True):
        signs = np.where(np.sum(left * (whole[:width, :width] @ weights[0][0]), axis=0) < 0, -1, 1)
        own = np.stack([part[:, :width] @ (left * signs), part[:, width:] @ (right * signs)])
        own -= own.mean(axis=1, keepdims=True)
        spread = own.std(axis=1, keepdims=True)
        variates.append(own / np.where(spread > 1e-12, spread, np.inf))
        gaps.append(_nats(whole - gram, left, right) - _nats(gram, left, right))
    left, right = np.concatenate(variates, axis=1)
    products = left * right
    is_real = products.sum(axis=0) > LEAST_SCORE * np.sqrt(
        np.maximum(n_rows, np.sum((products - products.mean(axis=0)) ** 2, axis=0))
    )
    # The rows that taught flatter the weights by as much as new rows find them wanting.
    unlearned = np.maximum(np.mean(gaps, axis=0), 0) / 2
    return Variates(left[:, is_real], right[:, is_real], unlearned[is_real])


def ranks_in_folds(variate: np.ndarray, seed: int) -> np.ndarray:
    """Uniform in every fold, with ties broken at random.

    Each fold has its own weights. If the values on both sides betrayed it, a tree would count that.
    """
    rng, shares = np.random.default_rng(seed), []
    for own in np.array_split(variate, FOLDS):
        ranks = np.argsort(np.lexsort([rng.random(len(own)), own]))
        shares.append((ranks + rng.random(len(own))) / len(own))
    return np.concatenate(shares)


def _weights(
    gram: np.ndarray, width: int, ridge: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    # The floor is the rounding error of single precision, in which the sums were made.
    gram = gram + np.diag(ridge + 1e-5 * np.diag(gram))
    left = cholesky(gram[:width, :width], lower=True, check_finite=False)
    right = cholesky(gram[width:, width:], lower=True, check_finite=False)
    whitened = _solve(left, _solve(right, gram[width:, :width]).T)
    size = whitened.shape[1]
    across = eigh(whitened.T @ whitened, subset_by_index=[size - count, size - 1])[1][:, ::-1]
    return _solve(left, whitened @ across, "T"), _solve(right, across, "T")


def _solve(lower: np.ndarray, values: np.ndarray, trans: str = "N") -> np.ndarray:
    return solve_triangular(lower, values, trans=trans, lower=True, check_finite=False)


def _nats(gram: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each pair's information if it were normal, on the rows that made `gram`."""
    width = len(left)
    between = np.sum(left * (gram[:width, width:] @ right), axis=0)
    own = np.sum(left * (gram[:width, :width] @ left), axis=0)
    other = np.sum(right * (gram[width:, width:] @ right), axis=0)
    correlations = between / np.sqrt(np.maximum(own * other, 1e-300))
    return -np.log1p(-(np.clip(correlations, 0, 1 - 1e-6) ** 2)) / 2
