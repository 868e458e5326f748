"""The best estimate of mutual information, with its interval, and the test of independence."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri_exp

from keras_msrl.information.conditional import Conditioned, sample_sides
from keras_msrl.information.contrast import read_thoroughly
from keras_msrl.information.evidence import pvalue_of
from keras_msrl.information.inputs import read_sides, varying
from keras_msrl.information.representer import (
    is_worth_learning,
    read_representer,
    suits_representer,
)
from keras_msrl.tsp.columns import Column, Sample
from keras_msrl.tsp.independence import PERMUTATIONS, IndependenceResult, permutation_test
from keras_msrl.tsp.reading import Reading, best_of
from keras_msrl.tsp.screening import MAX_SCREENED_PAIRS

MEMBERS = 3
UNDETECTED = 0.02  # The share of the information that may lie in effects too faint to find.
MAX_PERMUTED = 100_000  # Rows times pairs of columns.


@dataclass(frozen=True)
class Information:
    """In nats, with a 95% interval, and the name of the `method` that read most."""

    information: float
    low: float
    high: float
    method: str

    @classmethod
    def of(cls, reading: Reading, n_rows: int, width: int) -> "Information":
        low, high = reading.interval
        faint = (2 * n_rows**0.5 + 4 * width) / n_rows  # This much can pass for chance.
        high = max(high + UNDETECTED * reading.information, faint)
        return cls(reading.information, low, high, reading.way)

    def __float__(self) -> float:
        return self.information


def mutual_information(x: Any, y: Any, given: Any = None, seed: int | None = 0) -> Information:
    """I(x; y), or I(x; y | given), for any mix of numbers, categories and gaps.

    >>> mutual_information(["a", "b"] * 50, [True, False] * 50).information  # ln 2
    0.693...
    """
    left, right, known = _read(x, y, given)
    if varying(known):
        left, right, known = sample_sides(seed, left, right, known)
        reading = Conditioned(left, right, known).read(partial(read_thoroughly, seed=seed))
    else:
        reading = _read_unconditional(Sample.of(left, right), seed)
    columns = left + right + known
    width = sum(len(column.values) if column.scale == "labels" else 1 for column in columns)
    return Information.of(reading, len(left[0].codes), width)


def independence_test(
    x: Any, y: Any, given: Any = None, seed: int | None = 0
) -> IndependenceResult:
    """Test that `x` and `y` are independent, or that they are once `given` is known."""
    left, right, known = _read(x, y, given)
    n_pairs = len(varying(left)) * len(varying(right))
    is_small = n_pairs == 1 or n_pairs * max(len(left[0].codes), 100) <= MAX_PERMUTED
    if is_small and not varying(known):
        return permutation_test(Sample.of(left, right), seed, PERMUTATIONS)
    log_pvalue = Conditioned(*sample_sides(seed, left, right, known)).log_pvalue
    statistic = abs(float(ndtri_exp(log_pvalue - np.log(2))))
    return IndependenceResult(statistic, pvalue_of(log_pvalue))


def _read_unconditional(sample: Sample, seed: int | None) -> Reading:
    if not suits_representer(sample):
        return read_thoroughly(sample, seed, MEMBERS)
    best = read_thoroughly(sample, seed)
    if not is_worth_learning(sample, best):
        return best
    return best_of([best, read_representer(sample, seed)])


def _read(x: Any, y: Any, given: Any) -> list[list[Column]]:
    left, right, known = sides = read_sides(x=x, y=y, given=given)
    if len(left + known) * len(right) > MAX_SCREENED_PAIRS:
        raise ValueError(
            f"Every column of `x` and `given` is compared with every column of `y`, at most "
            f"{MAX_SCREENED_PAIRS:,} pairs. Received: {len(left + known)} x {len(right)}."
        )
    return sides
