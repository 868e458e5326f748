"""Keras's TensorBoard callback, with panels that show the representation."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins import projector

from keras_msrl import plots
from keras_msrl.backends import backend
from keras_msrl.callbacks import TSPInformation
from keras_msrl.columns import Table, as_table, sample_rows
from keras_msrl.finalising import current_calibration
from keras_msrl.options import check_count
from keras_msrl.references import LEVELS, SAVED
from keras_msrl.responses import Classes, Response

__all__ = ["TensorBoard"]

MAX_ROWS = 4000
MAX_PICTURED_RESPONSES = 4
STATISTICS_PER_FIT = 10
PICTURES_PER_FIT = 3


class TensorBoard(keras.callbacks.TensorBoard):
    """Adds histograms of R, the TSP estimate, pictures of R, and the embedding projector.

    Args:
        log_dir: The folder to write to.
        x, y: The rows to show. By default, and always with an estimator, the validation rows.
        statistics_freq: Epochs between histograms and TSP estimates. By default, 10 in a fit.
        picture_freq: Epochs between pictures. By default, 3 in a fit.
        **kwargs: As for `keras.callbacks.TensorBoard`.

    Every panel is also written when training ends, and the projector only then.
    """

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
        self._rows = None if x is None and y is None else _paired_sample(x, y)
        self._scalars: defaultdict[tuple[Any, int], Summary] = defaultdict(Summary)

    def set_model(self, model: Any) -> None:
        self._is_chief = backend.is_chief(model)
        if not self._is_chief:  # These two write files of their own.
            self.embeddings_freq, self._should_trace = 0, False
        super().set_model(model)

    def on_train_begin(self, logs: Any = None) -> None:
        if self._rows is not None:
            self.model.encode(*self._rows)  # Bad rows fail now, and on every worker.
        elif self.model._samples.held_out is None:
            raise ValueError(
                "TensorBoard has no rows to show. Pass `x` and `y`, or validation data."
            )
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
            _write_projector(Path(self._train_dir), r, _labelled(self.model.response, y))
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
        model = self.model
        if self._rows is not None:
            return model.predict(self._rows[0]), self._rows[1]
        model.finalize()
        features, y = model._samples.held_out
        latent = model.infer(features)[:, : model.options.dim]
        return current_calibration(model).apply(np, latent), y

    def _write_statistics(self, r: np.ndarray, y: Table) -> None:
        for number, coordinate in enumerate(r.T, start=1):
            self._write_panel(self._write_histogram, f"R{number}", coordinate)
        if not self._has_tsp_log:  # Else the stock callback has written it under the same name.
            information = TSPInformation(r, y).score(r, self.model.response)
            self._write_scalar(self._val_writer, "epoch_tsp_information", information, self._epoch)

    def _write_pictures(self, r: np.ndarray, y: Table) -> None:
        model = self.model
        columns = _labelled(model.response, y)[:MAX_PICTURED_RESPONSES]
        figures = {
            f"by {column.name}": plots.plot_representation(r, column, kind=kind)
            for column, kind in zip(columns, model.response.kinds, strict=False)
        }
        if model.push_forward is not None:
            figures["reference"] = plots.plot_reference(r, _reference_of(model))
        for name, figure in figures.items():
            self._write_panel(self._write_image, name, _pixels(figure)[None])

    def _write_panel(self, write: Callable[..., None], name: str, values: np.ndarray) -> None:
        with self.summary.record_if(True):
            write(self._val_writer, f"representation/{name}", values, self._epoch)


def _paired_sample(x: Any, y: Any) -> tuple[Table, Table]:
    x, y = as_table(x), as_table(y, "y")
    if len(x) != len(y):
        raise ValueError(f"`x` has {len(x)} rows but `y` has {len(y)}.")
    return sample_rows(x, MAX_ROWS), sample_rows(y, MAX_ROWS)


def _labelled(response: Response, y: Table) -> list[pd.Series]:
    """Each response column by name. A label that training never saw is missing."""
    columns = []
    for name, summary, read in zip(
        response.names, response.summaries, response.read(y), strict=True
    ):
        is_class = isinstance(summary, Classes)
        values = pd.Categorical.from_codes(read, summary.labels) if is_class else read  # type: ignore[union-attr]
        columns.append(pd.Series(values, name=name))
    return columns


def _reference_of(model: Any) -> Any:
    """A saved file holds no code, so a user's sampler is redrawn from its quantiles."""
    if model.options.reference != SAVED:
        return model.options.reference
    quantiles = model.push_forward.quantiles.numpy()
    return lambda rng, shape: np.column_stack(
        [np.interp(rng.uniform(size=shape[0]), [0, *LEVELS, 1], own) for own in quantiles]
    )


def _pixels(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def _write_projector(run: Path, r: np.ndarray, columns: list[pd.Series]) -> None:
    """In a run's folder, where TensorBoard finds it from any `--logdir` above."""
    points = np.pad(r, ((0, 0), (0, max(0, 2 - r.shape[1]))))  # It draws at least a plane.
    np.savetxt(run / "representation.tsv", points, "%.6g", "\t")
    # With a second column there is always a header, and no line is blank.
    table = [[column.name, *column] for column in columns] + [["point", *range(len(r))]]
    lines = ["\t".join(map(_cell_text, cells)) + "\n" for cells in zip(*table, strict=True)]
    (run / "labels.tsv").write_bytes("".join(lines).encode())
    config = projector.ProjectorConfig()
    config.embeddings.add(
        tensor_name="representation", tensor_path="representation.tsv", metadata_path="labels.tsv"
    )
    projector.visualize_embeddings(str(run), config)


def _cell_text(value: Any) -> str:
    return "(unseen)" if pd.isna(value) else re.sub(r"\s", " ", str(value))
