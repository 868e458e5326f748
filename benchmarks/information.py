"""The figures of docs/information.md: python -m benchmarks.information PART ...

`beyond_normal` reads the folder that benchmarks/beyond_normal.py wrote, given as --samples.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest, mutual_info_classif, mutual_info_regression

import keras_msrl
from benchmarks import information_tasks as tasks
from benchmarks.runner import Job, of_peer, public_table, result, row, run_all
from benchmarks.tsp import ksg
from keras_msrl import datasets, tsp

type Part = Iterator[list[Job]]  # Names its jobs, and prints its table once they have run.
GROUPS = {"plain": tasks.TASKS, "given": tasks.CONDITIONAL_TASKS, "null": tasks.NULL_TASKS}
MODELS: dict[str, Callable[..., Any]] = {
    "(7.1)": datasets.make_heteroscedastic,
    "Two responses": tasks.two_responses,
}


def case(group: str, name: str, n_rows: int, seed: int) -> tuple[tuple[Any, ...], float]:
    if group == "published":
        with np.load(Path(os.environ["MSRL_SAMPLES"]) / f"{name}.{seed}.npz") as file:
            return (file["x"][:n_rows], file["y"][:n_rows]), float(file["information"])
    task = GROUPS[group][name]
    return task.draw(np.random.default_rng(seed), n_rows), task.truth()


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def by_best(*which: Any) -> dict[str, float]:
    data, truth = case(*which)
    found, seconds = timed(keras_msrl.mutual_information, *data)
    covers = found.low <= truth <= found.high
    scores = {"covers": covers, "width": found.high - found.low, "too high": found.low > truth}
    return {"error": found.information - truth, "seconds": seconds, "truth": truth} | scores


def by_tsp(*which: Any) -> dict[str, float]:
    (x, y), truth = case(*which)
    if pd.DataFrame(x).isna().any(axis=None):
        return {"error": np.nan}
    found, seconds = timed(tsp.mutual_information, x, y)
    return {"error": found - truth, "seconds": seconds}


@of_peer
def by_ksg(*which: Any) -> dict[str, float]:
    data, truth = case(*which)
    if not all(np.asarray(side).dtype.kind == "f" for side in data):
        return {"error": np.nan}
    found, seconds = timed(ksg, *(side.reshape(len(side), -1) for side in data))
    return {"error": found - truth, "seconds": seconds}


METHODS = {"`mutual_information`": by_best, "`tsp.mutual_information`": by_tsp, "KSG": by_ksg}


def frame_of(jobs: list[Job]) -> pd.DataFrame:
    """By the name of the task."""
    return pd.DataFrame(map(result, jobs), [job[2] for job in jobs], dtype=float)


def beyond_normal() -> Part:
    names = sorted(p.name[:-6] for p in Path(os.environ["MSRL_SAMPLES"]).glob("*.0.npz"))
    cells = {
        (n_rows, label): [(method, "published", n, n_rows, s) for n in names for s in range(3)]
        for n_rows, (label, method) in product((10_000, 1000), METHODS.items())
    }
    yield [job for jobs in cells.values() for job in jobs]
    heads = "Mean error", "Mean bias", "Within 0.1", "Slowest, s", "Interval holds", "Its width"
    row("Rows", "Estimator", *heads, header=True)
    for (n_rows, label), jobs in cells.items():
        found = frame_of(jobs)
        errors, interval = found["error"].abs(), ["", ""]
        if "covers" in found:
            interval = [f"{found['covers'].mean():.0%}", f"{found['width'].median():.2f}"]
        within = (errors.groupby(level=0).mean() <= 0.1).sum()
        figures = f"{errors.mean():.3f}", f"{found['error'].mean():+.3f}", within
        row(f"{n_rows:,}", label, *figures, f"{found['seconds'].max():.1f}", *interval)


def _task_table(group: str, methods: dict[str, Callable[..., Any]]) -> Part:
    cells = {
        label: [(method, group, name, 5000, seed) for name in GROUPS[group] for seed in range(3)]
        for label, method in methods.items()
    }
    yield [job for jobs in cells.values() for job in jobs]
    found = {label: frame_of(jobs) for label, jobs in cells.items()}
    ours = next(iter(found.values()))
    row("Task", "True", *methods, header=True)
    for name in GROUPS[group]:
        truth = ours.loc[name, "truth"].mean()
        means = (truth + own.loc[name, "error"].mean() for own in found.values())
        row(name, f"{truth:.3f}", *("" if np.isnan(mean) else f"{mean:.3f}" for mean in means))
    row("Mean error", "", *(f"{own['error'].abs().mean():.3f}" for own in found.values()))
    row("Interval holds", "", f"{ours['covers'].mean():.0%}", *[""] * (len(found) - 1))


def others() -> Part:
    return _task_table("plain", METHODS)


def conditional() -> Part:
    return _task_table("given", {"`mutual_information`": by_best})


def rejections(name: str, n_rows: int) -> float:
    draws = (case("null", name, n_rows, seed)[0] for seed in range(200))
    return float(np.mean([keras_msrl.independence_test(*data).pvalue <= 0.05 for data in draws]))


def size() -> Part:
    sizes = (200, 2000)
    yield [(rejections, *which) for which in product(tasks.NULL_TASKS, sizes)]
    row("x and y are tied only by", *(f"{n_rows:,} rows" for n_rows in sizes), header=True)
    for name in tasks.NULL_TASKS:
        row(name, *(f"{result((rejections, name, n_rows)):.1%}" for n_rows in sizes))


def _scores(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    score = mutual_info_classif if y.dtype == bool else mutual_info_regression
    return score(x, y, random_state=0)


def mrmr(x: np.ndarray, y: np.ndarray, count: int = 5) -> list[int]:
    """Peng, Long and Ding's: the most relevant column, less its mean overlap with those chosen."""
    relevance, overlap, chosen = _scores(x, y), np.zeros(x.shape[1]), []
    for taken in range(count):
        merit = relevance - overlap / max(taken, 1)
        merit[chosen] = -np.inf
        chosen.append(int(merit.argmax()))
        if len(chosen) < count:
            overlap += _scores(x, x[:, chosen[-1]])
    return chosen


