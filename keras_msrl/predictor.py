"""A fitted estimator's whole inference path, in float64 and free of TensorFlow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_msrl import formulas
from keras_msrl.calibration import Calibration
from keras_msrl.columns import row_chunks
from keras_msrl.conditional import ColumnModel, Conditional
from keras_msrl.encoding import Encoding
from keras_msrl.formulas import Namespace, Tensor
from keras_msrl.records import record
from keras_msrl.responses import Response

READ_ROWS = 2**14  # Many, as each column of a data frame has a fixed cost.
CHUNK_ROWS = 512  # Few, so that the layers stay in cache.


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
        return self.from_outputs(xp, formulas.represent(xp, self.weights, features), context)

    def from_outputs(
        self, xp: Namespace, outputs: Tensor, context: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """`forward`, from the network's outputs of shape (dim, n)."""
        latent = xp.transpose(outputs)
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
        results = []
        for part in row_chunks(self.encoding.select(data), READ_ROWS):
            numbers, codes = self.encoding.read(part)
            chunks = zip(*(row_chunks(each, CHUNK_ROWS) for each in (numbers, *codes)), strict=True)
            results += [function(chunk[0], chunk[1:]) for chunk in chunks]
        return np.concatenate(results)
