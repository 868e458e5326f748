"""Keras's TensorBoard callback, with panels that show the representation."""

import os
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from tensorboard.compat.proto.summary_pb2 import Summary

from keras_msrl import plots
from keras_msrl._utils.checks import check_count
from keras_msrl.backends import backend
from keras_msrl.callbacks.scores import TSPInformation, tsp_information
from keras_msrl.data.columns import Table
from keras_msrl.data.references import LEVELS, SAVED, Reference
from keras_msrl.data.responses import Classes, Response, is_present
from keras_msrl.data.rows import as_rows
from keras_msrl.model import MSRL
from keras_msrl.tensorboard.projector import write_projector

MAX_ROWS = 4000
MAX_PICTURED_RESPONSES = 4
STATISTICS_PER_FIT = 10
PICTURES_PER_FIT = 3


class TensorBoard(keras.callbacks.TensorBoard):
    """Adds histograms of R, the TSP estimate, pictures of R, and the embedding projector.

    Args:
        log_dir: The folder to write to.
        x, y: The rows to show. By default the validation rows.
        statistics_freq: Epochs between histograms and TSP estimates. By default, 10 in a fit.
        picture_freq: Epochs between pictures. By default, 3 in a fit.
        **kwargs: As for `keras.callbacks.TensorBoard`.

    Every panel is also written when training ends, and the projector only then.
    """

    model: MSRL

    def __init__(
        self,
        log_dir: str | os.PathLike[str] = "logs",
        x: Any = None,
        y: Any = None,
        *,
        statistics_freq: int | None = None,
        picture_freq: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(log_dir, **kwargs)
        for name, epochs in (("statistics_freq", statistics_freq), ("picture_freq", picture_freq)):
            if epochs is not None:
                check_count(name, epochs)
        self.statistics_freq, self.picture_freq = statistics_freq, picture_freq
        self._rows = None if x is None and y is None else as_rows(x, y).sample(MAX_ROWS).gathered()
        self._scalars: defaultdict[tuple[Any, int], Summary] = defaultdict(Summary)

    def set_model(self, model: MSRL) -> None:
        self._is_chief = backend.is_chief(model.strategy)
        if not self._is_chief:  # These two write files of their own.
            self.embeddings_freq, self._should_trace = 0, False
        super().set_model(model)

    def on_train_begin(self, logs: Any = None) -> None:
        self.model.response.read(self._represent()[1])  # Bad rows fail now, on every worker.
        self._epoch, self._has_tsp_log = 0, False
        super().on_train_begin(logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        self._flush_scalars()
        self._epoch, self._has_tsp_log = epoch, TSPInformation.name in (logs or {})
        epochs = self.params["epochs"]
        if not self._is_chief or self.model.stop_training or epoch + 1 == epochs:
            return
        if epoch % (self.statistics_freq or -(-epochs // STATISTICS_PER_FIT)) == 0:
            self._write_statistics(*self._represent())
        if epoch % (self.picture_freq or -(-epochs // PICTURES_PER_FIT)) == 0:
            self._write_pictures(*self._represent())

    def on_train_end(self, logs: Any = None) -> None:
        if self._is_chief:
            r, y = self._represent()
            self._write_statistics(r, y)
            self._write_pictures(r, y)
            write_projector(self._train_dir, r, _labelled(self.model.response, y))
        super().on_train_end(logs)

    def _create_writer(self, log_dir: str) -> Any:
        if self._is_chief:
            return super()._create_writer(log_dir)
        return self.summary.create_noop_writer()

    def _write_scalar(self, writer: Any, name: str, value: Any, step: int) -> None:
        """Written one by one, an epoch's scalars would take as long as a short epoch."""
        self._scalars[writer, step].value.add(tag=name, simple_value=float(value))

    def _log_batch_metrics(self, logs: Any) -> None:
        super()._log_batch_metrics(logs)
        self._flush_scalars()

    def _close_writers(self) -> None:
        self._flush_scalars()
        super()._close_writers()

    def _flush_scalars(self) -> None:
        for (writer, step), scalars in self._scalars.items():
            # The stock callback turns recording off between the batches that `update_freq` picks.
            with writer.as_default(), self.summary.record_if(True):
                self.summary.experimental.write_raw_pb(scalars.SerializeToString(), step)
        self._scalars.clear()

    def _represent(self) -> tuple[np.ndarray, Table]:
        if self._rows is not None:
            return self.model.predict(self._rows.x), self._rows.y
        if (held_out := self.model.held_out()) is None:
            raise ValueError(
                "TensorBoard has no rows to show. Pass `x` and `y`, or validation data."
            )
        return held_out[0], held_out[1].y

    def _write_statistics(self, r: np.ndarray, y: Table) -> None:
        for number, coordinate in enumerate(r.T, start=1):
            self._write_panel(self._write_histogram, f"R{number}", coordinate)
        if not self._has_tsp_log:  # Else the stock callback has written it under the same name.
            information = tsp_information(r, y, self.model.response)
            self._write_scalar(self._val_writer, "epoch_tsp_information", information, self._epoch)

    def _write_pictures(self, r: np.ndarray, y: Table) -> None:
        model = self.model
        columns = _labelled(model.response, y)[:MAX_PICTURED_RESPONSES]
        present = map(is_present, model.response.read(y))
        figures = {
            f"by {column.name}": plots.plot_representation(r[rows], column[rows], kind=kind)
            for column, kind, rows in zip(columns, model.response.kinds, present, strict=False)
            if rows.any()
        }
        if model.push_forward is not None:
            figures["reference"] = plots.plot_reference(r, _reference_of(model))
        for name, figure in figures.items():
            self._write_panel(self._write_image, name, _pixels(figure)[None])

    def _write_panel(self, write: Callable[..., None], name: str, values: np.ndarray) -> None:
        with self.summary.record_if(True):
            write(self._val_writer, f"representation/{name}", values, self._epoch)


def _labelled(response: Response, y: Table) -> list[pd.Series]:
    """Each response column by name. A label that training never saw is missing."""
    columns = []
    for name, summary, read in zip(
        response.names, response.summaries, response.read(y), strict=True
    ):
        if isinstance(summary, Classes):
            read = pd.Categorical.from_codes(np.maximum(read, -1), summary.labels)
        columns.append(pd.Series(read, name=name))
    return columns


def _reference_of(model: MSRL) -> Reference:
    """A saved file holds no code, so a user's sampler is redrawn from its quantiles."""
    if model.push_forward is None or model.options.reference != SAVED:
        return model.options.reference
    quantiles = model.push_forward.quantiles.numpy()
    return lambda rng, shape: np.column_stack(
        [np.interp(rng.uniform(size=shape[0]), [0, *LEVELS, 1], own) for own in quantiles]
    )


def _pixels(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
