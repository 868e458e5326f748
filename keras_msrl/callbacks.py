"""Callbacks for `MSRL.fit`. Keras's own callbacks work as well."""

import math
import os
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_msrl import metrics, tsp
from keras_msrl.backends import backend
from keras_msrl.columns import as_table, sample_rows

__all__ = ["DistanceCorrelation", "KeepBest", "Resume", "TSPInformation"]


class KeepBest(keras.callbacks.Callback):
    """Early stopping that always restores the best weights.

    `monitor` is the name of a log to maximise, or "information": the held-out bound that training
    maximises. Later weights are better annealed, so they are kept if within `tolerance` of the
    best. Training stops after `patience` epochs without such weights.
    """

    def __init__(
        self, monitor: str = "information", *, patience: float = math.inf, tolerance: float = 0.005
    ) -> None:
        super().__init__()
        self.monitor, self.patience, self.tolerance = monitor, patience, tolerance

    def on_train_begin(self, logs: Any = None) -> None:
        self.best, self.best_epoch = -math.inf, 0
        self._is_provisional = False
        self._values: list[np.ndarray] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        name = "val_bound" if self.monitor == "information" else self.monitor
        if name not in logs:
            if any(key.startswith("val_") for key in logs) or epoch + 1 == self.params["epochs"]:
                raise ValueError(
                    f"KeepBest monitors {name!r}, but the logs hold {list(logs)}. Pass "
                    "validation data, and list any callback that adds this log before KeepBest."
                )
            return
        if self._is_provisional:
            self.best = -math.inf
        if logs[name] >= self.best - self.tolerance:
            self.best, self.best_epoch = max(self.best, logs[name]), epoch
            self._values = [variable.numpy() for variable in self.model.changing_variables]
            # Until lambda has ramped up R need not follow its reference.
            has_reference = self.model.push_forward is not None
            self._is_provisional = has_reference and self.model.schedule.ramp.numpy() < 1
        elif epoch - self.best_epoch >= self.patience:
            self.model.stop_training = True

    def on_train_end(self, logs: Any = None) -> None:
        for variable, value in zip(self.model.changing_variables, self._values, strict=False):
            variable.assign(value)
        self.model.mark_changed()


class _HeldOutScore(keras.callbacks.Callback):
    name: str
    most_rows: int

    def __init__(self, x: Any, y: Any) -> None:
        super().__init__()
        self._x = sample_rows(as_table(x), self.most_rows)
        self._y = sample_rows(as_table(y, "y"), self.most_rows)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs[self.name] = self.score(self.model.predict(self._x), self.model.response)

    def score(self, r: np.ndarray, response: Any) -> float:
        raise NotImplementedError


class TSPInformation(_HeldOutScore):
    """Logs "val_tsp_information": I(R; Y) on (x, y) in nats, estimated without the critic."""

    name, most_rows = "val_tsp_information", 50_000

    def score(self, r: np.ndarray, response: Any) -> float:
        return tsp.mutual_information(r, np.column_stack(response.read(self._y)))


class DistanceCorrelation(_HeldOutScore):
    """Logs "val_distance_correlation" of R and Y on (x, y): the paper's stopping criterion."""

    name, most_rows = "val_distance_correlation", 1000  # Its cost is quadratic.

    def score(self, r: np.ndarray, response: Any) -> float:
        return metrics.distance_correlation(r, response.linear_targets(response.encode(self._y)))


class Resume(keras.callbacks.Callback):
    """Saves the whole training state after every `every` epochs, and continues from it.

    The state is one file that is replaced whole, so a run can be killed at any moment. Only the
    chief writes, and all workers must see the folder. The file is removed when training ends.
    """

    def __init__(self, folder: str | os.PathLike[str], *, every: int = 1) -> None:
        super().__init__()
        self.path, self.every = Path(folder) / "resume.weights.h5", every

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.path.exists():
            return
        before = self.model.describe()
        self.model.load_weights(self.path)
        if self.model.describe() != before:
            raise ValueError(
                f"{self.path} comes from a run on other data. Remove it to start anew."
            )
        self.model._initial_epoch = (
            int(self.model.schedule.position.numpy()) // self.params["steps"]
        )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if (epoch + 1) % self.every == 0:
            self.model.schedule.position.assign((epoch + 1) * self.params["steps"])
            if backend.is_chief(self.model):
                self.model.save_weights(self.path)

    def on_train_end(self, logs: Any = None) -> None:
        if backend.is_chief(self.model):
            self.path.unlink(missing_ok=True)
