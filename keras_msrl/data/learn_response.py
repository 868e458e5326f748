"""Learning a `Response` from training rows, and widening it for later ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from keras_msrl.data.columns import as_table, kind_of, names_of
from keras_msrl.data.grid import MIN_SHARE, Grid, learn_grid
from keras_msrl.data.responses import (
    Classes,
    Response,
    is_one_hot,
    label_column,
    plain_labels,
    response_frame,
    response_numbers,
)
from keras_msrl.data.strays import find_slips, spans_around
from keras_msrl.data.weights import Weights, or_ones

MAX_CLASSES = 10_000
MAX_RESPONSES = 256
ABSENT_ROWS = 0.5  # What a known class counts for when no training row has it.


def choose_kinds(y: Any, kinds: str | Sequence[str] = "auto") -> str | list[str]:
    """`kinds` with every "auto" decided: one for each column, or one for a one-hot matrix.

    A response that cannot be learned is refused.
    """
    table = as_table(y, "y")
    if kinds in ("auto", "categorical") and is_one_hot(table):
        _check_column(label_column(table), "y", "categorical")
        return "categorical"
    frame = response_frame(table)
    width = frame.shape[1]
    if not 1 <= width <= MAX_RESPONSES:
        raise ValueError(f"`y` must have 1 to {MAX_RESPONSES} columns. Received: {width:,}")
    wanted = [kinds] * width if isinstance(kinds, str) else list(kinds)
    if len(wanted) != width:
        raise ValueError(f"`response` lists {len(wanted)} kinds, but `y` has {width} columns.")
    chosen = [
        choose_kind(values) if kind == "auto" else kind
        for kind, (_, values) in zip(wanted, frame.items(), strict=True)
    ]
    for name, kind, (_, values) in zip(_names(frame), chosen, frame.items(), strict=True):
        _check_column(values.dropna(), name, kind)
    return chosen


def choose_kind(values: pd.Series) -> str:
    """Text, booleans and class codes are categorical. Any other number is continuous.

    Class codes are integers that count up from 0 or 1. Counts do too, but thin out, so beyond two
    values each code must be at least a tenth as frequent as the average one.
    """
    if kind_of(values) in ("category", "boolean"):
        return "categorical"
    values = values.dropna()
    if (
        values.dtype.kind in "iu"
        and len(values)
        and values.min() in (0, 1)
        and values.max() < MAX_CLASSES
    ):
        counts = np.bincount(values.to_numpy(dtype=np.int64))[values.min() :]
        if len(counts) == 2 or counts.min() >= max(2, counts.mean() / 10):
            return "categorical"
    return "continuous"


def learn_response(y: Any, kinds: str | Sequence[str] = "auto", weight: Weights = None) -> Response:
    table, chosen = as_table(y, "y"), choose_kinds(y, kinds)
    if isinstance(chosen, str):
        classes = _learn_classes(label_column(table), weight, "y", np.arange(table.shape[1]))
        return Response(["y"], [classes], False, True, True)
    frame = response_frame(table)
    names = _names(frame)
    summaries = [
        (_learn_grid if kind == "continuous" else _learn_classes)(*_given(values, weight), name)
        for name, kind, (_, values) in zip(names, chosen, frame.items(), strict=True)
    ]
    return Response(names, summaries, names_of(frame) is not None, np.ndim(y) == 1, False)  # type: ignore[arg-type]


def widen_response(response: Response, y: Any, weight: Weights) -> Response:
    """Each column stays as it is, unless `y` has new classes or lies outside its bins."""
    summaries = list(response.summaries)
    for at, (name, column) in enumerate(zip(response.names, response.select(y), strict=True)):
        summary, (values, own) = summaries[at], _given(column, weight)
        if values.empty:
            continue
        if isinstance(summary, Grid):
            numbers = response_numbers(values, name)
            new = spans_around(find_slips(numbers), numbers)
            slips = summary.slips + [span for span in new if span not in summary.slips]
            summaries[at] = summary = replace(summary, slips=slips)
            if not summary.covers(summary.without_slips(numbers), own):
                _check_column(values, name, "continuous")
                summaries[at] = _learn_grid(values, own, name)
        elif (summary.positions_of(plain_labels(values)) < 0).any():
            _check_same_kind(summary.labels, plain_labels(values), name)
            summaries[at] = _learn_classes(values, own, name, summary.labels)
    return replace(response, summaries=summaries)


def _given(values: pd.Series, weight: Weights) -> tuple[pd.Series, Weights]:
    is_given = values.notna().to_numpy()
    return values[is_given], None if weight is None else weight[is_given]


def _learn_grid(values: pd.Series, weight: Weights, name: str) -> Grid:
    return learn_grid(response_numbers(values, name), weight)


def _learn_classes(
    values: pd.Series, weight: Weights, name: str, known: np.ndarray | None = None
) -> Classes:
    """The labels of `values`, and any that are `known` already."""
    given = plain_labels(values)
    both = given if known is None else np.concatenate([given, known])
    positions, labels = pd.factorize(both, sort=True)
    _check_class_count(name, len(labels))
    weight = or_ones(weight, len(given))
    counts = np.bincount(positions[: len(given)], weight / weight.mean(), len(labels))
    counts = np.where(counts > 0, np.maximum(counts, MIN_SHARE), ABSENT_ROWS)
    return Classes(labels, counts / counts.sum())


def _check_same_kind(known: np.ndarray, given: np.ndarray, name: str) -> None:
    before, now = (kind_of(pd.Series(labels)) for labels in (known, given))
    is_measured = given.dtype.kind == "f" and known.dtype.kind != "f" and (given % 1).any()
    if before != now or is_measured:
        raise ValueError(
            f"Response {name!r} had classes such as {known[0]!r} in training, but now holds values "
            f"such as {given[0]!r}. To learn another response, call `restart`."
        )


def _names(frame: pd.DataFrame) -> list[str]:
    width = frame.shape[1]
    return names_of(frame) or (["y"] if width == 1 else [f"y{index}" for index in range(width)])


def _check_column(values: pd.Series, name: str, kind: str) -> None:
    if values.empty:
        raise ValueError(f"Response {name!r} has no value, so there is nothing to learn.")
    if kind == "continuous":
        numbers = response_numbers(values, name)
        is_constant = numbers.min() == numbers.max()
    else:
        _check_class_count(name, count := values.nunique())
        is_constant = count < 2
    if is_constant:
        raise ValueError(
            f"Response {name!r} is constant (one class or value), so there is nothing to learn."
        )


def _check_class_count(name: str, count: int) -> None:
    if count > MAX_CLASSES:
        raise ValueError(
            f"Response {name!r} has {count:,} classes, and the limit is {MAX_CLASSES:,}."
        )
