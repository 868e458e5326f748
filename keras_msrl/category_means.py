"""Response means as extra features, for columns with too many categories for indicators."""

import numpy as np
import pandas as pd

from keras_msrl.columns import Table
from keras_msrl.encoding import Encoding

MIN_CATEGORIES = 12
MAX_TARGETS = 8
FOLDS = 10
PRIOR_ROWS = 5.0


def encode_with_category_means(
    encoding: Encoding, table: Table, rows: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Extend `encoding` with each category's mean of `targets`, and encode the training `rows`.

    A training row gets means from the other folds, so that it cannot read its own response.
    """
    targets = targets[:, np.argsort(-targets.var(axis=0), kind="stable")[:MAX_TARGETS]]
    targets = (targets - targets.mean(axis=0)) / np.maximum(targets.std(axis=0), 1e-6)
    folds = np.random.default_rng(0).integers(FOLDS, size=len(rows))
    out_of_fold = {}
    for index, column in enumerate(encoding.columns):
        if len(column.labels) < MIN_CATEGORIES or column.is_context or column.vectors is None:
            continue
        codes = column.read(pd.DataFrame(table).iloc[rows, index])
        sums = np.zeros((FOLDS, len(column.vectors), targets.shape[1] + 1))
        np.add.at(sums, (folds, codes), np.column_stack([targets, np.ones(len(rows))]))
        column.vectors = np.hstack([column.vectors, _shrunk_means(sums.sum(axis=0))])
        out_of_fold[column.name] = _shrunk_means(sums.sum(axis=0) - sums)[folds, codes]
    encoded = encoding.encode(table, rows)
    end = encoding.widths[0]  # Categories are the last features, in column order.
    for column in reversed(encoding.categorical):
        if column.name in out_of_fold:
            encoded[:, end - targets.shape[1] : end] = out_of_fold[column.name]
        if column.vectors is not None and not column.is_context:
            end -= column.vectors.shape[1]
    return encoded


def _shrunk_means(sums: np.ndarray) -> np.ndarray:
    return sums[..., :-1] / (sums[..., -1:] + PRIOR_ROWS)
