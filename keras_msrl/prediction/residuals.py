"""The logistic law around the mean, and its weight beside the critic's, from held-out rows."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtri

from keras_msrl.data.weights import weighted_quantiles
from keras_msrl.prediction.column_model import LOGISTIC_RATE, GridLaw, Tuning

LEAST_CHANCE = 1e-7
# What few rows are pulled towards: all of the weight, and a deviation that varies little.
PRIOR_ROWS, PRIOR_POWER, POWER_PULL = 3.0, 0.3, 5.0
USUAL_INTERVAL, WIDEST = 0.9, 0.99
LOST_ROWS = 8.0  # Widens a deviation that few rows gave, since they also chose the model.


class Residuals(NamedTuple):
    """In standard units."""

    lower: np.ndarray  # From the mean to the edges of the cell that each row's value lies in.
    upper: np.ndarray
    critic_chance: np.ndarray  # Of that cell.
    critic_below: np.ndarray  # Of the cells below it.
    is_point: np.ndarray  # Whether that cell is one tied value.
    log_deviation: np.ndarray  # The critic's.
    weight: np.ndarray

    @classmethod
    def of(
        cls, law: GridLaw, means: np.ndarray, observed: np.ndarray, weight: np.ndarray
    ) -> "Residuals":
        cells = law.model.cells
        places, edges = cells.locate(observed), np.r_[-np.inf, cells.edges[1:-1], np.inf]
        lower, upper = (
            law.standardised(edges[at]) - law.standardised(means) for at in (places, places + 1)
        )
        own = np.arange(len(places)), places
        chances, upto = (
            np.maximum(law.critic_chances[own], 0),
            np.cumsum(law.critic_chances, axis=1),
        )
        is_point = (cells.lows == cells.highs)[places]
        return cls(
            lower, upper, chances, upto[own] - chances, is_point, law.log_deviation[:, 0], weight
        )

    def joined(self, other: "Residuals") -> "Residuals":
        return Residuals(*map(np.concatenate, zip(self, other, strict=True)))

    def loss(self, tuning: Tuning) -> float:
        """The log loss of a row."""
        chances = self._chances(tuning)[1]
        return -np.average(np.log(chances + LEAST_CHANCE), weights=self.weight)

    def shortfall(self, tuning: Tuning) -> float:
        """How much wider the law must be, if at all, for its usual interval to hold its share."""
        below, chances = self._chances(tuning)
        # An interval that reaches a tied value holds all its rows.
        levels = np.where(self.is_point, np.clip(0.5, below, below + chances), below + chances / 2)
        share = min(USUAL_INTERVAL * (1 + 1 / self.weight.sum()), 1)
        (needed,) = weighted_quantiles(np.abs(2 * levels - 1), [share], self.weight)
        found, wanted = ndtri((1 + np.array([min(needed, WIDEST), USUAL_INTERVAL])) / 2)
        return max(found / wanted, 1.0)

    def _chances(self, tuning: Tuning) -> tuple[np.ndarray, np.ndarray]:
        """Below each row's cell, and in it."""
        rates = (
            LOGISTIC_RATE
            / tuning.residual_scale
            * np.exp(-tuning.residual_power * self.log_deviation)
        )
        below, upto, share = (
            expit(self.lower * rates),
            expit(self.upper * rates),
            tuning.residual_share,
        )
        return (
            self.critic_below + share * (below - self.critic_below),
            self.critic_chance + share * (upto - below - self.critic_chance),
        )

    def tuned(self, tuning: Tuning) -> Tuning:
        rows, usual = self.weight.sum(), np.average(self.log_deviation, weights=self.weight)

        def candidate(free: np.ndarray) -> Tuning:
            share, log_size, power = free.tolist()
            scale = float(np.exp(log_size - power * usual))
            return tuning._replace(residual_share=share, residual_scale=scale, residual_power=power)

        def objective(free: np.ndarray) -> float:
            prior = POWER_PULL * (free[2] - PRIOR_POWER) ** 2 - PRIOR_ROWS * np.log(free[0])
            return self.loss(candidate(free)) + prior / rows

        misses = np.maximum(np.maximum(self.lower, -self.upper), 1e-3)
        start = [0.6, np.log(np.average(misses, weights=self.weight)), 0.5]
        bounds = [(1e-4, 1), (-10, 3), (0, 1.5)]
        found = candidate(minimize(objective, start, method="L-BFGS-B", bounds=bounds, tol=1e-6).x)
        return found.widened(self.shortfall(found) * (1 + LOST_ROWS / rows) ** 0.5)
