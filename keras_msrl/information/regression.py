"""What is left of some columns once others have explained what they can."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keras_msrl.information.blocks import blocks_of, centred
from keras_msrl.information.summaries import summaries
from keras_msrl.tsp import features
from keras_msrl.tsp.cells import Cells
from keras_msrl.tsp.columns import Column, Sample
from keras_msrl.tsp.reduction import MAX_CURVED_COLUMNS, MAX_JOINT_COLUMNS
from keras_msrl.tsp.screening import MAX_SCREENED_PAIRS, find_openings

RIDGES = np.geomspace(1e-3, 1e6, 19)
MIN_NETWORK_ROWS = 100
INTERACTING = 0.03  # The share of a variance that only functions of several columns explain.
TRUSTED = 0.7  # The share of the rows that count in full.
FEW_VALUES = 16
LARGEST_TIE = 0.1  # As a share of the rows.
BIN_WIDTH = 0.1  # In standard deviations.


@dataclass(frozen=True)
class _Design:
    """Features, turned so that they are uncorrelated."""

    axes: np.ndarray
    energies: np.ndarray

    @classmethod
    def of(cls, blocks: list[np.ndarray]) -> "_Design":
        matrix = np.hstack(blocks).astype(np.float64)
        energies, turn = np.linalg.eigh(matrix.T @ matrix)
        kept = energies > RIDGES[0] / 100
        return cls(matrix @ (turn[:, kept] / np.sqrt(energies[kept])), energies[kept])


class Regression:
    """Ridge regression on `given`. Each target takes the features and penalty that suit it best."""

    def __init__(
        self, given: list[Column], targets: list[Column], *, thorough: bool = False
    ) -> None:
        """If `thorough`, a network also predicts the first `targets`, where that may help."""
        screened = targets[: MAX_SCREENED_PAIRS // max(len(given), 1)]
        openings = find_openings(Sample(given + screened, len(given))) if given else []
        linked = dict.fromkeys(a for opening in openings for a in opening.axes if a < len(given))
        self.leading = [given[axis] for axis in linked] or given
        self._n_rows = len((given + targets)[0].codes)
        self.rare_labels = list(filter(features.has_rare_labels, given))
        self.by_relevance = [given[axis] for axis in linked | dict.fromkeys(range(len(given)))]
        self._designs: list[_Design] = []
        subsets = [given, *[self.leading] * (len(self.leading) < len(given))]
        for columns in filter(None, subsets):
            blocks = [features.straight(columns, features.tamed)]
            self._designs.append(_Design.of(blocks))
            if len(columns) <= MAX_CURVED_COLUMNS:
                blocks.append(features.curves(columns))
                self._designs.append(_Design.of(blocks))
        additive = list(self._designs)
        for columns in subsets:
            if 0 < len(columns) <= MAX_JOINT_COLUMNS:
                blocks = [features.straight(columns, features.tamed), features.products(columns)]
                self._designs.append(_Design.of(blocks))
                blocks += [features.curves(columns), features.joint(columns)]
                self._designs.append(_Design.of(blocks))
        if thorough and len(given) > 1 and len(given[0].codes) >= MIN_NETWORK_ROWS:
            values = features.straight(targets, features.tamed)
            plain, rich = (_residuals(own, values).var(axis=0) for own in (additive, self._designs))
            if len(self.leading) > MAX_JOINT_COLUMNS or (rich < (1 - INTERACTING) * plain).any():
                self._add_summaries(summaries(given, targets))

    def _add_summaries(self, found: list[Column]) -> None:
        blocks = [features.straight(found, features.tamed), features.curves(found, 30)]
        few = self.leading[:MAX_JOINT_COLUMNS]
        self._designs.append(_Design.of(blocks))
        blocks += [features.straight(few, features.tamed), features.products(few)]
        self._designs.append(_Design.of([*blocks, features.curves(few), features.joint(few)]))
        if len(self.leading) > 2:
            self.leading = found

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """Of a matrix. Each row's prediction is made without that row."""
        return _residuals(self._designs, targets)

    @cached_property
    def blocks(self) -> Cells:
        return blocks_of(self.rare_labels, self.leading, self._n_rows)

    @cached_property
    def trust(self) -> np.ndarray | float:
        """A weight for each row: 1, or less where few rows are near and predictions are poor."""
        if not self._designs:
            return 1.0
        design = max(self._designs, key=lambda design: len(design.energies))
        leverage = design.axes**2 @ (design.energies / (design.energies + 0.1)) + 1e-12
        return np.minimum(np.quantile(leverage, TRUSTED) / leverage, 1)[:, None] ** 2

    def freed(self, column: Column) -> Column:
        """A measurement, less its predicted mean and over its predicted spread.

        Given the predictors this loses nothing. Labels and columns with gaps or ties stay the same.
        """
        if not self._designs or not is_measurement(column):
            return column
        scales = [features.normal_scores(column)]
        scales += [features.own_scale(column)] if column.scale == "numbers" else []
        values = np.column_stack(scales)
        # A label's few rows cannot predict its level well, but their mean takes all of it away.
        left = self.residuals(centred(values, self.blocks) if self.rare_labels else values)
        log_spreads = self.log_spreads(left)
        left /= np.exp(log_spreads)
        explained = [
            _entropy(own) - _entropy(rest) - log_spread
            for own, rest, log_spread in zip(
                values.T, left.T, log_spreads.mean(axis=0), strict=True
            )
        ]
        if max(explained) < 5 / len(values):
            return column
        return Column.of(left[:, np.argmax(explained)], "numbers")

    def log_spreads(self, residuals: np.ndarray) -> np.ndarray:
        """For each of a matrix of residuals, up to a constant for each column."""
        found = np.zeros(residuals.shape)
        for _ in range(2):  # The floor under the logarithm makes one pass fall short.
            sizes = np.abs(residuals) / np.exp(found)
            logs = np.log(sizes + 0.2 * sizes.mean(axis=0) + 1e-100)
            found += logs - logs.mean(axis=0) - self.residuals(logs)
        return found


