"""Runs that survive a crash."""

import os
from typing import Any

import keras

from keras_msrl._utils import keras_private
from keras_msrl._utils.files import local_path
from keras_msrl.backends import backend
from keras_msrl.model import MSRL
from keras_msrl.model.description import Description


class Resume(keras.callbacks.Callback):
    """Saves the whole training state after every `every` epochs, and continues from it.

    The state is one file that is replaced whole, so a run can be killed at any moment. Only the
    chief writes, and all workers must see the folder. The file is removed when training ends.
    """

    model: MSRL

    def __init__(self, folder: str | os.PathLike[str], *, every: int = 1) -> None:
        super().__init__()
        self.path, self.every = local_path(folder) / "resume.weights.h5", every

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.path.exists():
            return
        if Description.of_weights_file(self.path).dumps() != self.model.describe():
            raise ValueError(
                f"{self.path} comes from a run on other data. Remove it to start anew."
            )
        self.model.load_weights(self.path)
        done = int(self.model.schedule.position.numpy())
        keras_private.set_resumed_epoch(self.model, done // self.params["steps"])

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        # Never after the last, so that a resumed run has an epoch to give it logs.
        if (epoch + 1) % self.every == 0 and epoch + 1 < self.params["epochs"]:
            self.model.schedule.position.assign((epoch + 1) * self.params["steps"])
            if backend.is_chief(self.model.strategy):
                self.model.save_weights(self.path)

    def on_train_end(self, logs: Any = None) -> None:
        if backend.is_chief(self.model.strategy):
            self.path.unlink(missing_ok=True)
