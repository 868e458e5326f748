"""Timings, each beside its baseline in the same run. Run this alone on a quiet machine."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import keras_msrl
from benchmarks import measurements as measure
from benchmarks.runner import in_new_process, row, saved, timing
from keras_msrl import datasets

PAPER_SIZES = {"hidden": (32, 16, 8), "critic_hidden": (16, 8)}
FIRST_RELEASE = "c1ce244"
PLAIN = {"members": 1, "embeddings": False}


def seconds(function: Callable[[], Any], number: int = 1, repeat: int = 1) -> float:
    return float(np.median(timeit.repeat(function, number=number, repeat=repeat))) / number


def step_rates(
    x: Any, y: Any, batch_size: int, steps: int, theirs: dict, callbacks: Any = None, **options: Any
) -> list:
    """Steps per second of `fit` after compilation, and of PyTorch: medians of alternate runs."""
    import torch

    from benchmarks import torch_recipe

    model = keras_msrl.MSRL(dim=2, seed=0, **options)
    model.compile()
    per_epoch = len(x) // batch_size
    fit = partial(model.fit, x, y, batch_size=batch_size, callbacks=callbacks, verbose=0)
    fit(epochs=1)

    def baseline(threads: int) -> float:
        torch.set_num_threads(threads)
        sizes = {"dim": 2, "batch_size": batch_size, "steps": steps // 4} | PAPER_SIZES
        return torch_recipe.steps_per_second(np.moveaxis(x, -1, 1), y, **sizes | theirs)

    best_threads = max({1, 2, os.cpu_count() or 1}, key=baseline)
    runs = [
        (
            steps // per_epoch * per_epoch / seconds(partial(fit, epochs=steps // per_epoch)),
            baseline(best_threads),
        )
        for _ in range(5)
    ]
    ours, torch_rate = np.median(runs, axis=0)
    return [f"{ours:,.0f}", f"{torch_rate:,.0f}", f"{ours / torch_rate:.1f}x"]


def steps() -> None:
    import keras

    x, y = datasets.make_simulation("IV", "ii", n=4096)
    row("Critic", "Callback", "Steps/s", "PyTorch", "Ratio", header=True)
    for critic in ("auto", "joint"):
        rates = partial(step_rates, x, y, 512, 2400, {}, critic=critic, **PAPER_SIZES, **PLAIN)
        row(critic, "None", *rates())
        row(
            critic, "On each epoch", *rates([keras.callbacks.EarlyStopping("loss", patience=10**6)])
        )


def own_networks() -> None:
    """Whole fits of a user's network, compilation included, each in a new process."""
    row("Network", "Default, s", "`jit_compile=False`, s", "`jit_compile=True`, s", header=True)
    for name in ("dense", "CNN", "GRU", "attention"):
        runs = [[in_new_process(fit_own, name, jit) for jit in ("auto", False)] for _ in range(3)]
        times = [*np.median(runs, axis=0), in_new_process(fit_own, name, True)]
        row(name, *(f"{each:.1f}" for each in times))


def fit_own(name: str, jit_compile: bool | str) -> float:
    import keras
    from keras import layers

    images = keras.Input((16, 16, 1))
    steps = layers.Reshape((16, 16))(images)
    hidden = {
        "dense": lambda: layers.Dense(64, "silu")(layers.Flatten()(images)),
        "CNN": lambda: layers.Conv2D(8, 3, 2)(layers.Conv2D(8, 3, activation="relu")(images)),
        "GRU": lambda: layers.GRU(16)(steps),
        "attention": lambda: layers.MultiHeadAttention(2, 8)(steps, steps),
    }[name]()
    network = keras.Model(images, layers.Dense(2)(layers.Flatten()(hidden)))
    x = np.random.default_rng(0).normal(size=(2048, 16, 16, 1))
    model = keras_msrl.MSRL(representer=network, seed=0)
    model.compile(jit_compile=jit_compile)
    return seconds(partial(model.fit, x, x.mean(axis=(1, 2, 3)), 64, verbose=0))


