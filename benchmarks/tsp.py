"""The figures of docs/tsp.md: python -m benchmarks.tsp {accuracy,convergence,...}

Each measurement is saved as it ends, so a stopped run resumes. Timings are always taken afresh.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import digamma

from benchmarks.runner import IMAGES, row, saved, timing
from benchmarks.tsp_tasks import SHAPES, TASKS, Pair, Task, independent
from keras_msrl import tsp
from keras_msrl.data.columns import row_slices

NORMAL = TASKS["Bivariate normal, correlation 0.75"]
SEEDS = range(10)
DRAWS = 200


def ksg(x: np.ndarray, y: np.ndarray, neighbours: int = 5) -> float:
    """Kraskov, Stogbauer and Grassberger's first estimator, on the columns as they come."""
    total = 0.0
    for rows in row_slices(len(x), 500):  # A tree is slower than this in many dimensions.
        distances = [cdist(side[rows], side, "chebyshev") for side in (x, y)]
        radii = np.partition(np.maximum(*distances), neighbours, axis=1)[:, [neighbours]]
        total += sum(digamma((own < radii).sum(axis=1)).sum() for own in distances)
    return float(digamma(neighbours) + digamma(len(x)) - total / len(x))


def estimates(estimator: Callable[..., float], task: Task, n_rows: int) -> list[float]:
    return [estimator(*task.draw(np.random.default_rng(seed), n_rows)) for seed in SEEDS]


def accuracy() -> None:
    estimators: dict[str, Callable[..., float]] = {
        "Default": tsp.mutual_information,
        "Cyclic axes": partial(tsp.mutual_information, axes="cyclic"),
        "KSG": ksg,
    }
    row("Task", "True", *estimators, header=True)
    errors = []
    for name, task in TASKS.items():
        values = [
            (saved if label == "KSG" else timing)(
                f"accuracy {name} {label}", partial(estimates, estimator, task, 10_000)
            )
            for label, estimator in estimators.items()
        ]
        errors.append(np.abs(np.subtract(values, task.information)).mean(axis=1))
        row(name, f"{task.information:.3f}", *(f"{np.mean(v):.3f}" for v in values))
    row("Mean absolute error", "", *(f"{error:.3f}" for error in np.mean(errors, axis=0)))


def convergence() -> None:
    row("Rows", "Mean error", "Largest absolute error", header=True)
    for n_rows in (1000, 10_000, 100_000, 1_000_000):
        measure = partial(estimates, tsp.mutual_information, NORMAL, n_rows)
        errors = np.subtract(timing(f"convergence {n_rows}", measure), NORMAL.information)
        row(f"{n_rows:,}", f"{errors.mean():+.4f}", f"{np.abs(errors).max():.4f}")


def over_draws(
    measure: Callable[..., float], draw: Callable[[np.random.Generator], Pair], stream: list[int]
) -> list[float]:
    return [measure(*draw(np.random.default_rng([*stream, index]))) for index in range(DRAWS)]


def null_table(
    name: str,
    measure: Callable[..., float],
    counted: Callable[..., Any],
    sizes: tuple[int, ...],
    shapes: tuple[tuple[int, int], ...] = ((1, 1), (3, 2)),
) -> None:
    cases = [(p, q, tied) for p, q in shapes for tied in (False, True)]
    row("Rows", *(f"{p} x {q}{', tied' * tied}" for p, q, tied in cases), header=True)
    for n_rows in sizes:
        shares = []
        for p, q, tied in cases:
            draw = partial(independent, n_rows=n_rows, p=p, q=q, tied=tied)
            run = partial(over_draws, measure, draw, [n_rows, p, tied])
            shares.append(np.mean(counted(np.array(timing(f"{name} {n_rows} {p} {tied}", run)))))
        row(f"{n_rows:,}", *(f"{share:.1%}" for share in shares))


