"""Quality on test rows, beside linear baselines that are fitted on the same training table."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from keras_msrl.category_means import encode_with_category_means
from keras_msrl.columns import sample_rows, to_numbers
from keras_msrl.learn_encoding import learn_encoding
from keras_msrl.report.forecasts import Chances, Estimates, forecast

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

Rows = tuple[pd.DataFrame, pd.DataFrame]


@dataclass
class Quality:
    """One target's figures on the test rows."""

    kind: str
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


def measure_quality(estimator: Any, training: Rows, test: Rows) -> dict[str, Quality]:
    x, y = (pd.DataFrame(sample_rows(part, MAX_BASELINE_ROWS)) for part in training)
    new_x, new_y = test
    information = np.log(estimator.conditional(new_x).density_ratios(new_y)).mean(axis=0)
    forecasts = forecast(estimator, new_x, INTERVAL)
    # Solvers warn of constant columns and of slow last digits, which the reader cannot act on.
    with warnings.catch_warnings(action="ignore"):
        features = _features(estimator, x, y, new_x)
        inputs = {method: pair[0].shape[1] for method, pair in features.items()}
        inputs[OWN] = estimator.n_components_
        return {
            name: _quality(own, nats, features, inputs, y[name], new_y[name])
            for (name, own), nats in zip(forecasts.items(), information, strict=True)
        }


def _features(
    estimator: Any, x: pd.DataFrame, y: pd.DataFrame, new_x: pd.DataFrame
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """What each linear baseline sees of the training rows and of the test rows."""
    response = estimator.predictor_.response
    targets = response.linear_targets(response.encode(y))
    encoding = learn_encoding(x, allows_gaps=True)
    known = encode_with_category_means(encoding, x, np.arange(len(x)), targets).astype(float)
    new = encoding.encode(new_x).astype(float)
    features = {"MSRL + linear": (estimator.transform(x), estimator.transform(new_x))}
    if dim := min(estimator.n_components_, np.linalg.matrix_rank(np.cov(known.T), hermitian=True)):
        reducers = {"PCA": PCA(dim, random_state=0), "PLS": PLSRegression(dim, scale=False)}
        for name, reducer in reducers.items():
            reducer.fit(known, targets)
            features[f"{name} + linear"] = reducer.transform(known), reducer.transform(new)
    return features | {ALL_COLUMNS: (known, new), CONSTANT: (known[:, :0], new[:, :0])}


def _quality(
    own: Estimates | Chances,
    information: float,
    features: dict[str, tuple[np.ndarray, np.ndarray]],
    inputs: dict[str, int],
    y: pd.Series,
    new_y: pd.Series,
) -> Quality:
    if isinstance(own, Chances):
        kind, coverage, truth = "categorical", None, new_y.to_numpy()
        chances = {OWN: own} | {m: _classify(*pair, y) for m, pair in features.items()}
        results = {method: _score_classes(each, truth) for method, each in chances.items()}
    else:
        kind, truth = "continuous", to_numbers(new_y)
        coverage = float(np.mean(_at_most(own.low, truth) & _at_most(truth, own.high)))
        means = {OWN: own.mean} | {m: _regress(*pair, y) for m, pair in features.items()}
        results = {method: _score_numbers(each, truth) for method, each in means.items()}
    return Quality(
        kind=kind,
        information=max(0.0, float(information)),
        scores={m: {"inputs": inputs[m], **figures} for m, (figures, _) in results.items()},
        against_linear=_paired_verdict(results[OWN][1], results[ALL_COLUMNS][1]),
        interval_coverage=coverage,
    )


def _at_most(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    # With tied targets an interval ends on a value itself, up to rounding.
    return (low <= high) | np.isclose(low, high, rtol=1e-12, atol=1e-12)


def _classify(known: np.ndarray, new: np.ndarray, y: pd.Series) -> Chances:
    if not known.shape[1] or y.nunique() < 2:
        shares = y.value_counts(normalize=True)
        return Chances(shares.index.to_numpy(), np.tile(shares, (len(new), 1)))
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(known, y)
    return Chances(model.classes_, model.predict_proba(new))


def _regress(known: np.ndarray, new: np.ndarray, y: pd.Series) -> np.ndarray:
    if not known.shape[1]:
        return np.full(len(new), to_numbers(y).mean())
    model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 5, 9)))
    return model.fit(known, to_numbers(y)).predict(new)


def _score_classes(chances: Chances, truth: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """The figures, and each row's loss."""
    positions = pd.Index(chances.labels).get_indexer(truth)
    given = np.where(positions < 0, 0, chances.probabilities[np.arange(len(truth)), positions])
    wrong = (chances.probabilities.argmax(axis=1) != positions).astype(float)
    log_loss = -np.log(np.maximum(given, LEAST_CHANCE)).mean()
    return {"accuracy": float(1 - wrong.mean()), "log_loss": float(log_loss)}, wrong


def _score_numbers(means: np.ndarray, truth: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """The figures, and each row's loss."""
    squares = (means - truth) ** 2
    r2 = float(1 - squares.mean() / truth.var()) if np.ptp(truth) else None
    return {"rmse": float(np.sqrt(squares.mean())), "r2": r2}, squares


def _paired_verdict(own: np.ndarray, other: np.ndarray) -> str:
    """A difference counts when it passes two standard errors."""
    gain = other - own
    if len(gain) < 2 or abs(gain.mean()) <= 2 * gain.std(ddof=1) / np.sqrt(len(gain)):
        return "level"
    return "better" if gain.mean() > 0 else "worse"
