"""What other methods predict for the test rows, from the training rows that the model had."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from keras_msrl.cli.report.trial import Part, Trial
from keras_msrl.data.columns import to_numbers
from keras_msrl.data.grid import Grid
from keras_msrl.data.responses import Classes, Response, plain_labels
from keras_msrl.data.weights import draw_in_proportion, or_ones

ALL_COLUMNS, TREES, CONSTANT = (
    "All columns + linear",
    "All columns + boosted trees",
    "Constant guess",
)
MAX_TREE_CLASSES = 32  # Boosting grows its trees for each.
TREE_BINS = 255


class Baseline(NamedTuple):
    inputs: int
    predicted: np.ndarray  # Means, or the probability of each of the model's classes.


def predict_baselines(trial: Trial) -> dict[str, dict[str, Baseline]]:
    """By target, and then by method."""
    # Solvers warn of constant columns and of slow last digits, which the reader cannot act on.
    # On a busy machine, the threads of these many small fits would wait for each other.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return _predict_all(trial)


def usual_value(summary: Grid | Classes, rows: int) -> np.ndarray:
    """The training mean, or the classes' shares, for each of `rows`."""
    usual = summary.shares if isinstance(summary, Classes) else summary.shares @ summary.means
    return np.broadcast_to(usual, (rows, *np.shape(usual)))


def constant_guesses(response: Response, rows: int) -> dict[str, dict[str, Baseline]]:
    """The one baseline that needs no training rows."""
    pairs = zip(response.names, response.summaries, strict=True)
    return {name: {CONSTANT: Baseline(0, usual_value(summary, rows))} for name, summary in pairs}


def _predict_all(trial: Trial) -> dict[str, dict[str, Baseline]]:
    response, features = trial.predictor.schema.response, trial.known.features
    dim = min(trial.predictor.dim, np.linalg.matrix_rank(features - features.mean(axis=0)))
    found: dict[str, dict[str, Baseline]] = {name: {} for name in response.names}
    for member, trained, tested in trial.splits():
        known = trial.known.take(trained)
        for method, old_inputs, new_inputs in _inputs(trial, member, known, tested, dim):
            for name, summary in zip(response.names, response.summaries, strict=True):
                has_many = isinstance(summary, Classes) and len(summary.labels) > MAX_TREE_CLASSES
                if method == TREES and has_many:
                    continue
                values = _predicted(method, old_inputs, new_inputs, known, name, summary)
                room = np.empty((len(trial.test.rows), *values.shape[1:]))
                own = found[name].setdefault(method, Baseline(new_inputs.shape[1], room))
                own.predicted[tested] = values
    return found


def _inputs(
    trial: Trial, member: int | None, known: Part, tested: np.ndarray, dim: int
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """What each method sees: of training rows, and of test rows."""
    predictor, old, new = (
        trial.predictor,
        known.features.astype(float),
        trial.test.features[tested].astype(float),
    )
    r, new_r = (trial.representation_by(member, own) for own in (old, new))
    yield "MSRL + linear", r, new_r
    new = trial.unbounded_features[tested].astype(float)
    if dim:
        response = predictor.schema.response
        targets = response.linear_targets(response.encode(known.rows.y))
        # These two take no weights.
        drawn = draw_in_proportion(or_ones(known.rows.weight, len(old)), len(old))
        reducers = {"PCA": PCA(dim, random_state=0), "PLS": PLSRegression(dim, scale=False)}
        for name, reducer in reducers.items():
            reducer.fit(old[drawn], targets[drawn])
            yield f"{name} + linear", reducer.transform(old), reducer.transform(new)
    yield ALL_COLUMNS, old, new
    yield TREES, old, new
    yield CONSTANT, old[:, :0], new[:, :0]


def _predicted(
    method: str, old: np.ndarray, new: np.ndarray, known: Part, name: str, summary: Grid | Classes
) -> np.ndarray:
    has_target, classes = (
        known.labelled.having(name),
        summary if isinstance(summary, Classes) else None,
    )
    if not has_target.any():
        return usual_value(summary, len(new))
    values, weight = (
        known.labelled.y[name].dropna(),
        or_ones(known.rows.weight, len(old))[has_target],
    )
    y = classes.positions_of(plain_labels(values)) if classes else to_numbers(values)
    old, weight = old[has_target], weight / weight.mean()
    if not old.shape[1] or len(pd.unique(y)) < 2:
        guess = (
            np.bincount(y, weight, len(classes.labels)) / len(y) if classes else weight @ y / len(y)
        )
        return np.stack([guess] * len(new))
    model: Any
    if method == TREES:
        kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
        model = kind(early_stopping=False, l2_regularization=1.0, random_state=0)
        old, new = _binned(old, new)
    else:
        model = LogisticRegression(max_iter=500) if classes else RidgeCV(np.logspace(-3, 5, 9))
        scaler = StandardScaler().fit(old, sample_weight=weight)
        old, new = scaler.transform(old), scaler.transform(new)
    model.fit(old, y, sample_weight=weight)
    if classes is None:
        return model.predict(new)
    chances = np.zeros((len(new), len(classes.labels)))
    chances[:, model.classes_] = model.predict_proba(new)
    return chances


def _binned(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As the trees would, but with weights they sort a column again for each bin."""
    old, new = old.copy(), new.copy()
    for own, other in zip(old.T, new.T, strict=True):
        if len(np.unique(own)) > TREE_BINS:
            edges = np.quantile(own, np.arange(1, TREE_BINS) / TREE_BINS)
            own[:], other[:] = edges.searchsorted(own), edges.searchsorted(other)
    return old, new
