"""The few numbers of each column's law that held-out rows choose."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from keras_msrl.data.grid import Grid
from keras_msrl.data.responses import Classes, is_present
from keras_msrl.data.weights import Weights, effective_rows, or_ones, weighted_quantiles
from keras_msrl.prediction.column_model import ColumnModel, GridLaw, Tuning
from keras_msrl.prediction.residuals import Residuals

TEMPERATURES = 2 ** np.linspace(-1, 2, 13)
# The members' mean has trained on the held-out rows, so it should predict them the better.
MISREAD_SQUARES, MISREAD_NATS = 1.05, 0.05
# For normal errors this would be 2 / pi, but members differ more on rows that are new to all.
SCATTER_WEIGHT = 0.9
SHARES = (0.5, 0.0, 1.0)
NEGLIGIBLE = 0.1  # An error, in interquartile ranges of the response.


class Members(NamedTuple):
    """The critics' inputs for held-out rows, as the default representer's members give them."""

    whole: np.ndarray  # From their mean.
    each: np.ndarray  # (members, some of the first rows, width)
    folds: np.ndarray


@dataclass
class _Column:
    model: ColumnModel
    readout: np.ndarray | None
    observed: np.ndarray
    weight: np.ndarray  # Sums to the effective number of rows.

    def outputs(self, inputs: np.ndarray, share: float) -> np.ndarray:
        return self.model.with_tuning(Tuning(readout_share=share), self.readout).critic(np, inputs)

    def law(self, tuning: Tuning, inputs: np.ndarray) -> GridLaw:
        model = self.model.with_tuning(tuning, self.readout)
        return GridLaw(np, model, model.critic(np, inputs))

    def errors(self, law: GridLaw, inputs: np.ndarray, tuning: Tuning) -> np.ndarray:
        """Of the mean that `tuning` gives. It has the temperature of `law`, and so its bins."""
        direct = replace(law, outputs=self.outputs(inputs, tuning.readout_share)).standard_mean
        return law.mean_with(direct, tuning.direct_share)[:, 0] - self.observed

    def residuals(self, law: GridLaw, inputs: np.ndarray, tuning: Tuning) -> Residuals:
        means = self.errors(law, inputs, tuning) + self.observed
        return Residuals.of(law, means, self.observed, self.weight)


def tuned(
    model: ColumnModel,
    readout: np.ndarray | None,
    inputs: np.ndarray,
    observed: np.ndarray,
    weight: Weights,
    members: Members | None = None,
) -> Tuning:
    """Pass `members` if `inputs` are from the one that left each row out."""
    counts = is_present(observed)
    if not counts.any():
        return Tuning()
    inputs, weight = inputs[counts], or_ones(weight, len(counts))[counts]
    weight = weight * (effective_rows(weight, len(weight)) / weight.sum())
    column = _Column(model, readout, observed[counts], weight)
    tuning = _likeliest(column, inputs)
    if not isinstance(model.summary, Grid):
        return tuning
    law = column.law(tuning, inputs)
    tuning = _with_mean(column, law, inputs, tuning)
    if members is None:
        return column.residuals(law, inputs, tuning).tuned(tuning)
    whole = members.whole[counts]
    tuning = _unless_misread(column, tuning, (law, inputs), (column.law(tuning, whole), whole))
    return tuning.widened(_gain_of_averaging(model.with_tuning(tuning, readout), members, observed))


def _gain_of_averaging(model: ColumnModel, members: Members, observed: np.ndarray) -> float:
    """The error of the members' mean over that of one, from how far they disagree."""
    count, rows = members.each.shape[:2]
    known = np.flatnonzero(is_present(observed[:rows]))
    if count < 3 or not len(known):
        return 1.0
    laws = [GridLaw(np, model, model.critic(np, own[known])) for own in members.each]
    errors = np.hstack([law.standard_mean for law in laws]) - laws[0].standardised(
        observed[known, None]
    )
    is_out = members.folds[known, None] == np.arange(count)
    scatter = errors[~is_out].reshape(-1, count - 1).std(axis=1, ddof=1).mean()
    noise = (scatter / np.abs(errors[is_out]).mean()) ** 2 * (1 - 1 / count)
    return max(1 - SCATTER_WEIGHT * noise, 0.5) ** 0.5


def _likeliest(column: _Column, inputs: np.ndarray) -> Tuning:
    """The temperature, and for classes the share of the read-out."""
    has_choice = column.readout is not None and isinstance(column.model.summary, Classes)
    outputs = {share: column.outputs(inputs, share) for share in (SHARES if has_choice else [0.0])}

    def evidence(temperature: float, share: float) -> float:
        """With a weak pull towards 1, for when the rows are few."""
        model = replace(column.model, temperature=temperature)
        ratios = model.density_ratio(outputs[share], column.observed)
        return column.weight @ np.log(ratios) - 4 * np.log(temperature) ** 2

    options = product(TEMPERATURES.tolist(), outputs)
    temperature, share = max(options, key=lambda each: evidence(*each))
    return Tuning(temperature, readout_share=share)


def _with_mean(column: _Column, law: GridLaw, inputs: np.ndarray, tuning: Tuning) -> Tuning:
    errors = {
        share: column.errors(law, inputs, tuning._replace(direct_share=1.0, readout_share=share))
        for share in ((0.0,) if column.readout is None else SHARES)
    }
    share = min(errors, key=lambda key: column.weight @ errors[key] ** 2)
    slack = NEGLIGIBLE * np.ptp(weighted_quantiles(column.observed, [0.25, 0.75], column.weight))
    direct = _direct_share(column.errors(law, inputs, tuning), errors[share], column.weight, slack)
    return tuning._replace(direct_share=direct, readout_share=share)


def _unless_misread(
    column: _Column,
    tuning: Tuning,
    single: tuple[GridLaw, np.ndarray],
    whole: tuple[GridLaw, np.ndarray],
) -> Tuning:
    """The critic trains on single members. Where each uses spare coordinates in its own way, it
    can misread their mean, which the linear read-out cannot.
    """
    linear = tuning._replace(direct_share=1.0, readout_share=1.0)
    usual, found, safe = (
        column.weight @ column.errors(*view, own) ** 2
        for view, own in ((single, tuning), (whole, tuning), (whole, linear))
    )
    if column.readout is not None and found > max(MISREAD_SQUARES * usual, safe):
        tuning = linear
    of_single, of_whole = (column.residuals(*view, tuning) for view in (single, whole))
    tuning = of_single.tuned(tuning)
    if of_whole.loss(tuning) > of_single.loss(tuning) + MISREAD_NATS:
        return of_single.joined(of_whole).tuned(tuning)
    return tuning


def _direct_share(
    binned: np.ndarray, direct: np.ndarray, weight: np.ndarray, slack: float
) -> float:
    """From their errors. Squares decide, unless the bins are clearly closer in relative terms.

    In a long tail a few rows would decide the squares alone. Errors within `slack` hardly count.
    """
    total = np.abs(binned) + np.abs(direct) + slack
    advantages = (np.abs(direct) - np.abs(binned)) / np.where(total > 0, total, 1)
    advantage = np.average(advantages, weights=weight)
    error = np.sqrt(np.average((advantages - advantage) ** 2, weights=weight) / weight.sum())
    if advantage > max(0.1, 3 * error):
        return 0.0
    # The bins must earn their share: averaging members helps the direct estimate more.
    return min(
        (1.0, 0.75, 0.5), key=lambda s: weight @ (binned + s * (direct - binned)) ** 2 / s**0.03
    )