def _residuals(designs: list[_Design], targets: np.ndarray) -> np.ndarray:
    offsets, n_rows = targets - targets.mean(axis=0, dtype=np.float64), len(targets)
    totals = np.sum(offsets**2, axis=0)
    least, residuals = totals * (1 + 2 / n_rows), offsets.copy()
    for design in designs:
        kept = design.energies / (design.energies + RIDGES[:, None])
        along = design.axes.T @ offsets
        free = np.maximum(1 - (1.2 * kept.sum(axis=1, keepdims=True) + 1) / n_rows, 1e-9)
        errors = (totals - (kept * (2 - kept)) @ along**2) / free**2  # Generalised CV.
        errors[free[:, 0] < 0.2] = np.inf
        is_better, least = errors.min(axis=0) < least, np.minimum(least, errors.min(axis=0))
        if is_better.any():
            chosen = errors.argmin(axis=0)[is_better]
            fitted = design.axes @ (kept[chosen].T * along[:, is_better])
            leverage = (design.axes**2 @ kept.T)[:, chosen]
            residuals[:, is_better] = (offsets[:, is_better] - fitted) / np.maximum(
                1 - leverage, 0.1
            )
    return residuals


def is_measurement(column: Column) -> bool:
    return bool(
        column.scale != "labels"
        and not column.has_gaps
        and len(column.values) > FEW_VALUES
        and np.bincount(column.codes).max() <= LARGEST_TIE * len(column.codes)
    )


def _entropy(values: np.ndarray) -> float:
    width = BIN_WIDTH * np.subtract(*np.quantile(values, [0.84, 0.16])) / 2 + 1e-300
    shares = np.unique(np.floor(values / width), return_counts=True)[1] / len(values)
    return float(np.log(width) - shares @ np.log(shares))
