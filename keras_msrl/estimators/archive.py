"""The `.msrl` file: a zip archive of two JSON documents. It holds no code and no training row."""

import json
import os
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_msrl import __version__
from keras_msrl._utils import records
from keras_msrl._utils.files import atomic_path, local_path, naming_damage
from keras_msrl.data.encoding import Encoding
from keras_msrl.data.responses import Response
from keras_msrl.data.schema import Schema
from keras_msrl.prediction.predictor import Predictor
from keras_msrl.prediction.table_network import TableNetwork

FORMAT_VERSION = 2
MAX_BYTES = 2**30
_HEADER, _CONTENT = "header.json", "model.json"


def write(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    header = {"format_version": FORMAT_VERSION, "written_by": f"keras-msrl {__version__}"}
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(_HEADER, json.dumps(header))
        file.writestr(_CONTENT, records.dumps(content))


def read[Built](path: str | os.PathLike[str], build: Callable[[dict[str, Any]], Built]) -> Built:
    with local_path(path).open("rb") as stream:
        with naming_damage(path, ".msrl"):
            file = zipfile.ZipFile(stream)
        if sum(member.file_size for member in file.infolist()) > MAX_BYTES:
            raise ValueError(f"{path} unpacks to more than {MAX_BYTES:,} bytes.")
        with naming_damage(path, ".msrl"):
            version = int(json.loads(file.read(_HEADER))["format_version"])
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, from a newer release "
                f"than keras-msrl {__version__}. Upgrade keras-msrl to open it."
            )
        with naming_damage(path, ".msrl"):
            upgrades = {"Predictor": _predictor_of_format_1} if version == 1 else {}
            content = records.loads(file.read(_CONTENT), upgrades)
            if version == 1:
                content["fitted"]["mutual_information_interval_"] = None
            return build(content)


def _predictor_of_format_1(
    encoding: Encoding, weights: list[np.ndarray], response: Response, **unchanged: Any
) -> Predictor:
    network = TableNetwork([each[None] for each in weights], is_bent=True)
    return Predictor(Schema([encoding], "single", response), network, **unchanged)
