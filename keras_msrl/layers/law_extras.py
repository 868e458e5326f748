"""What prediction learns after the networks have trained, as weights that are saved with them."""

from dataclasses import replace

import keras
import numpy as np

from keras_msrl.data.schema import Shapes
from keras_msrl.prediction.extrapolation import Extrapolation
from keras_msrl.prediction.predictor import Predictor


class LawExtras(keras.layers.Layer):
    """The extrapolation, and the correlation between several responses."""

    def __init__(self, shapes: Shapes) -> None:
        super().__init__(dtype="float32", name="law_extras")
        responses = shapes.layout.grids + len(shapes.layout.classes)
        self._none = Extrapolation.none(*shapes.watched, responses) if any(shapes.watched) else None
        self.parts = {
            name: self.add_weight(own.shape, "zeros", trainable=False)
            for name, own in (vars(self._none) if self._none else {}).items()
            if own.size
        }
        self.correlation = None
        if responses > 1:
            self.correlation = self.add_weight((responses,) * 2, "identity", trainable=False)
        self.built = True

    def added_to(self, predictor: Predictor) -> Predictor:
        parts = {name: _as_float64(variable) for name, variable in self.parts.items()}
        return replace(
            predictor,
            extrapolation=self._none and replace(self._none, **parts),
            correlation=None if self.correlation is None else _as_float64(self.correlation),
        )

    def write(self, extrapolation: Extrapolation) -> None:
        for name, variable in self.parts.items():
            variable.assign(getattr(extrapolation, name))


def _as_float64(variable: keras.Variable) -> np.ndarray:
    return variable.numpy().astype(np.float64)
