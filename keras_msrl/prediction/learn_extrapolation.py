"""Learning an `Extrapolation`: by blanking each column, and by holding out its outermost rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.data.columns import row_slices
from keras_msrl.data.encoding import Encoding, Values
from keras_msrl.data.novelty import is_watched
from keras_msrl.data.rows import Rows
from keras_msrl.data.weights import draw_in_proportion
from keras_msrl.prediction.column_model import ClassLaw, GridLaw, Law
from keras_msrl.prediction.extrapolation import Departures, Extrapolation
from keras_msrl.prediction.predictor import Predictor

# What a study may cost: in rows that pass through the network, and in their values.
PASSED_ROWS, PASSED_VALUES = 3072, 2**22
MIN_ROWS, MAX_ROWS, MIN_COLUMNS = 64, 768, 4
FAMILIAR_BLANKS = 10  # Rows that teach a network what a gap means.
MIN_TREND_EFFECT = 0.05
HELD_OUT_SHARE = 0.25
LEAST_OF_SLOPE = 0.15  # No trend is known better than this.


class _Place(NamedTuple):
    input: int
    at: int  # Among the input's numeric columns, or among its categories.
    is_numeric: bool


@one_blas_thread
def learn_extrapolation(predictor: Predictor, rows: Rows) -> Extrapolation:
    schema = predictor.schema
    cost = max(schema.values_per_row, sum(len(each.columns) for each in schema.encodings))
    budget = int(np.clip(PASSED_VALUES // cost, MIN_ROWS * MIN_COLUMNS, PASSED_ROWS))
    count = min(len(rows), MAX_ROWS, budget // 2)
    order = np.arange(len(rows)) if rows.weight is None else draw_in_proportion(rows.weight, count)
    rows = rows.take(np.random.default_rng(0).permutation(order)[:count])
    values, places = schema.read(schema.select(rows.x).gathered()), _places(schema.encodings)
    found = Extrapolation.none(*schema.shapes.watched, len(predictor.models))
    blanks = Departures.of(np, schema, values).is_blank.sum(axis=0)
    found.surprises = 1 / (1 + (blanks / FAMILIAR_BLANKS) ** 2)
    few = slice(max(MIN_ROWS, budget // (len(places) + 2)))
    ranked = _by_promise(predictor, values, places, budget // MIN_ROWS)
    found.effects, found.accord = _effects(predictor, [v.take(few) for v in values], places, ranked)
    numeric = len(found.slopes) // 2
    found.slope_errors = np.tile(found.effects[:numeric], (2, 1))
    is_grid = np.array(schema.response.kinds) == "continuous"
    if is_grid.any():
        sizes = found.effects[:numeric, is_grid].max(axis=1)
        studied = np.argsort(-sizes, kind="stable")[: 2 * budget // count]
        for at in studied[sizes[studied] > MIN_TREND_EFFECT]:
            for side, (slopes, errors) in enumerate(_trends(predictor, rows, values, places[at])):
                effects = found.effects[at, is_grid]
                # What no trend explains of a column's effect may recur in any direction.
                errors = np.clip(errors, effects - np.abs(slopes), 2 * effects)
                own = at + side * numeric, is_grid
                found.slopes[own] = slopes
                found.slope_errors[own] = np.hypot(errors, LEAST_OF_SLOPE * slopes)
    return found


def _places(encodings: Sequence[Encoding]) -> list[_Place]:
    """In the order of `Departures`."""
    return [
        _Place(index, at, is_numeric)
        for is_numeric in (True, False)
        for index, encoding in enumerate(encodings)
        if is_watched(encoding)
        for at in range(len(encoding.numeric if is_numeric else encoding.categorical))
    ]


def _by_promise(
    predictor: Predictor, values: list[Values], places: list[_Place], most: int
) -> np.ndarray:
    """At most `most` places: those whose values go most with the latent ones."""
    if len(places) <= most:
        return np.arange(len(places))
    latent = predictor.critic_inputs(np, values)
    latent -= latent.mean(axis=0)
    promise = []
    for index, at, is_numeric in places:
        own = values[index].numbers[:, at] if is_numeric else values[index].codes[at]
        ranks = np.unique(own, return_inverse=True)[1]
        centred = ranks - ranks.mean()
        promise.append(np.sum((centred @ latent) ** 2) / (centred @ centred + 1))
    return np.argsort(np.negative(promise), kind="stable")[:most]


def _effects(
    predictor: Predictor, values: list[Values], places: list[_Place], studied: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's effect, and their accord. Those not `studied` share their joint effect."""
    whole = _laws(predictor, predictor.critic_inputs(np, values))

    def effect(blank: Sequence[int] | np.ndarray) -> np.ndarray:
        changed = _blanked(predictor.schema.encodings, values, [places[at] for at in blank])
        laws = _laws(predictor, predictor.critic_inputs(np, changed))
        return np.sqrt([_squared_change(*pair) for pair in zip(whole, laws, strict=True)])

    effects = np.empty((len(places), len(whole)))
    if len(rest := np.setdiff1d(np.arange(len(places)), studied)):
        effects[rest] = effect(rest) / len(rest) ** 0.5
    effects[studied] = [effect([at]) for at in studied]
    apart, together = np.sum(effects**2, axis=0), effects.sum(axis=0) ** 2
    accord = (effect(range(len(places))) ** 2 - apart) / np.maximum(together - apart, 1e-9)
    return effects, np.clip(accord, 0, 1)


