"""Evidence that columns still say something about y, given others.

Functions of each side are stripped of what `given` predicts, and then of their mean among rows
that are nearly alike in it. If the sides are independent given it, products of what is left
average 0, unless both steps have failed on both sides.
"""

from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from keras_msrl.information.blocks import centred
from keras_msrl.information.inputs import varying
from keras_msrl.information.regression import Regression
from keras_msrl.tsp import features
from keras_msrl.tsp.columns import Column

MAX_MODIFIERS = 12
MAX_TARGETS = 24  # The functions of y that products of two columns are tried on.
COLUMNS_AT_ONCE = 100
CURVE_FEATURES = 6
MAX_PAIRED_FEATURES = 2000


class Evidence:
    """All p-values are logarithms, and allow for the many products that were tried."""

    def __init__(self, freed: list[Column], regression: Regression) -> None:
        """`freed` are y's columns, as `regression.freed` returns them."""
        self._regression, self._n_rows = regression, len(freed[0].codes)
        self._cells = regression.blocks
        self._plain_y = self._left_of(features.straight(freed))
        self._y = np.hstack([self._plain_y, self._left_of(_curves(freed))])

    @classmethod
    def about(cls, y: list[Column], given: list[Column]) -> "Evidence":
        y = varying(y)
        regression = Regression(varying(given), y)
        return cls([regression.freed(column) for column in y], regression)

    def of_each(self, x: list[Column]) -> np.ndarray:
        """For each column: in a line, in any smooth way, or in a way that `given` modifies."""
        found = []
        for start in range(0, len(x), COLUMNS_AT_ONCE):
            chunk = x[start : start + COLUMNS_AT_ONCE]
            blocks = [make([column]) for column in chunk for make in (features.straight, _curves)]
            owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
            left = self._left_of(np.hstack(blocks))
            scores = self._scores(left, self._y)
            plain = scores[:, : self._plain_y.shape[1]]
            modified = self._scores(left, self._modified_y)
            for at in range(len(chunk)):
                is_plain, is_own = owners == 2 * at, owners // 2 == at
                families = plain[is_plain], scores[is_own], modified[is_own]
                logs = [log_p_of_best(family) for family in families if family.size]
                found.append(min(logs) + np.log(len(logs)))
        return np.array(found)

    def of_best_pair(self, x: list[Column]) -> tuple[float, list[int]]:
        """For the two columns whose product says most, and their positions."""
        blocks = [features.straight([column]) for column in x[:MAX_PAIRED_FEATURES]]
        owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        owners = owners[:MAX_PAIRED_FEATURES]
        is_pair = owners[:, None] < owners
        if not is_pair.any():
            return 0.0, []
        left = self._left_of(np.hstack(blocks)[:, :MAX_PAIRED_FEATURES])
        scores = np.zeros(is_pair.shape)
        for target in (targets := self._y[:, :MAX_TARGETS].T):
            scores = np.maximum(scores, is_pair * self._scores(left, left * target[:, None]))
        best = np.unravel_index(scores.argmax(), scores.shape)
        tries = is_pair.sum() * len(targets)
        return log_p_of_best(scores) + np.log(tries / scores.size), owners[list(best)].tolist()

    @cached_property
    def _modified_y(self) -> np.ndarray:
        leading = self._regression.by_relevance[:MAX_MODIFIERS]
        if not leading:
            return np.empty((self._n_rows, 0), np.float32)
        modifiers = features.straight(leading)[:, :MAX_MODIFIERS]
        modifiers = np.hstack([modifiers, np.abs(modifiers) - np.abs(modifiers).mean(axis=0)])
        y = self._y[:, :MAX_TARGETS]
        return (y[:, :, None] * modifiers[:, None, :]).reshape(self._n_rows, -1)

    def _left_of(self, matrix: np.ndarray) -> np.ndarray:
        regression = self._regression
        left = centred(regression.residuals(matrix) * regression.trust, self._cells)
        # What `given` fixes exactly leaves rounding errors, which would pass for a signal.
        return (left * (left.std(axis=0) > 1e-3 * matrix.std(axis=0))).astype(np.float32)

    def _scores(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For each column of `x` and of `y`, the size of their mean product in standard errors."""
        cells = self._cells
        shrinkage = np.empty((self._n_rows, 1), np.float32)
        shrinkage[cells.rows, 0] = np.repeat(1 - 1 / np.maximum(cells.sizes, 2), cells.sizes)
        by_rows = (x * x / shrinkage).T @ (y * y)
        # A few rows that are extreme together make a block's products alike, and that sum too low.
        energies = [np.add.reduceat((z * z)[cells.rows], cells.starts) for z in (x, y)]
        by_blocks = energies[0].T @ (
            energies[1] / np.maximum(cells.sizes - 1, 1, dtype=np.float32)[:, None]
        )
        return np.abs(x.T @ y) / np.sqrt(np.maximum(by_rows, by_blocks) + 1e-30)


def pvalue_of(log_pvalue: float) -> float:
    """Never exactly 0."""
    return float(np.clip(np.exp(log_pvalue), np.finfo(float).tiny, 1))


def log_p_of_best(scores: np.ndarray) -> float:
    return float(log_ndtr(-float(scores.max())) + np.log(2 * scores.size))


def _curves(columns: list[Column]) -> np.ndarray:
    return features.curves(columns, CURVE_FEATURES)
