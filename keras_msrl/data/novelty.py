"""How unlike the training rows a row is: in one column, or in how its columns go together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.axes import Axes
from keras_msrl.data.drift import Marginals
from keras_msrl.data.encoding import LARGEST, Encoding, Values

FOLDS = 4
MAX_ROWS, MIN_ROWS, MAX_VALUES = 8000, 256, 2**19
MAX_AXES = 32
RIDGE = 0.02  # Else rare labels and exact relations between columns would decide alone.
# In the score, of which an ordinary row has about 1.
EXCESS_WEIGHT, SURPRISE = 20.0, 1000.0
RARE = 0.005  # Labels that were too rare to be stored are a surprise in this share of rows at most.
WIDTH_WEIGHT, SIGN_WEIGHT = 10.0, 1e4
NEW_GAP = 1e6  # The surest sign, so it outranks what chance does in a wide table.
MIN_WHOLE_ROWS = 20  # Beside those at the median.
KNOTS = 101
MIN_FAR = 0.25
FLOOR = 2.0**-7  # Of a positive column's least value.
CONSTANT_WIDTH = 8.0  # Stands for the range of a column that had one value.


def is_watched(encoding: Encoding) -> bool:
    """Images, text and other raw inputs have no columns to compare."""
    return encoding.scaled and len(encoding.row_shape) == 1


@record
@dataclass
class Ranges:
    """What each column of one input held. Bounds are rounded outwards, so none is a row's value."""

    floors: np.ndarray  # Far below the values of a positive column, and else 0.
    lows: np.ndarray
    highs: np.ndarray
    reaches: np.ndarray  # (2, columns): from the median to each bound.
    spans: np.ndarray  # (2, columns): the bounds in plain spreads, where no tail is shortened.
    was_complete: np.ndarray
    was_whole: np.ndarray
    was_unsigned: np.ndarray
    knew_labels: list[bool]  # For each category: whether nearly every row's label was stored.

    @classmethod
    def of(cls, encoding: Encoding, values: Values) -> "Ranges":
        filled = encoding.filled(np, values.numbers)
        least, standard = filled.min(axis=0), np.clip(encoding.standard(filled), -LARGEST, LARGEST)
        floors = np.where(least > 0, np.ldexp(FLOOR, np.frexp(least)[1]), 0.0)
        placed = _placed(np, encoding, values.numbers, floors)
        lows, middles, highs = np.quantile(placed, [0, 0.5, 1], axis=0)
        widths = np.where(highs > lows, np.maximum(highs - lows, 1), CONSTANT_WIDTH)
        steps = 2 ** np.floor(np.log2(widths / 32))
        lows, highs = np.floor(lows / steps) * steps, np.ceil(highs / steps) * steps
        reaches = np.maximum([middles - lows, highs - middles], widths / 4)
        pairs = zip(encoding.categorical, values.codes, strict=True)
        rare = np.array([np.mean(codes == len(column.labels)) for column, codes in pairs])
        return cls(
            floors,
            lows,
            highs,
            np.ceil(reaches / steps) * steps,
            np.stack([np.floor(standard.min(axis=0) - 0.5), np.ceil(standard.max(axis=0) + 0.5)]),
            ~np.isnan(values.numbers).any(axis=0),
            ~(values.numbers % 1 > 0).any(axis=0)
            & (np.sum(placed != middles, axis=0) >= MIN_WHOLE_ROWS),
            least >= 0,
            [bool(rare[rare <= share].sum() < RARE) for share in rare],
        )

    def excess(self, xp: Namespace, encoding: Encoding, numbers: Tensor) -> Tensor:
        """How far each number lies beyond its bounds, in reaches. Negative within them."""
        placed, (below, above) = _placed(xp, encoding, numbers, self.floors), self.reaches
        return xp.maximum((self.lows - placed) / below, (placed - self.highs) / above)

    def score(self, xp: Namespace, encoding: Encoding, values: Values) -> Tensor:
        """Of shape (n, 1), from the most unusual column."""
        parts = []
        if encoding.numeric:
            numbers, (low, high) = values.numbers, self.spans
            standard = xp.clip(encoding.standard(encoding.filled(xp, numbers)), -LARGEST, LARGEST)
            # Among many columns, some are far out by chance, but seldom by many times their width.
            below = (low - standard) * np.where(self.was_unsigned, SIGN_WEIGHT, WIDTH_WEIGHT)
            above = (standard - high) * np.array([WIDTH_WEIGHT])
            widths = xp.maximum(xp.maximum(below, above), 0 * low) / (high - low)
            parts.append(EXCESS_WEIGHT * self.excess(xp, encoding, numbers) + widths)
            given = xp.where(xp.isnan(numbers), 0 * low, numbers)
            parts.append(xp.sign(given - xp.floor(given)) * (SURPRISE * self.was_whole))
            parts.append(xp.astype(xp.isnan(numbers), "float64") * (NEW_GAP * self.was_complete))
        columns = zip(encoding.categorical, values.codes, self.knew_labels, strict=True)
        for column, codes, knew in columns:
            by_code = np.r_[np.zeros(len(column.labels)), SURPRISE * knew]
            parts.append(xp.take(by_code[:, None], codes, axis=0))
        return xp.max(xp.concatenate(parts, axis=1), axis=1, keepdims=True)


