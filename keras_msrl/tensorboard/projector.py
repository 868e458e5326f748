"""The files of TensorBoard's embedding projector."""

import re
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from tensorboard.plugins import projector


def write_projector(run: str, r: np.ndarray, columns: list[pd.Series]) -> None:
    """In a run's folder, where TensorBoard finds it from any `--logdir` above."""
    points = np.pad(r, ((0, 0), (0, max(0, 2 - r.shape[1]))))  # It draws at least a plane.
    # As for the events, the folder may be a URL.
    with tf.io.gfile.GFile(tf.io.gfile.join(run, "representation.tsv"), "w") as file:
        np.savetxt(file, points, "%.6g", "\t")
    # With a second column there is always a header, and no line is blank.
    table = [[column.name, *column] for column in columns] + [["point", *range(len(r))]]
    lines = ["\t".join(map(_cell_text, cells)) + "\n" for cells in zip(*table, strict=True)]
    with tf.io.gfile.GFile(tf.io.gfile.join(run, "labels.tsv"), "wb") as file:
        file.write("".join(lines).encode())
    config = projector.ProjectorConfig()
    config.embeddings.add(
        tensor_name="representation", tensor_path="representation.tsv", metadata_path="labels.tsv"
    )
    projector.visualize_embeddings(run, config)


def _cell_text(value: Any) -> str:
    return "(unseen)" if pd.isna(value) else re.sub(r"\s", " ", str(value))
