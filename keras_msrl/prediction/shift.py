"""Whether a response is distributed as it was in training."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri, rel_entr

from keras_msrl.data.grid import Grid
from keras_msrl.data.responses import Classes, Response, is_present
from keras_msrl.data.rows import Rows
from keras_msrl.data.weights import Weights, effective_rows, or_ones

GROUP_SCORES = np.arange(-2.5, 3)  # Normal scores that part the bins into groups.
MIN_EXPECTED_ROWS = 10  # Rarer classes are pooled.
SUSPECT_LEVEL, CERTAIN_LEVEL = 0.05, 1e-3
LEAST_SHARE = 1e-6
MIN_NAMED_NATS = 0.05


class ShiftWarning(UserWarning):
    """A response is distributed otherwise than in the rows that trained the model."""


class Shift(NamedTuple):
    """The divergence of some rows' distribution from that of training, over a few groups."""

    nats: float
    groups: int
    rows: float

    @classmethod
    def of(cls, summary: Grid | Classes, observed: np.ndarray, weight: Weights) -> "Shift":
        """From a column that `Response.read` returned."""
        is_grid = isinstance(summary, Grid)
        counts = is_present(observed) if is_grid else observed >= 0
        if not counts.any():
            return cls(0.0, 1, 1.0)
        observed, weight = observed[counts], or_ones(weight, len(counts))[counts]
        rows, middles = effective_rows(weight, len(weight)), np.cumsum(summary.shares)
        middles -= summary.shares / 2
        if isinstance(summary, Grid):
            observed, groups = summary.locate(observed), np.digitize(ndtri(middles), GROUP_SCORES)
        else:
            groups = (middles * max(2, rows / MIN_EXPECTED_ROWS)).astype(int)
        wanted = np.bincount(groups, summary.shares)
        found = np.bincount(groups[observed], weight / weight.sum(), len(wanted))
        return cls.between(found, wanted, rows)

    @classmethod
    def between(cls, found: np.ndarray, wanted: np.ndarray, rows: float) -> "Shift":
        """From two sets of shares. A group that training lacked counts as very rare."""
        nats = rel_entr(found, np.maximum(wanted, LEAST_SHARE)).sum()
        return cls(float(nats), int(np.count_nonzero(found + wanted)), rows)

    def p_value(self, training_rows: float = np.inf) -> float:
        """Of the G-test. Few `training_rows` give shares that are uncertain themselves."""
        statistic = 2 * max(self.nats, 0.0) / (1 / self.rows + 1 / training_rows)
        return float(chdtrc(max(self.groups - 1, 1), statistic))

    def is_notable(self, training_rows: float) -> bool:
        return self.nats > MIN_NAMED_NATS and self.p_value(training_rows) < CERTAIN_LEVEL

    @property
    def is_suspected(self) -> bool:
        return self.p_value() < SUSPECT_LEVEL


def is_any_shifted(response: Response, rows: Rows) -> bool:
    pairs = zip(response.summaries, response.read(rows.y), strict=True)
    return any(Shift.of(*pair, rows.weight).is_suspected for pair in pairs)


def warn_of_shifts(response: Response, rows: Rows, training_rows: int, where: str) -> None:
    """`where` names the rows."""
    for name, summary, observed in zip(
        response.names, response.summaries, response.read(rows.y), strict=True
    ):
        shift = Shift.of(summary, observed, rows.weight)
        shift = shift._replace(rows=min(shift.rows, rows.independent_count))
        if shift.is_notable(training_rows):
            change = _change(summary, observed, or_ones(rows.weight, len(rows)))
            message = f"Response {name!r} has shifted from the model's training rows to {where}"
            warnings.warn(f"{message}: {change}.", ShiftWarning, stacklevel=3)


def _change(summary: Grid | Classes, observed: np.ndarray, weight: np.ndarray) -> str:
    if isinstance(summary, Classes):
        known = observed >= 0
        shares = np.bincount(observed[known], weight[known], len(summary.shares)) / weight.sum()
        at = np.argmax(np.abs(shares - summary.shares))
        label = summary.labels.tolist()[at]
        return f"the share of {label!r} went from {summary.shares[at]:.1%} to {shares[at]:.1%}"

    def moments(values: np.ndarray, masses: np.ndarray) -> str:
        mean = np.average(values, weights=masses)
        return (
            f"{mean:.4g} (deviation {np.average((values - mean) ** 2, weights=masses) ** 0.5:.3g})"
        )

    known = is_present(observed)
    now = moments(observed[known], weight[known])
    return f"its mean went from {moments(summary.means, summary.shares)} to {now}"
