"""Quality on test rows, beside linear baselines that are fitted on the same training table."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

from keras_msrl.cli.labelled import Labelled
from keras_msrl.cli.report.forecasts import Chances, Estimates, forecast
from keras_msrl.data.columns import to_numbers
from keras_msrl.data.responses import plain_labels
from keras_msrl.data.rows import as_rows
from keras_msrl.data.schema import Schema, learn_encodings
from keras_msrl.data.weights import draw_in_proportion, effective_rows, or_ones
from keras_msrl.estimators.base import Estimator

INTERVAL = 0.9
MAX_BASELINE_ROWS = 50_000
LEAST_CHANCE = 1e-6  # Keeps the log loss finite for a label that training never saw.
OWN, ALL_COLUMNS, CONSTANT = "MSRL", "All columns + linear", "Constant guess"
_COLUMNS = {
    "inputs": ("Inputs", "{:,}"),
    "accuracy": ("Accuracy", "{:.1%}"),
    "log_loss": ("Log loss", "{:.3f}"),
    "rmse": ("RMSE", "{:#.4g}"),
    "r2": ("R-squared", "{:z.3f}"),
}

Features = dict[
    str, tuple[np.ndarray, np.ndarray]
]  # By method: of training rows, and of test rows.


class Target(NamedTuple):
    """One target, on the rows that have it."""

    values: pd.Series
    weight: np.ndarray  # Of mean 1.

    @classmethod
    def of(cls, rows: Labelled, name: str) -> "Target":
        weight = or_ones(rows.weight, len(rows.y))[rows.having(name)]
        return cls(rows.y[name].dropna(), weight / weight.mean())

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weight))


@dataclass
class Quality:
    """One target's figures on the test rows."""

    kind: str
    rows: int  # The test rows that have this target.
    information: float  # In nats.
    scores: dict[str, dict[str, float | None]]  # By method, then by measure.
    against_linear: str  # "better", "worse" or "level", against ALL_COLUMNS.
    interval_coverage: float | None

    def table(self) -> pd.DataFrame:
        """The scores as text."""
        rows = [
            {"Method": method}
            | {
                _COLUMNS[name][0]: "-" if value is None else _COLUMNS[name][1].format(value)
                for name, value in scores.items()
            }
            for method, scores in self.scores.items()
        ]
        return pd.DataFrame(rows)


def measure_quality(estimator: Estimator, training: Labelled, test: Labelled) -> dict[str, Quality]:
    """By target. One that no test row has is left out."""
    training = training.sample(MAX_BASELINE_ROWS)
    log_ratios = np.log(estimator.conditional(test.x).density_ratios(test.y))
    qualities = {}
    # Solvers warn of constant columns and of slow last digits, which the reader cannot act on.
    with warnings.catch_warnings(action="ignore"):
        features = _features(estimator, training, test.x)
        inputs = {method: pair[0].shape[1] for method, pair in features.items()}
        inputs[OWN] = estimator.n_components_
        for at, (name, own) in enumerate(forecast(estimator, test.x, INTERVAL).items()):
            known, new = training.having(name), test.having(name)
            if known.any() and new.any():
                y, new_y = Target.of(training, name), Target.of(test, name)
                pairs = {method: (a[known], b[new]) for method, (a, b) in features.items()}
                nats = new_y.mean(log_ratios[new, at])
                qualities[name] = _quality(own.take(new), nats, pairs, inputs, y, new_y)
    return qualities


def _features(estimator: Estimator, training: Labelled, new_x: pd.DataFrame) -> Features:
    """What each linear baseline sees."""
    rows = as_rows(*training)
    response = estimator.predictor_.schema.response
    schema = Schema(learn_encodings(rows, response), "single", response)
    batch, (encoding,) = schema.encode(rows, is_training=True), schema.encodings
    known, new = batch.inputs[encoding.name].astype(float), encoding.encode(new_x)[0].astype(float)
    features = {"MSRL + linear": (estimator.transform(training.x), estimator.transform(new_x))}
    if dim := min(estimator.n_components_, np.linalg.matrix_rank(np.cov(known.T), hermitian=True)):
        reducers = {"PCA": PCA(dim, random_state=0), "PLS": PLSRegression(dim, scale=False)}
        # These two take no weights.
        drawn = draw_in_proportion(or_ones(training.weight, len(known)), len(known))
        for name, reducer in reducers.items():
            reducer.fit(known[drawn], response.linear_targets(batch.response)[drawn])
            features[f"{name} + linear"] = reducer.transform(known), reducer.transform(new)
    return features | {ALL_COLUMNS: (known, new), CONSTANT: (known[:, :0], new[:, :0])}


