"""What `.keras` and `.weights.h5` files hold beside the weights: the schema, as versioned JSON."""

import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h5py
import keras

from keras_msrl._utils import records
from keras_msrl._utils.files import atomic_path, local_path, naming_damage
from keras_msrl.data.schema import Schema
from keras_msrl.layers.architecture import Architecture

FORMAT_VERSION = 2
KEY = "description"


class Description(NamedTuple):
    schema: Schema
    architecture: Architecture

    def dumps(self) -> str:
        return f"{FORMAT_VERSION}:{records.dumps(list(self))}"

    @classmethod
    def loads(cls, text: str | bytes) -> "Description":
        version, _, data = (text.decode() if isinstance(text, bytes) else text).partition(":")
        if int(version) > FORMAT_VERSION:
            raise ValueError(f"This model has format version {version}. Upgrade keras-msrl.")
        parts = records.loads(data)
        if int(version) == 1:
            encoding, response, hidden = parts
            parts = Schema([encoding], "single", response), Architecture(hidden, is_bent=True)
        return cls(*parts)

    @classmethod
    def of_weights_file(cls, path: str | os.PathLike[str]) -> "Description":
        with (
            local_path(path).open("rb") as stream,
            naming_damage(path, ".weights.h5"),
            h5py.File(stream) as file,
        ):
            text = file["vars"][KEY][()].tobytes()
        return cls.loads(text)


def check_archive(path: str | os.PathLike[str]) -> None:
    """Keras says of a damaged `.keras` file that it was not found."""
    with local_path(path).open("rb") as stream, naming_damage(path, ".keras"):
        if name := zipfile.ZipFile(stream).testzip():
            raise ValueError(f"{name} fails its checksum")


def load_model(path: str | os.PathLike[str]) -> keras.Model:
    check_archive(path)
    return keras.saving.load_model(path, safe_mode=True)


def write_whole(
    write: Callable[[Path], None], path: str | os.PathLike[str], *, overwrite: bool
) -> None:
    if not overwrite and os.path.exists(path):
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    with atomic_path(path) as scratch:
        write(scratch)