@record
@dataclass
class Ellipsoid:
    """A Mahalanobis distance, exact along the widest axes and alike in all other directions."""

    centre: np.ndarray
    weight: np.ndarray  # (1,): of a squared distance in those other directions.
    discounts: np.ndarray  # (features, axes): the wide axes count for less.

    @classmethod
    def of(cls, features: np.ndarray) -> "Ellipsoid":
        centre, directions, variances = Axes.of(features)
        wide, others = variances[:MAX_AXES], max(features.shape[1] - MAX_AXES, 1)
        rest = variances[MAX_AXES:].sum() / others
        usual = max(np.sum(wide / (wide + RIDGE)) + others * rest / (rest + RIDGE), 1.0)
        weight = 1 / (rest + RIDGE) / usual
        discounts = np.zeros((len(centre), max(len(wide), 1)))
        sizes = np.sqrt(np.maximum(weight - 1 / (wide + RIDGE) / usual, 0))
        discounts[:, : len(wide)] = directions[:MAX_AXES].T * sizes
        return cls(centre, np.array([weight]), discounts)

    def score(self, xp: Namespace, features: Tensor) -> Tensor:
        offsets = features - self.centre
        along = xp.matmul(offsets, self.discounts)
        whole = xp.sum(offsets * offsets, axis=1, keepdims=True) * self.weight
        return whole - xp.sum(along * along, axis=1, keepdims=True)


@record
@dataclass
class Novelty:
    """Its methods take the watched inputs' encodings and values, in their order."""

    ranges: list[Ranges]
    ellipsoid: Ellipsoid
    knots: np.ndarray  # Evenly spaced quantiles of the scores of held-out rows.
    marginals: list[Marginals]

    def __call__(
        self, xp: Namespace, encodings: Sequence[Encoding], values: Sequence[Values]
    ) -> Tensor:
        """Of shape (n,): the share of those scores that lie below each row's."""
        score = self.score(xp, encodings, values, _features(xp, encodings, values))
        starts = self.knots[:-1]
        widths = np.maximum(np.diff(self.knots), 1e-4)  # So that rounding cannot tip a tie.
        return xp.mean(xp.clip((score - starts) / widths, 0, 1), axis=1)

    @property
    def far(self) -> float:
        """An excess that ordinary rows hardly reach in any column."""
        return max(MIN_FAR, 2 * self.knots[-2] / EXCESS_WEIGHT)

    def score(
        self,
        xp: Namespace,
        encodings: Sequence[Encoding],
        values: Sequence[Values],
        features: Tensor,
    ) -> Tensor:
        # In a wide table, ordinary rows can be so distant that they would hide a changed column.
        total = xp.log(1 + self.ellipsoid.score(xp, features))
        for ranges, encoding, own in zip(self.ranges, encodings, values, strict=True):
            total += ranges.score(xp, encoding, own)
        return total


def rows_for_novelty(values_per_row: int) -> int:
    return int(np.clip(MAX_VALUES // values_per_row, MIN_ROWS, MAX_ROWS))


@one_blas_thread
def learn_novelty(
    encodings: Sequence[Encoding], values: Sequence[Values], units: np.ndarray | None
) -> Novelty:
    """A row is never outside its own range, so each is scored by the folds that lack it."""
    features = _features(np, encodings, values)

    def learned(rows: np.ndarray | slice) -> Novelty:
        ranges = [Ranges.of(e, own.take(rows)) for e, own in zip(encodings, values, strict=True)]
        return Novelty(ranges, Ellipsoid.of(features[rows]), np.empty(0), [])

    folds = np.arange(len(features)) % FOLDS
    if units is not None and len(np.unique(units)) >= FOLDS:
        folds = np.unique(units, return_inverse=True)[1] % FOLDS
    scores = [
        learned(~own).score(np, encodings, [each.take(own) for each in values], features[own])
        for own in np.arange(FOLDS)[:, None] == folds
    ]
    knots = np.quantile(np.concatenate(scores), np.linspace(0, 1, KNOTS), method="weibull")
    return replace(
        learned(slice(None)), knots=knots, marginals=list(map(Marginals.of, encodings, values))
    )


def _placed(xp: Namespace, encoding: Encoding, numbers: Tensor, floors: np.ndarray) -> Tensor:
    """On a scale where a long tail is short, and a value in a smaller unit is far away."""
    filled = encoding.filled(xp, numbers)
    positive = xp.maximum(filled, floors) * np.sign(floors) + (1 - np.sign(floors))
    return encoding.softened(xp, filled) + xp.log(positive)


def _features(xp: Namespace, encodings: Sequence[Encoding], values: Sequence[Values]) -> Tensor:
    pairs = zip(encodings, values, strict=True)
    parts = [block.compute(xp, own) for encoding, own in pairs for block in encoding.blocks]
    return xp.concatenate(parts, axis=1)
