"""Response means as extra features, for columns with too many categories for indicators."""

from dataclasses import replace

import numpy as np
import pandas as pd

from keras_msrl.data.columns import Table
from keras_msrl.data.encoding import Column, Encoding
from keras_msrl.data.learn_encoding import MAX_INDICATORS
from keras_msrl.data.weights import Weights, or_ones

MAX_TARGETS = 8
FOLDS = 10
PRIOR_ROWS = 5.0


def with_category_means(
    encoding: Encoding, table: Table, rows: np.ndarray | None, targets: np.ndarray, weight: Weights
) -> Encoding:
    """`encoding`, extended with each category's mean of the `targets` of `rows`."""
    columns, tally = list(encoding.columns), _Tally(table, rows, targets, weight)
    for index, column in enumerate(columns):
        if len(column.labels) > MAX_INDICATORS + 1 and not column.is_context:
            means = _shrunk_means(tally.sums(column, index)[0].sum(axis=0))
            vectors = np.hstack([column.vectors, means])  # type: ignore[list-item]
            columns[index] = replace(column, vectors=vectors, mean_count=means.shape[1])
    return replace(encoding, columns=columns)


def without_category_means(encoding: Encoding) -> Encoding:
    columns = [
        column
        if column.vectors is None or not column.mean_count
        else replace(column, vectors=column.vectors[:, : -column.mean_count], mean_count=0)
        for column in encoding.columns
    ]
    return replace(encoding, columns=columns)


def cross_fit_means(
    encoding: Encoding,
    features: np.ndarray,
    table: Table,
    rows: np.ndarray | None,
    targets: np.ndarray,
    weight: Weights,
    units: np.ndarray | None,
) -> None:
    """If the means came from these rows, give each the means of the other folds, in `features`.

    A row could otherwise read its own response.
    """
    tally, owners = _Tally(table, rows, targets, weight, units), np.array(encoding.owners[0])
    for index, column in enumerate(encoding.columns):
        if column.vectors is None or not column.mean_count:
            continue
        sums, codes = tally.sums(column, index)
        stored, whole = column.vectors[:, -column.mean_count :], sums.sum(axis=0)
        if whole.shape[1] == column.mean_count + 1 and np.allclose(_shrunk_means(whole), stored):
            own = np.flatnonzero(owners == column.name)[-column.mean_count :]
            features[:, own] = _shrunk_means(whole - sums)[tally.folds, codes]


class _Tally:
    def __init__(
        self,
        table: Table,
        rows: np.ndarray | None,
        targets: np.ndarray,
        weight: Weights,
        units: np.ndarray | None = None,
    ) -> None:
        self._table, self._rows = table, slice(None) if rows is None else rows
        units = np.arange(len(targets)) if units is None else units
        self.folds = np.random.default_rng(0).integers(FOLDS, size=units.max() + 1)[units]
        targets = targets[:, np.argsort(-targets.var(axis=0), kind="stable")[:MAX_TARGETS]]
        weight = or_ones(weight, len(targets))
        centred = targets - np.average(targets, axis=0, weights=weight)
        spread = np.sqrt(np.average(centred**2, axis=0, weights=weight))
        terms = np.column_stack([centred / np.maximum(spread, 1e-6), np.ones(len(targets))])
        self._terms = terms * (weight / weight.mean())[:, None]

    def sums(self, column: Column, index: int) -> tuple[np.ndarray, np.ndarray]:
        """By fold and category, the sum of each target and then of the weights. And the codes."""
        codes = column.read(pd.DataFrame(self._table).iloc[self._rows, index])
        sums = np.zeros((FOLDS, len(column.labels) + 1, self._terms.shape[1]))
        np.add.at(sums, (self.folds, codes), self._terms)
        # Knowing both a category and its other folds' mean, a network could work out this fold's.
        sums[:, : MAX_INDICATORS + 1, :-1] = 0
        return sums, codes


def _shrunk_means(sums: np.ndarray) -> np.ndarray:
    return sums[..., :-1] / (sums[..., -1:] + PRIOR_ROWS)
