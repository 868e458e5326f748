"""`.keras` and `.weights.h5` files that hold the learned scaling and a current calibration."""

import os
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from keras_msrl import records, updates
from keras_msrl.files import atomic_path
from keras_msrl.trainer import Trainer

FORMAT_VERSION = 1
_DESCRIPTION = "description"


class Saving(Trainer):
    def save(self, filepath: str | os.PathLike[str], overwrite: bool = True, **kwargs: Any) -> None:
        if Path(filepath).suffix != ".keras":
            raise ValueError(f"`filepath` must end in .keras. Received: {filepath}")
        self._write(super().save, filepath, overwrite, **kwargs)

    def save_weights(self, filepath: str | os.PathLike[str], overwrite: bool = True) -> None:
        self._write(super().save_weights, filepath, overwrite)

    def load_weights(self, filepath: str | os.PathLike[str], **kwargs: Any) -> None:
        """As in Keras. A `.weights.h5` file also loads into a model that has seen no data."""
        if not self.networks_exist and str(filepath).endswith(".weights.h5"):
            with h5py.File(filepath) as file:
                self._restore(file["vars"][_DESCRIPTION][()].tobytes())
        super().load_weights(filepath, **kwargs)

    def get_weights(self) -> list[np.ndarray]:
        self.finalize()
        return super().get_weights()

    def set_weights(self, weights: list[np.ndarray]) -> None:
        super().set_weights(weights)
        self.mark_changed()

    def save_own_variables(self, store: Any) -> None:
        # Keras calls this before it reads any inner layer, however the saving began.
        self.finalize()
        if self.is_adapted:
            store[_DESCRIPTION] = np.frombuffer(self.describe().encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        if _DESCRIPTION in store.keys():  # noqa: SIM118
            self._restore(store[_DESCRIPTION][()].tobytes())
        self.mark_changed()

    def get_build_config(self) -> dict[str, str] | None:
        return {_DESCRIPTION: self.describe()} if self.is_adapted else None

    def build_from_config(self, config: dict[str, str]) -> None:
        self._restore(config[_DESCRIPTION])

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        optimizers = map(keras.saving.serialize_keras_object, self.role_optimizers)
        return dict(zip(updates.ROLES, optimizers, strict=True)) | {
            "decay": self.decay,
            "run_eagerly": self.run_eagerly,
            "jit_compile": self.jit_compile,
            "steps_per_execution": self.steps_per_execution,
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def describe(self) -> str:
        data = records.dumps([self.encoding, self.response, self.hidden])
        return f"{FORMAT_VERSION}:{data}"

    def _restore(self, description: str | bytes) -> None:
        text = description.decode() if isinstance(description, bytes) else description
        version, _, data = text.partition(":")
        if int(version) > FORMAT_VERSION:
            raise ValueError(f"This model has format version {version}. Upgrade keras-msrl.")
        self.encoding, self.response, hidden = records.loads(data)
        if not self.networks_exist:
            self.assemble(self.encoding, self.response, tuple(hidden))
        self.is_adapted = True

    def _write(self, write: Any, filepath: Any, overwrite: bool, **kwargs: Any) -> None:
        if not overwrite and os.path.exists(filepath):
            raise FileExistsError(f"{filepath} exists. Pass overwrite=True to replace it.")
        with atomic_path(filepath) as scratch:
            write(scratch, **kwargs)
