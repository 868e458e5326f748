"""What the default representer takes from a sample of the rows before it trains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keras_msrl.data.batch import Batch
from keras_msrl.data.columns import sample_rows
from keras_msrl.data.responses import Response
from keras_msrl.data.weights import or_ones
from keras_msrl.layers import recipe
from keras_msrl.layers.architecture import Architecture
from keras_msrl.layers.representer import BINS, Reading
from keras_msrl.prediction.formulas import joined
from keras_msrl.training import linear
from keras_msrl.training.linear import LinearModels
from keras_msrl.training.sources import Encoded, take_batch

COMPONENTS = 16
MIN_FAINT_GAIN = 0.1
MIN_COMPONENT_VARIANCE = 1e-5  # Whitening a fainter direction would magnify rounding errors.
KNOT_STEP = 1 / 128  # In deviations. Knots are rounded to it, so that none is a row's own value.
STAND_IN_FOLDS = 5


class Study(NamedTuple):
    architecture: Architecture
    reading: Reading
    linear: LinearModels | None  # To blend with.
    jitter: dict[str, np.ndarray]  # By input: how far each feature may be moved at random.


def study(
    planned: Architecture, response: Response, rows: Encoded, count: int, was_trained: bool
) -> Study:
    """From a sample of `count` rows. `planned` has the sizes that the table's shape allows.

    A network that `was_trained` goes on reading the features that it did.
    """
    sample, folds = rows.batch, rows.rows.folds
    features = joined(np, list(sample.inputs.values()))
    is_left_out = np.arange(planned.members)[:, None] == (-1 if folds is None else folds)
    is_left_out = np.broadcast_to(is_left_out, (planned.members, len(features)))
    will_blend = planned.members > 1 and is_left_out.any()
    models = None
    if will_blend or (planned.is_scaled and not was_trained):
        models = _linear_models(response, sample, features, is_left_out)
    classes = 0 if response.grids else max(response.layout.classes)
    sparsity = recipe.sparsity(count, classes, models.explained if models else 0.5)
    reading = Reading(recipe.input_penalties(features, count), sparsity)
    found = Study(
        planned, reading, models if will_blend else None, _jitter(classes, sample, models)
    )
    if was_trained:
        return found
    if planned.chosen:
        reading.chosen = np.stack(
            [_most_telling(response, sample, features, ~own, planned.chosen) for own in is_left_out]
        )
    embedded = _to_embed(response, sample, features, planned.embedded) if planned.embedded else ()
    if len(embedded):
        reading.embedded = np.asarray(embedded)
        reading.middles, reading.slopes = _ramps(features[:, reading.embedded])
    whitening = np.empty(0)
    if planned.is_scaled and models is not None and _needs_faint_directions(models):
        floor = max(models.penalty, MIN_COMPONENT_VARIANCE)
        whitening = np.diag(1 / np.sqrt(models.axes.variances + floor))[:COMPONENTS]
        reading.components = models.axes.on_features(whitening)[None]
    sizes = replace(planned, embedded=len(embedded), components=len(whitening))
    return found._replace(architecture=sizes)


def _needs_faint_directions(models: LinearModels) -> bool:
    """Classes that part well also gain from a small penalty, but along strong directions."""
    has_faint = bool(np.any(models.axes.variances[:COMPONENTS] < linear.MILD_PENALTY))
    return has_faint and models.faint_gain > MIN_FAINT_GAIN


def _jitter(classes: int, sample: Batch, models: LinearModels | None) -> dict[str, np.ndarray]:
    """For classes only. Their borders then settle midway between the rows on either side."""
    if not classes:
        return {}
    noise = 0.0
    if models is not None:
        noise = recipe.margin_noise(models.penalty, models.loss, models.explained, classes)
    return {name: recipe.jitter_widths(own, noise) for name, own in sample.inputs.items()}


def _linear_models(
    response: Response, sample: Batch, features: np.ndarray, is_left_out: np.ndarray
) -> LinearModels | None:
    outputs = len(response.grids) + sum(response.layout.classes)
    if outputs > linear.MAX_OUTPUTS:
        return None
    if not is_left_out.any():
        is_left_out = (
            np.arange(STAND_IN_FOLDS)[:, None] == np.arange(len(features)) % STAND_IN_FOLDS
        )
    most = linear.MAX_SCORES // (outputs * len(is_left_out))
    rows = sample_rows(np.arange(len(features)), max(most, 1000))
    batch = take_batch(sample._replace(inputs={}), rows)
    return linear.fit_linear(response, features[rows], batch, is_left_out[:, rows])


def _most_telling(
    response: Response, sample: Batch, features: np.ndarray, counts: np.ndarray, most: int
) -> np.ndarray:
    """The features that best tell the response on the rows that count, by value or by size."""
    weight = or_ones(sample.weight, len(features)) * counts
    weight = (weight / weight.sum()).astype(np.float32)
    targets = response.linear_targets(sample.response)
    if sample.response.continuous is not None:
        targets = np.hstack([targets, sample.response.continuous.score])
    targets = (targets - weight @ targets) * weight[:, None]
    centred, explained = features - weight @ features, []
    for values in (centred, np.abs(centred)):
        variances = weight @ values**2 - (weight @ values) ** 2
        explained.append(np.sum((targets.T @ values) ** 2, axis=0) / np.maximum(variances, 1e-6))
    return np.sort(np.argsort(-np.max(explained, axis=0), kind="stable")[:most])


def _to_embed(response: Response, sample: Batch, features: np.ndarray, most: int) -> np.ndarray:
    """A feature of two values has no curve to learn."""
    is_inner = (features > features.min(axis=0)) & (features < features.max(axis=0))
    curved, counts = np.flatnonzero(is_inner.any(axis=0)), np.ones(len(features))
    return curved[_most_telling(response, sample, features[:, curved], counts, most)]


def _ramps(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bins between quantiles. Those that ties would waste go to the other values."""
    middles, slopes = np.zeros((2, features.shape[1], BINS, 1))
    for at, values in enumerate(features.T):
        distinct, counts = np.unique(values, return_counts=True)
        repeated = np.repeat(distinct, np.minimum(counts, -(-len(values) // BINS)))
        knots = np.quantile(repeated, np.linspace(0, 1, BINS + 1), method="nearest")
        step = KNOT_STEP * values.std()
        knots = step * np.unique(
            np.round((distinct if len(distinct) <= BINS + 1 else knots) / step)
        )
        widths = np.diff(knots)
        middles[at, : len(widths), 0] = (knots[1:] + knots[:-1]) / 2
        slopes[at, : len(widths), 0] = 1 / widths
    return middles, slopes
