"""Each column's information about a target, as scikit-learn's feature selectors take it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_msrl.tsp.columns import Sample, read_columns
from keras_msrl.tsp.estimator import information_in
from keras_msrl.tsp.independence import PERMUTATIONS, permutation_test


def column_scores(x: Any, y: Any) -> np.ndarray:
    """`mutual_information` of each column of `x` with `y`, for `SelectKBest(column_scores)`."""
    return np.array([information_in(sample) for sample in _by_column(x, y)])


def column_tests(
    x: Any, y: Any, *, seed: int | None = 0, permutations: int = PERMUTATIONS
) -> tuple[np.ndarray, np.ndarray]:
    """`column_scores`, and each column's p-value from `independence_test`."""
    results = [
        (information_in(sample), permutation_test(sample, seed, permutations).pvalue)
        for sample in _by_column(x, y)
    ]
    scores, pvalues = np.transpose(results)
    return scores, pvalues


def _by_column(x: Any, y: Any) -> Iterator[Sample]:
    target = read_columns(y, "y")
    return (Sample.of([column], target) for column in read_columns(x, "x", max_columns=np.inf))
