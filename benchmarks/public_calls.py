"""Every public call, ready to time on a table of a given size."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import keras_msrl
from benchmarks.measurements import KERNEL_ROWS
from keras_msrl import baselines, callbacks, datasets, metrics, plots, tables, tensorboard, tsp

type Calls = dict[str, Callable[[], Any]]
PAIRWISE_ROWS = 20_000
STEPS = 64  # Enough to make a model of the full size. Whole fits are timed elsewhere.


def public_calls(rows: int, columns: int, folder: Path) -> Calls:
    """In an order that lets each call read the files of earlier ones."""
    x, y = datasets.make_simulation("IV", "ii", n=rows, p=columns, seed=7)
    frame = pd.DataFrame(x).add_prefix("c")
    frame["c3"] = np.char.add("town ", (x[:, 3] * 8).astype(int).astype(str))
    frame["c4"] = pd.to_datetime(np.round(x[:, 4] * 1e7), unit="s")
    frame.loc[::9, "c5"] = np.nan
    groups = (
        _keras(x, y, folder),
        _estimators(frame, y, folder),
        _measures(x, y),
        _plots(x[:, :2], y),
        _files(frame, folder),
    )
    return {name: call for group in groups for name, call in group.items()}


def _keras(x: np.ndarray, y: np.ndarray, folder: Path) -> Calls:
    import keras

    model = keras_msrl.MSRL(seed=0)
    model.compile(jit_compile=False)
    fit = partial(model.fit, x, y, epochs=1, steps_per_epoch=STEPS, verbose=0)
    fit()
    watchers = {
        "TSPInformation": callbacks.TSPInformation(x, y),
        "DistanceCorrelation": callbacks.DistanceCorrelation(x, y),
        "Resume": callbacks.Resume(folder),
        "TensorBoard": tensorboard.TensorBoard(str(folder / "logs"), x, y),
    }
    return {
        f"`MSRL.fit`, {STEPS} more steps": fit,
        **{f"... with `{name}`": partial(fit, callbacks=[own]) for name, own in watchers.items()},
        "`MSRL.predict`": partial(model.predict, x),
        "`MSRL.evaluate`": partial(model.evaluate, x, y, verbose=0),
        "`conditional().mean`": lambda: model.conditional(x).mean(),
        "`conditional().density_ratios`": lambda: model.conditional(x).density_ratios(y),
        "`MSRL.save`": partial(model.save, folder / "m.keras"),
        "`load_model`": partial(keras.saving.load_model, folder / "m.keras"),
        "`MSRL.save_weights`": partial(model.save_weights, folder / "m.weights.h5"),
        "`MSRL.load_weights`": partial(model.load_weights, folder / "m.weights.h5"),
        "`MSRL.export`, ONNX": partial(model.export, folder / "m.onnx", "onnx"),
        "`MSRL.export`, SavedModel": partial(model.export, folder / "m", "tf_saved_model"),
    }


def _estimators(frame: pd.DataFrame, y: np.ndarray, folder: Path) -> Calls:
    options = {"max_steps": STEPS, "random_state": 0, "verbose": False}
    fitted = keras_msrl.MSRLRegressor(**options).fit(frame, y)
    classifier = keras_msrl.MSRLClassifier(**options).fit(frame, pd.qcut(y, 10, labels=False))
    return {
        f"Estimator `fit`, {STEPS} steps, again": partial(fitted.fit, frame, y),
        "`transform`": partial(fitted.transform, frame),
        "`predict`": partial(fitted.predict, frame),
        "`predict_quantiles`": partial(fitted.predict_quantiles, frame),
        "`predict_proba`": partial(classifier.predict_proba, frame),
        "`conditional().std`": lambda: fitted.conditional(frame).std(),
        "`conditional().cdf`": lambda: fitted.conditional(frame).cdf(y),
        "`conditional().log_prob`": lambda: fitted.conditional(frame).log_prob(y),
        "`conditional().crps`": lambda: fitted.conditional(frame).crps(y),
        "`conditional().sample`, 100 draws": lambda: fitted.conditional(frame).sample(100),
        "`novelty`": partial(fitted.novelty, frame),
        "`permutation_importance`": partial(fitted.permutation_importance, frame, y),
        "`sufficiency_test`": partial(fitted.sufficiency_test, frame, y),
        "`describe_coordinates`": partial(fitted.describe_coordinates, frame, y),
        "`save`": partial(fitted.save, folder / "e.msrl"),
        "`load`": partial(keras_msrl.load, folder / "e.msrl"),
        "`export`, ONNX": partial(fitted.export, folder / "e.onnx", "onnx"),
        "`export`, SavedModel": partial(fitted.export, folder / "e", "tf_saved_model"),
    }


def _measures(x: np.ndarray, y: np.ndarray) -> Calls:
    r, few, pairwise = x[:, :2], slice(KERNEL_ROWS), slice(PAIRWISE_ROWS)
    return {
        "`make_simulation`": partial(datasets.make_simulation, n=len(x), p=x.shape[1]),
        "`make_signed_log`": partial(datasets.make_signed_log, n=len(x), p=x.shape[1]),
        "`make_heteroscedastic`": partial(datasets.make_heteroscedastic, n=len(x), p=x.shape[1]),
        "`rv_coefficient`": partial(metrics.rv_coefficient, r, y),
        f"`distance_correlation`, up to {PAIRWISE_ROWS:,} rows": partial(
            metrics.distance_correlation, r[pairwise], y[pairwise]
        ),
        "`average_prediction_error`": partial(metrics.average_prediction_error, r, y, r, y),
        "`reference_distance`": partial(metrics.reference_distance, r),
        "`reference_auc`": partial(metrics.reference_auc, r, "gaussian"),
        "`tsp.grow`": partial(tsp.grow, r, y),
        "`tsp.mutual_information`": partial(tsp.mutual_information, r, y),
        "`tsp.independence_test`": partial(tsp.independence_test, r, y),
        "`tsp.column_scores`": partial(tsp.column_scores, x, y),
        "`tsp.column_tests`": partial(tsp.column_tests, x, y),
        "`tsp.mutual_information`, all columns": partial(tsp.mutual_information, x, y),
        "`mutual_information`": partial(keras_msrl.mutual_information, x, y),
        "... `given` two columns": partial(keras_msrl.mutual_information, x[:, 2:], y, x[:, :2]),
        "`independence_test`, `given` two columns": partial(
            keras_msrl.independence_test, x[:, 2:], y, x[:, :2]
        ),
        "`select_columns`": partial(keras_msrl.select_columns, x, y),
        "`SIR`": partial(baselines.SIR().fit_transform, x, y),
        "`SAVE`": partial(baselines.SAVE().fit_transform, x, y),
        f"`GSIR`, up to {KERNEL_ROWS:,} rows": partial(
            baselines.GSIR().fit_transform, x[few], y[few]
        ),
        f"`GSAVE`, up to {KERNEL_ROWS:,} rows": partial(
            baselines.GSAVE().fit_transform, x[few], y[few]
        ),
    }


def _plots(r: np.ndarray, y: np.ndarray) -> Calls:
    few = np.linspace(1, 2, 10)
    arguments = {
        plots.plot_representation: (r, y),
        plots.plot_response: (r, y),
        plots.plot_reference: (r,),
        plots.plot_history: ({"loss": y[:5000]},),
        plots.plot_dimensions: (range(10), few, few / 9, 2),
        plots.plot_importance: (list("abcdefghij"), few, few / 9),
    }
    return {
        f"`{plot.__name__}`, drawn": lambda plot=plot, given=given: plot(*given).savefig(
            io.BytesIO()
        )
        for plot, given in arguments.items()
    }


def _files(frame: pd.DataFrame, folder: Path) -> Calls:
    calls: Calls = {}
    for kind in ("csv", "parquet"):
        calls[f"`write_table`, {kind}"] = partial(tables.write_table, frame, folder / f"t.{kind}")
        calls[f"`read_table`, {kind}"] = partial(tables.read_table, folder / f"t.{kind}")
    return calls
