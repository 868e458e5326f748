"""Early stopping that always restores the best weights."""

import math
from typing import Any

import keras
import numpy as np

from keras_msrl.model import MSRL


class KeepBest(keras.callbacks.Callback):
    """Early stopping that always restores the best weights.

    `monitor` is the name of a log to maximise, or "information": the held-out bound that training
    maximises. Later weights are better annealed, so they are kept if within `tolerance` of the
    best. Training stops after `patience` epochs without such weights.
    """

    model: MSRL

    def __init__(
        self, monitor: str = "information", *, patience: float = math.inf, tolerance: float = 0.005
    ) -> None:
        super().__init__()
        self.monitor, self.patience, self.tolerance = monitor, patience, tolerance

    def on_train_begin(self, logs: Any = None) -> None:
        self.best, self.best_epoch = -math.inf, 0
        self.best_logs: dict[str, float] = {}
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
            self.best_logs = dict(logs)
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
