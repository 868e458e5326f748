"""What a prediction allows for where a row is blank, or lies beyond the rows of training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.encoding import LARGEST, Values, soften
from keras_msrl.data.schema import Schema
from keras_msrl.prediction.column_model import Allowance

HALF_TRUST = 12.0  # Spreads beyond a bound. Further out, a mistake is likelier than a trend.
MISTAKE = 4.0  # In a column's usual effects: how far off a prediction from a wrong value is.
FLOORS_OF_SMALL = 32.0  # A quarter to a half of a positive column's least value.


class Departures(NamedTuple):
    """How rows leave what training held. Numeric columns come before categories."""

    is_blank: Tensor  # (n, columns): 1 for a gap or an unknown label.
    # These are None where no column is numeric, and where none is positive.
    beyond: Tensor | None = None  # (n, 2 * numeric): spreads below the value read, then above it.
    is_small: Tensor | None = None  # Towards 1 where a positive column has a far smaller value.

    @classmethod
    def of(cls, xp: Namespace, schema: Schema, values: Sequence[Values]) -> "Departures":
        excess, small, gaps, unknown = [], [], [], []
        ranges = schema.checked_novelty().ranges
        has_floors = any(own.floors.any() for own in ranges)
        for encoding, own, seen in zip(
            schema.watched, ranges, schema.of_watched(values), strict=True
        ):
            for column, codes in zip(encoding.categorical, seen.codes, strict=True):
                unknown.append(xp.take(np.eye(len(column.labels) + 1, 1)[::-1], codes, axis=0))
            if encoding.numeric:
                filled, least = encoding.filled(xp, seen.numbers), FLOORS_OF_SMALL * own.floors
                standard = encoding.standard(filled)
                excess.append(standard - encoding.bounded(xp, standard))
                if has_floors:
                    short = least - xp.minimum(xp.maximum(filled, 0 * least), least)
                    small.append(xp.clip(short / np.where(least > 0, least / 2, 1), 0, 1))
                gaps.append(xp.where(xp.isnan(seen.numbers), least * 0 + 1, xp.zeros_like(filled)))
        is_blank = xp.concatenate(gaps + unknown, axis=1)
        if not excess:
            return cls(is_blank)
        signed = xp.concatenate(excess, axis=1)
        beyond = xp.clip(xp.concatenate([-signed, signed], axis=1), 0, LARGEST)
        return cls(is_blank, beyond, xp.concatenate(small, axis=1) if small else None)


@record
@dataclass
class Extrapolation:
    """The columns' effects, laid out as `Departures` are, with a last axis for the responses."""

    slopes: np.ndarray  # Of the trend beyond each bound.
    slope_errors: np.ndarray
    effects: np.ndarray  # How far a prediction usually moves when the column is blank.
    surprises: np.ndarray  # (columns,): from 1 where training had no blank, to 0 where it had many.
    accord: np.ndarray  # (responses,): the usual correlation between two columns' effects.

    @classmethod
    def none(cls, numeric: int, categories: int, responses: int) -> "Extrapolation":
        sides, columns = (2 * numeric, responses), (numeric + categories, responses)
        return cls(
            *(np.zeros(shape) for shape in (sides, sides, columns, columns[:1], (responses,)))
        )

    def __call__(self, xp: Namespace, departures: Departures) -> Allowance:
        is_blank, beyond, is_small = departures
        of_blanks = is_blank, self.effects * self.surprises[:, None]
        if beyond is None:
            variance = self._joint_variance(xp, of_blanks)
            return Allowance(xp.zeros_like(variance), variance)
        squares, distances = beyond * beyond, 2 * soften(xp, beyond / 2)
        doubts = squares * squares + HALF_TRUST**4
        trust, trusted = HALF_TRUST**4 / doubts, beyond / doubts  # The slopes take the constant.
        if is_small is not None:
            usual = 1 - xp.concatenate([is_small, xp.zeros_like(is_small)], axis=1)
            trust, trusted = trust * usual, trusted * usual
        effects = np.tile(self.effects[: len(self.slopes) // 2], (2, 1))
        of_mistakes = 1 - trust, MISTAKE * effects + HALF_TRUST / 2 * np.abs(self.slopes)
        variance = self._joint_variance(xp, of_blanks, of_mistakes)
        variance += xp.matmul(distances * distances, self.slope_errors**2)
        return Allowance(xp.matmul(trusted, HALF_TRUST**4 * self.slopes), variance)

    def _joint_variance(self, xp: Namespace, *losses: tuple[Tensor, np.ndarray]) -> Tensor:
        """From how far each row lacks each column, and what lacking that column costs."""
        lost = xp.concatenate([shares for shares, _ in losses], axis=1)
        effects = np.concatenate([own for _, own in losses])
        apart, together = xp.matmul(lost * lost, effects**2), xp.matmul(lost, effects)
        return apart + (together * together - apart) * self.accord
