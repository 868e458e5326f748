"""One fit each, on one split. A problem is a public table's name, or "model-setting-p"."""

import time
import warnings
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from typing import Any
from unittest import mock

import numpy as np
from scipy.special import ndtr
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import keras_msrl
from benchmarks import peers
from benchmarks.runner import TABLES, folds, in_new_process, public_table, rmse
from keras_msrl import baselines, datasets, metrics
from keras_msrl.layers import recipe

type Scores = dict[str, float]
KERNEL_ROWS = 4000  # As in the paper.
CAPPED_CEBRA_STEPS = 2000


def split(problem: str, fold: int) -> tuple[np.ndarray, ...]:
    """Training x and y, then test x and y: five folds of a table, or six of 6,000 rows."""
    if problem in TABLES:
        x, y = public_table(problem)
    else:
        model, setting, p = problem.split("-")
        x, y = datasets.make_simulation(model, setting, p=int(p), seed=0)
    train, test = list(folds(len(x), 5 if problem in TABLES else 6))[fold]
    return x[train], y[train], x[test], y[test]


def paper_dim(problem: str) -> int:
    return 1 if problem.split("-")[0] in ("I", "II") else 2


def read_out(features: Any, x: Any, y: Any, test_x: Any, test_y: Any) -> Scores:
    r, test_r = features(x), features(test_x)
    if y.dtype.kind == "U":
        return {"neighbours": KNeighborsClassifier(20).fit(r, y).score(test_r, test_y)}
    return {
        "ape": metrics.average_prediction_error(r, y, test_r, test_y),
        "rv": metrics.rv_coefficient(test_r, test_y),
        "neighbours": rmse(KNeighborsRegressor(20).fit(r, y).predict(test_r), test_y),
    }


def reference_fit(r: np.ndarray, reference: Any) -> Scores:
    distance = metrics.reference_distance(r, reference).max()
    return {"ks": distance, "auc": metrics.reference_auc(r, reference)}


def msrl(problem: str, dim: int, reference: str | None, fold: int, seed: int = 0) -> Scores:
    x, y, test_x, test_y = data = split(problem, fold)
    is_label = y.dtype.kind == "U"
    kind = keras_msrl.MSRLClassifier if is_label else keras_msrl.MSRLRegressor
    fitted = kind(dim, reference=reference, random_state=10 * seed + fold, verbose=False).fit(x, y)
    scores, r = read_out(fitted.transform, *data), fitted.transform(test_x)
    if reference:
        scores |= reference_fit(r, reference)
    if is_label:
        return scores | {"accuracy": fitted.score(test_x, test_y)}
    low, high = fitted.predict_quantiles(test_x, [0.05, 0.95]).T
    return scores | {
        "rmse": rmse(fitted.predict(test_x), test_y),
        "dcor": metrics.distance_correlation(r[:1000], test_y[:1000]),
        "coverage": np.mean((low <= test_y) & (test_y <= high)),
    }


def keras_fit(problem: str) -> Scores:
    """A plain `MSRL(dim=5).fit`, read by boosted trees on R alone."""
    x, y, test_x, test_y = split(problem, 0)
    model = keras_msrl.MSRL(dim=5, seed=0)
    model.compile()
    start = time.perf_counter()
    model.fit(x, y, verbose=0)
    seconds, r = time.perf_counter() - start, model.predict(test_x)
    trees = HistGradientBoostingRegressor(random_state=0).fit(model.predict(x), y)
    scores = {"trees": rmse(trees.predict(r), test_y), "seconds": seconds}
    return scores | read_out(model.predict, x, y, test_x, test_y) | reference_fit(r, "uniform")


def baseline(problem: str, dim: int, name: str, fold: int) -> Scores:
    x, y, test_x, test_y = split(problem, fold)
    if problem in TABLES:
        scaler = StandardScaler().fit(x)
        x, test_x = scaler.transform(x), scaler.transform(test_x)
    held = 3000 if problem in TABLES else 1000
    rows = slice(held, held + KERNEL_ROWS if name.startswith("G") else None)
    reducer = getattr(baselines, name)(n_components=dim)
    reducer.fit(x[rows], y[rows], validation_data=(x[:1000], y[:1000]))
    return read_out(reducer.transform, x[rows], y[rows], test_x, test_y)


