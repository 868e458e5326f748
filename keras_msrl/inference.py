"""Using a trained `MSRL`: `predict`, `conditional` and `export`."""

import os
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_msrl import feeds
from keras_msrl.backends import backend
from keras_msrl.conditional import Conditional
from keras_msrl.finalising import current_calibration
from keras_msrl.formulas import Namespace, Tensor

TABLE_CHUNK_ROWS = 4096
IMAGE_CHUNK_VALUES = 2**19


class Inference(keras.Model):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.networks_exist = False
        self._forward_function: Any = None

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = 0,
        steps: int | None = None,
        callbacks: Any = None,
    ) -> np.ndarray:
        """R(x), as float32 of shape (n, dim). `batch_size` bounds the rows in memory at once."""
        self.check_trained()
        calibration, results = current_calibration(self), []
        listed = self._callback_list(callbacks, verbose, 1, steps)
        listed.on_predict_begin()
        for step, inputs in enumerate(self._critic_input_chunks(x, batch_size, steps)):
            listed.on_predict_batch_begin(step)
            results.append(calibration.apply(np, inputs[:, : self.options.dim]).astype(np.float32))
            listed.on_predict_batch_end(step, {"outputs": results[-1]})
        listed.on_predict_end()
        return np.concatenate(results)

    def predict_on_batch(self, x: Any) -> np.ndarray:
        return self.predict(x)

    def conditional(self, x: Any) -> Conditional:
        """The distribution of Y given R(x): `.mean()`, `.quantiles(levels)`, `.probabilities()`."""
        self.check_trained()
        inputs = np.concatenate(list(self._critic_input_chunks(x)))
        return Conditional(self.response, self.critic.column_models(self.response), inputs)

    def export(self, filepath: str | os.PathLike[str], format: str = "tf_saved_model") -> None:
        """Write R alone as "onnx" or "tf_saved_model": float64 "x" in, "representation" out."""
        if keras.backend.backend() != "tensorflow":
            raise ValueError(
                "Export needs the TensorFlow back end. Save, and load the model there."
            )
        from keras_msrl.exporting import Graph, export

        self.check_trained()
        calibration = current_calibration(self)
        # As constants, the weights carry neither the critics nor a strategy into the file.
        constants = [(variable, variable.numpy()) for variable in self.representer.variables]

        def outputs(xp: Namespace, numbers: Tensor, codes: list[Tensor]) -> dict[str, Tensor]:
            with keras.StatelessScope(constants):
                return {"representation": self._represent(calibration, numbers, codes)}

        graph = Graph(
            self.encoding,
            outputs,
            expected=lambda table: {"representation": self.predict(table)},
            by_column=bool(self.encoding.categorical),
            layer_names=[layer.name for layer in self.representer._flatten_layers()],
        )
        export(graph, filepath, format)

    def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        self.check_trained()
        if keras.ops.is_tensor(x) or isinstance(x, keras.KerasTensor):
            return super().__call__(x, *args, **kwargs)
        return keras.ops.convert_to_tensor(self.predict(x))

    def call(self, x: Tensor) -> Tensor:
        if self.encoding.categorical:
            raise ValueError("This model has text columns, so it takes a data frame, not a tensor.")
        widest = backend.WIDEST_FLOAT
        calibration = current_calibration(self, lambda v: keras.ops.cast(v.value, widest))
        return self._represent(calibration, keras.ops.cast(x, widest), [])

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], self.options.dim)

    def infer(self, features: np.ndarray) -> np.ndarray:
        """The critics' inputs for encoded rows, in float64."""
        if self._forward_function is None:
            self._forward_function = backend.compile_forward(self, self.critic_inputs)
        parts = np.array_split(features, max(1, -(-len(features) // self.chunk_rows)))
        return np.concatenate([self._forward_function(part) for part in parts], dtype=np.float64)

    @property
    def chunk_rows(self) -> int:
        shape = self.encoding.row_shape
        return (
            TABLE_CHUNK_ROWS
            if len(shape) == 1
            else max(16, IMAGE_CHUNK_VALUES // int(np.prod(shape)))
        )

    def check_trained(self) -> None:
        if not self.is_adapted:
            raise ValueError("The model has not been trained. Call `fit` first.")
        self.finalize()

    def _represent(self, calibration: Any, numbers: Tensor, codes: list[Tensor]) -> Tensor:
        features = self.encoding.apply(backend.xp, numbers, codes)[0]
        latent = keras.ops.cast(self.latent(keras.ops.cast(features, "float32")), numbers.dtype)
        return keras.ops.cast(calibration.apply(backend.xp, latent), "float32")

    def _critic_input_chunks(
        self, x: Any, batch_size: int | None = None, steps: int | None = None
    ) -> Iterator[np.ndarray]:
        for table in feeds.predictor_chunks(x, batch_size or self.chunk_rows, steps):
            yield self.infer(self.encoding.encode(table))
