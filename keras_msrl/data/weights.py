"""Row weights. They define the population: a row of weight 2 counts as two, and of 0 as none."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

type Weights = np.ndarray | None  # None where all rows count alike.


def as_weights(values: ArrayLike | None, rows: int) -> Weights:
    if values is None:
        return None
    try:
        weights = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`sample_weight` must hold numbers ({error}).") from error
    if weights.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"`sample_weight` must hold one number for each of {rows:,} rows. "
            f"Received shape: {weights.shape}"
        )
    weights = weights.ravel()
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise ValueError(
            f"`sample_weight` must be finite and not negative, but row {bad[0]} has "
            f"{weights[bad[0]]}."
        )
    return weights


def weights_by_class(labels: pd.Series, class_weight: Mapping[Hashable, float]) -> np.ndarray:
    """A class that is not listed has weight 1, as in Keras."""
    if not all(0 <= weight < np.inf for weight in class_weight.values()):
        raise ValueError(f"`class_weight` must be finite and not negative: {dict(class_weight)}")
    positions, distinct = pd.factorize(labels)
    return np.array([*(class_weight.get(label, 1) for label in distinct), 1.0])[positions]


def unless_equal(weights: Weights) -> Weights:
    return None if weights is None or (weights == weights[:1]).all() else weights


def or_ones(weights: Weights, rows: int) -> np.ndarray:
    return np.ones(rows) if weights is None else weights


def effective_rows(weights: Weights, rows: int) -> float:
    """Kish's count: how many unweighted rows would give a mean as precise."""
    return rows if weights is None else float(1 / np.sum((weights / weights.sum()) ** 2))


def draw_in_proportion(weights: np.ndarray, count: int, offset: float = 0.5) -> np.ndarray:
    """`count` row numbers, in order. Each row occurs as often as is due, to within one."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends[:-1], (np.arange(count) + offset) * (ends[-1] / count), "right")


def weighted_quantiles(values: np.ndarray, levels: ArrayLike, weights: Weights) -> np.ndarray:
    method = "linear" if weights is None else "inverted_cdf"
    return np.quantile(values, levels, weights=weights, method=method)  # type: ignore[call-overload]


def thinned(weights: Weights, rows: int) -> np.ndarray:
    """Row numbers whose chance follows their weight, but for a cap on the heaviest.

    No row is repeated, as its copies would pass for dependence.
    """
    weights = or_ones(weights, rows)
    is_kept = np.random.default_rng(0).random(rows) < weights / np.quantile(weights, 0.99)
    return np.flatnonzero(is_kept)
