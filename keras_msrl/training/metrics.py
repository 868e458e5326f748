"""The metrics of `compile`: Keras's own, on the predicted means or the class probabilities."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_msrl._utils.keras_private import as_compiled
from keras_msrl.data.columns import Table
from keras_msrl.data.responses import Classes, Response, is_present
from keras_msrl.data.weights import Weights
from keras_msrl.prediction.conditional import Conditional

_FOR_CLASSES = {
    "acc": keras.metrics.CategoricalAccuracy,
    "accuracy": keras.metrics.CategoricalAccuracy,
    "ce": keras.metrics.CategoricalCrossentropy,
    "crossentropy": keras.metrics.CategoricalCrossentropy,
}


class _Entry(NamedTuple):
    name: str
    metric: keras.Metric
    column: str | None  # None for every column of the response.
    is_weighted: bool
    is_stock: bool  # One of Keras's own.


class Metrics:
    """Each argument is a list, or a dict of lists by the name of a response column."""

    def __init__(self, metrics: Any = None, weighted_metrics: Any = None) -> None:
        self.given = {"metrics": metrics, "weighted_metrics": weighted_metrics}
        self._entries: list[_Entry] = []
        for entry in (*_entries(metrics, False), *_entries(weighted_metrics, True)):
            is_taken = entry.is_weighted and entry.name in self.names
            name = f"weighted_{entry.name}" if is_taken else entry.name
            if name in (*self.names, "loss", "information", "bound", "reference_divergence"):
                raise ValueError(f"Two logs would be named {name!r}. Give the metric another name.")
            self._entries.append(entry._replace(name=name))

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self._entries]

    @cached_property
    def objects(self) -> list[keras.Metric]:
        return [as_compiled([entry.metric for entry in self._entries])] if self else []

    def check(self, response: Response) -> None:
        for entry in self._entries:
            _columns_of(entry, response)

    def reset(self) -> None:
        for entry in self._entries:
            entry.metric.reset_state()

    def update(self, response: Response, law: Conditional, y: Table, weight: Weights) -> None:
        observed = response.read(y)
        predicted: dict[int, np.ndarray] = {}
        for entry in self._entries:
            columns = _columns_of(entry, response)
            for at in set(columns) - set(predicted):
                own_law = law.column(at)
                is_class = isinstance(response.summaries[at], Classes)
                predicted[at] = own_law.probabilities() if is_class else own_law.mean()
            # Several columns go together where none has a gap, as R^2 needs, and else in turn.
            is_whole = all(is_present(observed[at]).all() for at in columns)
            for group in [columns] if is_whole else [[at] for at in columns]:
                rows = is_present(observed[group[0]])
                truth, guess = (
                    np.column_stack([each[at][rows] for at in group])
                    for each in (observed, predicted)
                )
                if isinstance(response.summaries[group[0]], Classes):
                    truth, guess = _for_classes(entry, truth, guess, response.is_one_hot)
                own = weight[rows] if entry.is_weighted and weight is not None else None
                if rows.any():
                    entry.metric.update_state(truth, guess, sample_weight=own)

    def result(self) -> dict[str, Any]:
        values = (keras.ops.convert_to_numpy(entry.metric.result()) for entry in self._entries)
        return {name: v if v.ndim else float(v) for name, v in zip(self.names, values, strict=True)}


def _entries(given: Any, is_weighted: bool) -> Iterator[_Entry]:
    for column, listed in given.items() if isinstance(given, Mapping) else [(None, given)]:
        for each in keras.tree.flatten([] if listed is None else listed):
            is_text = isinstance(each, str)
            metric = keras.metrics.get(_FOR_CLASSES.get(each, each) if is_text else each)
            is_stock = metric.__module__.startswith("keras.")
            if not isinstance(metric, keras.Metric):
                metric = keras.metrics.MeanMetricWrapper(metric, name=metric.__name__)
            name = each if is_text else metric.name
            name = name if column is None else f"{column}_{name}"
            if is_text:
                metric.name = name
            yield _Entry(name, metric, column, is_weighted, is_stock)


def _columns_of(entry: _Entry, response: Response) -> list[int]:
    if entry.column is not None and entry.column not in response.names:
        raise ValueError(f"`metrics` names {entry.column!r}, but y has only {response.names}.")
    columns = [at for at, name in enumerate(response.names) if entry.column in (None, name)]
    kinds = {response.kinds[at] for at in columns}
    if len(columns) > 1 and kinds != {"continuous"}:
        raise ValueError(
            f"y has several columns, and classes. Pass `metrics` as a dict by {response.names}."
        )
    if kinds == {"continuous"} and re.search("categorical|accuracy", _label(entry.metric)):
        raise ValueError(
            f'The metric {entry.name!r} needs classes. Pass response="categorical" to `MSRL`.'
        )
    return columns


def _for_classes(
    entry: _Entry, codes: np.ndarray, chances: np.ndarray, was_one_hot: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Keras's metrics differ in how they take classes, and say how by their names."""
    chances = chances.astype(np.float32)  # Some take no other type.
    label, one_hot = _label(entry.metric), (codes == np.arange(chances.shape[1])).astype(np.float32)
    if "sparse" in label or not (entry.is_stock or was_one_hot):
        return codes[:, 0], chances
    if chances.shape[1] == 2 and "categorical" not in label and not was_one_hot:
        return one_hot[:, 1:], chances[:, 1:]
    return one_hot, chances


def _label(metric: keras.Metric) -> str:
    return f"{type(metric).__name__} {metric.name}".lower()
