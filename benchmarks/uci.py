"""The six usual UCI sets of regression, on random 90/10 splits. Resumable."""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

import keras_msrl
from benchmarks.runner import result, rmse, row, run_all

# The usual number of splits, and the best RMSE of NGBoost, deep ensembles, WGBoost and CARD.
SETS = {
    "concrete": (20, 4.15),
    "energy": (20, 0.42),
    "yacht": (20, 0.48),
    "power": (20, 3.19),
    "naval": (20, 0.0002),
    "protein": (5, 3.71),
}


def uci_fit(name: str, seed: int) -> float:
    x = pd.read_csv(Path(os.environ["MSRL_DATA"]) / "uci" / f"{name}.csv.gz")
    y = x.pop("y")
    train, test = np.split(np.random.default_rng(seed).permutation(len(x)), [int(0.9 * len(x))])
    fitted = keras_msrl.MSRLRegressor(random_state=seed, verbose=False)
    return rmse(fitted.fit(x.iloc[train], y[train]).predict(x.iloc[test]), y[test].to_numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(SETS)}; by default all")
    parser.add_argument("--data", required=True, help="the folder that holds uci/")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    os.environ["MSRL_DATA"] = arguments.data
    jobs = {
        name: [(uci_fit, name, seed) for seed in range(SETS[name][0])]
        for name in arguments.sets or SETS
    }
    run_all([job for each in jobs.values() for job in each], arguments.workers)
    row("Set", "Splits", "RMSE", "Standard error", "Best published", header=True)
    for name, own in jobs.items():
        errors = pd.Series(map(result, own))
        row(name, len(own), f"{errors.mean():.3g}", f"{errors.sem():.2g}", SETS[name][1])


if __name__ == "__main__":
    main()