def zeros() -> None:
    sizes, shapes = (200, 1000, 10_000), ((1, 1), (3, 2), (20, 20))
    null_table("zeros", tsp.mutual_information, lambda values: values == 0, sizes, shapes)


def tsp_pvalue(x: np.ndarray, y: np.ndarray) -> float:
    return tsp.independence_test(x, y, seed=0).pvalue


def size() -> None:
    null_table("size", tsp_pvalue, lambda pvalues: pvalues <= 0.05, (50, 200, 2000))


def dcor_pvalue(x: np.ndarray, y: np.ndarray) -> float:
    from dcor.independence import distance_covariance_test

    return float(distance_covariance_test(x, y, num_resamples=199, random_state=0).pvalue)


def power() -> None:
    tests = {"TSP": tsp_pvalue, "dcor": dcor_pvalue}
    row("Shape", *tests, header=True)
    for stream, (name, shape) in enumerate(SHAPES.items()):
        draw = partial(shape, n_rows=200)
        pvalues = [
            saved(f"power {name} {label}", partial(over_draws, test, draw, [stream]))
            for label, test in tests.items()
        ]
        row(name, *(f"{np.mean(np.array(p) <= 0.05):.1%}" for p in pvalues))


def speed(clock: Callable[[], float]) -> None:
    from sklearn.feature_selection import mutual_info_regression

    def seconds(key: str, function: Callable[..., Any], data: Pair, repeats: int = 3) -> float:
        def once() -> float:
            start = clock()
            function(*data)
            return clock() - start

        name = f"speed {clock.__name__} {key}"
        return np.median(saved(name, lambda: [once() for _ in range(repeats)], reuse=False))

    rng = np.random.default_rng(0)
    row("Rows", "TSP, s", "scikit-learn, s", "Ratio", "TSP's peak bytes a row", header=True)
    for n_rows in (100_000, 1_000_000, 10_000_000):
        x, y = NORMAL.draw(rng, n_rows)
        ours, beside = seconds(f"{n_rows}", tsp.mutual_information, (x, y)), ["not run", ""]
        if n_rows <= 1_000_000:
            theirs = seconds(f"{n_rows} sklearn", mutual_info_regression, (x, y[:, 0]))
            beside = [f"{theirs:.3g}", f"{theirs / ours:.0f}"]
        tracemalloc.start()
        tsp.mutual_information(x, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(f"{n_rows:,}", f"{ours:.3g}", *beside, peak // n_rows)

    print()
    row("Call", "Seconds", header=True)
    wide = TASKS["The same two pairs inside 5 x 5"]
    for n_rows in (10_000, 100_000, 1_000_000):
        label = f"`mutual_information`, 5 x 5, {n_rows:,} rows"
        row(label, f"{seconds(label, tsp.mutual_information, wide.draw(rng, n_rows)):.2f}")
    x, noise = rng.normal(size=(10_000, 12)), rng.normal(size=10_000)
    for kind, weight in (("independent", 0.0), ("barely dependent", 0.05), ("dependent", 1.0)):
        label = f"`column_tests`, 12 {kind} columns, 10,000 rows"
        row(label, f"{seconds(label, tsp.column_tests, (x, weight * x.sum(axis=1) + noise)):.2f}")


def picture() -> None:
    x, y = SHAPES["Circle"](np.random.default_rng(0), n_rows=4000, noise=0.1)
    figure = tsp.estimate(x[:, 0], y[:, 0], min_cell_size=12).tree.plot().figure
    figure.savefig(IMAGES / "tsp_partition.png", dpi=75)


def main() -> None:
    parts = {f.__name__: f for f in (accuracy, convergence, zeros, size, power, picture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=[*parts, "speed"])
    parser.add_argument("--cpu-time", action="store_true", help="time by CPU, on a busy machine")
    arguments = parser.parse_args()
    parts["speed"] = partial(speed, time.process_time if arguments.cpu_time else time.perf_counter)
    for name in arguments.parts:
        print(f"\n{name}\n")
        parts[name]()


if __name__ == "__main__":
    main()
