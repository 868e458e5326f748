"""Answers on skewed, small, blank and drifting data, and what novelty catches. Resumable."""

import argparse
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import keras_msrl
from benchmarks import suite_tables
from benchmarks.runner import Job, result, rmse, row, run_all

SEEDS, SMALL_SEEDS = range(5), range(30)
NOVEL = 0.99
type Scores = dict[str, float]


def _fitted(x: Any, y: Any, seed: int, **options: Any) -> keras_msrl.MSRLRegressor:
    for expected in (keras_msrl.NoveltyWarning, keras_msrl.NothingFoundWarning):
        warnings.simplefilter("ignore", expected)
    return keras_msrl.MSRLRegressor(random_state=seed, verbose=False, **options).fit(x, y)


def _scores(fitted: keras_msrl.MSRLRegressor, x: Any, y: np.ndarray) -> Scores:
    law = fitted.conditional(x)
    low, high = law.quantiles([0.05, 0.95]).T
    covered = np.mean((low <= y) & (y <= high))
    return {"RMSE": rmse(law.mean(), y), "coverage": covered, "width": np.mean(high - low)}


def skewed(claims: float, seed: int) -> Scores:
    """Lognormal with sigma 2, in a share of the rows and else 0."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(5000, 5))
    y = rng.lognormal(x[:, 0] / 2, 2) * (
        (rng.random(5000) < claims * np.exp(x[:, 1] / 2)) | (claims == 1)
    )
    means = _fitted(x, y, seed).predict(x)
    return {"predicted over true total": means.sum() / y.sum(), "means of 0": np.sum(means == 0)}


def small(rows: int, seed: int) -> Scores:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows + 2000, 5))
    y = rng.normal(2 * x[:, 0] - x[:, 1])
    return {"coverage": _scores(_fitted(x[:rows], y[:rows], seed), x[rows:], y[rows:])["coverage"]}


def changed(factor: float, seed: int) -> Scores:
    """The main column, a height of 170 ± 10, is multiplied by `factor` at prediction."""
    rng = np.random.default_rng(seed)
    x = rng.normal([170, 0, 0, 0], [10, 1, 1, 1], (3000, 4))
    y = rng.normal(3 * x[:, 0] + 5 * x[:, 1], 3)
    found = _scores(_fitted(x[:1000], y[:1000], seed), x[1000:] * [factor, 1, 1, 1], y[1000:])
    return {name: found[name] for name in ("coverage", "width")}


def trend(seed: int) -> Scores:
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.arange(1500), rng.normal(size=1500)])
    y = rng.normal(x @ [0.1, 5])
    return _scores(_fitted(x[:1000], y[:1000], seed), x[1000:], y[1000:])


def next_year(seed: int) -> Scores:
    path = Path(os.environ["MSRL_DATA"]) / "suite" / "bike_hourly.csv.gz"
    x = pd.read_csv(path, parse_dates=["dteday"]).drop(columns=["instant", "casual", "registered"])
    y, is_old = x.pop("cnt").to_numpy(), x["yr"] == 0
    return _scores(_fitted(x[is_old], y[is_old], seed), x[~is_old], y[~is_old])


def novel_shares(table: str) -> Scores:
    """Of test rows, as they are and with the complete column that goes most with y spoiled."""
    data = suite_tables.split(table, 0)
    novelty = _fitted(data.x, data.y.astype(float), 0, max_steps=1).novelty  # It needs no network.
    numbers = data.x.select_dtypes("number").dropna(axis=1)
    measures = numbers.loc[:, numbers.nunique() > 10]
    found = {"ordinary": np.mean(novelty(data.test_x) > NOVEL)}
    if measures.shape[1]:
        name = measures.corrwith(pd.Series(data.y, measures.index)).abs().idxmax()
        values = data.test_x[name]
        cases = {
            "blank": np.nan,
            "-999": -999,
            "times 1,000": values * 1e3,
            "over 1,000": values / 1e3,
        }
        for case, spoiled in cases.items():
            rows = data.test_x.assign(**{name: spoiled})
            found[case] = np.mean(novelty(rows[rows[name] != values]) > NOVEL)
    return found


def cases() -> dict[str, list[Job]]:
    found: dict[str, list[Job]] = {}
    for name, share in (("Lognormal, sigma 2", 1), ("95% zeros", 0.045), ("99% zeros", 0.009)):
        found[name] = [(skewed, share, seed) for seed in SEEDS]
    for rows in (30, 60, 100, 150):
        found[f"Linear, {rows} rows"] = [(small, rows, seed) for seed in SMALL_SEEDS]
    for factor in (1, np.nan, 2.54, 1000, 0.01):
        name = "Heights blank" if np.isnan(factor) else f"Heights times {factor:,}"
        found[name] = [(changed, factor, seed) for seed in SEEDS]
    found["0.1 t + 5 z, half a range ahead"] = [(trend, seed) for seed in SEEDS]
    found["bike_hourly, 2012 from 2011"] = [(next_year, seed) for seed in SEEDS]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder that holds suite/")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    os.environ["MSRL_DATA"] = arguments.data
    of_novelty = [(novel_shares, table) for table in suite_tables.index().index]
    run_all([*(job for jobs in cases().values() for job in jobs), *of_novelty], arguments.workers)
    row("Case", "Mean (least to most)", header=True)
    for name, jobs in cases().items():
        figures = pd.DataFrame(map(result, jobs)).items()
        row(
            name,
            "; ".join(f"{k} {v.mean():.3g} ({v.min():.3g} to {v.max():.3g})" for k, v in figures),
        )
    print()
    row("Rows above 0.99", "Mean of tables", "Least", "Most", "Tables at 95% or more", header=True)
    for name, shares in pd.DataFrame(map(result, of_novelty)).items():
        figures = (f"{share:.1%}" for share in shares.agg(["mean", "min", "max"]))
        row(name, *figures, f"{(shares >= 0.95).sum()} of {shares.count()}")


if __name__ == "__main__":
    main()
