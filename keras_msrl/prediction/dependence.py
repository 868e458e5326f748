"""How several responses go together given x: a Gaussian copula of held-out rows."""

import numpy as np
from scipy.special import ndtr, ndtri

from keras_msrl.data.columns import row_slices
from keras_msrl.data.weights import Weights, or_ones
from keras_msrl.prediction.column_model import ColumnModel

ROUNDS = 30
MAX_VALUES = 20_000  # Rows times columns.
MIN_ROWS = 500
TINY = 1e-6


def draw_levels(
    correlation: np.ndarray | None, shape: tuple[int, int, int], rng: np.random.Generator
) -> np.ndarray:
    """Uniform draws, with the columns on the first axis."""
    if correlation is None:
        return rng.random(shape)
    variances, axes = np.linalg.eigh(correlation)
    factor = axes * np.sqrt(np.maximum(variances, 0))
    return ndtr(np.tensordot(factor, rng.standard_normal(shape), 1))


def learn_correlation(
    models: list[ColumnModel], inputs: np.ndarray, observed: list[np.ndarray], weight: Weights
) -> np.ndarray:
    """A tie, a class or a gap only bounds its normal score, so stochastic EM fills those in."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(inputs))[: max(MAX_VALUES // len(models), MIN_ROWS)]
    weight = or_ones(weight, len(inputs))[rows]
    spans = [
        _span(own, inputs[rows], seen[rows]) for own, seen in zip(models, observed, strict=True)
    ]
    scores, prior = np.zeros((len(models), len(rows))), np.eye(len(models))
    found = [prior]
    for _ in range(ROUNDS):
        precision = np.linalg.inv(found[-1])
        for at, span in enumerate(spans):
            deviation = precision[at, at] ** -0.5
            centre = scores[at] - precision[at] @ scores * deviation**2
            levels = rng.uniform(*ndtr((span - centre) / deviation))
            scores[at] = np.clip(centre + deviation * ndtri(levels), *span)
        moments = scores * (weight / weight.mean()) @ scores.T + prior
        found.append(moments / np.sqrt(np.outer(*[np.diag(moments)] * 2)))
    return np.mean(found[ROUNDS // 2 :], axis=0)


def _span(model: ColumnModel, inputs: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Of shape (2, n): the normal scores between which each value lies, in its own law."""
    places, parts = model.places_of(observed), []
    for rows in row_slices(len(inputs), 256):
        below = np.pad(
            np.cumsum(model.law(np, inputs[rows]).probabilities, axis=1), [(0, 0), (1, 0)]
        )
        parts.append(
            np.take_along_axis(below, np.maximum(places[rows, None], 0) + np.arange(2), axis=1)
        )
    ends = np.where(places >= 0, np.sort(np.concatenate(parts)).T, [[0], [1]])
    return ndtri(np.clip(ends, TINY, 1 - TINY))
