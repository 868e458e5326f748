"""The one path from raw rows to R and to the law of y: in NumPy, and traced for the exports."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from keras_msrl._utils.blas import one_blas_thread
from keras_msrl._utils.records import record
from keras_msrl._utils.tensors import Namespace, Tensor
from keras_msrl.data.batch import Batch
from keras_msrl.data.columns import row_slices
from keras_msrl.data.containers import dense_parts
from keras_msrl.data.encoding import Values
from keras_msrl.data.schema import Features, Schema
from keras_msrl.prediction import formulas
from keras_msrl.prediction.calibration import Calibration
from keras_msrl.prediction.column_model import Allowance, ColumnModel
from keras_msrl.prediction.conditional import Conditional
from keras_msrl.prediction.extrapolation import Departures, Extrapolation
from keras_msrl.prediction.oddities import warn_of_oddities

READ_ROWS = 2**14  # Many, as each column of a data frame has a fixed cost.
READ_VALUES = 2**22


class Network(Protocol):
    """A trained representer."""

    @property
    def chunk_rows(self) -> int:
        """How many rows to give it at a time."""

    def __call__(self, xp: Namespace, features: Features) -> Tensor:
        """Its outputs, of shape (n, dim), in the widest float that `xp` has."""


@record
@dataclass
class Predictor:
    schema: Schema
    network: Network
    calibration: Calibration
    models: list[ColumnModel]
    extrapolation: Extrapolation | None = None  # None in format 1, and where no input is watched.
    correlation: np.ndarray | None = None  # Of several responses' normal scores, given x.

    @property
    def dim(self) -> int:
        return len(self.calibration.centre)

    def transform(self, x: Any) -> np.ndarray:
        return np.concatenate(list(self.transform_chunks(x)))

    def transform_chunks(self, x: Any, most_rows: int | None = None) -> Iterator[np.ndarray]:
        return self._chunks(x, self.representation, most_rows)

    def conditional(self, x: Any) -> Conditional:
        return self.conditional_of_parts([x])

    def conditional_of_parts(self, parts: Iterable[Any], *, warns: bool = True) -> Conditional:
        def read(xp: Namespace, values: Sequence[Values]) -> list[np.ndarray]:
            return [self.critic_inputs(xp, values), *(self.allowance(xp, values) or ())]

        chunks = [each for x in parts for each in self._chunks(x, read, warns=warns)]
        inputs, *allowed = map(np.concatenate, zip(*chunks, strict=True))
        return self.conditional_on(inputs, Allowance(*allowed) if np.any(allowed) else None)

    def novelty(self, x: Any) -> np.ndarray:
        return np.concatenate(list(self._chunks(x, self.schema.novelty_of, warns=False)))

    def conditional_on(self, inputs: np.ndarray, allowance: Allowance | None = None) -> Conditional:
        """From the critics' `inputs`."""
        return Conditional(self.schema.response, self.models, inputs, allowance, self.correlation)

    def allowance(self, xp: Namespace, values: Sequence[Values]) -> Allowance | None:
        if self.extrapolation is None:
            return None
        return self.extrapolation(xp, Departures.of(xp, self.schema, values))

    def critic_inputs(self, xp: Namespace, values: Sequence[Values]) -> Tensor:
        """The latent values, followed by any context."""
        features, context = self.schema.apply(xp, values)
        return self.from_outputs(xp, self.network(xp, features), context)

    @one_blas_thread
    def critic_inputs_of(self, batch: Batch) -> np.ndarray:
        """`critic_inputs` of rows that are encoded already."""
        context = [] if batch.context is None else [batch.context]
        if batch.outputs is not None:
            return self.from_outputs(np, batch.outputs.astype(np.float64), context)
        outputs = [
            self.network(np, {name: values[chunk] for name, values in batch.inputs.items()})
            for chunk in row_slices(batch.response.rows, self.network.chunk_rows)
        ]
        return self.from_outputs(np, np.concatenate(outputs), context)

    def from_outputs(self, xp: Namespace, outputs: Tensor, context: list[Tensor]) -> Tensor:
        """`critic_inputs`, from the network's outputs."""
        latent = formulas.latent(xp, outputs, is_spherical=self.calibration.is_spherical)
        return xp.concatenate([latent, *context], axis=1) if context else latent

    def representation(self, xp: Namespace, values: Sequence[Values]) -> Tensor:
        return self.calibrated(xp, self.critic_inputs(xp, values))

    def calibrated(self, xp: Namespace, critic_inputs: Tensor) -> Tensor:
        latent = critic_inputs[:, : self.dim] if self.schema.context_width else critic_inputs
        return self.calibration.apply(xp, latent)

    def _chunks[Result](
        self,
        x: Any,
        function: Callable[[Namespace, list[Values]], Result],
        most_rows: int | None = None,
        *,
        warns: bool = True,
    ) -> Iterator[Result]:
        function = one_blas_thread(function)
        size = most_rows or self.network.chunk_rows
        chunks_at_once = min(READ_ROWS, READ_VALUES // self.schema.values_per_row) // size
        selected, at_once = map(self.schema.select, dense_parts(x)), size * max(1, chunks_at_once)
        for part in (own for each in selected for own in each.chunks(at_once)):
            values = self.schema.read(part)
            if warns:
                warn_of_oddities(self.schema, part, values)
            if len(part) <= size:
                yield function(np, values)
                continue
            for rows in row_slices(len(part), size):
                yield function(np, [own.take(rows) for own in values])
