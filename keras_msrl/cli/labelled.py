"""Rows of a table that the command has read, with their targets."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_msrl.data.columns import sample_rows
from keras_msrl.data.weights import Weights


class Labelled(NamedTuple):
    x: pd.DataFrame
    y: pd.DataFrame  # One of several targets may have gaps.
    weight: Weights = None

    def take(self, rows: np.ndarray) -> "Labelled":
        weight = None if self.weight is None else self.weight[rows]
        return Labelled(self.x.iloc[rows], self.y.iloc[rows], weight)

    def sample(self, most: int) -> "Labelled":
        return self.take(sample_rows(np.arange(len(self.x)), most))

    def having(self, target: str) -> np.ndarray:
        return self.y[target].notna().to_numpy()
