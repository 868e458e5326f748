"""Measures of a representation `r` of shape (n, dim): against a response, or a reference."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from keras_msrl.data.references import Reference, draw_reference

MAX_PAIRWISE_ROWS = 100_000
BLOCK_PAIRS = 2**16
SORTING_ROWS = 30_000  # From here, dcor's n log n method repays the seconds that its import takes.


def rv_coefficient(r: ArrayLike, y: ArrayLike) -> float:
    """|R'Y|^2 / (|R'R| |Y'Y|) on centred columns: the "DC" of the paper's tables.

    It rewards redundancy: d uncorrelated coordinates of equal variance cannot pass 1 / sqrt(d)
    against a scalar response.
    """
    a, b = (part - part.mean(axis=0) for part in _paired(r, y))
    scale = np.linalg.norm(a.T @ a) * np.linalg.norm(b.T @ b)
    return float(np.sum((a.T @ b) ** 2) / scale) if scale > 0 else 0.0


def distance_correlation(r: ArrayLike, y: ArrayLike) -> float:
    """Szekely's distance correlation. Time is quadratic in n, unless both sides are one column."""
    a, b = _paired(r, y)
    if a.shape[1] == b.shape[1] == 1 and len(a) > SORTING_ROWS:
        import dcor

        return float(dcor.distance_correlation(a, b))
    if len(a) > MAX_PAIRWISE_ROWS:
        raise ValueError(
            f"The distance correlation of several columns takes at most {MAX_PAIRWISE_ROWS:,} "
            f"rows, as it compares every pair. Pass a sample. Received: {len(a):,}"
        )
    # dcor would hold several matrices of all pairs at once, so these sums go by blocks of rows.
    products, means = np.zeros((2, 2)), []
    for rows in np.array_split(np.arange(len(a)), min(len(a), 1 + len(a) ** 2 // BLOCK_PAIRS)):
        distances = np.stack([cdist(side[rows], side) for side in (a, b)])
        flat = distances.reshape(2, -1)
        products += [[np.dot(left, right) for right in flat] for left in flat]
        means.append(distances.mean(axis=2))
    by_row = np.hstack(means)
    overall = by_row.mean(axis=1)
    moments = products / len(a) ** 2 - 2 * by_row @ by_row.T / len(a) + np.outer(overall, overall)
    scale = np.sqrt(moments[0, 0] * moments[1, 1])
    return float(np.sqrt(max(moments[0, 1], 0) / scale)) if scale > 0 else 0.0


def average_prediction_error(
    r_train: ArrayLike, y_train: ArrayLike, r_test: ArrayLike, y_test: ArrayLike
) -> float:
    """The paper's APE: the test RMSE of a linear regression fitted on the training rows."""
    (a, b), (new_a, new_b) = _paired(r_train, y_train), _paired(r_test, y_test)
    slopes = np.linalg.lstsq(a - a.mean(axis=0), b - b.mean(axis=0), rcond=None)[0]
    residuals = new_b - b.mean(axis=0) - (new_a - a.mean(axis=0)) @ slopes
    return float(np.sqrt(np.mean(residuals**2)))


def reference_distance(
    r: ArrayLike, reference: Reference = "uniform", *, seed: int = 0
) -> np.ndarray:
    """The Kolmogorov-Smirnov distance of each coordinate from the reference's marginal."""
    from scipy.stats import ks_2samp

    values = _matrix(r)
    draws = draw_reference(reference, 200_000, values.shape[1], seed=seed)
    return ks_2samp(values, draws, method="asymp").statistic


def reference_auc(r: ArrayLike, reference: Reference = "uniform", *, seed: int = 0) -> float:
    """Held-out AUC of a boosted classifier that tells `r` from reference draws. 0.5 is a match."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from threadpoolctl import threadpool_limits

    values = _matrix(r)
    pooled = np.vstack([values, draw_reference(reference, *values.shape, seed=seed)])
    labels, folds = (
        np.repeat([0, 1], len(values)),
        StratifiedKFold(3, shuffle=True, random_state=seed),
    )
    classifier = HistGradientBoostingClassifier(random_state=seed)
    with threadpool_limits(1, "openmp"):  # On so few columns, more threads only wait on each other.
        return float(
            cross_val_score(classifier, pooled, labels, cv=folds, scoring="roc_auc").mean()
        )


def _matrix(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, dtype=np.float64)
    if not np.isfinite(array).all():
        raise ValueError("A metric was given NaN or infinite values.")
    return array.reshape(len(array), -1)


def _paired(r: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    a, b = _matrix(r), _matrix(y)
    if len(a) != len(b):
        raise ValueError(f"`r` has {len(a)} rows but `y` has {len(b)}.")
    return a, b
