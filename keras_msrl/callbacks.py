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
    """Early stopping that always restores the best weights, and waits for the penalties to ramp up.

    The default, "val_loss", is minus the held-out information bound that training maximises, plus
    lambda times the reference divergence. Any other log is maximised.
    """

    def __init__(
        self, monitor: str = "val_loss", *, patience: float = math.inf, min_delta: float = 0.0
    ) -> None:
        super().__init__()
        self.monitor, self.patience, self.min_delta = monitor, patience, min_delta

    def on_train_begin(self, logs: Any = None) -> None:
        self.best, self.best_epoch = -math.inf, 0
        self._values: list[np.ndarray] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.monitor not in logs:
            if any(name.startswith("val_") for name in logs) or epoch + 1 == self.params["epochs"]:
                raise ValueError(
                    f"KeepBest monitors {self.monitor!r}, but the logs hold {list(logs)}. Pass "
                    "validation data, and list any callback that adds this log before KeepBest."
                )
            return
        score = -logs[self.monitor] if self.monitor.endswith("loss") else logs[self.monitor]
        if score > self.best + self.min_delta:
            self.best, self.best_epoch = score, epoch
            self._values = [variable.numpy() for variable in self.model.changing_variables]
        elif epoch - self.best_epoch >= self.patience and self.model.schedule.ramp.numpy() >= 1:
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
