"""The six usual UCI sets of regression, on random 90/10 splits. Resumable."""

import argparse
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import keras_msrl
from benchmarks.runner import mean_of, of_peer, result, rmse, row, run_all
from benchmarks.suite_tables import Split


class Set(NamedTuple):
    splits: int  # The usual number.
    peer_splits: int  # NGBoost takes minutes on the large sets.
    # The best of NGBoost, deep ensembles, WGBoost and CARD.
    rmse: float
    log_loss: float


SETS = {
    "concrete": Set(20, 20, 4.15, 2.83),
    "energy": Set(20, 20, 0.42, 0.53),
    "yacht": Set(20, 20, 0.48, 0.16),
    "power": Set(20, 5, 3.19, 2.60),
    "naval": Set(20, 5, 0.0002, -6.49),
    "protein": Set(5, 5, 3.71, 2.47),
}
PEER_BATCH_ROWS = 4000


def split(name: str, seed: int) -> Split:
    x = pd.read_csv(Path(os.environ["MSRL_DATA"]) / "uci" / f"{name}.csv.gz")
    y = x.pop("y").to_numpy()
    train, test = np.split(np.random.default_rng(seed).permutation(len(x)), [int(0.9 * len(x))])
    return Split(x.iloc[train], y[train], x.iloc[test], y[test], 0)


def uci_fit(name: str, seed: int) -> dict[str, float]:
    data = split(name, seed)
    fitted = keras_msrl.MSRLRegressor(random_state=seed, verbose=False).fit(data.x, data.y)
    law = fitted.conditional(data.test_x)
    return {
        "rmse": rmse(law.mean(), data.test_y),
        "log_loss": -law.log_prob(data.test_y).mean(),
        "on_atoms": np.isin(data.test_y, law.atoms).mean(),
    }


@of_peer
def ngboost_fit(name: str, seed: int) -> dict[str, float]:
    """A fifth of the rows choose the number of trees, and then all rows train, as in its paper."""
    from ngboost import NGBRegressor

    data = split(name, seed)
    x, y, cut = data.x.to_numpy(), data.y, len(data.y) // 5
    share = min(1.0, PEER_BATCH_ROWS / len(y))
    options = {"learning_rate": 0.03, "minibatch_frac": share, "random_state": seed}
    model = NGBRegressor(n_estimators=1000, verbose=False, **options)
    model.fit(x[cut:], y[cut:], x[:cut], y[:cut], early_stopping_rounds=50)
    model = NGBRegressor(n_estimators=model.best_val_loss_itr + 1, verbose=False, **options)
    law = model.fit(x, y).pred_dist(data.test_x.to_numpy())
    return {"log_loss": -law.logpdf(data.test_y).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(SETS)}; by default all")
    parser.add_argument("--data", required=True, help="the folder that holds uci/")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    os.environ["MSRL_DATA"] = arguments.data
    sets = {name: SETS[name] for name in arguments.sets or SETS}
    own = {name: [(uci_fit, name, seed) for seed in range(s.splits)] for name, s in sets.items()}
    peer = {n: [(ngboost_fit, n, seed) for seed in range(s.peer_splits)] for n, s in sets.items()}
    run_all([job for name in sets for job in own[name] + peer[name]], arguments.workers)
    measures = "RMSE", "Best published", "Log loss", "Best published"
    row("Set", "Splits", *measures, "NGBoost", "Ours on its splits", "On atoms", header=True)
    for name, about in sets.items():
        found = pd.DataFrame(map(result, own[name]))
        means, errors = found.mean(), found.sem()
        row(
            name,
            about.splits,
            f"{means['rmse']:.3g} ± {errors['rmse']:.1g}",
            about.rmse,
            f"{means['log_loss']:.2f} ± {errors['log_loss']:.2f}",
            f"{about.log_loss:.2f}",
            f"{mean_of(peer[name])['log_loss']:.2f}",
            f"{found['log_loss'][: about.peer_splits].mean():.2f}",
            f"{means['on_atoms']:.0%}",
        )


if __name__ == "__main__":
    main()
