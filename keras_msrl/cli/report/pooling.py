"""A target's figures on a whole table, from those on random samples that make it up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from keras_msrl.cli.labelled import Labelled
from keras_msrl.cli.report.quality import Quality, Target
from keras_msrl.data.columns import to_numbers
from keras_msrl.data.weights import or_ones
from keras_msrl.plots import MAX_CLASSES


@dataclass
class Piece:
    quality: Quality
    mass: float  # The weight of its rows.
    mean: float = 0.0  # This and `variance` are those of a continuous target.
    variance: float = 0.0

    @classmethod
    def of(cls, quality: Quality, rows: Labelled, name: str) -> "Piece":
        mass = float(or_ones(rows.weight, len(rows.y))[rows.having(name)].sum())
        if quality.kind == "categorical":
            return cls(quality, mass)
        target = Target.of(rows, name)
        mean = target.mean(values := to_numbers(target.values))
        return cls(quality, mass, mean, target.mean((values - mean) ** 2))


def pooled(pieces: Sequence[Piece]) -> Quality:
    """Means over rows are exact. AUC, information and calibration are the samples' means."""
    first, masses = pieces[0].quality, np.array([piece.mass for piece in pieces])
    if len(pieces) == 1:
        return first
    qualities = [piece.quality for piece in pieces]

    def mean(values: Sequence[float | None]) -> float | None:
        is_known = np.array([value is not None for value in values])
        known = np.array(values, float)[is_known]
        return float(np.average(known, weights=masses[is_known])) if len(known) else None

    centre = masses @ [piece.mean for piece in pieces] / masses.sum()
    variance = mean([piece.variance + (piece.mean - centre) ** 2 for piece in pieces])

    def scores(method: str) -> dict[str, float | None]:
        each = [quality.scores[method] for quality in qualities]
        found = {name: mean([own[name] for own in each]) for name in each[0]}
        if "rmse" in found:
            square = mean([(own["rmse"] or 0.0) ** 2 for own in each]) or 0.0
            found |= {"rmse": square**0.5, "r2": 1 - square / variance if variance else None}
        return found | {"inputs": each[0]["inputs"]}

    points = min(len(quality.calibration["stated"]) for quality in qualities)
    curves = [q.calibration for q in qualities if len(q.calibration["stated"]) == points]
    return replace(
        first,
        rows=sum(quality.rows for quality in qualities),
        information=mean([quality.information for quality in qualities]) or 0.0,
        scores={method: scores(method) for method in first.scores},
        interval_coverage=mean([quality.interval_coverage for quality in qualities]),
        calibration={k: np.mean([own[k] for own in curves], axis=0).tolist() for k in curves[0]},
        confusion=first.confusion and _summed([quality.confusion or {} for quality in qualities]),
    )


def _summed(confusions: list[dict[str, list]]) -> dict[str, list]:
    tables = [pd.DataFrame(own["rows"], own["labels"], own["labels"]) for own in confusions]
    total = pd.concat(tables).groupby(level=0, sort=False).sum()
    shown = total.index[total.index.isin(total.sum(axis=1).nlargest(MAX_CLASSES).index)]
    return {"labels": list(shown), "rows": total.loc[shown, shown].to_numpy().tolist()}
