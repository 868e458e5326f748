"""What the benchmarks share: saved results, worker processes, tables and the public data."""

import hashlib
import json
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import keras_msrl
from keras_msrl._utils.files import atomic_path

RESULTS = Path(__file__).parent / "results"
IMAGES = Path(__file__).parents[1] / "docs" / "images"
TABLES = {
    "pol": ("pol.csv.gz", "y"),
    "superconductivity": ("superconductivity.csv.gz", "critical_temp"),
    "letters": ("letterdata.csv", "letter"),
}
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
_OF_PEERS: set[Callable[..., Any]] = set()

type Job = tuple[Any, ...]  # A function, then its arguments.


def saved(key: str, measure: Callable[[], Any], *, reuse: bool = True) -> Any:
    """The result kept under `key`, which is measured first if there is none."""
    path = _path(key)
    if not (reuse and path.exists()):
        result = measure()
        with atomic_path(path) as scratch:
            scratch.write_text(json.dumps(result, default=float))
    return json.loads(path.read_text())


def timing(key: str, measure: Callable[[], Any]) -> Any:
    """As `saved`, but measured again after any change to the package."""
    return saved(f"{key} {package_digest()}", measure)


@cache
def package_digest() -> str:
    sources = sorted(Path(keras_msrl.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def result(job: Job) -> Any:
    return saved(_key(job), lambda: job[0](*job[1:]))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that a timing gains nothing from what ran before it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_all(jobs: Iterable[Job], workers: int, jobs_per_process: int | None = None) -> None:
    """Measure what has no saved result, on one thread for each worker."""
    missing = [job for job in dict.fromkeys(jobs) if not _path(_key(job)).exists()]
    os.environ.update(dict.fromkeys(_ONE_THREAD, "1"))
    with multiprocessing.get_context("spawn").Pool(
        workers, maxtasksperchild=jobs_per_process
    ) as pool:
        pool.map(result, missing, chunksize=1)


def mean_of(jobs: Iterable[Job]) -> pd.Series:
    return pd.DataFrame(map(result, jobs)).mean()


def row(*cells: object, header: bool = False) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|---" * len(cells) + "|")


@cache
def public_table(name: str) -> tuple[np.ndarray, np.ndarray]:
    file, target = TABLES[name]
    frame = pd.read_csv(Path(os.environ["MSRL_DATA"]) / file)
    y = frame.pop(target).to_numpy()
    x = frame.to_numpy(dtype=np.float64)
    return x[:, x.std(axis=0) > 0], y.astype(str if y.dtype == object else np.float64)


def folds(rows: int, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    parts = np.array_split(np.random.default_rng(0).permutation(rows), count)
    for index, test in enumerate(parts):
        yield np.concatenate(parts[:index] + parts[index + 1 :]), test


def rmse(found: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.sqrt(np.mean((found - wanted) ** 2)))


def of_peer(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a measurement whose result outlives changes to the package."""
    _OF_PEERS.add(function)
    return function


def _key(job: Job) -> str:
    digest = "" if job[0] in _OF_PEERS else package_digest()
    return " ".join([job[0].__name__, *map(str, job[1:]), digest])


def _path(key: str) -> Path:
    return RESULTS / ("".join(c if c.isalnum() else "_" for c in key) + ".json")