def peer(problem: str, dim: int, name: str) -> Scores:
    """On the first fold, timed after the library's import. Run each in a new process."""
    x, y, _, _ = data = split(problem, 0)
    if name.startswith("MSRL"):
        import_module("keras_msrl.fitting.run")
        kind = keras_msrl.MSRLClassifier if y.dtype.kind == "U" else keras_msrl.MSRLRegressor
        reference = "uniform" if name.endswith("uniform") else None
        start = time.perf_counter()
        features = kind(dim, reference=reference, random_state=0, verbose=False).fit(x, y).transform
    else:
        short = {"CEBRA": {"steps": 2}, "bottleneck network": {"epochs": 1}}.get(name, {})
        peers.PEERS[name](x[:600], y[:600], dim=dim, seed=0, **short)
        cap = {"steps": CAPPED_CEBRA_STEPS} if name == "CEBRA" and problem != "pol" else {}
        start = time.perf_counter()
        features = peers.PEERS[name](x, y, dim=dim, seed=0, **cap)
    seconds = time.perf_counter() - start
    return read_out(features, *data) | {"seconds": seconds}


def against_recipe(cell: str) -> Scores:
    """One estimator fit, the median of three new processes, and then the paper's ten restarts."""
    from benchmarks import torch_recipe

    x, y, test_x, test_y = split(cell, 0)
    dim = paper_dim(cell)
    ours = [in_new_process(peer, cell, dim, "MSRL, uniform")["seconds"] for _ in range(3)]
    start = time.perf_counter()
    represent = torch_recipe.fit_recipe(
        x[:4000], y[:4000], x[4000:], y[4000:], dim=dim, model=cell.split("-")[0], seed=0
    )
    theirs = time.perf_counter() - start
    error = metrics.average_prediction_error(represent(x), y, represent(test_x), test_y)
    return {"ours": np.median(ours), "theirs": theirs, "ape": error}


def mean_and_spread(method: str, seed: int) -> Scores:
    """Model (7.1): how well R recovers Phi(X1) and Phi(X2) on new rows."""
    x, y = datasets.make_heteroscedastic(n=18_000, seed=seed)
    train, test = slice(8000), slice(8000, None)
    scores = {}
    if method == "squared error":
        hidden = recipe.hidden_sizes(7000)
        features = peers.bottleneck_network(x[train], y[train], dim=2, seed=seed, hidden=hidden)
    else:
        reference = None if method == "None" else method
        fitted = keras_msrl.MSRLRegressor(reference=reference, random_state=seed, verbose=False)
        features = fitted.fit(x[train], y[train]).transform
        low, high = fitted.predict_quantiles(x[test], [0.05, 0.95]).T
        scores["coverage"] = np.mean((low <= y[test]) & (y[test] <= high))
    for column in (0, 1):
        reader = make_pipeline(StandardScaler(), KNeighborsRegressor(20))
        reader.fit(features(x[train]), ndtr(x[train, column]))
        scores[f"x{column + 1}"] = reader.score(features(x[test]), ndtr(x[test, column]))
    return scores


def sine_of_normal(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return np.sin(np.pi / 2 * rng.normal(size=shape))


@cache
def _reusable_model(reference: str) -> Any:
    model = keras_msrl.MSRL(reference=sine_of_normal if reference == "sine" else reference)
    model.compile()
    return model


def follows_reference(model_name: str, setting: str, reference: str) -> Scores:
    if model_name == "(2.10)":
        x, y = datasets.make_signed_log(n=15_000)
    else:
        x, y = datasets.make_simulation(model_name, setting, n=15_000)
    model = _reusable_model(reference)
    model.restart(0)
    model.fit(x[:5000], y[:5000], verbose=0)
    return reference_fit(model.predict(x[5000:]), model.reference)


def chosen_dimension(problem: str, seed: int) -> Scores:
    """At tolerance 0.1, and at 0.2 where the same fits decide that too."""
    from keras_msrl.estimators.dimension import bisect

    if problem == "(7.1)":
        x, y = datasets.make_heteroscedastic(seed=seed)
    elif problem == "II":
        x, y = datasets.make_simulation("II", "ii", n=8000, seed=seed)
    else:
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(8000, 10))
        links = [x[:, 0] + x[:, 4] / 2, np.sin(2 * x[:, 1]), np.abs(x[:, 2]), x[:, 3] * x[:, 5]]
        y = np.column_stack(links[: int(problem[0])])
        y += 0.4 * y.std(axis=0) * rng.normal(size=y.shape)
    start = time.perf_counter()
    found = keras_msrl.select_dimension(x, y, seed=seed, verbose=False)
    seconds = time.perf_counter() - start
    curve = dict(zip(found.dims.tolist(), found.information[:, None], strict=True))
    try:
        looser = bisect(curve.__getitem__, 10, 0.2)[0]
    except KeyError:
        looser = keras_msrl.select_dimension(x, y, tolerance=0.2, seed=seed, verbose=False).dim
    return {"0.1": found.dim, "0.2": looser, "seconds": seconds}


