"""The model's figures on the test rows, beside those of the baselines."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from keras_msrl.cli.labelled import Labelled
from keras_msrl.cli.report.baselines import ALL_COLUMNS, Baseline
from keras_msrl.cli.report.forecasts import Chances, Estimates, forecast
from keras_msrl.cli.report.trial import Part
from keras_msrl.data.columns import to_numbers
from keras_msrl.data.responses import plain_labels
from keras_msrl.data.weights import effective_rows, or_ones
from keras_msrl.plots import MAX_CLASSES
from keras_msrl.prediction.conditional import Conditional

INTERVAL = 0.9
INTERVALS = (0.25, 0.5, 0.75, INTERVAL)  # Those of the calibration curve.
CALIBRATION_BINS = 10
LEAST_CHANCE = 1e-6  # Keeps the log loss finite for a label that training never saw.
OWN = "MSRL"
_COLUMNS = {
    "inputs": ("Inputs", "{:,}"),
    "accuracy": ("Accuracy", "{:.1%}"),
    "log_loss": ("Log loss", "{:.3f}"),
    "auc": ("AUC", "{:.3f}"),
    "rmse": ("RMSE", "{:#.4g}"),
    "r2": ("R-squared", "{:z.3f}"),
}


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
    against_linear: str | None  # "better", "worse" or "level", against any ALL_COLUMNS.
    interval_coverage: float | None
    calibration: dict[str, list[float]]  # The chances "stated", and the shares "observed".
    confusion: dict[str, list] | None  # "labels", and "rows" by true and then predicted class.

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

    def note(self) -> str:
        text = f"R holds {self.information:.2f} nats of information about this target."
        if self.interval_coverage is not None:
            text += f" The {INTERVAL:.0%} intervals hold {self.interval_coverage:.1%} of rows."
        return text


def measure_quality(
    law: Conditional, part: Part, dim: int, baselines: dict[str, dict[str, Baseline]]
) -> dict[str, Quality]:
    """By target. One that no row of `part` has is left out."""
    response, test, qualities = part.response, part.labelled, {}
    nats = law.information(part.rows.y, test.weight)
    forecasts = forecast(response, law, INTERVALS)
    for at, name in enumerate(response.names):
        if (new := test.having(name)).any():
            y, own = Target.of(test, name), forecasts[name].take(new)
            others = {m: Baseline(b.inputs, b.predicted[new]) for m, b in baselines[name].items()}
            qualities[name] = _quality(own, dim, nats[at], others, y)
    return qualities


def _quality(
    own: Estimates | Chances, dim: int, information: float, others: dict[str, Baseline], y: Target
) -> Quality:
    methods = {
        OWN: Baseline(dim, own.probabilities if isinstance(own, Chances) else own.mean)
    } | others
    if isinstance(own, Chances):
        codes = pd.Index(own.labels).get_indexer(plain_labels(y.values))
        results = {name: _score_classes(each.predicted, codes, y) for name, each in methods.items()}
        kind, coverage = "categorical", None
        calibration, confusion = _reliability(own, codes, y), _confusion(own, codes, y)
    else:
        truth = to_numbers(y.values)
        results = {name: _score_numbers(each.predicted, y) for name, each in methods.items()}
        is_held = _at_most(own.lows.T, truth) & _at_most(truth, own.highs.T)
        held = list(map(y.mean, is_held))
        kind, coverage = "continuous", held[-1]
        calibration, confusion = {"stated": list(INTERVALS), "observed": held}, None
    linear = results.get(ALL_COLUMNS)
    return Quality(
        kind=kind,
        rows=len(y.values),
        information=max(0.0, float(information)),
        scores={m: {"inputs": methods[m].inputs, **own} for m, (own, _) in results.items()},
        against_linear=linear and _paired_verdict(results[OWN][1], linear[1], y),
        interval_coverage=coverage,
        calibration=calibration,
        confusion=confusion,
    )


def _reliability(own: Chances, codes: np.ndarray, y: Target) -> dict[str, list[float]]:
    """Of the second of two classes, or else of the likeliest, in bins of equally many rows."""
    chances, rows = own.probabilities, np.arange(len(codes))
    named = np.ones_like(codes) if chances.shape[1] == 2 else chances.argmax(axis=1)
    stated, count = chances[rows, named], min(CALIBRATION_BINS, -(-len(codes) // 25))
    bins = np.array_split(np.argsort(stated), count)
    curves = {"stated": stated, "observed": codes == named}
    return {
        name: [float(np.average(values[at], weights=y.weight[at])) for at in bins]
        for name, values in curves.items()
    }


def _confusion(own: Chances, codes: np.ndarray, y: Target) -> dict[str, list]:
    """Among the commonest classes."""
    masses = np.bincount(codes[codes >= 0], y.weight[codes >= 0], len(own.labels))
    shown = np.sort(np.argsort(-masses, kind="stable")[:MAX_CLASSES])
    true, predicted = (each[:, None] == shown for each in (codes, own.probabilities.argmax(axis=1)))
    return {
        "labels": list(map(str, own.labels[shown])),
        "rows": (true.T * y.weight @ predicted).tolist(),
    }


def _at_most(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    # With tied targets an interval ends on a value itself, up to rounding.
    return (low <= high) | np.isclose(low, high, rtol=1e-12, atol=1e-12)


def _score_classes(
    chances: np.ndarray, codes: np.ndarray, y: Target
) -> tuple[dict[str, Any], np.ndarray]:
    """The figures, and each row's loss. AUC is the mean of each class's against the others."""
    given = np.where(codes < 0, 0, chances[np.arange(len(codes)), codes])
    wrong = (chances.argmax(axis=1) != codes).astype(float)
    log_loss = -y.mean(np.log(np.maximum(given, LEAST_CHANCE)))
    areas = [
        roc_auc_score(codes == code, chances[:, code], sample_weight=y.weight)
        for code in np.unique(codes[codes >= 0])
        if np.ptp(codes)
    ]
    auc = float(np.mean(areas)) if areas else None
    return {"accuracy": 1 - y.mean(wrong), "log_loss": log_loss, "auc": auc}, wrong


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
