"""The calibration as weights, so that it is saved and restored with the networks."""

from collections.abc import Callable

import keras

from keras_msrl._utils.tensors import Tensor
from keras_msrl.data.references import LEVELS
from keras_msrl.prediction.calibration import Calibration
from keras_msrl.prediction.mixture_map import MixtureMap


class FinalMap(keras.layers.Layer):
    def __init__(self, dim: int, pieces: int, *, is_spherical: bool) -> None:
        super().__init__(dtype="float32", name="calibration")
        self._is_spherical = is_spherical
        self.centre = self.add_weight((dim,), "zeros", trainable=False)
        self.rotation = self.add_weight((dim, dim), "identity", trainable=False)
        self.knots = self.add_weight((dim, len(LEVELS) + 2), "zeros", trainable=False)
        self.pieces = pieces
        if pieces:
            self.scoring = self.add_weight((dim + 1, dim * pieces), "zeros", trainable=False)
            self.log_weights = self.add_weight((dim, pieces), "zeros", trainable=False)
        self.built = True

    def read(
        self, quantiles: keras.Variable | None, value: Callable[[keras.Variable], Tensor]
    ) -> Calibration:
        """With the `value` of each variable. `quantiles` are the reference's, if there is one."""
        affine = value(self.centre), value(self.rotation)
        if quantiles is None:
            return Calibration(*affine)
        mixture = MixtureMap(value(self.scoring), value(self.log_weights)) if self.pieces else None
        return Calibration(
            *affine, value(self.knots), value(quantiles), self._is_spherical, mixture
        )

    def write(self, calibration: Calibration) -> None:
        self.centre.assign(calibration.centre)
        self.rotation.assign(calibration.rotation)
        if calibration.knots is not None:
            self.knots.assign(calibration.knots)
        if calibration.mixture is not None:
            self.scoring.assign(calibration.mixture.scoring)
            self.log_weights.assign(calibration.mixture.log_weights)
