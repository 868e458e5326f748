"""What is computed after training: the calibration of R, and what the law of y still needs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.data.columns import sample_rows
from keras_msrl.data.responses import slices
from keras_msrl.data.rows import Rows
from keras_msrl.data.weights import draw_in_proportion, unless_equal
from keras_msrl.layers.critics import InformationCritic
from keras_msrl.layers.final_map import FinalMap
from keras_msrl.layers.law_extras import LawExtras
from keras_msrl.prediction.calibration import (
    BLUR,
    FINE_BLUR,
    Calibration,
    follow_earlier,
    follow_reference,
    order_by_usefulness,
)
from keras_msrl.prediction.dependence import learn_correlation
from keras_msrl.prediction.extrapolation import Departures
from keras_msrl.prediction.learn_extrapolation import learn_extrapolation
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.table_network import TableNetwork
from keras_msrl.prediction.totals import mean_gains
from keras_msrl.prediction.tuning import Members
from keras_msrl.training.out_of_fold import Blender
from keras_msrl.training.sources import Encoded, Source, rows_per_buffer, take_batch

CALIBRATION_ROWS = 20_000
FOLLOWING_ROWS = 8192  # Following an earlier calibration needs fewer, and reads them twice.
TEMPERATURE_ROWS = 4000
MEMBER_ROWS = 512
MOST_OUTSIDE = 0.2


def calibration_sample(source: Source, values_per_row: int) -> Encoded:
    return source.sample(min(CALIBRATION_ROWS, max(1024, rows_per_buffer(values_per_row) // 4)))


def outside_share(predictor: Predictor, rows: Rows) -> float:
    """Of the rows that have a value beyond the bounds, or a gap in a column that had none."""
    if predictor.extrapolation is None or not predictor.extrapolation.slopes.size:
        return 0.0
    schema, count = predictor.schema, 0
    complete = np.concatenate([own.was_complete for own in schema.checked_novelty().ranges])
    for part in schema.select(rows.x).chunks(rows_per_buffer(16 * schema.values_per_row)):
        is_blank, beyond, _ = Departures.of(np, schema, schema.read(part))
        count += np.sum(
            np.any(beyond, axis=1) | is_blank[:, : len(complete)][:, complete].any(axis=1)
        )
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


class Layers(NamedTuple):
    """Where the results are kept."""

    final_map: FinalMap
    critic: InformationCritic
    extras: LawExtras | None  # None in format 1.


class Samples(NamedTuple):
    training: Encoded
    population: Rows  # As many of the training rows as are held.
    validation: Source | None
    out_of_fold: Source | None


class Finaliser:
    """Lives for one `fit`. Its work depends on the weights and its samples alone, so it can recur.

    `predictor` reads the weights as they stand. `bank` holds the reference's draws, if there is
    one, and `can_rotate` says that any rotation of them follows the reference as well. If the
    model `was_trained`, R stays as near to what it was as the new weights allow.
    """

    def __init__(
        self,
        predictor: Callable[[], Predictor],
        layers: Layers,
        samples: Samples,
        blender: Blender | None,
        *,
        bank: Callable[[], np.ndarray] | None,
        can_rotate: bool,
        was_trained: bool,
    ) -> None:
        self._predictor, (self._final_map, self._critic, self._extras) = predictor, layers
        self._samples, training = samples, samples.training
        if was_trained:
            training = training.take(sample_rows(np.arange(len(training.rows)), FOLLOWING_ROWS))
        self._training, self._blender = training, blender
        self._bank, self._can_rotate = bank, can_rotate
        weight = unless_equal(training.rows.weight)
        self._population = (
            slice(None) if weight is None else draw_in_proportion(weight, CALIBRATION_ROWS)
        )
        self._earlier: tuple[Calibration, np.ndarray] | None = None
        if was_trained:
            before = predictor()
            self._earlier = before.calibration, self._inputs(before)[self._population, : before.dim]
        self._is_tuned = self._is_calibrated = False

    def mark_changed(self) -> None:
        self._is_tuned = self._is_calibrated = False
        if self._blender is not None:
            self._blender.mark_changed()

    def blend(self) -> None:
        """The part of `update` that the representer's own outputs depend on."""
        if self._blender is not None:
            self._blender.update()

    def held_out(self) -> Encoded | None:
        source = self._samples.validation or self._samples.out_of_fold
        return None if source is None else source.sample(TEMPERATURE_ROWS)

    @one_blas_thread
    def update(self, *, calibrate: bool = True) -> None:
        """Without `calibrate`, only what a prediction for an ordinary row needs most."""
        self.blend()
        if not self._is_tuned:
            self._tune()
        self._is_tuned = True
        if calibrate and not self._is_calibrated:
            self._is_calibrated = True
            predictor = self._predictor()
            inputs = self._inputs(predictor)
            self._final_map.write(self._calibrate(predictor, inputs))
            if self._extras is not None:
                self._finish_law(predictor, inputs, self._extras)

    @cached_property
    def _tuning_source(self) -> Source | None:
        """The critic cannot be judged on rows that are mostly outside what it trained on."""
        validation, folds = self._samples.validation, self._samples.out_of_fold
        if validation is None or folds is None:
            return validation or folds
        rows = validation.sample(TEMPERATURE_ROWS).rows
        return folds if outside_share(self._predictor(), rows) > MOST_OUTSIDE else validation

    def _tune(self) -> None:
        if self._tuning_source is None:
            return
        predictor, (rows, batch) = self._predictor(), self._tuning_source.sample(TEMPERATURE_ROWS)
        response, members = predictor.schema.response, None
        if batch.outputs is not None and response.grids:
            members = _members(predictor, rows)
        self._critic.tune(response, predictor.critic_inputs_of(batch), rows.y, rows.weight, members)

    def _finish_law(self, predictor: Predictor, inputs: np.ndarray, extras: LawExtras) -> None:
        response, rows, population = (
            predictor.schema.response,
            self._training.rows,
            self._samples.population,
        )
        columns = zip(
            predictor.models, response.read(rows.y), response.read(population.y), strict=True
        )
        gains = [
            mean_gains(model, inputs, (seen, rows.weight), (everyone, population.weight))
            for model, seen, everyone in columns
        ]
        pairs = zip(self._critic.tuning(), gains, strict=True)
        self._critic.set_tuning([tuning._replace(**own._asdict()) for tuning, own in pairs])
        if predictor.extrapolation is not None:
            extras.write(learn_extrapolation(predictor, rows))
        if extras.correlation is not None:
            source = self._tuning_source
            rows, batch = self._training if source is None else source.sample(TEMPERATURE_ROWS)
            own = predictor.critic_inputs_of(batch), response.read(rows.y), rows.weight
            extras.correlation.assign(learn_correlation(predictor.models, *own))

    def _inputs(self, predictor: Predictor) -> np.ndarray:
        inputs = predictor.critic_inputs_of(self._training.batch)
        if not np.isfinite(inputs).all():
            raise FloatingPointError("The representer returns values that are not finite.")
        return inputs

    def _calibrate(self, predictor: Predictor, inputs: np.ndarray) -> Calibration:
        latent, current = inputs[self._population, : predictor.dim], predictor.calibration
        blur = FINE_BLUR if isinstance(predictor.network, TableNetwork) else BLUR
        if self._earlier is not None:
            return follow_earlier(*self._earlier, latent, blur)
        if self._bank is None or current.quantiles is None:
            return self._by_usefulness(latent)
        # Trees read R best when what it says about y lies along its axes.
        turn = self._by_usefulness(latent).rotation if self._can_rotate else None
        return follow_reference(
            latent,
            self._bank(),
            current.quantiles,
            is_spherical=current.is_spherical,
            turn=turn,
            pieces=self._final_map.pieces,
            blur=blur,
        )

    def _by_usefulness(self, latent: np.ndarray) -> Calibration:
        targets = take_batch(self._training.batch._replace(inputs={}), self._population).response
        values = latent[:, :0] if targets.continuous is None else targets.continuous.value
        return order_by_usefulness(latent, values, slices(targets))