def _laws(predictor: Predictor, inputs: np.ndarray) -> list[Law]:
    return [model.law(np, inputs) for model in predictor.models]


def _blanked(
    encodings: Sequence[Encoding], values: list[Values], places: list[_Place]
) -> list[Values]:
    changed = list(values)
    for index in {place.input for place in places}:
        changed[index] = Values(values[index].numbers.copy(), list(values[index].codes))
    for index, at, is_numeric in places:
        numbers, codes = changed[index]
        if is_numeric:
            numbers[:, at] = np.nan
        else:
            codes[at] = np.full_like(codes[at], len(encodings[index].categorical[at].labels))
    return changed


def _squared_change(before: Law, after: Law) -> float:
    """Of the standardised mean, or of the log odds between the classes that are in question."""
    if isinstance(before, GridLaw) and isinstance(after, GridLaw):
        return np.mean((before.standard_mean - after.standard_mean) ** 2)
    assert isinstance(before, ClassLaw) and isinstance(after, ClassLaw)
    changes, chances = (
        after.scores - before.scores,
        (before.probabilities + after.probabilities) / 2,
    )
    changes -= np.sum(chances * changes, axis=1, keepdims=True)
    return 4 * np.mean(np.sum(chances * changes**2, axis=1))


def _trends(
    predictor: Predictor, rows: Rows, values: list[Values], place: _Place
) -> list[np.ndarray]:
    """Downwards and upwards: the slope and its error for each continuous response."""
    schema, (index, at, _) = predictor.schema, place
    encoding, numbers = schema.encodings[index], values[index].numbers
    if encoding.numeric[at].is_context:
        return []
    # Only the value itself is taken away, so that a date keeps its seasons.
    features, context = schema.apply(np, values)
    features[encoding.name][:, sum(not c.is_context for c in encoding.numeric[:at])] = 0
    outputs = [
        predictor.network(np, {name: own[chunk] for name, own in features.items()})
        for chunk in row_slices(len(rows), predictor.network.chunk_rows)
    ]
    laws = _laws(predictor, predictor.from_outputs(np, np.concatenate(outputs), context))
    filled = encoding.filled(np, numbers)
    positions, is_given = encoding.standard(filled)[:, at], filled[:, at] == numbers[:, at]
    found = []
    for law, seen in zip(laws, schema.response.read(rows.y), strict=True):
        if isinstance(law, GridLaw):
            counts = is_given & ~np.isnan(seen)
            left = (law.model.summary.standardised(seen) - law.standard_mean[:, 0])[counts]  # type: ignore[union-attr]
            found.append([held_out_slope(side * positions[counts], left) for side in (-1, 1)])
    return list(np.transpose(found, (1, 2, 0)))


def held_out_slope(positions: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """As much of the inner rows' slope as the outermost rows go on with, and its error."""
    is_outer = positions > np.quantile(positions, 1 - HELD_OUT_SHARE) if len(values) else values > 0
    if is_outer.sum() < 5 or len(np.unique(positions[~is_outer])) < 3:
        return 0.0, np.inf
    positions = np.clip(positions - positions[~is_outer].max(), -1e3, 1e3)
    inner, level = np.polyfit(positions[~is_outer], values[~is_outer], 1)
    steps, rises = positions[is_outer], values[is_outer] - level
    outer = steps @ rises / (steps @ steps)
    error = (
        2 * np.std(rises - outer * steps) / np.sqrt(steps @ steps)
    )  # The level is uncertain too.
    slope = np.median([0, inner, outer]) * max(0, 1 - (2 * error / max(abs(outer), 1e-12)) ** 2)
    return slope, np.hypot(error, max(abs(outer - slope), abs(inner - slope)))
