"""A network's predictions of some columns, as further columns to regress them on.

Fixed features miss much of a function of several columns. What they miss on both sides of a
conditional test would pass for dependence.
"""

import numpy as np

from keras_msrl.information.towers import DIM, FOLDS, train
from keras_msrl.tsp import features
from keras_msrl.tsp.columns import Column

MAX_SUMMARIES = 4
PATIENCE = 3


def summaries(given: list[Column], targets: list[Column]) -> list[Column]:
    """Each row's come from a network that never saw it. The rows are in random order."""
    inputs = features.straight(given, features.tamed)
    values = features.straight(targets, features.tamed)[:, :MAX_SUMMARIES]
    folds, width = np.array_split(np.arange(len(values)), FOLDS), values.shape[1]

    def pulls(outputs: list[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
        errors = values[rows] - outputs[0][..., :width]
        errors /= np.mean(errors**2, axis=1, keepdims=True) + 1e-4  # As a likelihood does.
        return [np.pad(errors / rows.shape[1], [(0, 0), (0, 0), (0, DIM + 1 - width)])]

    padded, losses = np.array([np.resize(rows, len(folds[0])) for rows in folds]), []
    for (tower,) in train([inputs], folds, pulls, np.random.default_rng(0)):
        outputs = tower.forward(inputs[padded])[0][..., :width]
        predicted = np.concatenate(
            [own[: len(rows)] for own, rows in zip(outputs, folds, strict=True)]
        )
        losses.append(np.log(np.mean((values - predicted) ** 2, axis=0) + 1e-4).sum())
        if losses[-1] == min(losses):
            best = predicted
        if min(losses) > min(losses[:-PATIENCE], default=np.inf) - 0.003:
            break
    return [Column.of(own, "numbers") for own in best.T.astype(np.float64)]
