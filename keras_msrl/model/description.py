"""What `.keras` and `.weights.h5` files hold beside the weights: the schema, as versioned JSON."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h5py

from keras_msrl._utils import records
from keras_msrl._utils.files import atomic_path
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
        with h5py.File(path) as file:
            return cls.loads(file["vars"][KEY][()].tobytes())


def write_whole(
    write: Callable[[Path], None], path: str | os.PathLike[str], *, overwrite: bool
) -> None:
    if not overwrite and os.path.exists(path):
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    with atomic_path(path) as scratch:
        write(scratch)
