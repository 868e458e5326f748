"""Callbacks that score R on held-out rows without the critic."""

from typing import Any

import keras
import numpy as np

from keras_msrl import metrics, tsp
from keras_msrl.data.columns import Table, sample_rows
from keras_msrl.data.responses import Response, is_present
from keras_msrl.data.rows import MIN_ROWS, Rows, as_rows
from keras_msrl.data.weights import thinned
from keras_msrl.model import MSRL


class HeldOutScore(keras.callbacks.Callback):
    """On the given rows, or else on those that `fit` holds out."""

    model: MSRL
    name: str
    most_rows: int

    def __init__(self, x: Any = None, y: Any = None, sample_weight: Any = None) -> None:
        super().__init__()
        rows = None if x is None else as_rows(x, y, sample_weight)
        self._rows = rows and rows.take(self._sample(rows)).gathered()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._rows is not None:
            r, rows = self.model.predict(self._rows.x), self._rows
        elif held_out := self.model.held_out():
            chosen = self._sample(held_out[1])
            r, rows = held_out[0][chosen], held_out[1].take(chosen)
        else:
            raise ValueError(f"{type(self).__name__} needs `x` and `y`, or validation data.")
        logs[self.name] = self.score(r, rows.y, self.model.response)

    def _sample(self, rows: Rows) -> np.ndarray:
        return sample_rows(thinned(rows.weight, len(rows)), self.most_rows)

    def score(self, r: np.ndarray, y: Table, response: Response) -> float:
        raise NotImplementedError


class TSPInformation(HeldOutScore):
    """Logs "val_tsp_information": I(R; Y) on (x, y) in nats, estimated without the critic."""

    name, most_rows = "val_tsp_information", 10_000

    def score(self, r: np.ndarray, y: Table, response: Response) -> float:
        return tsp_information(r, y, response)


class DistanceCorrelation(HeldOutScore):
    """Logs "val_distance_correlation" of R and Y on (x, y): the paper's stopping criterion."""

    name, most_rows = "val_distance_correlation", 1000  # Its cost is quadratic.

    def score(self, r: np.ndarray, y: Table, response: Response) -> float:
        return metrics.distance_correlation(r, response.linear_targets(response.encode(y)))


def tsp_information(r: np.ndarray, y: Table, response: Response) -> float:
    """Where responses have gaps, the mean over the columns of each one's information."""
    columns = response.read(y)
    present = [is_present(column) for column in columns]
    if np.all(present):
        return tsp.mutual_information(r, np.column_stack(columns))
    pairs = zip(columns, present, strict=True)
    found = [tsp.mutual_information(r[at], own[at]) for own, at in pairs if at.sum() >= MIN_ROWS]
    return sum(found) / len(columns)
