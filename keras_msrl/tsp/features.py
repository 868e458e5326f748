"""Functions of one side's columns, from which reductions and regressions are built.

Each is scaled by how much it may be expected to matter, so that one ridge penalty suits all.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import ndtri

from keras_msrl.tsp.columns import Column

MAX_LABELS = 200  # In all of a side's columns, or five times that to give each FEW_LABELS.
FEW_LABELS = 8
MIN_LABEL_ROWS = 5
CURVE_FEATURES = 120
MAX_WAVES = 24
JOINT_FEATURES = (40, 200, 400)  # For one column, two, and more.
ROWS_PER_JOINT_FEATURE = 4
FAR = 8.0  # In standard deviations.


def normal_scores(column: Column) -> np.ndarray:
    """The mean of the standard normal over each value's share of the rows. A gap is 0."""
    counts = np.bincount(column.codes)
    counts[: column.has_gaps] = 0
    edges = ndtri(np.cumsum(np.append(0, counts)) / max(counts.sum(), 1))
    density = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    return (-np.diff(density) * counts.sum() / np.maximum(counts, 1))[column.codes]


def own_scale(column: Column) -> np.ndarray:
    """A column of numbers, standardised, with its far values drawn in. A gap is 0."""
    is_present = column.codes >= column.has_gaps
    numbers = column.values[column.codes[is_present]]
    numbers = numbers / max(np.abs(numbers).max(), 1e-300)
    bulk = np.clip(numbers, *np.quantile(numbers, [0.01, 0.99]))
    standard = (numbers - bulk.mean()) / (bulk.std() or numbers.std() or 1.0)
    near, scaled = np.clip(standard, -FAR, FAR), np.zeros(len(is_present))
    scaled[is_present] = near + np.arcsinh(standard - near)
    return scaled


def tamed(column: Column) -> np.ndarray:
    """Numbers on their own scale unless it crowds them together, and else normal scores."""
    scores = normal_scores(column)
    own = own_scale(column) if column.scale == "numbers" else scores
    return own if own @ scores > 0.9 * np.linalg.norm(own) * np.linalg.norm(scores) else scores


def has_rare_labels(column: Column) -> bool:
    """Whether `straight` would give many of its rows no indicator."""
    if column.scale != "labels":
        return False
    counts = np.sort(np.bincount(column.codes))[::-1]
    commonest = counts[:MAX_LABELS]
    return bool(commonest[commonest >= 2 * MIN_LABEL_ROWS].sum() < 0.9 * counts.sum())


def straight(
    columns: list[Column], score: Callable[[Column], np.ndarray] = normal_scores
) -> np.ndarray:
    """A score for each ordered column, and an indicator for each gap and common label."""
    n_labelled = sum(column.scale == "labels" for column in columns)
    share = MAX_LABELS / max(n_labelled, 1)
    most = int(max(share, min(FEW_LABELS, 5 * share), 1))
    features = []
    for column in columns:
        if column.scale == "labels":
            counts = np.bincount(column.codes)
            common = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else most]
            enough = min(MIN_LABEL_ROWS, counts.max())
            features += [2.0 * (column.codes == code) for code in common if counts[code] >= enough]
        else:
            features += [score(column), *[2.0 * (column.codes == 0)] * column.has_gaps]
    return _matrix(features, len(columns[0].codes))


def curves(columns: list[Column], budget: int = CURVE_FEATURES) -> np.ndarray:
    """With `straight`, these span the smooth functions of each ordered column alone."""
    ordered = [c for c in columns if c.scale != "labels" and len(c.values) - c.has_gaps > 2]
    n_waves, features = int(np.clip(budget // max(len(ordered), 1) - 2, 2, MAX_WAVES)), []
    for column in ordered:
        scores = normal_scores(column).astype(np.float32)
        shares = (column.rows_below(column.codes) + column.rows_below(column.codes + 1)) / 2
        angles = (np.pi * shares / len(scores)).astype(np.float32)
        features += [scores**2 / 3, scores * scores**2 / 20]
        features += [
            np.cos(k * angles) / k**1.5 for k in range(1, min(n_waves + 1, len(column.values)))
        ]
        if column.scale == "numbers":
            features.append(own_scale(column))
    return _matrix(features, len(columns[0].codes))


def products(columns: list[Column]) -> np.ndarray:
    """Of each two ordered columns, and of each with itself."""
    scores = [tamed(column) for column in columns if column.scale != "labels"]
    pairs = combinations_with_replacement(scores, 2)
    return _matrix([first * second / 2 for first, second in pairs], len(columns[0].codes))


def joint(columns: list[Column]) -> np.ndarray:
    """Waves along random directions: the smooth functions of several columns together."""
    n_rows = len(columns[0].codes)
    inputs = straight(columns)
    most = JOINT_FEATURES[min(len(columns), len(JOINT_FEATURES)) - 1]
    count = min(most, n_rows // ROWS_PER_JOINT_FEATURE) // 2
    directions = np.random.default_rng(0).normal(size=(inputs.shape[1], count))
    directions /= np.sqrt(inputs.var(axis=0) @ directions**2 + 1e-12)
    frequencies = np.linspace(0.4, 1 + 6 / len(columns), count)
    angles = inputs @ (directions * frequencies).astype(np.float32)
    amplitudes = (4 / np.sqrt(count + 1) / (1 + frequencies**2)).astype(np.float32)
    waves = np.hstack([np.cos(angles) * amplitudes, np.sin(angles) * amplitudes])
    return waves - waves.mean(axis=0)


def interactions(columns: list[Column]) -> np.ndarray:
    return np.hstack([products(columns), joint(columns)])


def _matrix(features: list[np.ndarray], n_rows: int) -> np.ndarray:
    matrix = np.array(features, np.float32).reshape(len(features), n_rows).T
    return matrix - matrix.mean(axis=0)
