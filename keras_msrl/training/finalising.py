"""What is computed after training: the calibration of R, and what the law of y still needs."""

from collections.abc import Callable

import numpy as np

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl.data.columns import sample_rows
from keras_msrl.data.responses import slices
from keras_msrl.data.rows import Rows
from keras_msrl.data.weights import draw_in_proportion, unless_equal
from keras_msrl.layers.final_map import FinalMap
from keras_msrl.prediction import formulas
from keras_msrl.prediction.calibration import (
    BLUR,
    FINE_BLUR,
    Calibration,
    follow_earlier,
    follow_reference,
    order_by_usefulness,
)
from keras_msrl.prediction.member_maps import MemberMaps
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.table_network import TableNetwork
from keras_msrl.training.law_tuning import LawTuner
from keras_msrl.training.out_of_fold import Blender
from keras_msrl.training.sources import Encoded, Source, rows_per_buffer, take_batch

CALIBRATION_ROWS = 20_000
FOLLOWING_ROWS = 8192  # Following an earlier calibration needs fewer, and reads them twice.


def calibration_sample(source: Source, values_per_row: int) -> Encoded:
    return source.sample(min(CALIBRATION_ROWS, max(1024, rows_per_buffer(values_per_row) // 4)))


class Finaliser:
    """Lives for one `fit`. Its work depends on the weights and its samples alone, so it can recur.

    `predictor` reads the weights as they stand. `bank` holds the reference's draws, if there is
    one, and `can_rotate` says that any rotation of them follows the reference as well. If the
    model `was_trained`, R stays as near to what it was as the new weights allow.
    """

    def __init__(
        self,
        predictor: Callable[[], Predictor],
        final_map: FinalMap,
        law: LawTuner,
        training: Encoded,
        blender: Blender | None,
        *,
        bank: Callable[[], np.ndarray] | None,
        can_rotate: bool,
        was_trained: bool,
    ) -> None:
        self._predictor, self._final_map, self._law = predictor, final_map, law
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

    def held_out(self) -> tuple[np.ndarray, Rows] | None:
        """R on a sample of the held-out rows, and that sample."""
        if (sample := self._law.held_out()) is None:
            return None
        self.update()
        predictor = self._predictor()
        inputs = predictor.critic_inputs_of(sample.batch)
        if sample.batch.outputs is None:
            return predictor.calibrated(np, inputs), sample.rows
        features = formulas.joined(np, list(self._training.batch.inputs.values()))
        return MemberMaps.of(predictor, features)(inputs, sample.rows.folds), sample.rows

    @one_blas_thread
    def update(self, *, calibrate: bool = True) -> None:
        """Without `calibrate`, only what a prediction for an ordinary row needs most."""
        self.blend()
        if not self._is_tuned:
            self._law.tune(self._predictor())
        self._is_tuned = True
        if calibrate and not self._is_calibrated:
            self._is_calibrated = True
            predictor = self._predictor()
            inputs = self._inputs(predictor)
            self._final_map.write(self._calibrate(predictor, inputs))
            self._law.finish(predictor, self._training, inputs)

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
