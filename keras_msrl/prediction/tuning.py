"""The few numbers of each column's law that held-out rows choose."""

from dataclasses import replace
from itertools import product

import numpy as np

from keras_msrl.data.responses import Classes, is_present
from keras_msrl.data.weights import Weights, effective_rows, or_ones, weighted_quantiles
from keras_msrl.prediction.conditional import ColumnModel, Tuning

TEMPERATURES = 2 ** np.linspace(-1, 2, 13)
MISREAD = 1.05  # The mean has trained on these rows, so its squared error should be the lower.
SHARES = (0.5, 0.0, 1.0)
NEGLIGIBLE = 0.1  # An error, in interquartile ranges of the response.


def tuned(
    model: ColumnModel,
    readout: np.ndarray | None,
    inputs: np.ndarray,
    observed: np.ndarray,
    weight: Weights,
) -> Tuning:
    counts = is_present(observed)
    if not counts.any():
        return Tuning()
    inputs, observed, weight = (
        inputs[counts],
        observed[counts],
        or_ones(weight, len(counts))[counts],
    )
    weight = weight * (effective_rows(weight, len(weight)) / weight.sum())
    outputs = {
        share: model.with_tuning(Tuning(readout_share=share), readout).critic(np, inputs)
        for share in ((0.0,) if readout is None else SHARES)
    }

    def evidence(temperature: float, share: float) -> float:
        """With a weak pull towards 1, for when the rows are few."""
        ratios = replace(model, temperature=temperature).density_ratio(outputs[share], observed)
        return weight @ np.log(ratios) - 4 * np.log(temperature) ** 2

    is_class = isinstance(model.summary, Classes)
    options = product(TEMPERATURES.tolist(), outputs if is_class else [0.0])
    temperature, share = max(options, key=lambda each: evidence(*each))
    if is_class:
        return Tuning(temperature, 0.0, share)
    warm = replace(model, temperature=temperature, direct_share=1.0)
    chances = warm.probabilities(np, outputs[0.0])
    errors = {key: warm.mean(np, own, chances)[:, 0] - observed for key, own in outputs.items()}
    share = min(errors, key=lambda key: weight @ errors[key] ** 2)
    binned = replace(warm, direct_share=0.0).mean(np, outputs[0.0], chances)[:, 0] - observed
    slack = NEGLIGIBLE * np.ptp(weighted_quantiles(observed, [0.25, 0.75], weight))
    return Tuning(temperature, _direct_share(binned, errors[share], weight, slack), share)


def for_the_mean_of_members(
    tuning: Tuning,
    model: ColumnModel,
    readout: np.ndarray | None,
    inputs: tuple[np.ndarray, np.ndarray],
    observed: np.ndarray,
    weight: Weights,
) -> Tuning:
    """From the same rows' `inputs` by the member that left each out, and by the members' mean.

    The critic trains on single members. Where they use spare coordinates each in its own way,
    it can misread their mean, which a linear map cannot.
    """
    counts = is_present(observed)
    if readout is None or isinstance(model.summary, Classes) or not counts.any():
        return tuning

    def error(own: Tuning, values: np.ndarray) -> float:
        law = model.with_tuning(own, readout)
        outputs = law.critic(np, values[counts])
        means = law.mean(np, outputs, law.probabilities(np, outputs))[:, 0]
        return or_ones(weight, len(counts))[counts] @ (means - observed[counts]) ** 2

    (single, whole), linear = inputs, Tuning(tuning.temperature, 1.0, 1.0)
    found = error(tuning, whole)
    is_misread = found > MISREAD * error(tuning, single) and found > error(linear, whole)
    return linear if is_misread else tuning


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