def small_sample(model: str, seed: int) -> Scores:
    x, y = datasets.make_simulation(model, "ii", n=5300, seed=seed)
    estimators = {"msrl": keras_msrl.MSRLRegressor(random_state=seed), "ridge": RidgeCV()}
    return {
        name: rmse(each.fit(x[:300], y[:300]).predict(x[300:]), y[300:])
        for name, each in estimators.items()
    }


def shuffled_response(seed: int) -> Scores:
    x, y = datasets.make_simulation("IV", "ii", n=5000, seed=seed)
    estimator = keras_msrl.MSRLRegressor(random_state=seed, verbose=False)
    with warnings.catch_warnings(action="ignore", category=keras_msrl.NothingFoundWarning):
        estimator.fit(x, np.random.default_rng(seed).permutation(y))
    return {"information": estimator.mutual_information_, "told": not estimator.found_information_}


# Each removes one part of the recipe, or swaps the critic.
VARIANTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "defaults": ({}, {}),
    "no information term": ({"keras_msrl.layers.objective.INFORMATION_SHARE": 0.0}, {}),
    "no read-out term": ({"keras_msrl.layers.objective.INFORMATION_SHARE": 1.0}, {}),
    "no input penalty": ({"keras_msrl.layers.recipe.SPARSITY": 0.0}, {}),
    "separable critic, normalised": ({}, {"critic": "separable"}),
    "separable critic, all pairs": ({}, {"critic": "separable", "pairs": "all"}),
    "joint critic, permuted": ({}, {"critic": "joint"}),
}


def ablation(variant: str) -> Scores:
    """`MSRL(dim=2, reference=None)` on 4,000 rows of 30 columns, with no early stopping."""
    patches, options = VARIANTS[variant]
    with ExitStack() as stack:
        for name, value in patches.items():
            stack.enter_context(mock.patch(name, value))
        model = keras_msrl.MSRL(reference=None, seed=0, **options)
        model.compile()
        x, y = datasets.make_simulation("III", "iii", n=9000, p=30)
        model.fit(x[:4000], y[:4000], verbose=0)
        scores = {"ape": read_out(model.predict, x[:4000], y[:4000], x[4000:], y[4000:])["ape"]}
        recovered, information = [], []
        for seed in range(4):  # Several, as a spare coordinate can land on X2 by luck.
            x, y = datasets.make_heteroscedastic(n=9000, p=30, seed=seed)
            model.restart(seed)
            model.fit(x[:4000], y[:4000], verbose=0)
            r, spread = model.predict(x), ndtr(x[:, 1])
            reader = KNeighborsRegressor(20).fit(r[:4000], spread[:4000])
            recovered.append(reader.score(r[4000:], spread[4000:]))
            information.append(model.evaluate(x[4000:], y[4000:], verbose=0)[1])
        return scores | {"x2": np.median(recovered), "information": np.median(information)}


def push(reference: str, variant: str) -> Scores:
    """On the first fold of pol, at five dimensions, with Q's push or the map taken away."""
    x, y, test_x, test_y = split("pol", 0)
    options = {"reference_weight": 0.0} if variant == "no push" else {}
    with ExitStack() as stack:
        if variant == "no map":
            stack.enter_context(mock.patch.object(recipe, "mixture_pieces", lambda *_: 0))
        model = keras_msrl.MSRL(dim=5, reference=reference, seed=0, **options)
        model.compile()
        model.fit(x, y, verbose=0)
    error = rmse(model.conditional(test_x).mean(), test_y)
    return {"rmse": error} | reference_fit(model.predict(test_x), reference)
