"""The suite of real tables: which are for tuning, how each is split, and how it is scored."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

LOG_LOSS_OFFSET = 0.02  # Keeps a nearly perfect score from deciding a suite's figure alone.
LEAST_CHANCE = 1e-6
LEVELS = np.linspace(0.05, 0.95, 10)
# Of the tuning tables: small ones, of each kind of response and shape.
QUICK = ("births14", "meats", "college", "cells", "chile_vote", "tissue_genes")


class Split(NamedTuple):
    x: pd.DataFrame
    y: np.ndarray  # Numbers, or class codes from 0.
    test_x: pd.DataFrame
    test_y: np.ndarray
    classes: int  # 0 for a continuous response.

    def error(self, predicted: np.ndarray) -> float:
        """RMSE, or the log loss of probabilities plus an offset."""
        if not self.classes:
            return float(np.sqrt(np.mean((predicted - self.test_y) ** 2)))
        given = predicted[np.arange(len(predicted)), self.test_y]
        return float(-np.log(np.maximum(given, LEAST_CHANCE)).mean() + LOG_LOSS_OFFSET)

    def scores(self, predicted: np.ndarray) -> dict[str, float]:
        """A regression's `predicted` may have the quantiles at `LEVELS` as further columns."""
        if self.classes or predicted.ndim == 1:
            return {"error": self.error(predicted)}
        misses = self.test_y[:, None] - predicted[:, 1:]
        low, high = np.where(np.abs(misses) < 1e-9, 0, misses)[:, [0, -1]].T
        return {
            "error": self.error(predicted[:, 0]),
            "crps": 2 * np.mean(misses * (LEVELS - (misses < 0))),
            "coverage": np.mean((low >= 0) & (high <= 0)),
            "strict_coverage": np.mean((low > 0) & (high < 0)),
        }


@cache
def index() -> pd.DataFrame:
    """By name. `is_check` marks the third of the tables that no default may be tuned on."""
    tables = pd.read_csv(_folder() / "index.csv", keep_default_na=False)
    tables.index = tables["file"].str.removesuffix(".csv.gz")
    # Every third table of each kind by size, so that both parts span small and large ones.
    by_size = tables.sort_values("rows", kind="stable")
    places = by_size.groupby(by_size["task"] == "regression").cumcount()
    return tables.assign(is_check=places % 3 == 2)


def split(name: str, seed: int) -> Split:
    """At random: 70 to 30 below 2,000 rows, and else 80 to 20."""
    about = index().loc[name]
    x = pd.read_csv(_folder() / about["file"]).drop(
        columns=[*filter(None, about["drop"].split(";"))]
    )
    x = x.dropna(subset=about["target"])
    y = x.pop(about["target"])
    is_class = about["task"] != "regression"
    y = pd.factorize(y, sort=True)[0] if is_class else y.to_numpy(np.float64)
    order = np.random.default_rng(seed).permutation(len(x))
    train, test = np.split(order, [int(len(x) * (0.7 if len(x) < 2000 else 0.8))])
    return Split(x.iloc[train], y[train], x.iloc[test], y[test], y.max() + 1 if is_class else 0)


def _folder() -> Path:
    return Path(os.environ["MSRL_DATA"]) / "suite"
