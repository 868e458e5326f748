"""Error ratios and CPU time on the suite of real tables. Resumable, and peers are measured once.

A table's error ratio is a method's test error over the lower of bagged LightGBM's and a linear
model's, on the same split. A set of tables or splits has the geometric mean.
"""

import argparse
import os
import time
import warnings
from importlib import import_module
from itertools import product

import pandas as pd
from scipy.stats import gmean

from benchmarks import suite_tables
from benchmarks.runner import Job, mean_of, of_peer, result, row, run_all
from benchmarks.suite_methods import METHODS, QUANTILE_PEER

YARDSTICKS = ["LightGBM", "linear"]


def suite_fit(method: str, table: str, seed: int) -> dict[str, float]:
    (predict, module), data = METHODS[method], suite_tables.split(table, seed)
    import_module(module)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        scores = data.scores(predict(data, seed))
    return scores | {"seconds": time.process_time() - start}


@of_peer
def peer_fit(method: str, table: str, seed: int) -> dict[str, float]:
    return suite_fit(method, table, seed)


def job(method: str, table: str, seed: int) -> Job:
    return suite_fit if method.startswith("MSRL") else peer_fit, method, table, seed


def report(methods: list[str], tables: pd.DataFrame, splits: int) -> None:
    keys = list(product(methods, tables.index, range(splits)))
    found = pd.DataFrame([result(job(*key)) for key in keys], pd.MultiIndex.from_tuples(keys))
    errors = found["error"].unstack(0)[methods]
    ratios = errors.div(errors[YARDSTICKS].min(axis=1), axis=0).groupby(level=0).agg(gmean)
    row("Error ratio", *methods, header=True)
    for table in tables.index:
        row(table, *(f"{ratio:.2f}" for ratio in ratios.loc[table]))
    is_class = tables["task"] != "regression"
    sets = {"All": tables, "Regression": tables[~is_class], "Classes": tables[is_class]}
    sets |= {"Tuning": tables[~tables["is_check"]], "Check": tables[tables["is_check"]]}
    for name, own in sets.items():
        if len(own):
            row(f"**{name}**", *(f"{ratio:.3f}" for ratio in gmean(ratios.loc[own.index])))
    seconds = found["seconds"].groupby(level=0).sum()[methods] / splits
    row("CPU seconds for one split of each", *(f"{each:,.0f}" for each in seconds))


def report_intervals(tables: pd.Index, splits: int) -> None:
    own, peer = (
        pd.DataFrame(
            [mean_of(job(method, table, seed) for seed in range(splits)) for table in tables],
            tables,
        )
        for method in ("MSRL", QUANTILE_PEER)
    )
    ratios = own["crps"] / peer["crps"]
    row("Table", "90% covers", "Without its ends", "The peer's covers", "CRPS ratio", header=True)
    for table in tables:
        shares = *own.loc[table, ["coverage", "strict_coverage"]], peer.loc[table, "coverage"]
        row(table, *(f"{share:.1%}" for share in shares), f"{ratios[table]:.2f}")
    row("**All**", "", "", "", f"{gmean(ratios):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", choices=["quick", "tuning", "all"])
    parser.add_argument("--data", required=True, help="the folder that holds suite/index.csv")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    os.environ["MSRL_DATA"] = arguments.data
    tables = suite_tables.index()
    if arguments.tables != "all":
        tables = tables[~tables["is_check"]]
    if arguments.tables == "quick":
        tables = tables.loc[list(suite_tables.QUICK)]
    methods = [m for m in dict.fromkeys([*arguments.methods, *YARDSTICKS]) if m != QUANTILE_PEER]
    keys = list(product(methods, tables.index, range(arguments.splits)))
    regressions = tables.index[tables["task"] == "regression"]
    if QUANTILE_PEER in arguments.methods:
        keys += product(["MSRL", QUANTILE_PEER], regressions, range(arguments.splits))
    # A process for each fit, so that none gains from another's compilation.
    run_all([job(*key) for key in keys], arguments.workers, jobs_per_process=1)
    report(methods, tables, arguments.splits)
    if QUANTILE_PEER in arguments.methods:
        print()
        report_intervals(regressions, arguments.splits)


if __name__ == "__main__":
    main()
