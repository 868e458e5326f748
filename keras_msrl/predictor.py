"""A fitted estimator's whole inference path, in float64 and free of TensorFlow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_msrl import formulas
from keras_msrl.calibration import Calibration
from keras_msrl.columns import take_rows
from keras_msrl.conditional import ColumnModel, Conditional
from keras_msrl.encoding import Encoding
from keras_msrl.formulas import Namespace, Tensor
from keras_msrl.records import record
from keras_msrl.responses import Response

CHUNK_ROWS = 4096


@record
@dataclass
class Predictor:
    encoding: Encoding
    weights: list[np.ndarray]
    calibration: Calibration
    response: Response
    models: list[ColumnModel]

    @property
    def dim(self) -> int:
        return len(self.calibration.centre)

    def transform(self, data: Any) -> np.ndarray:
        return self._in_chunks(
            data, lambda *raw: self.calibration.apply(np, self.forward(np, *raw)[0])
        )

    def conditional(self, data: Any) -> Conditional:
        return self.conditional_on(self._in_chunks(data, lambda *raw: self.forward(np, *raw)[1]))

    def conditional_on(self, inputs: np.ndarray) -> Conditional:
        return Conditional(self.response, self.models, inputs)

    def forward(self, xp: Namespace, numbers: Tensor, codes: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The latent values, and the critics' inputs: the same, followed by any context."""
        features, context = self.encoding.apply(xp, numbers, codes)
        latent = xp.transpose(formulas.represent(xp, self.weights, features))
        if self.calibration.is_spherical:
            latent = np.sqrt([self.dim]) * formulas.onto_sphere(xp, latent)
        return latent, xp.concatenate([latent, *context], axis=1) if context else latent

    def outputs(
        self,
        xp: Namespace,
        numbers: Tensor,
        codes: list[Tensor],
        *,
        wanted: str,
        levels: Sequence[float],
    ) -> dict[str, Tensor]:
        """What an exported file returns. `wanted` is "representation", or what it adds to that."""
        latent, inputs = self.forward(xp, numbers, codes)
        outputs = {"representation": self.calibration.apply(xp, latent)}
        if wanted == "probabilities":
            outputs[wanted] = self.models[0].probabilities(xp, inputs)
        elif wanted == "prediction":
            chances = [(model, model.probabilities(xp, inputs)) for model in self.models]
            means = xp.concatenate(
                [model.mean(xp, inputs, each) for model, each in chances], axis=1
            )
            spread = [model.quantiles(xp, each, levels) for model, each in chances]
            columns = () if self.response.is_flat else (len(self.models),)
            outputs["prediction"] = xp.reshape(means, (-1, *columns))
            outputs["quantiles"] = xp.reshape(
                xp.concatenate(spread, axis=1), (-1, *columns, len(levels))
            )
        return outputs

    def _in_chunks(self, data: Any, function: Callable[..., np.ndarray]) -> np.ndarray:
        table = self.encoding.select(data)
        if len(table) <= CHUNK_ROWS:
            return function(*self.encoding.read(table))
        chunks = (
            take_rows(table, slice(at, at + CHUNK_ROWS)) for at in range(0, len(table), CHUNK_ROWS)
        )
        return np.concatenate([function(*self.encoding.read(chunk)) for chunk in chunks])
