"""Exported files beside 600 LightGBM trees, on one thread: python -m benchmarks.serving DATA"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.runner import in_new_process, public_table, rmse, row

BATCH, MEMORY_ROWS = 512, 20_000


def microseconds(calls: dict[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Medians. The calls take turns, so that a busy moment slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(5):
        for name, call in calls.items():
            for _ in range(repeats // 5):
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: 1e6 * float(np.median(own)) for name, own in times.items()}


def onnx_runner(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, {"x": x})[0]


def litert_runner(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(path), num_threads=1).get_signature_runner()
    return lambda x: runner(x=x)["prediction"]


def kilobytes_a_row(path: Path, x: np.ndarray) -> float:
    run, many = onnx_runner(path), np.resize(x, (MEMORY_ROWS, x.shape[1]))
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1024
    run(many)
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if "HWM" in line
    )
    return (int(peak.split()[1]) - before) / MEMORY_ROWS


def compare(name: str, x: np.ndarray, y: np.ndarray, folder: Path) -> None:
    import lightgbm

    from keras_msrl import MSRLRegressor

    order = np.random.default_rng(0).permutation(len(y))
    known, new = order[: len(y) * 4 // 5], order[len(y) * 4 // 5 :]
    fitted = MSRLRegressor(random_state=0, verbose=False).fit(x[known], y[known])
    trees = lightgbm.train({"verbose": -1}, lightgbm.Dataset(x[known], y[known]), 600)
    runners = {"LightGBM": (partial(trees.predict, num_threads=1), x[new])}
    memory = {}
    for label, format, dtype in (
        ("ONNX, float64", "onnx", "float64"),
        ("ONNX, float32", "onnx", "float32"),
        ("LiteRT", "litert", "float32"),
    ):
        path, rows = folder / f"{dtype}.{format}", x[new].astype(dtype)
        fitted.export(path, format, outputs=["prediction"], dtype=dtype)
        runners[label] = (onnx_runner if format == "onnx" else litert_runner)(path), rows
        if format == "onnx":
            memory[label] = f"{in_new_process(kilobytes_a_row, path, rows):.0f}"
    one, many = (
        microseconds({k: partial(run, rows[:size]) for k, (run, rows) in runners.items()}, repeats)
        for size, repeats in ((1, 5000), (BATCH, 100))
    )
    for label, (run, rows) in runners.items():
        error = f"{rmse(run(rows), y[new]):.4g}"
        row(name, label, f"{one[label]:.0f}", f"{many[label]:,.0f}", error, memory.get(label, ""))


def main() -> None:
    from keras_msrl.datasets import make_simulation

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of the public tables")
    os.environ["MSRL_DATA"] = parser.parse_args().data
    row("Table", "File", "One row, µs", f"{BATCH} rows, µs", "RMSE", "kB a row", header=True)
    tables = {"Model III, 10 columns": make_simulation("III", "ii")}
    tables |= {name: public_table(name) for name in ("pol", "superconductivity")}
    with tempfile.TemporaryDirectory() as folder:
        for name, (x, y) in tables.items():
            compare(name, x, y, Path(folder))


if __name__ == "__main__":
    main()