def _quality(
    own: Estimates | Chances,
    information: float,
    features: Features,
    inputs: dict[str, int],
    y: Target,
    new_y: Target,
) -> Quality:
    if isinstance(own, Chances):
        kind, coverage = "categorical", None
        chances = {OWN: own} | {m: _classify(*pair, y) for m, pair in features.items()}
        results = {method: _score_classes(each, new_y) for method, each in chances.items()}
    else:
        kind, truth = "continuous", to_numbers(new_y.values)
        coverage = new_y.mean(_at_most(own.low, truth) & _at_most(truth, own.high))
        means = {OWN: own.mean} | {m: _regress(*pair, y) for m, pair in features.items()}
        results = {method: _score_numbers(each, new_y) for method, each in means.items()}
    return Quality(
        kind=kind,
        rows=len(new_y.values),
        information=max(0.0, float(information)),
        scores={m: {"inputs": inputs[m], **figures} for m, (figures, _) in results.items()},
        against_linear=_paired_verdict(results[OWN][1], results[ALL_COLUMNS][1], new_y),
        interval_coverage=coverage,
    )


def _at_most(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    # With tied targets an interval ends on a value itself, up to rounding.
    return (low <= high) | np.isclose(low, high, rtol=1e-12, atol=1e-12)


def _classify(known: np.ndarray, new: np.ndarray, y: Target) -> Chances:
    labels = plain_labels(y.values)
    if not known.shape[1] or y.values.nunique() < 2:
        shares = pd.Series(y.weight / len(labels)).groupby(labels).sum()
        return Chances(shares.index.to_numpy(), np.tile(shares, (len(new), 1)))
    known, new = _standardised(known, new, y)
    model = LogisticRegression(max_iter=500).fit(known, labels, sample_weight=y.weight)
    return Chances(model.classes_, model.predict_proba(new))


def _regress(known: np.ndarray, new: np.ndarray, y: Target) -> np.ndarray:
    numbers = to_numbers(y.values)
    if not known.shape[1]:
        return np.full(len(new), y.mean(numbers))
    known, new = _standardised(known, new, y)
    return RidgeCV(np.logspace(-3, 5, 9)).fit(known, numbers, sample_weight=y.weight).predict(new)


def _standardised(known: np.ndarray, new: np.ndarray, y: Target) -> tuple[np.ndarray, np.ndarray]:
    scaler = StandardScaler().fit(known, sample_weight=y.weight)
    return scaler.transform(known), scaler.transform(new)


def _score_classes(chances: Chances, y: Target) -> tuple[dict[str, Any], np.ndarray]:
    """The figures, and each row's loss."""
    positions = pd.Index(chances.labels).get_indexer(plain_labels(y.values))
    given = np.where(positions < 0, 0, chances.probabilities[np.arange(len(positions)), positions])
    wrong = (chances.probabilities.argmax(axis=1) != positions).astype(float)
    log_loss = -y.mean(np.log(np.maximum(given, LEAST_CHANCE)))
    return {"accuracy": 1 - y.mean(wrong), "log_loss": log_loss}, wrong


def _score_numbers(means: np.ndarray, y: Target) -> tuple[dict[str, Any], np.ndarray]:
    """The figures, and each row's loss."""
    truth = to_numbers(y.values)
    squares, variance = (means - truth) ** 2, y.mean((truth - y.mean(truth)) ** 2)
    r2 = 1 - y.mean(squares) / variance if np.ptp(truth) else None
    return {"rmse": y.mean(squares) ** 0.5, "r2": r2}, squares


def _paired_verdict(own: np.ndarray, other: np.ndarray, y: Target) -> str:
    """A difference counts when it passes two standard errors."""
    gain, rows = y.mean(other - own), effective_rows(y.weight, len(own))
    if rows < 2 or gain**2 * (rows - 1) <= 4 * y.mean((other - own - gain) ** 2):
        return "level"
    return "better" if gain > 0 else "worse"