SELECTORS: dict[str, Callable[..., Any]] = {
    "`select_columns`": lambda x, y: keras_msrl.select_columns(x, y).index,
    "mRMR, told k = 5": mrmr,
    "`SelectKBest`, told k = 5": lambda x, y: SelectKBest(_scores, k=5).fit(x, y).get_support(True),
}


def chosen_by(label: str, as_class: bool, seed: int) -> dict[str, float]:
    data = tasks.hidden_columns(np.random.default_rng(seed), 2000, as_class)
    chosen, seconds = timed(SELECTORS[label], *data)
    true = sum(at < 5 for at in chosen)
    return {"true": true, "others": len(chosen) - true, "seconds": seconds}


def selection() -> Part:
    cells = {
        (kind, label): [(chosen_by, label, kind == "A class", seed) for seed in range(20)]
        for kind, label in product(("A number", "A class"), SELECTORS)
    }
    yield [job for jobs in cells.values() for job in jobs]
    heads = "All 5, and at most one other", "True columns", "Others", "Seconds"
    row("y", "Method", *heads, header=True)
    for names, jobs in cells.items():
        found = frame_of(jobs)
        wins = ((found["true"] == 5) & (found["others"] <= 1)).sum()
        row(*names, f"{wins} of {len(found)}", *(f"{mean:.1f}" for mean in found.mean()))


def diagnosed(model: str, dim: int, seed: int) -> dict[str, float]:
    x, y = MODELS[model](n=6000, seed=seed)
    fitted = keras_msrl.MSRLRegressor(dim, random_state=seed, verbose=False).fit(x[:4000], y[:4000])
    test, seconds = timed(fitted.sufficiency_test, x[4000:], y[4000:])
    return {"rejected": test.pvalue <= 0.05, "left out": test.information, "seconds": seconds}


def sufficiency() -> Part:
    cells = {
        cell: [(diagnosed, *cell, seed) for seed in range(20)] for cell in product(MODELS, (1, 2))
    }
    yield [job for jobs in cells.values() for job in jobs]
    row("Model", "Dimension", "Rejected", "Nats left out", "Seconds", header=True)
    for names, jobs in cells.items():
        found = frame_of(jobs)
        rejected = f"{found['rejected'].sum():.0f} of {len(found)}"
        row(*names, rejected, f"{found['left out'].mean():.3f}", f"{found['seconds'].mean():.1f}")


def fitted_interval(n_rows: int, seed: int) -> list[float]:
    x, y = datasets.make_heteroscedastic(n=n_rows, seed=seed)
    fitted = keras_msrl.MSRLRegressor(2, random_state=seed, verbose=False).fit(x, y)
    x, y = datasets.make_heteroscedastic(n=50_000, seed=1000 + seed)
    held = tsp.mutual_information(fitted.transform(x), y)
    return [fitted.mutual_information_, *fitted.mutual_information_interval_, held]


def intervals() -> Part:
    cells = {n: [(fitted_interval, n, seed) for seed in range(20)] for n in (500, 4000)}
    yield [job for jobs in cells.values() for job in jobs]
    truth = tasks.HETEROSCEDASTIC.truth()
    heads = "I(R; Y)", "`mutual_information_`", "Interval holds I(R; Y)", "It holds I(X; Y)"
    row("Rows", *heads, "Its width", header=True)
    for n_rows, jobs in cells.items():
        found, low, high, held = np.transpose([result(job) for job in jobs])
        spans = (f"{own.min():.2f} to {own.max():.2f}" for own in (held, found))
        holds = (f"{np.sum((low <= own) & (own <= high))} of {len(jobs)}" for own in (held, truth))
        row(f"{n_rows:,}", *spans, *holds, f"{np.median(high - low):.2f}")


def on_table(name: str) -> list[Any]:
    x, y = (own[:10_000] for own in _shuffled(*public_table(name)))
    found, seconds = timed(keras_msrl.mutual_information, x, y)
    return [tsp.mutual_information(x, y), found.information, found.method, seconds]


def _shuffled(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.random.default_rng(0).permutation(len(y))
    return x[order], y[order]


def tables() -> Part:
    names = ("letters", "pol", "superconductivity")
    yield [(on_table, name) for name in names]
    row(
        "Table",
        "`tsp.mutual_information`",
        "`mutual_information`",
        "Method",
        "Seconds",
        header=True,
    )
    for name in names:
        plain, best, method, seconds = result((on_table, name))
        row(name, f"{plain:.2f}", f"{best:.2f}", method, f"{seconds:.0f}")


_EVERY = (beyond_normal, others, tables, conditional, size, selection, sufficiency, intervals)
PARTS = {part.__name__: part for part in _EVERY}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--samples", default=".")
    parser.add_argument("--data", default=".", help="the folder of the public tables")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    os.environ.update(MSRL_SAMPLES=arguments.samples, MSRL_DATA=arguments.data)
    for name in arguments.parts:
        part = PARTS[name]()
        run_all(next(part), arguments.workers)
        print(f"\n{name}\n")
        next(part, None)


if __name__ == "__main__":
    main()
