"""What the law of y learns from samples of the rows, once the networks stand still."""

from dataclasses import dataclass, replace

import numpy as np

from keras_msrl.data.rows import Rows
from keras_msrl.layers.critics import InformationCritic
from keras_msrl.layers.law_extras import LawExtras
from keras_msrl.prediction.dependence import learn_correlation
from keras_msrl.prediction.extrapolation import Departures
from keras_msrl.prediction.learn_extrapolation import learn_extrapolation
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.table_network import TableNetwork
from keras_msrl.prediction.totals import mean_gains
from keras_msrl.prediction.tuning import Members
from keras_msrl.training.sources import Encoded, Source, rows_per_buffer, take_batch

HELD_OUT_ROWS = 4000
MEMBER_ROWS = 512
MOST_OUTSIDE = 0.2


@dataclass
class LawTuner:
    """Lives for one `fit`, and keeps its results in `critic` and `extras`."""

    critic: InformationCritic
    extras: LawExtras | None  # None in format 1.
    population: Rows  # As many of the training rows as are held.
    validation: Source | None
    out_of_fold: Source | None
    _is_validation_outside: bool | None = None

    def held_out(self) -> Encoded | None:
        return _sample(self.validation or self.out_of_fold)

    def tune(self, predictor: Predictor) -> None:
        if (sample := self._to_tune_on(predictor)) is None:
            return
        (rows, batch), response = sample, predictor.schema.response
        members = (
            _members(predictor, rows) if batch.outputs is not None and response.grids else None
        )
        self.critic.tune(response, predictor.critic_inputs_of(batch), rows.y, rows.weight, members)

    def finish(self, predictor: Predictor, training: Encoded, inputs: np.ndarray) -> None:
        """After `tune`. `inputs` are the critics', for that sample of the `training` rows."""
        if self.extras is None:
            return
        response, rows, everyone = predictor.schema.response, training.rows, self.population
        columns = zip(
            predictor.models, response.read(rows.y), response.read(everyone.y), strict=True
        )
        gains = [
            mean_gains(model, inputs, (seen, rows.weight), (whole, everyone.weight))
            for model, seen, whole in columns
        ]
        pairs = zip(self.critic.tuning(), gains, strict=True)
        self.critic.set_tuning([tuning._replace(**own._asdict()) for tuning, own in pairs])
        if predictor.extrapolation is not None:
            self.extras.write(learn_extrapolation(predictor, rows))
        if self.extras.correlation is not None:
            rows, batch = self._to_tune_on(predictor) or training
            own = predictor.critic_inputs_of(batch), response.read(rows.y), rows.weight
            self.extras.correlation.assign(learn_correlation(predictor.models, *own))

    def _to_tune_on(self, predictor: Predictor) -> Encoded | None:
        """The critic cannot be judged on rows of which many are outside what it trained on."""
        if self._is_validation_outside is None and self.validation and self.out_of_fold:
            rows = self.validation.sample(HELD_OUT_ROWS).rows
            self._is_validation_outside = outside_share(predictor, rows) > MOST_OUTSIDE
        return _sample(self.out_of_fold) if self._is_validation_outside else self.held_out()


def _sample(source: Source | None) -> Encoded | None:
    return None if source is None else source.sample(HELD_OUT_ROWS)


def outside_share(predictor: Predictor, rows: Rows) -> float:
    """Of the rows that have a value beyond the bounds, or a gap in a column that had none."""
    if predictor.extrapolation is None or not predictor.extrapolation.slopes.size:
        return 0.0
    schema, count = predictor.schema, 0
    complete = np.concatenate([own.was_complete for own in schema.checked_novelty().ranges])
    for part in schema.select(rows.x).chunks(rows_per_buffer(16 * schema.values_per_row)):
        is_blank, beyond, _ = Departures.of(np, schema, schema.read(part))
        assert beyond is not None  # Only numeric columns have slopes.
        has_new_gap = is_blank[:, : len(complete)][:, complete].any(axis=1)
        count += int(np.sum(beyond.any(axis=1) | has_new_gap))
    return count / len(rows)


def _members(predictor: Predictor, rows: Rows) -> Members:
    batch, network = predictor.schema.encode(rows), predictor.network
    assert isinstance(network, TableNetwork) and rows.folds is not None
    first = take_batch(batch, slice(MEMBER_ROWS))
    each = [
        replace(predictor, network=network.member(at)).critic_inputs_of(first)
        for at in range(network.members)
    ]
    return Members(predictor.critic_inputs_of(batch), np.stack(each), rows.folds)