def accelerator() -> None:
    """Against PyTorch on the same card, or on the CPU where there is no card."""
    import keras
    import torch
    from torch import nn

    on = {"device": "cuda" if torch.cuda.is_available() else "cpu"}
    row(f"{keras.backend.backend()} on {on['device']}", "Steps/s", "PyTorch", "Ratio", header=True)
    for rows, batch_size, count in ((4096, 512, 2400), (65_536, 8192, 640)):
        x, y = datasets.make_simulation("IV", "ii", n=rows)
        row(f"Batch {batch_size}", *step_rates(x, y, batch_size, count, on, **PAPER_SIZES, **PLAIN))
    images = np.random.default_rng(0).normal(size=(1024, 28, 28, 1)).astype(np.float32)
    convolutions = [keras.layers.Conv2D(width, 3, 2, activation="relu") for width in (16, 32)]
    ours = keras.Sequential([*convolutions, keras.layers.Flatten(), keras.layers.Dense(2)])
    layers = [nn.Conv2d(1, 16, 3, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten()]
    theirs = on | {"representer": nn.Sequential(*layers, nn.Linear(32 * 36, 2))}
    y = images.mean(axis=(1, 2, 3))
    row("CNN", *step_rates(images, y, 256, 640, theirs, representer=ours, critic_hidden=(16, 8)))


def recipe() -> None:
    row("Cell", "Our fit, s", "Paper's recipe, s", "Ratio", "Recipe's APE", header=True)
    for cell in (f"{model}-ii-10" for model in datasets.MODELS):
        ours, theirs, error = timing(
            f"recipe {cell}", partial(measure.against_recipe, cell)
        ).values()
        row(cell, f"{ours:.1f}", f"{theirs:.0f}", f"{theirs / ours:.1f}x", f"{error:.2f}")


def dimension() -> None:
    row("Model (7.1), 8,000 rows", "Chosen", "Seconds", header=True)
    found = measure.chosen_dimension("(7.1)", 0)
    row("`select_dimension`", found["0.1"], f"{found['seconds']:.0f}")


def peers() -> None:
    row("Table", "Method", "Seconds", "APE", "20 neighbours", header=True)
    for table, dim in (("pol", 5), ("superconductivity", 5), ("letters", 4)):
        linear = "LDA" if table == "letters" else "PLS"
        others = (linear, "gradient boosting", "bottleneck network", "supervised UMAP", "CEBRA")
        for name in ("MSRL", "MSRL, uniform", *others):
            scores = (timing if name.startswith("MSRL") else saved)(
                f"peer {table} {name}", partial(in_new_process, measure.peer, table, dim, name)
            )
            figures = (
                f"{scores[k]:.3g}" if k in scores else "" for k in ("seconds", "ape", "neighbours")
            )
            row(table, name, *figures)


def keras_fits() -> None:
    row("Table", "Seconds", "Boosted trees", "20 neighbours", "KS", "AUC", header=True)
    for name in ("pol", "superconductivity"):
        scores = timing(f"keras fit {name}", partial(measure.keras_fit, name))
        row(name, *(f"{scores[k]:.3g}" for k in ("seconds", "trees", "neighbours", "ks", "auc")))


def calls() -> None:
    """Every way to get an answer from a trained model, on one row and on many."""
    import keras
    import onnxruntime

    x, y = datasets.make_simulation(n=100_000)
    frame = pd.DataFrame(x, columns=[f"c{index}" for index in range(10)])
    frame["c9"] = np.where(x[:, 9] > 0, "yes", "no")
    model = keras_msrl.MSRL(seed=0)
    model.compile(jit_compile=False)
    model.fit(x[:2000], y[:2000], epochs=5, verbose=0)
    on_array, on_frame = (
        keras_msrl.MSRLRegressor(max_steps=64).fit(t[:2000], y[:2000]) for t in (x, frame)
    )
    stock = keras.Sequential([keras.Input((10,)), model.representer])
    timed: dict[str, tuple[Callable[[Any], Any], Any]] = {
        "Stock Keras `predict`": (partial(stock.predict, verbose=0, batch_size=4096), x),
        "`MSRL.predict`": (model.predict, x),
        "`transform`": (on_array.transform, x),
        "`transform`, data frame": (on_frame.transform, frame),
        "`predict`": (on_array.predict, x),
        "`predict_quantiles`": (on_array.predict_quantiles, x),
    }
    row("Call", "One row, µs", "Rows/s in bulk", header=True)
    for name, (call, data) in timed.items():
        one = seconds(partial(call, data[:1]), 5, 7)
        row(name, f"{one * 1e6:,.0f}", f"{len(x) / seconds(partial(call, data), 1, 3):,.0f}")
    columns = {name: values.to_numpy() for name, values in frame.items()}
    files = {"`MSRL`": (model, {"x": x}), "regressor": (on_array, {"x": x})}
    for name, (source, feed) in (files | {"regressor, raw columns": (on_frame, columns)}).items():
        with tempfile.TemporaryDirectory() as folder:
            source.export(Path(folder, "m.onnx"), format="onnx")
            run = partial(onnxruntime.InferenceSession(Path(folder, "m.onnx")).run, None)
        one, many = (
            seconds(partial(run, {k: v[:n] for k, v in feed.items()}), 50, 7) for n in (1, 512)
        )
        row(f"ONNX, {name}", f"{one * 1e6:,.0f}", f"{512 / many:,.0f}")


def survey() -> None:
    """Each public call's first use, on a small table and on a large one."""
    small, large = (
        in_new_process(time_public_calls, *size) for size in ((500, 10), (100_000, 100))
    )
    row("Call", "500 rows of 10, s", "100,000 rows of 100, s", header=True)
    for name in small:
        row(name, f"{small[name]:.3f}", f"{large[name]:.2f}")


def time_public_calls(rows: int, columns: int) -> dict[str, float]:
    from benchmarks.public_calls import public_calls

    with tempfile.TemporaryDirectory() as folder:
        calls = public_calls(rows, columns, Path(folder))
        return {name: seconds(call) for name, call in calls.items()}


def scale() -> None:
    """Each size in a new process, so that its peak memory is its own."""
    row("Rows of 100 columns", "Fit, s", "Transform, s", "Peak memory / table", header=True)
    for rows in (100_000, 1_000_000):
        in_new_process(fit_large, rows)


def fit_large(rows: int) -> None:
    import keras_msrl.fitting.run

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    x, y = datasets.make_simulation("IV", "ii", n=rows, p=100)
    estimator = keras_msrl.MSRLTransformer(random_state=0, verbose=False)
    times = seconds(lambda: estimator.fit(x, y)), seconds(lambda: estimator.transform(x))
    peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024  # KiB on Linux.
    row(
        f"{rows:,}",
        *(f"{each:.1f}" for each in times),
        f"{peak / x.nbytes:.1f} ({peak / 1e9:.2f} GB)",
    )


def command() -> None:
    small, large = command_seconds(300), command_seconds(30_000)
    row("Command", "300 rows, s", "30,000 rows, s", header=True)
    for name in small:
        row(f"`msrl {name}`", f"{small[name]:.2f}", f"{large[name]:.2f}")


def command_seconds(rows: int) -> dict[str, float]:
    x, y = datasets.make_simulation("IV", "ii", n=rows)
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(x).add_prefix("c").assign(y=y).to_csv(Path(folder, "t.csv"), index=False)
        for words in (
            "--help",
            "fit t.csv --target y --out m",
            "transform m t.csv --out r.csv",
            "predict m t.csv --out p.csv",
            "evaluate m t.csv",
            "export m --format onnx --out r.onnx",
            "mi t.csv --target y",
        ):
            line = [sys.executable, "-m", "keras_msrl", *words.split()]
            run = partial(subprocess.run, line, cwd=folder, check=True, capture_output=True)
            times[words.split()[0]] = seconds(run)
    return times


def release() -> None:
    """`msrl fit` on 300 rows, beside the first release's. It needs this repository's history."""
    x, y = datasets.make_simulation("IV", "ii", n=300)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(x).add_prefix("c").assign(y=y).to_csv(Path(folder, "t.csv"), index=False)
        archive = Path(folder, "first.tar")
        subprocess.run(["git", "archive", "-o", archive, FIRST_RELEASE, "keras_msrl"], check=True)
        shutil.unpack_archive(archive, first := Path(folder, "first"))

        def fit(package: Path) -> float:
            words = f"-m keras_msrl fit t.csv --target y --overwrite --out of-{package.name}"
            line, env = [sys.executable, *words.split()], os.environ | {"PYTHONPATH": str(package)}
            options = {"cwd": folder, "env": env, "check": True, "capture_output": True}
            return seconds(partial(subprocess.run, line, **options))

        present = Path(keras_msrl.__file__).parents[1]
        now, then = np.median([(fit(present), fit(first)) for _ in range(5)], axis=0)
    row("`msrl fit`, s", "Release 0.1.0, s", header=True)
    row(f"{now:.1f}", f"{then:.1f}")


def main() -> None:
    every = (
        steps,
        own_networks,
        recipe,
        dimension,
        peers,
        keras_fits,
        calls,
        survey,
        scale,
        command,
    )
    parts = {part.__name__: part for part in (*every, release, accelerator)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", default=".", help="the folder of the public tables")
    arguments = parser.parse_args()
    os.environ["MSRL_DATA"] = arguments.data
    for name in arguments.parts:
        print(f"\n{name}\n")
        parts[name]()


if __name__ == "__main__":
    main()
